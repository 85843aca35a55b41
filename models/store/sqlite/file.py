"""A store in a file: what is checked before it is opened."""

import os
import sqlite3
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from turnkeeper.models.errors import StoreError, StoreUnusable
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.migrations import RESTORE_ADVICE, require_store, stored_version
from turnkeeper.models.store.sqlite.connection import SqliteConnection, opening, require_recent_sqlite
from turnkeeper.models.store.sqlite.lock import HostLock
from turnkeeper.models.store.sqlite.reader import FileReader, size_of
from turnkeeper.models.store.sqlite.replacing import remove_helpers, replace_store
from turnkeeper.models.store.sqlite.staging import Fill, check_folder
from turnkeeper.models.store.sqlite.writer import FileWriter
from turnkeeper.models.store.tables import TABLE_OF

SMALLEST_PAGE = 512

# Opening must not slow down as a store grows, so a larger file has only its tables' roots probed.
# Damage elsewhere in it stops the core when it is first read.
FULL_CHECK_BYTES = 4 * 1024 * 1024

# An attribute of the file, which all of its hard links share: the name that its log was last made beside.
_LAST_NAME = "user.turnkeeper.path"


class SqliteFile:
    """One host at a time holds its lock. Readers need none."""

    shared = False

    def __init__(self, path: str) -> None:
        require_recent_sqlite()
        self.name = path
        with opening(path):
            self.address = str(Path(path).absolute())
        self._lock = HostLock(self.path, path)

    @property
    def path(self) -> str:
        """Where the address leads now. The log and the lock are beside this."""
        return os.path.realpath(self.address)

    def acquire(self, timeout: float | None, *, create: bool = True) -> None:
        # A new file is made here and not in `connect`, or a core that restarts would replace a lost store with one.
        with opening(self.name):
            check_folder(self.path)
            if Path(self.path).exists():
                self._size(of_any_content=not create)
            self._lock.acquire(timeout, create=create)

    def announce_closing(self) -> None:
        self._lock.announce_closing()

    def has_a_host(self) -> bool:
        return self._lock.is_held()

    def release(self) -> None:
        self._lock.release()

    def connect(self) -> Connection:
        path = self.path
        with opening(self.name):
            if not Path(path).exists():
                raise StoreUnusable(f"the store {self.name!r} has disappeared; put it back, or {RESTORE_ADVICE}")
            if size := self._size():
                # Read-only first: the WAL pragma, and even closing, would alter a file that is not ours.
                with closing(self._open_reader()) as probe:
                    _check_health(probe, size)
            else:
                os.chmod(path, 0o600)
                remove_helpers(path)
            if sys.platform == "linux":
                with suppress(OSError):  # not every file system has attributes
                    os.setxattr(path, _LAST_NAME, os.fsencode(path))
            return self._open_writer(path)

    def connect_read_only(self) -> Connection:
        with opening(self.name), ExitStack() as on_failure:
            if not Path(self.path).exists():
                raise StoreError(f"there is no store at {self.name!r}")
            self._size()
            reader = on_failure.enter_context(closing(self._open_reader()))
            require_store(reader, repr(self.name))
            on_failure.pop_all()
            return reader

    def is_vacant(self) -> bool:
        """Whether it holds no session, and nothing of anybody else's."""
        with opening(self.name):
            if not (Path(self.path).exists() and self._size()):
                return True
            with closing(self._open_reader()) as reader:
                return not (reader.database.get_tables() and reader.execute("SELECT 1 FROM session LIMIT 1").fetchall())

    def replace(self, fill: Fill, keep: str | None) -> bool:
        """Make it the store that `fill` writes, and say whether there was anything to put in `keep`. Needs the lock."""
        with opening(self.name):
            return replace_store(self.path, self.name, fill, keep)

    def _open_writer(self, path: str) -> Connection:
        if sys.platform != "win32":
            return FileWriter(self.address, path, self.name)
        with ExitStack() as on_failure:  # Windows lets nobody remove or rename a file that is open
            writer = on_failure.enter_context(closing(SqliteConnection(f"{Path(path).as_uri()}?mode=rw")))
            writer.pragma("journal_mode = WAL")
            writer.prepare(repr(self.name))
            on_failure.pop_all()
            return writer

    def _open_reader(self) -> FileReader:
        self._check_other_names()
        with ExitStack() as on_failure:
            reader = on_failure.enter_context(closing(FileReader(self.address, self.path, self.name)))
            if reader.is_foreign():
                raise StoreUnusable(f"{self.name!r} is another program's database; choose another path")
            stored_version(reader, repr(self.name))
            on_failure.pop_all()
            return reader

    def _size(self, *, of_any_content: bool = False) -> int:
        """Refuses what SQLite would take for an empty database, or hang on."""
        if not os.path.isfile(self.path):
            raise StoreError(f"{self.name!r} is a folder or a device; give the path of a file")
        size = os.stat(self.path).st_size
        if 0 < size < SMALLEST_PAGE and not of_any_content:
            raise sqlite3.DatabaseError("file is not a database")
        return size

    def _check_other_names(self) -> None:
        """SQLite looks for the log beside the name that it is given, and would miss one beside a hard link."""
        if sys.platform == "linux":
            with suppress(OSError):
                other = os.fsdecode(os.getxattr(self.path, _LAST_NAME))
                log, other_log = f"{self.path}-wal", f"{other}-wal"
                in_reach = os.path.exists(log) and os.path.samefile(log, other_log)
                if os.path.samefile(self.path, other) and size_of(other_log) and not in_reach:
                    raise StoreUnusable(f"{self.name!r} is a second name for {other!r}, which has its log; open that")


def _check_health(connection: SqliteConnection, size: int) -> None:
    if size <= FULL_CHECK_BYTES:
        connection.check_pages()
    present = set(connection.database.get_tables())
    for name in present & {table._meta.table_name for table in TABLE_OF.values()}:
        connection.execute(f'SELECT 1 FROM "{name}" LIMIT 1').fetchall()
