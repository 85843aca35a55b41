"""The connection that reads and writes a store's tables."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import peewee
import psycopg
from psycopg import errors

from turnkeeper.models.errors import StoreAway, StoreBusy, StoreError, TurnkeeperError, Unavailable
from turnkeeper.models.ids import new_id
from turnkeeper.models.messages.notices import Committed
from turnkeeper.models.messages.operations import Change
from turnkeeper.models.store.connection import Connection, Contested, Statement
from turnkeeper.models.store.postgres.address import Address
from turnkeeper.models.store.postgres.driver import BRIEF_CONNECT_TIMEOUT, COMMIT, SILENCE, Driver, dial
from turnkeeper.models.store.postgres.notices import CHANNEL, notification
from turnkeeper.models.store.postgres.pipeline import Rows, Sql, piped
from turnkeeper.models.store.postgres.server_process import ServerProcess

# A frozen host must not keep its rows locked: the server ends its write after this many seconds.
STALLED_WRITE = 2.0
# For a read, which locks no rows and may be slow to decode, and for work that is not tried again.
LONG_WAIT = 600.0
TABLE_LOCK_WAIT = 1.0
# Proxies hold bytes that have left this machine, so a large statement gets time to arrive.
SLOWEST_RATE = 64 * 1024
LONGEST_TRANSIT = 20.0
MAX_DOUBLINGS = 6


class _Peewee(peewee.PostgresqlDatabase):
    def __init__(self, address: Address) -> None:
        # Ids sort by their bytes, as in SQLite, whatever the database's locale.
        types = {"TEXT": 'TEXT COLLATE "C"'}
        super().__init__(address.name, thread_safe=False, prefer_psycopg3=True, field_types=types)
        self._connect = lambda: dial(address)


class PostgresConnection(Connection):
    """Only a transaction knows the store's schema, so every statement runs in one."""

    shared = takes_json = True

    def __init__(self, address: Address, *, read_only: bool = False) -> None:
        self._address = address
        self._read_only = read_only
        self._channel: str | None = None
        self._server: ServerProcess | None = None
        """That of the open transaction, or of one that was lost with its connection."""
        self._held: list[Sql] = []  # to go with the next statement whose answer is needed
        self._under_way: list[Sql] = []
        self._unhurried = False
        self._opening = True
        # Each write or read in a row that is lost doubles the next one's time, so that a slow one gets through.
        self._losses: Counter[bool] = Counter()
        self._stretch = 1
        self.database = _Peewee(address)
        self.driver = self._connect()

    def _connect(self) -> Driver:
        driver: Driver = self.database.connection()
        driver.extension = self._extension
        return driver

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self.batch(write=write):
            self._send_held()  # peewee and cursors go straight to the driver
            yield

    @contextmanager
    def batch(self, *, write: bool) -> Iterator[None]:
        """Its beginning goes with the first read, and its writes with the commit."""
        write = write and not self._read_only
        self._stretch, self._unhurried = 2 ** min(self._losses[write], MAX_DOUBLINGS), self._read_only
        if write:
            idle, lock = STALLED_WRITE * self._stretch, self.contention.patience
        else:
            idle, lock = (0, 0) if self._read_only else (LONG_WAIT, TABLE_LOCK_WAIT)
        self._held = [(sql, ()) for sql in self.driver.begin(self._address.schema, write=write, idle=idle, lock=lock)]
        try:
            yield
            self._held += [(sql, ()) for sql in COMMIT]
            self._send_held()
        except BaseException as error:
            self._held = []
            self.roll_back()
            if isinstance(error, errors.UniqueViolation) and error.diag.table_name == "session":
                raise Contested from None
            raise
        finally:
            if self.driver.closed:
                self._losses[write] += 1
            else:
                self._server, self._losses[write] = None, 0

    def write(self, statement: Statement, params: Sequence[Any], *shape: Any, rows: int = 0) -> None:
        """No count is needed: a stored session is locked and checked by now, and a new one's key is unique."""
        self._held.append((self.sql(statement, shape, rows), params))

    def execute(self, sql: str, params: Sequence[Any] = ()) -> Any:
        if self._held:
            self._held.append((sql, params))
            return self._send_held()
        if self._server is None:
            with self.transaction(write=True):
                return self.execute(sql, params)
        self._under_way = [(sql, params)]
        try:
            return psycopg.RawCursor(self.driver).execute(sql, params or None)
        finally:
            self._under_way = []

    def _send_held(self) -> Rows:
        """The rows of the last statement."""
        self._under_way, self._held = self._held, []
        try:
            for rows in piped(self.driver, self._under_way):
                if rows and self._server is None:
                    self._server, self._opening = ServerProcess(*rows[0][:2]), False
            return rows
        finally:
            self._under_way = []

    def stream(self, statement: Statement, *shape: Any) -> Any:
        return psycopg.RawServerCursor(self.driver, f"c{new_id()}").execute(self.sql(statement, shape))

    def finish_sql(self, sql: str) -> str:
        # psycopg would parse `%s` placeholders anew on every run of a long statement.
        numbers = itertools.count(1)
        return re.sub("%s", lambda _: f"${next(numbers)}", sql)

    def _extension(self, waited: float) -> float:
        """How much longer to wait for a connection on which nothing has moved. Only the server knows why."""
        if self._server is None:  # a pooler may have it in a queue
            return SILENCE * (4 if self._unhurried or self._opening else min(self._stretch, 4)) - waited
        activity = self._server.activity(self._address)
        if activity == "working":
            return SILENCE
        if activity == "over":
            return 0
        if activity == "unknown" and self._unhurried:
            return min(SILENCE, LONG_WAIT - waited)
        size = sum(len(each.encode()) for _, params in self._under_way for each in params if isinstance(each, str))
        return min(SILENCE, (SILENCE + min(size / SLOWEST_RATE, LONGEST_TRANSIT)) * self._stretch - waited)

    def reconnect_if_lost(self) -> None:
        if self.driver.closed:
            self.database.close()
            self.driver = self._connect()
            if self._server:
                try:
                    self._server.end(self.driver)
                except psycopg.Error as error:
                    self.refusal(error)
                self._server = None

    def close(self) -> None:
        lost, self._server = self._server if self.driver.closed else None, None
        self.database.close()
        if lost:
            with suppress(StoreAway, psycopg.Error), closing(dial(self._address, BRIEF_CONNECT_TIMEOUT)) as driver:
                lost.end(driver)

    def roll_back(self) -> None:
        try:
            self.driver.rollback()
        except psycopg.Error:
            self.driver.close()

    def lift_timeouts(self, idle: float = LONG_WAIT) -> None:
        self._unhurried = True
        self.execute(f"SET LOCAL idle_in_transaction_session_timeout = '{idle:.0f}s'; SET LOCAL lock_timeout = 0")

    def refusal(self, error: Exception) -> TurnkeeperError:
        if isinstance(error, errors.ReadOnlySqlTransaction):
            self.driver.close()  # after a failover, a new connection may find the new primary
        if self.driver.closed:
            raise StoreAway(self._address.explain(error)) from None
        if isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected):
            return StoreBusy("somebody else holds a lock in the store")
        if isinstance(error, psycopg.OperationalError | psycopg.ProgrammingError):
            return StoreError(f"the store failed: {self._address.explain(error)}; nothing was changed")
        return Unavailable(f"the store refused an operation with {type(error).__name__}")

    def announce(self, changes: Sequence[Change]) -> None:
        self._channel = self._channel or self.execute(CHANNEL).fetchone()[0]
        commits = (Committed(each.session.id, each.session.commit_id) for each in changes)
        if statement := notification(self._channel, commits):
            self._held.append(statement)
