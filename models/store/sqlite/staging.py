"""Writes a file under another name until it is whole, so that one that was cut short is never taken for a store."""

import os
import sqlite3
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import peewee

from turnkeeper.models.errors import StoreError
from turnkeeper.models.ids import new_id
from turnkeeper.models.store.sqlite.connection import APPLICATION_ID, SqliteConnection, require_recent_sqlite
from turnkeeper.models.store.sqlite.descriptor import HAS_OWN_LOCKS, Descriptor
from turnkeeper.models.store.sqlite.layout import WRITER, next_stamp
from turnkeeper.models.store.sqlite.lock import give_to_owner

SUFFIX = ".turnkeeper-partial"

Fill = Callable[[SqliteConnection], object]
"""Writes a store into an empty database, inside a transaction."""


@contextmanager
def staged_store(path: str, fill: Fill, like: os.stat_result | None = None) -> Iterator[str]:
    """A whole store in one file beside `path`, synced and read back. It is removed unless it is renamed meanwhile."""
    require_recent_sqlite()
    try:
        with partial_file(path, like) as partial:
            uri = f"{Path(partial).absolute().as_uri()}?mode=rw"
            with closing(SqliteConnection(uri)) as target:
                # With no log it needs room for one copy only, and can be read on a read-only mount.
                for pragma in ("journal_mode = MEMORY", "synchronous = FULL", "fullfsync = ON", "foreign_keys = OFF"):
                    target.pragma(pragma)
                with target.transaction(write=True):
                    fill(target)
                    target.pragma(f"user_version = {next_stamp()}")
                target.pragma(f"application_id = {APPLICATION_ID}")  # last: until now, nothing opens it as a store
            with closing(SqliteConnection(uri)) as written:
                written.check_pages()
            yield partial
    except (OSError, sqlite3.Error, peewee.PeeweeException) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StoreError(f"cannot write {path!r}: {cause}") from None


def write_new_store(path: str, fill: Fill) -> None:
    check_vacant(path)
    with staged_store(path, fill) as partial:
        try:
            os.link(partial, path)  # unlike a rename, it replaces nothing that came meanwhile
        except OSError:
            check_vacant(path)
            os.rename(partial, path)
        sync_folder(path)


def check_vacant(path: str) -> None:
    for taken in filter(os.path.lexists, (path, f"{path}-wal", f"{path}-journal")):
        raise StoreError(f"{taken!r} already exists; choose a new path")
    check_folder(path)


def check_folder(path: str) -> None:
    if not os.path.isdir(folder := Path(path).parent):
        raise StoreError(f"the folder {str(folder)!r} does not exist; create it first")


@contextmanager
def partial_file(beside: str, like: os.stat_result | None = None) -> Iterator[str]:
    """A new, empty file. It is private, or has the owner and mode of `like`."""
    folder = Path(beside).parent
    _remove_abandoned(folder)
    partial = folder / f".{new_id()}{SUFFIX}"
    partial.touch(0o600, exist_ok=False)
    try:
        if like:
            give_to_owner(str(partial), like)
            partial.chmod(stat.S_IMODE(like.st_mode) | 0o600)
        if HAS_OWN_LOCKS:
            with Descriptor(str(partial)) as in_progress:
                in_progress.share(WRITER)
                yield str(partial)
        else:
            yield str(partial)
    finally:
        with suppress(OSError):
            partial.unlink()


def sync_folder(path: str) -> None:
    """Make the name `path` outlast a power cut, where the system can."""
    with suppress(OSError):
        folder = os.open(Path(path).parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _remove_abandoned(folder: Path) -> None:
    """Remove what writers that were killed have left."""
    for partial in folder.glob(f".*{SUFFIX}") if HAS_OWN_LOCKS else ():
        with suppress(OSError):
            status = partial.lstat()
            just_made = not status.st_size and time.time() - status.st_mtime < 60  # and perhaps not yet locked
            if stat.S_ISREG(status.st_mode) and not just_made:
                with Descriptor(str(partial)) as file:
                    if not file.is_held_by_another(WRITER):
                        partial.unlink()
