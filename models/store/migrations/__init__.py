"""Brings a store to the present schema. Each `vNNN.py` is one step, and is never changed once it is released."""

import secrets
from collections.abc import Callable

import peewee

from turnkeeper.models.errors import StoreError, StoreUnusable
from turnkeeper.models.store import tables
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.migrations import v001, v002
from turnkeeper.models.store.migrations.safety import guarded, keep_hosts_out
from turnkeeper.models.store.migrations.schema import Schema

Migration = Callable[[Schema], None]

MIGRATIONS: list[Migration] = [v002.upgrade]
"""The `upgrade` of `v002.py`, then that of `v003.py`, and so on. A new store is made at the latest version."""

RESTORE_ADVICE = "bring back a backup with `turnkeeper restore`"


def latest_version() -> int:
    return len(MIGRATIONS) + 1


def stored_version(connection: Connection, name: str) -> int:
    """The store's version, or 0 if it is empty."""
    present = connection.database.get_tables()
    if not present:
        return 0
    found = "meta" in present and connection.execute("SELECT value FROM meta WHERE name = 'version'").fetchone()
    if not found:
        raise StoreUnusable(f"{name} holds other tables and is not a Turnkeeper store; choose another")
    version = found[0]
    if not isinstance(version, int) or version < 1:
        raise StoreUnusable(f"{name} is damaged: it has no valid schema version; {RESTORE_ADVICE}")
    if version > (latest := latest_version()):
        raise StoreUnusable(
            f"{name} has the newer schema version {version}, and this Turnkeeper knows {latest}; upgrade Turnkeeper"
        )
    missing = {table._meta.table_name for table in tables.ALL} - set(present)
    if version == latest and missing:
        raise StoreUnusable(f"{name} is damaged: it lacks the table {min(missing)!r}; {RESTORE_ADVICE}")
    return version


def require_store(connection: Connection, name: str) -> int:
    """For readers, who cannot create one. Returns its version: an older store can be backed up and copied."""
    if version := stored_version(connection, name):
        return version
    raise StoreError(f"{name} holds no store: no host has used it yet")


def require_readable(connection: Connection, name: str) -> None:
    """For readers of its rows, who cannot migrate."""
    if (version := require_store(connection, name)) != latest_version():
        raise StoreError(f"{name} has the older schema version {version}; open it once with a Host to upgrade it")


def migrate(connection: Connection, name: str) -> None:
    """Create or upgrade the store. Raises `StoreLocked` while a host of an older release holds a lease on it.

    Call this inside a write transaction, so that a crash leaves the old version whole. On SQLite, foreign keys must
    be off: to rebuild a table is to drop it, which would cascade.
    """
    version, latest = stored_version(connection, name), latest_version()
    if version == 0:
        create(connection, latest)
    elif version < latest:
        keep_hosts_out(connection, f"{name} needs an upgrade from schema version {version} to {latest}")
        for number, migration in enumerate(MIGRATIONS[version - 1 :], version + 1):
            with guarded(connection, f"the upgrade of {name} to schema version {number}") as schema:
                migration(schema)
        connection.execute(f"UPDATE meta SET value = {latest} WHERE name = 'version'")


def create(connection: Connection, version: int) -> None:
    """Make an empty store. Only the backup of an older store needs any version but the latest."""
    if version == latest_version():
        _create_present_tables(connection)
    else:
        for step in (v001.upgrade, *MIGRATIONS[: version - 1]):
            step(Schema(connection))
    connection.execute(
        f"INSERT INTO meta (name, value) VALUES ('version', {version}), ('channel', {secrets.randbits(63)})"
    )


def _create_present_tables(connection: Connection) -> None:
    database = connection.database
    for table in tables.ALL:
        options = type("Meta", (), {"database": database})
        bound: type[peewee.Model] = type(table.__name__, (table,), {"Meta": options})
        bound.create_table(safe=False)
    for index in tables.INDEXES:
        connection.execute(index)
