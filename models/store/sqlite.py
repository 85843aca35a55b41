"""A store in a SQLite file, or in memory."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import filelock
import peewee

from turnkeeper.models.errors import StoreError, StoreLocked, StoreUnusable, TurnkeeperError, Unavailable
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.migrations import migrate, require_latest, stored_version
from turnkeeper.models.store.tables import TABLE_OF

APPLICATION_ID = 0x544B5052  # "TKPR"
SMALLEST_PAGE = 512

# Opening must not slow down as a store grows, so a larger file has only its tables' roots probed.
# Damage elsewhere in it stops the core when it is first read.
FULL_CHECK_BYTES = 4 * 1024 * 1024

_PRAGMAS = (
    "journal_mode = WAL",
    "wal_autocheckpoint = 3000",  # pages; a longer log has more repeats, which a checkpoint copies once
    "synchronous = FULL",
    "fullfsync = ON",
    "foreign_keys = OFF",  # until the store is migrated; it cannot change inside a transaction
    "secure_delete = ON",
    "temp_store = MEMORY",
    "cache_size = -16384",
    "journal_size_limit = 16777216",
)


class SqliteConnection(Connection):
    begin_write = "BEGIN IMMEDIATE"
    # `sqlite3` looks for an adapter for each None and bool, which is five times slower. SQLite stores NaN as NULL.
    primitive_params = True

    def __init__(self, uri: str) -> None:
        database = peewee.SqliteDatabase(
            uri, uri=True, thread_safe=False, check_same_thread=False, cached_statements=512
        )
        self.database = database
        self.execute = database.connection().execute  # type: ignore[method-assign]

    def roll_back(self) -> None:
        if self.database.connection().in_transaction:
            self.execute("ROLLBACK")

    def refusal(self, error: Exception) -> TurnkeeperError:
        if _is_damage(error):
            raise StoreUnusable(f"the store is damaged ({error}); restore it from a backup") from error
        if getattr(error, "sqlite_errorname", None) == "SQLITE_IOERR_FSYNC":
            raise error  # the commit may be on disk, which only a new connection can tell
        if isinstance(error, sqlite3.OperationalError):
            return StoreError(f"the store failed: {error}; nothing was changed, so try again once that is fixed")
        return Unavailable(f"the store refused an operation with {type(error).__name__}")

    def scrub(self) -> None:
        # Every session would wait for as long as this waits for a reader, such as a backup.
        (patience,) = self.execute("PRAGMA busy_timeout").fetchone()
        self.execute("PRAGMA busy_timeout = 0").fetchall()
        try:
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            self.execute(f"PRAGMA busy_timeout = {patience}").fetchall()


class SqliteFile:
    """One host at a time holds the lock beside the file. Readers need none."""

    shared = False

    def __init__(self, path: str) -> None:
        self.name = path
        self.address = os.path.realpath(path)  # every name for the file must lead to the same lock
        self._path = Path(self.address)
        self._lock = filelock.FileLock(f"{self.address}.lock", mode=0o600, thread_local=False)

    def acquire(self, timeout: float | None) -> None:
        with self._explained():
            if not self._path.parent.is_dir():
                raise StoreError(f"the folder {str(self._path.parent)!r} does not exist; create it first")
            if self._path.exists():
                self._size()
            try:
                self._lock.acquire(timeout)
            except filelock.Timeout:
                raise StoreLocked(
                    f"another host has {self.name!r} open; close it or raise Limits.lock_timeout. "
                    "To run several hosts, move to PostgreSQL with `turnkeeper copy`"
                ) from None
            try:
                # Here and not in `connect`, or a core that restarts would replace a lost store with an empty one.
                if not self._path.exists():
                    self._path.touch(0o600)
            except BaseException:
                self.release()
                raise

    def announce_closing(self) -> None:
        pass

    def release(self) -> None:
        self._lock.release()

    def connect(self) -> Connection:
        with self._explained():
            if not self._path.exists():
                raise StoreError(f"the store {self.name!r} has disappeared; put it back")
            if size := self._size():
                # Read-only first: the WAL pragma, and even closing, would alter a file that is not ours.
                with closing(self._open_reader()) as probe:
                    self._check_identity(probe)
                    self._check_health(probe, size)
            else:
                self._path.chmod(0o600)
            return _prepared(self._open("rw"), repr(self.name))

    def connect_read_only(self) -> Connection:
        with self._explained():
            if not self._path.exists():
                raise StoreError(f"there is no store at {self.name!r}")
            self._size()
            connection = self._open_reader()
            try:
                self._check_identity(connection)
                require_latest(connection, repr(self.name))
            except BaseException:
                connection.close()
                raise
            return connection

    def _open(self, mode: str) -> SqliteConnection:
        return SqliteConnection(f"{self._path.as_uri()}?mode={mode}")

    def _open_reader(self) -> SqliteConnection:
        # In "ro" mode SQLite cannot remove the helper files that it makes. In "rw" it would replay a log that it finds.
        logged = any(os.path.exists(f"{self.address}-{suffix}") for suffix in ("wal", "journal"))
        connection = self._open("ro" if logged else "rw")
        connection.execute("PRAGMA query_only = ON")
        return connection

    def _size(self) -> int:
        """Refuses what SQLite would take for an empty database, or hang on."""
        if not self._path.is_file():
            raise StoreError(f"{self.name!r} is a folder or a device; give the path of a file")
        size = self._path.stat().st_size
        if 0 < size < SMALLEST_PAGE:
            raise sqlite3.DatabaseError("file is not a database")
        return size

    def _check_identity(self, connection: Connection) -> None:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        if application != APPLICATION_ID and (application or connection.database.get_tables()):
            raise StoreUnusable(f"{self.name!r} is another program's database; choose another path")
        stored_version(connection, repr(self.name))

    def _check_health(self, connection: Connection, size: int) -> None:
        if size <= FULL_CHECK_BYTES:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))
        present = set(connection.database.get_tables())
        for name in present & {table._meta.table_name for table in TABLE_OF.values()}:
            connection.execute(f'SELECT 1 FROM "{name}" LIMIT 1').fetchall()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, peewee.PeeweeException, OSError) as error:
            if _is_damage(error):
                raise StoreUnusable(
                    f"{self.name!r} is damaged or is not a Turnkeeper store ({error}); "
                    "restore it from a backup, or choose another path"
                ) from None
            raise StoreError(f"cannot open {self.name!r}: {error}") from None


class SqliteMemory:
    """Its one connection is the store, so it outlives each start of the core."""

    name = address = ":memory:"
    shared = False

    class _Kept(SqliteConnection):
        def close(self) -> None:
            self.roll_back()

    def acquire(self, timeout: float | None) -> None:
        self._connection = _prepared(self._Kept("file::memory:"), self.name)

    def announce_closing(self) -> None:
        pass

    def release(self) -> None:
        self._connection.database.close()

    def connect(self) -> Connection:
        return self._connection

    def connect_read_only(self) -> Connection:
        raise StoreError("a ':memory:' store can be read only through its host")


def _prepared(connection: SqliteConnection, name: str) -> SqliteConnection:
    try:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}").fetchall()
        with connection.transaction(write=True):
            if not connection.execute("PRAGMA application_id").fetchone()[0]:
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            migrate(connection, name)
        connection.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        connection.database.close()
        raise
    return connection


def _is_damage(error: Exception) -> bool:
    return type(error) in (sqlite3.DatabaseError, peewee.DatabaseError)
