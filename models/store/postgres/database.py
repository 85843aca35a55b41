"""Opens a store in PostgreSQL."""

import time
from collections.abc import Callable

import peewee
import psycopg

from turnkeeper.models.errors import StoreAway, StoreError, StoreLocked, StoreUnusable
from turnkeeper.models.messages.notices import Presence, PresenceListener
from turnkeeper.models.store.migrations import migrate, require_readable, require_store
from turnkeeper.models.store.postgres.address import Address
from turnkeeper.models.store.postgres.connection import PostgresConnection
from turnkeeper.models.store.postgres.presence import PostgresObserver, PostgresPresence

OLDER_HOST_WAIT = 15.0
RETRY_AFTER = 0.2
STALLED_MIGRATION = 30.0  # no other host can open the store meanwhile


class PostgresDatabase:
    shared = True

    def __init__(self, text: str) -> None:
        self._address = Address(text)
        self.address = self._address.spelled()
        self.name = self._address.name
        self._described = f"the schema {self._address.schema!r} of {self.name}"

    def acquire(self, timeout: float | None) -> None:
        """Any number of hosts may open it. `timeout` is how long `connect` waits for older ones, to migrate."""
        self._address.wait = timeout
        self.address = self._address.spelled()

    def announce_closing(self) -> None:
        pass

    def has_a_host(self) -> bool:
        return False

    def release(self) -> None:
        pass

    def connect(self) -> PostgresConnection:
        return self._open(self._migrate_in_turn, read_only=False)

    def connect_read_only(self) -> PostgresConnection:
        return self._open(self._require_store, read_only=True)

    def connect_as_client(self) -> PostgresConnection:
        return self._open(self._require_readable, read_only=False)

    def observer(self, lease: float, listener: PresenceListener) -> Presence:
        return PostgresObserver(self._address, lease, listener)

    def presence(self, lease: float, listener: PresenceListener) -> Presence:
        return PostgresPresence(self._address, lease, listener)

    def _open(self, prepare: Callable[[PostgresConnection], None], *, read_only: bool) -> PostgresConnection:
        try:
            connection = PostgresConnection(self._address, read_only=read_only)
            try:
                encoding = connection.driver.info.parameter_status("server_encoding")
                if encoding not in ("UTF8", "SQL_ASCII"):
                    raise StoreUnusable(f"{self.name} has the encoding {encoding}; use a UTF8 database")
                prepare(connection)
            except BaseException:
                connection.close()
                raise
            return connection
        except (StoreAway, psycopg.Error, peewee.PeeweeException) as error:
            cause = self._address.explain(error)
        raise StoreError(f"cannot open {self.name}: {cause}")

    def _migrate_in_turn(self, connection: PostgresConnection) -> None:
        deadline = time.monotonic() + (OLDER_HOST_WAIT if self._address.wait is None else self._address.wait)
        while True:
            try:
                return self._migrate(connection)
            except StoreLocked:
                if (left := deadline - time.monotonic()) <= 0:
                    raise
            time.sleep(min(RETRY_AFTER, left))  # outside the transaction, so that the older host works on

    def _migrate(self, connection: PostgresConnection) -> None:
        with connection.transaction(write=True):
            connection.lift_timeouts(STALLED_MIGRATION)
            # Hosts that start together take turns here, so that one of them migrates.
            connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", [f"turnkeeper {self._address.schema}"])
            if not self._has_schema(connection):
                connection.execute(f'CREATE SCHEMA "{self._address.schema}"')
            migrate(connection, self._described)

    def _require_store(self, connection: PostgresConnection) -> None:
        with connection.transaction(write=False):
            if not self._has_schema(connection):
                connection.execute("SET LOCAL search_path = ''")  # or the temporary schema would stand in for it
            require_store(connection, self._described)

    def _require_readable(self, connection: PostgresConnection) -> None:
        self._require_store(connection)
        with connection.transaction(write=False):
            require_readable(connection, self._described)

    def _has_schema(self, connection: PostgresConnection) -> bool:
        sql = "SELECT 1 FROM pg_namespace WHERE nspname = $1"
        return bool(connection.execute(sql, [self._address.schema]).fetchone())
