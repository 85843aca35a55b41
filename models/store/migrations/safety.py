"""What holds whatever a migration does: no host writes meanwhile, it cannot commit, and it loses no row."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from turnkeeper.models.errors import StoreLocked, StoreUnusable
from turnkeeper.models.limits import Limits
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.migrations.schema import Schema

# Right after the server starts, no host has had the chance to renew.
_LIVE_HOSTS = f"""SELECT count(*) FROM host WHERE extract(epoch FROM clock_timestamp())
    < greatest(expires_at, extract(epoch FROM pg_postmaster_start_time()) + {Limits().lease})"""


class _Census(NamedTuple):
    rows: int
    references: set[tuple[str, str | None]]
    """For each foreign key, the table that it refers to, and what a deletion there does."""
    strays: int
    """Rows whose foreign key refers to nothing."""


def keep_hosts_out(connection: Connection, purpose: str) -> None:
    """Raise `StoreLocked` if a host holds a lease. Otherwise nobody else writes until the transaction ends."""
    if not connection.shared:
        return  # the caller has the file's lock
    connection.execute("LOCK TABLE host IN EXCLUSIVE MODE")
    (live,) = connection.execute(_LIVE_HOSTS).fetchone()
    if live:
        hosts = "a host holds" if live == 1 else f"{live} hosts hold"
        raise StoreLocked(f"{purpose}, but {hosts} a lease on it; close every host that has it open first")
    # Sessions first, as every writer takes them.
    for table in sorted(connection.database.get_tables(), key=lambda table: table != "session"):
        connection.execute(f'LOCK TABLE "{table}" IN EXCLUSIVE MODE')


@contextmanager
def guarded(connection: Connection, what: str) -> Iterator[Schema]:
    """Raises `StoreUnusable` if what is done in it would lose rows. The caller must then roll back."""
    schema, before = Schema(connection), _take_census(connection)
    with _unable_to_commit(connection):
        yield schema
    for loss in _losses(before, _take_census(connection), schema.moved):
        raise StoreUnusable(
            f"{what} would {loss}, so it was undone; stay on the release that wrote it, and report this"
        )


@contextmanager
def _unable_to_commit(connection: Connection) -> Iterator[None]:
    """peewee's `atomic` knows nothing of our transaction, and would end it."""
    driver = connection.database.connection()
    if isinstance(driver, sqlite3.Connection):
        driver.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else sqlite3.SQLITE_OK
        )
        try:
            yield
        finally:
            driver.set_authorizer(None)
    else:
        # A constraint that is broken for as long as the migration runs, and is checked only by a commit.
        connection.execute("CREATE TABLE migration_unfinished (mark integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
        connection.execute("INSERT INTO migration_unfinished VALUES (1), (1)")
        yield
        connection.execute("DELETE FROM migration_unfinished")
        connection.execute("SET CONSTRAINTS migration_unfinished_mark_key IMMEDIATE")
        connection.execute("DROP TABLE migration_unfinished")


def _take_census(connection: Connection) -> dict[str, _Census]:
    database, census = connection.database, {}
    for table in database.get_tables():
        (rows,) = connection.execute(f'SELECT count(*) FROM "{table}"').fetchone()
        references = {(key.dest_table, key.on_delete) for key in database.get_foreign_keys(table)}
        strays = 0
        if not connection.shared:  # PostgreSQL goes on enforcing its keys
            (strays,) = connection.execute("SELECT count(*) FROM pragma_foreign_key_check(?)", [table]).fetchone()
        census[table] = _Census(rows, references, strays)
    return census


def _losses(before: dict[str, _Census], after: dict[str, _Census], moved: dict[str, str]) -> Iterator[str]:
    expected: dict[str, int] = {}
    for table, old in before.items():
        home = moved.get(table, table)
        expected[home] = expected.get(home, 0) + old.rows
    for table, rows in expected.items():
        if (lost := rows - (after[table].rows if table in after else 0)) > 0:
            yield f"lose {lost} of the {rows} rows of {table!r}"
    for table, new in after.items():
        old = before.get(table, _Census(0, set(), 0))
        if new.strays > old.strays:
            yield f"part rows of {table!r} from the rows that they belong to"
        if old.references - new.references:
            yield f"drop a foreign key of {table!r}"
