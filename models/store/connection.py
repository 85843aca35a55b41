"""One open database. Queries are written with peewee, compiled once, and then run as plain SQL."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any, ClassVar

import peewee

from turnkeeper.models.errors import StoreAway, StoreBusy, StoreError, TurnkeeperError
from turnkeeper.models.messages.operations import Change
from turnkeeper.models.store.contention import Contention

# Each statement gives up the interpreter's lock and must win it back, which costs more than its rows do.
ROWS_PER_STATEMENT = 64

Statement = Callable[..., Any]
"""Builds a peewee query from a placeholder, which stands for each parameter in turn, and any `shape`."""

_REPEAT = "\0"


def repeated(sql: str) -> str:
    """Marks the part of a statement that there is for each row. peewee would take milliseconds for each count."""
    return f"{_REPEAT}{sql}{_REPEAT}"


class Contested(Exception):
    """Some session in the batch is not at the version that its change follows."""


class Connection:
    """What SQLite and PostgreSQL have in common. Used by one thread at a time."""

    shared: ClassVar[bool] = False
    """Whether other hosts write to the same database."""
    takes_json: ClassVar[bool] = False
    """Whether to write a table's rows as one JSON parameter."""
    begin_write: ClassVar[str] = "BEGIN"
    begin_read: ClassVar[str] = "BEGIN"
    _compiled: ClassVar[dict[object, str]] = {}

    database: peewee.Database
    interleaved = False
    """Whether others may have written since a session was read, though none can while this is open."""
    before_sync: Callable[[], None] | None = None
    """Called when a batch is written, and only its commit is left."""

    @cached_property
    def contention(self) -> Contention:
        return Contention()

    def execute(self, sql: str, params: Sequence[Any] = ()) -> Any:
        """Run `sql` on the driver. peewee's own `execute_sql` would log the parameters, which hold prompts."""
        raise NotImplementedError

    def run(self, statement: Statement, params: Sequence[Any] = (), *shape: Any, times: int = 1) -> Any:
        return self.execute(self.sql(statement, shape, times), params)

    def write(self, statement: Statement, params: Sequence[Any], *shape: Any, rows: int = 0) -> None:
        """Run a statement of a `batch`, now or with its commit. `Contested` if it changes fewer than its `rows`."""
        if self.execute(self.sql(statement, shape, rows), params).rowcount < rows:
            raise Contested

    def stream(self, statement: Statement, *shape: Any) -> Any:
        """A cursor that holds few rows in memory at a time. Use it inside a transaction."""
        return self.run(statement, (), *shape)

    def sql(self, statement: Statement, shape: tuple[Any, ...], times: int = 1) -> str:
        """`times` is how often its `repeated` part is, if it has one."""
        key = (type(self), statement, shape, times)
        if (sql := self._compiled.get(key)) is None:
            parts = self._template(statement, shape).split(_REPEAT)
            parts[1::2] = (", ".join([part] * times) for part in parts[1::2])
            sql = self._compiled[key] = self.finish_sql("".join(parts))
        return sql

    def _template(self, statement: Statement, shape: tuple[Any, ...]) -> str:
        if (key := (type(self), statement, shape)) not in self._compiled:
            query = statement(peewee.SQL(self.database.param), *shape)
            self._compiled[key], constants = self.database.get_sql_context().sql(query).query()
            assert not constants, "a statement takes all its values through the placeholder"
        return self._compiled[key]

    def finish_sql(self, sql: str) -> str:
        return sql

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        self.execute(self.begin_write if write else self.begin_read)
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self.roll_back()
            raise

    def batch(self, *, write: bool) -> AbstractContextManager[None]:
        """A transaction of only `run` and `write`, which a database on a network may send in fewer round trips."""
        return self.transaction(write=write)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """For work that is not tried again: raise any failure as a Turnkeeper error."""
        try:
            yield
        except TurnkeeperError:
            raise
        except Exception as error:
            try:
                refusal = self.refusal(error)
            except StoreAway as away:
                refusal = StoreError(f"the connection to the store was lost: {away}")
            if isinstance(refusal, StoreBusy):
                refusal = StoreError(f"{refusal}; try again")
            raise refusal from error

    def roll_back(self) -> None:
        """Undo the open transaction, if the database has not already."""
        raise NotImplementedError

    def refusal(self, error: Exception) -> TurnkeeperError:
        """What to tell the caller whose operation raised `error`. Raises if the connection is lost.

        `StoreBusy` means that it met somebody else's lock.
        """
        raise NotImplementedError

    def reconnect_if_lost(self) -> None:
        """Raises `StoreAway` if that fails."""

    def lift_timeouts(self) -> None:
        """Let the open transaction take as long as it needs."""

    def announce(self, changes: Sequence[Change]) -> None:
        """Tell other hosts of `changes`, if the open transaction commits."""

    def scrub(self) -> None:
        """Rid the files of deleted rows, where the database allows."""

    def shrink(self) -> bool:
        """Give a little free space back to the disk, where the database allows, and say whether more is left."""
        return False

    def rest(self) -> bool:
        """Called soon after a write, between batches, and again later for as long as it returns `False`."""
        return True

    def close(self) -> None:
        self.database.close()
