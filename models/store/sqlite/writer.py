"""The host's connection to a file. It acknowledges nothing that opening the same path again would not find."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

from turnkeeper.models.errors import StoreError, StoreUnusable, TurnkeeperError
from turnkeeper.models.store.migrations import RESTORE_ADVICE
from turnkeeper.models.store.sqlite.attached import AttachedConnection, status_if
from turnkeeper.models.store.sqlite.connection import BUSY_TIMEOUT
from turnkeeper.models.store.sqlite.descriptor import Descriptor, identity
from turnkeeper.models.store.sqlite.layout import INDEX_HEADER_BYTES, WRITER, Index, next_stamp
from turnkeeper.models.store.sqlite.lock import locked_out
from turnkeeper.models.store.sqlite.staging import partial_file, sync_folder

# A longer log has more repeats of a page, which a checkpoint copies once.
CHECKPOINT_FRAMES = 3000


class FileWriter(AttachedConnection):
    """Before each batch it checks that the log and its index are as it left them. After each commit it checks that
    the path still leads to the database and the log. If not, it saves what it can, closes, and raises from then on.
    """

    def __init__(self, address: str, path: str, name: str) -> None:
        self._held = ExitStack()
        self._trouble: StoreError | None = None
        self._wrote = False
        self._last_read: tuple[bytes, Index | None] = b"", None
        with ExitStack() as held:
            # The core of a host that was killed may take a moment to follow it.
            if not held.enter_context(Descriptor(path)).claim(WRITER, BUSY_TIMEOUT):
                raise locked_out(name)
            super().__init__(address, path, name, "mode=rw")
            held.callback(super().close)
            self._begin_logging()
            self._index_file = self.attach()
            self._log = held.enter_context(open(self.log_path, "r+b", buffering=0))
            self._log_identity = identity(os.fstat(self._log.fileno()))
            self._index = self._read_index()
            self._stamp = self._stamp_in_log()
            header = self.header()
            self._stamp_in_file = header.stamp if header else self._stamp
            self._status = os.fstat(self.file.fd)
            self.prepare(repr(name))
            self._held = held.pop_all()

    def reconnect_if_lost(self) -> None:
        if self._trouble:
            raise self._trouble
        if not self._log_is_sound():
            self._give_up()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        stamp = self._stamp
        with super().transaction(write=write):
            if write and self._index and self._index.copied:
                self._stamp_in_file = self._stamp_in_log()
                stamp = next_stamp(self._stamp_in_file)
                self.pragma(f"user_version = {stamp}")
            yield
        if write:
            self._stamp, self._wrote = stamp, True
            self._confirm()
            if self._index and self._index.frames >= CHECKPOINT_FRAMES:
                self.checkpoint("PASSIVE")

    def refusal(self, error: Exception) -> TurnkeeperError:
        self._check_everything()  # which may be the real cause
        return super().refusal(error)

    def checkpoint(self, mode: str) -> bool:
        self._check_everything()
        complete = super().checkpoint(mode)
        self._confirm()
        return complete

    def close(self) -> None:
        with self._held, suppress(StoreError, OSError, sqlite3.Error):
            # One more stamp, so that no copy of the last log fits the file.
            if not self.database.is_closed() and self.checkpoint("PASSIVE") and self._wrote:
                with self.transaction(write=True):
                    pass
                self.checkpoint("TRUNCATE")  # SQLite would leave it if anybody else had the file open

    def _begin_logging(self) -> None:
        if self.pragma("journal_mode") != "wal":  # a new file, or a backup
            self.pragma("journal_mode = MEMORY")  # only the header changes, and a kill leaves no journal to recover
            self.pragma(f"user_version = {next_stamp()}")
            if self.pragma("journal_mode = WAL") != "wal":
                raise StoreError(f"{self.name!r} cannot have a write-ahead log; put it on a local disk")
        self.pragma("wal_autocheckpoint = 0")  # SQLite would copy the log into a file that had been overwritten

    def _stamp_in_log(self) -> int:
        return int(self.execute("PRAGMA user_version").fetchall()[0][0])

    def _read_index(self) -> Index | None:
        for _ in range(10):
            raw = os.pread(self._index_file.fd, INDEX_HEADER_BYTES, 0)
            if raw != self._last_read[0]:
                self._last_read = raw, Index.parse(raw)
            if index := self._last_read[1]:
                return index
            time.sleep(0.001)  # another program may be writing it
        return None

    # The checks

    def _confirm(self) -> None:
        """After we have written."""
        self._index = self._read_index() or self._index
        status = status_if(self.address, self.file.identity)
        if (
            status is None
            or not status_if(self.log_path, self._log_identity)
            or (status.st_ctime_ns != self._status.st_ctime_ns and not self._content_is_ours())
        ):
            self._give_up()

    def _check_everything(self) -> None:
        self.reconnect_if_lost()
        if not self._content_is_ours():
            self._give_up()
        self._confirm()

    def _log_is_sound(self) -> bool:
        if not self.index_is_in_place():
            return False
        for _ in range(2):  # another program may empty the log between the two reads
            index = self._read_index()
            if index is None or (self._index and index.commits < self._index.commits):
                return False
            if index.describes(self._log.fileno()):
                self._index = index
                return True
        return False

    def _content_is_ours(self) -> bool:
        """Only a checkpoint, ours or another program's, may change the database."""
        status, header = os.fstat(self.file.fd), self.header()
        if header is None or header.stamp not in (self._stamp_in_file, self._stamp):
            return False
        if status.st_size < min(header.size, self._status.st_size):
            return False
        self._status, self._stamp_in_file = status, header.stamp
        return True

    # When one fails

    def _give_up(self) -> NoReturn:
        """Save what can be saved now, since a core in a process of its own is killed before it can close."""
        self._trouble = StoreUnusable(f"the log of {self.name!r} was destroyed, with its last commits")
        with self._held:
            try:
                with suppress(OSError, sqlite3.Error):
                    self._trouble = self._salvage() or self._trouble
            finally:
                self.close_without_tidying()
        raise self._trouble from None

    def _salvage(self) -> StoreError | None:
        """What is wrong, or `None` if commits are lost."""
        if not self._content_is_ours():
            return StoreUnusable(f"{self.name!r} was overwritten while its host had it open; {RESTORE_ADVICE}")
        # Our descriptors still reach the files, wherever they are now.
        index = self._index
        copied = bool(index and index.copied)
        if self._log_is_sound():
            index, copied = self._index, super().checkpoint("PASSIVE")
        if not status_if(self.address, self.file.identity):
            if status_if(self.index_path, self._index_file.identity):
                os.unlink(self.index_path)  # it may now say that the log is in a file that lacks it
            return StoreUnusable(
                f"{self.name!r} was removed, moved or replaced while its host had it open; "
                f"put it back, or {RESTORE_ADVICE}"
            )
        if not (copied or (index and index.describes(self._log.fileno()))):
            return None
        self._renew_log(keep=not copied)
        return StoreError(f"the -wal or -shm file of {self.name!r} was removed or changed; nothing was lost")

    def _renew_log(self, *, keep: bool) -> None:
        """Leave the next connection files that nobody else has open, and the others nothing to do harm with."""
        with suppress(FileNotFoundError):
            os.unlink(self.index_path)
        with partial_file(self.log_path, like=self._status) as partial:
            with open(partial, "wb") as copy:
                if keep:
                    shutil.copyfileobj(self._log, copy)
                copy.flush()
                os.fsync(copy.fileno())
            os.replace(partial, self.log_path)
        sync_folder(self.log_path)
        if not os.fstat(self._log.fileno()).st_nlink:
            self._log.truncate(0)
