"""Puts another store in a file's place, in one step."""

import os
import shutil
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import peewee

from turnkeeper.models.errors import StoreError, StoreUnusable
from turnkeeper.models.store.sqlite.connection import APPLICATION_ID, BUSY_TIMEOUT, SqliteConnection
from turnkeeper.models.store.sqlite.descriptor import HAS_OWN_LOCKS, Descriptor
from turnkeeper.models.store.sqlite.layout import HEADER_BYTES, WRITER, Header
from turnkeeper.models.store.sqlite.lock import locked_out
from turnkeeper.models.store.sqlite.reader import FileReader, size_of
from turnkeeper.models.store.sqlite.staging import Fill, check_vacant, partial_file, staged_store, sync_folder


def replace_store(path: str, name: str, fill: Fill, keep: str | None) -> bool:
    """Needs the host's lock. What is there, however damaged, goes to `keep`. Returns whether anything did."""
    log = f"{path}-wal"
    old = os.stat(path) if os.path.exists(path) else None
    if not (size_of(path) or size_of(log)):
        keep = None
    if keep:
        check_vacant(keep)
    with ExitStack() as stack:
        if old:
            _check_replaceable(path, name, stack)
        staged = stack.enter_context(staged_store(path, fill, like=old))
        _empty_log(path, name)
        with ExitStack() as undo:
            if keep:
                for source, kept in ((log, f"{keep}-wal"), (path, keep)):
                    if size_of(source):
                        _duplicate(source, kept)
                        undo.callback(os.unlink, kept)
                sync_folder(keep)
            # A log that could not be emptied goes only afterwards. Beside the new file it is refused, whereas the
            # old file without it would open, and lack commits.
            if not size_of(log):
                remove_helpers(path)
            os.replace(staged, path)
            undo.pop_all()
        sync_folder(path)
        remove_helpers(path)
    return keep is not None


def _check_replaceable(path: str, name: str, stack: ExitStack) -> None:
    with Descriptor(path) as file:
        header = Header.parse(file.head(HEADER_BYTES))
    if header and header.application != APPLICATION_ID and not _is_ours_or_damaged(path, name):
        raise StoreUnusable(f"{name!r} is another program's database; choose another path")
    if HAS_OWN_LOCKS and not stack.enter_context(Descriptor(path)).claim(WRITER, BUSY_TIMEOUT):
        raise locked_out(name)


def _is_ours_or_damaged(path: str, name: str) -> bool:
    with suppress(StoreError, sqlite3.Error, peewee.PeeweeException), closing(FileReader(path, path, name)) as reader:
        return not reader.is_foreign()
    return True


def _empty_log(path: str, name: str) -> None:
    """Copy the log into the database if it fits, so that the one file is all of the old store."""
    if size_of(path) and size_of(f"{path}-wal"):
        with suppress(StoreError, sqlite3.Error, peewee.PeeweeException):
            FileReader(path, path, name).close()
            with closing(SqliteConnection(f"{Path(path).as_uri()}?mode=rw")) as connection:
                connection.checkpoint("TRUNCATE")


def _duplicate(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # another disk, or one without hard links
        with partial_file(destination) as partial:
            shutil.copyfile(source, partial)
            with open(partial, "r+b") as copy:
                os.fsync(copy.fileno())
            os.replace(partial, destination)


def remove_helpers(path: str) -> None:
    for suffix in ("wal", "shm", "journal"):
        with suppress(FileNotFoundError):
            os.unlink(f"{path}-{suffix}")
    sync_folder(path)
