"""Brings a store to the present schema. A released migration is never changed; a new one is added."""

import secrets
from collections.abc import Callable, Sequence

import peewee

from turnkeeper.models.errors import StoreError, StoreUnusable
from turnkeeper.models.store import tables
from turnkeeper.models.store.connection import Connection

Migration = Callable[[Connection], None]

MIGRATIONS: list[Migration] = []
"""The first takes a store from version 1 to 2, and so on. A new store is made at the latest version."""


def stored_version(connection: Connection, name: str, migrations: Sequence[Migration] = MIGRATIONS) -> int:
    """The store's version, or 0 if it is empty."""
    present = connection.database.get_tables()
    if not present:
        return 0
    found = "meta" in present and connection.execute("SELECT value FROM meta WHERE name = 'version'").fetchone()
    if not found:
        raise StoreUnusable(f"{name} holds other tables and is not a Turnkeeper store; choose another")
    version = found[0]
    if not isinstance(version, int) or version < 1:
        raise StoreUnusable(f"{name} is damaged: it has no valid schema version; restore it from a backup")
    if version > (latest := len(migrations) + 1):
        raise StoreUnusable(
            f"{name} has the newer schema version {version}, and this Turnkeeper knows {latest}; upgrade Turnkeeper"
        )
    missing = {table._meta.table_name for table in tables.ALL} - set(present)
    if version == latest and missing:
        raise StoreUnusable(f"{name} is damaged: it lacks the table {min(missing)!r}; restore it from a backup")
    return version


def require_latest(connection: Connection, name: str) -> None:
    """For readers, who cannot migrate."""
    version = stored_version(connection, name)
    if version == 0:
        raise StoreError(f"{name} holds no store: no host has used it yet")
    if version <= len(MIGRATIONS):
        raise StoreError(f"{name} has the older schema version {version}; open it once with a Host to upgrade it")


def migrate(connection: Connection, name: str, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """Call this inside a write transaction, so that a crash leaves the old version whole."""
    version, latest = stored_version(connection, name, migrations), len(migrations) + 1
    if version == 0:
        _create_tables(connection)
        connection.execute(
            f"INSERT INTO meta (name, value) VALUES ('version', {latest}), ('channel', {secrets.randbits(63)})"
        )
    elif version < latest:
        for migration in migrations[version - 1 :]:
            migration(connection)
        connection.execute(f"UPDATE meta SET value = {latest} WHERE name = 'version'")


def _create_tables(connection: Connection) -> None:
    database = connection.database
    for table in tables.ALL:
        options = type("Meta", (), {"database": database})
        bound: type[peewee.Model] = type(table.__name__, (table,), {"Meta": options})
        bound.create_table(safe=False)
    for index in tables.INDEXES:
        connection.execute(index)
