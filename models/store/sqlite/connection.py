"""What every connection to SQLite does, whatever it is open on."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import peewee

from turnkeeper.models.errors import StoreError, StoreUnusable, TurnkeeperError, Unavailable, Unsupported
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.migrations import RESTORE_ADVICE, latest_version, migrate, stored_version

APPLICATION_ID = 0x544B5052  # "TKPR"
OLDEST_SQLITE = (3, 32)  # the first to take as many parameters as a batch has
BUSY_TIMEOUT = 5.0
INCREMENTAL_VACUUM = 2
SHRINK_PAGES = 512

_WRITER_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = ON",
    "temp_store = MEMORY",
    "cache_size = -16384",
    "journal_size_limit = 16777216",
)


class SqliteConnection(Connection):
    begin_write = "BEGIN IMMEDIATE"

    def __init__(self, uri: str) -> None:
        database = peewee.SqliteDatabase(
            uri, uri=True, timeout=BUSY_TIMEOUT, thread_safe=False, check_same_thread=False, cached_statements=512
        )
        self.database = database
        self.execute = database.connection().execute  # type: ignore[method-assign]

    def pragma(self, text: str) -> object:
        """Run a pragma, and return the first value of its answer."""
        rows = self.execute(f"PRAGMA {text}").fetchall()
        return rows[0][0] if rows else None

    def prepare(self, name: str) -> None:
        """Make this a writer's connection, and create or upgrade the store."""
        for pragma in _WRITER_PRAGMAS:
            self.pragma(pragma)
        if stored_version(self, name) != latest_version():
            self._allow_shrinking()
            self.pragma("foreign_keys = OFF")  # here, because it cannot change inside a transaction
            with self.transaction(write=True):
                self.pragma(f"application_id = {APPLICATION_ID}")
                migrate(self, name)
        self.pragma("foreign_keys = ON")

    def _allow_shrinking(self) -> None:
        """A file that was made without this must be rewritten once, which SQLite does whole or not at all."""
        if self.pragma("auto_vacuum") != INCREMENTAL_VACUUM:
            self.pragma(f"auto_vacuum = {INCREMENTAL_VACUUM}")
            self.pragma("temp_store = FILE")
            try:
                self.execute("VACUUM")
            finally:
                self.pragma("temp_store = MEMORY")

    def shrink(self) -> bool:
        if not self.pragma("freelist_count") or self.pragma("auto_vacuum") != INCREMENTAL_VACUUM:
            self.scrub()  # only a checkpoint shortens the file
            return False
        with self.transaction(write=True):
            for _ in range(SHRINK_PAGES):  # `sqlite3` runs only the first step of this pragma
                self.pragma("incremental_vacuum(1)")
        return True

    def check_pages(self) -> None:
        """Read the whole database, and raise if it is damaged."""
        if (verdict := str(self.pragma("quick_check(1)"))) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))

    def roll_back(self) -> None:
        if not self.database.is_closed() and self.database.connection().in_transaction:
            self.execute("ROLLBACK")

    def refusal(self, error: Exception) -> TurnkeeperError:
        if is_damage(error):
            raise StoreUnusable(f"the store is damaged ({error}); {RESTORE_ADVICE}") from error
        if getattr(error, "sqlite_errorname", None) == "SQLITE_IOERR_FSYNC":
            raise error  # the commit may be on disk, which only a new connection can tell
        if isinstance(error, sqlite3.OperationalError):
            return StoreError(f"the store failed: {error}; nothing was changed, so try again once that is fixed")
        return Unavailable(f"the store refused an operation with {type(error).__name__}")

    def scrub(self) -> None:
        self.checkpoint("TRUNCATE")

    def rest(self) -> bool:
        return self.checkpoint("PASSIVE")

    def checkpoint(self, mode: str) -> bool:
        """Copy the log into the database, and say whether all of it is there now."""
        # Every session would wait for as long as this waits for a reader, such as a backup.
        self.pragma("busy_timeout = 0")
        try:
            busy, frames, copied = self.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
        except sqlite3.OperationalError:  # as on a full disk; the log keeps it all
            return False
        finally:
            self.pragma(f"busy_timeout = {BUSY_TIMEOUT * 1000:.0f}")
        return not busy and frames == copied


def require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        found, oldest = (".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, OLDEST_SQLITE))
        raise Unsupported(
            f"Turnkeeper needs SQLite {oldest} or later, and this Python has {found}; "
            "use a newer Python build, or a postgresql:// store"
        )


@contextmanager
def opening(name: str) -> Iterator[None]:
    """Raise whatever keeps a file from opening as a Turnkeeper error."""
    try:
        yield
    except (sqlite3.Error, peewee.PeeweeException, OSError) as error:
        if is_damage(error):
            raise StoreUnusable(
                f"{name!r} is damaged or is not a Turnkeeper store ({error}); {RESTORE_ADVICE}, or choose another path"
            ) from None
        raise StoreError(f"cannot open {name!r}: {error}") from None


def is_damage(error: Exception) -> bool:
    return type(error) in (sqlite3.DatabaseError, peewee.DatabaseError)
