"""A store in a schema of a PostgreSQL database, which several hosts share."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

import msgspec
import peewee
import psycopg
from psycopg.conninfo import conninfo_to_dict

from turnkeeper.models.errors import InvalidArgument, StoreAway, StoreError, StoreUnusable, TurnkeeperError, Unavailable
from turnkeeper.models.ids import new_id
from turnkeeper.models.json_values import encode
from turnkeeper.models.messages.notices import Committed, Presence, PresenceListener
from turnkeeper.models.messages.operations import Change
from turnkeeper.models.store.connection import Connection, Statement
from turnkeeper.models.store.migrations import migrate, require_latest

# A frozen host must not keep its rows locked: the server ends its transaction after this long.
STALLED_TRANSACTION = "2s"
STALLED_STATEMENT = "30s"
MAX_PAYLOAD = 7900

# So that a server that has gone silent is noticed. The URL may override any of them.
_CONNECTION_DEFAULTS = {
    "application_name": "turnkeeper",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}


class PostgresDatabase:
    """`?schema=` in the URL names the schema, which is `turnkeeper` by default."""

    shared = True

    def __init__(self, url: str) -> None:
        self.address = url
        base, _, query = url.partition("?")
        options = [option for option in query.split("&") if option]
        schemas = [unquote(option.removeprefix("schema=")) for option in options if option.startswith("schema=")]
        self.schema = schemas[-1] if schemas else "turnkeeper"
        if not re.fullmatch("[a-z_][a-z0-9_]{0,62}", self.schema):
            raise InvalidArgument("the URL's schema must be a name of lower-case letters, digits and underscores")
        rest = "&".join(option for option in options if not option.startswith("schema="))
        self._params = _CONNECTION_DEFAULTS | _parsed(f"postgresql://{base.partition('://')[2]}?{rest}")
        where = ":".join(self._params[part] for part in ("host", "port") if part in self._params)
        self.name = f"postgresql://{where}/{self._params.get('dbname', '')}"

    def acquire(self, timeout: float | None) -> None:
        """Any number of hosts may open it. Each holds a lease instead, through its `Presence`."""

    def announce_closing(self) -> None:
        pass

    def release(self) -> None:
        pass

    def connect(self) -> "PostgresConnection":
        with self._opening() as connection, connection.transaction(write=True):
            connection.lift_timeouts()
            # Hosts that start together take turns here, so that one of them migrates.
            connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", [f"turnkeeper {self.schema}"])
            if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = $1", [self.schema]).fetchone():
                connection.execute(f'CREATE SCHEMA "{self.schema}"')
            migrate(connection, self._described)
        return connection

    def connect_read_only(self) -> "PostgresConnection":
        with self._opening() as connection:
            require_latest(connection, self._described)
            connection.execute("SET default_transaction_read_only = on")
            connection.execute("SET idle_in_transaction_session_timeout = 0")
            connection.execute("SET statement_timeout = 0")
        return connection

    def presence(self, lease: float, listener: PresenceListener) -> Presence:
        from turnkeeper.models.store.presence import PostgresPresence  # which imports this module

        return PostgresPresence(self, lease, listener)

    def open_driver(self) -> psycopg.Connection[Any]:
        params: dict[str, Any] = self._params | {"client_encoding": "utf8"}
        driver = psycopg.connect(**params, autocommit=True, prepare_threshold=None)
        try:
            driver.execute(
                f"""SET search_path = "{self.schema}";
                SET default_transaction_isolation = 'read committed';
                SET idle_in_transaction_session_timeout = '{STALLED_TRANSACTION}';
                SET statement_timeout = '{STALLED_STATEMENT}';
                SELECT set_config('synchronous_commit', 'on', false)
                WHERE current_setting('synchronous_commit') = 'off'"""
            )
        except BaseException:
            driver.close()
            raise
        return driver

    def explain(self, error: Exception) -> str:
        """The server's or the driver's own words, without the details, which may quote a row."""
        text = isinstance(error, psycopg.Error) and error.diag.message_primary
        text = text or str(error).partition("\n")[0]
        password = self._params.get("password")
        return text.replace(password, "***") if password else text

    @property
    def _described(self) -> str:
        return f"the schema {self.schema!r} of {self.name}"

    @contextmanager
    def _opening(self) -> Iterator["PostgresConnection"]:
        connection = None
        try:
            connection = PostgresConnection(self)
            encoding = connection.driver.info.parameter_status("server_encoding")
            if encoding not in ("UTF8", "SQL_ASCII"):
                raise StoreUnusable(f"{self.name} has the encoding {encoding}; use a UTF8 database")
            yield connection
        except BaseException as error:
            if connection:
                connection.close()
            if isinstance(error, psycopg.Error | peewee.PeeweeException):
                raise StoreError(f"cannot open {self.name}: {self.explain(error)}") from None
            raise


def _parsed(url: str) -> dict[str, str]:
    params = None
    with suppress(psycopg.Error, ValueError):  # its message quotes the URL, and so the password
        params = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    # An unescaped `@` or `/` in a password would put the rest of it into a part that errors show.
    if params is None or "@" in params.get("host", "") + params.get("dbname", "") + params.get("port", ""):
        raise InvalidArgument("store is not a valid postgresql:// URL; percent-encode any @ / ? or % in its password")
    return params


class _Peewee(peewee.PostgresqlDatabase):
    def __init__(self, location: PostgresDatabase) -> None:
        # Ids sort by their bytes, as in SQLite, whatever the database's locale.
        types = {"TEXT": 'TEXT COLLATE "C"'}
        super().__init__(location.name, thread_safe=False, prefer_psycopg3=True, field_types=types)
        self._connect = location.open_driver


class PostgresConnection(Connection):
    shared = True
    # A read locks no rows. Ending one that is slow to decode would only have its batch sent again, for ever.
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0"

    def __init__(self, location: PostgresDatabase) -> None:
        self._location = location
        self._channel: str | None = None
        self.database = _Peewee(location)
        self.driver = self._connect()

    def _connect(self) -> psycopg.Connection[Any]:
        driver: psycopg.Connection[Any] = self.database.connection()
        return driver

    def execute(self, sql: str, params: Sequence[Any] = ()) -> Any:
        return psycopg.RawCursor(self.driver).execute(sql, params or None)

    def stream(self, statement: Statement, *shape: Any) -> Any:
        return psycopg.RawServerCursor(self.driver, f"c{new_id()}").execute(self.sql(statement, *shape))

    def finish_sql(self, sql: str) -> str:
        # psycopg would parse `%s` placeholders anew on every run of a long statement.
        numbers = itertools.count(1)
        return re.sub("%s", lambda _: f"${next(numbers)}", sql)

    def reconnect_if_lost(self) -> None:
        if self.driver.closed:
            self.database.close()
            try:
                self.driver = self._connect()
            except peewee.PeeweeException as error:
                raise StoreAway(self._location.explain(error)) from None

    def roll_back(self) -> None:
        with suppress(psycopg.Error):  # a connection that cannot has lost its transaction anyway
            self.driver.rollback()

    def lift_timeouts(self) -> None:
        self.execute("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0")

    def refusal(self, error: Exception) -> TurnkeeperError:
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            self.driver.close()  # after a failover, a new connection may find the new primary
        if self.driver.closed:
            raise StoreAway(self._location.explain(error)) from None
        if isinstance(error, psycopg.OperationalError | psycopg.ProgrammingError):
            return StoreError(f"the store failed: {self._location.explain(error)}; nothing was changed")
        return Unavailable(f"the store refused an operation with {type(error).__name__}")

    @property
    def channel(self) -> str:
        """Any role may listen on any channel, so its name is a secret that only the tables hold."""
        if self._channel is None:
            (secret,) = self.execute("SELECT value FROM meta WHERE name = 'channel'").fetchone()
            self._channel = f"turnkeeper_{secret}"
        return self._channel

    def announce(self, changes: Sequence[Change]) -> None:
        self.notify(Committed(change.session.id, change.session.commit_id) for change in changes)

    def notify(self, notices: Iterable[msgspec.Struct]) -> None:
        """Send `notices` to every host, packed into as few JSON arrays as fit."""
        packs: list[list[bytes]] = []
        size = MAX_PAYLOAD
        for notice in map(encode, notices):
            if (size := size + len(notice) + 1) > MAX_PAYLOAD:
                packs.append([])
                size = len(notice) + 1
            packs[-1].append(notice)
        if payloads := [f"[{b','.join(pack).decode()}]" for pack in packs]:
            self.execute("SELECT pg_notify($1, unnest($2::text[]))", [self.channel, payloads])
