"""A connection that only reads a file: beside a live host, after a crash, or on a read-only mount."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from turnkeeper.models.errors import StoreError, StoreUnusable
from turnkeeper.models.store.migrations import RESTORE_ADVICE
from turnkeeper.models.store.sqlite.attached import AttachedConnection, status_if
from turnkeeper.models.store.sqlite.connection import APPLICATION_ID, BUSY_TIMEOUT
from turnkeeper.models.store.sqlite.layout import READING_DATABASE, log_fits


class FileReader(AttachedConnection):
    def __init__(self, address: str, path: str, name: str) -> None:
        options = _options(path)
        super().__init__(address, path, name, options)
        self._locks = options in ("mode=ro", "mode=rw")
        self._changed_at = os.fstat(self.file.fd).st_mtime_ns
        try:
            self._open_log()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        self.check_files()
        if self.index_file:
            self.index_file.share(READING_DATABASE, BUSY_TIMEOUT)  # in case SQLite loses the lock on its snapshot
        try:
            with super().transaction(write=write):
                yield
        finally:
            if self.index_file:
                self.index_file.unlock(READING_DATABASE)
        self.check_files()

    def is_foreign(self) -> bool:
        application = self.pragma("application_id")
        return application != APPLICATION_ID and bool(application or self.database.get_tables())

    def _open_log(self) -> None:
        header = self.header()
        has_log = size_of(self.log_path) > 0
        if has_log and not (header and header.logged):
            raise self._stale_log()
        if not self._locks:
            self.pragma("locking_mode = EXCLUSIVE")  # which keeps the log's index in memory
        self.pragma("query_only = ON")
        if self._locks and header and header.logged:
            self.attach()
        if has_log:
            with self.transaction(write=False):
                application, stamp = self.pragma("application_id"), self.pragma("user_version")
                header = self.header()  # again, now that no checkpoint can pass what was just read
            assert isinstance(stamp, int)
            if header and APPLICATION_ID in (application, header.application) and not log_fits(header, stamp):
                raise self._stale_log()

    def _stale_log(self) -> StoreUnusable:
        return StoreUnusable(
            f"{self.log_path!r} is the log of another copy of {self.name!r}, and would damage this one; "
            f"{RESTORE_ADVICE}, or to keep the file as it is, remove its -wal and -shm files"
        )

    def check_files(self) -> None:
        status = status_if(self.path, self.file.identity)
        if (
            status is None
            or (self.index_file and not self.index_is_in_place())
            or (not self._locks and status.st_mtime_ns != self._changed_at)
        ):
            raise StoreError(f"the files of {self.name!r} were moved or replaced while it was read; open it again")


def size_of(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def _options(path: str) -> str:
    logged = any(os.path.exists(f"{path}-{suffix}") for suffix in ("wal", "journal"))
    if os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK):
        # In "ro" mode SQLite cannot remove the helper files that it makes. In "rw" it would replay a log that it finds.
        return "mode=ro" if logged else "mode=rw"
    if not logged:
        return "immutable=1"
    if os.path.exists(f"{path}-shm"):
        return "mode=ro"
    return f"mode=ro&vfs={'win32' if sys.platform == 'win32' else 'unix'}-none"
