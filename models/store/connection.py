"""One open database. Queries are written with peewee, compiled once, and then run as plain SQL."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

import peewee

from turnkeeper.models.errors import TurnkeeperError
from turnkeeper.models.store.codec import codec_for

R = TypeVar("R")

Statement = Callable[..., Any]
"""Builds a peewee query from a placeholder, which stands for each parameter in turn, and any `shape`."""


class Connection:
    """What SQLite and PostgreSQL have in common. Used by one thread at a time."""

    shared: ClassVar[bool] = False
    """Whether other hosts write to the same database."""
    begin_write: ClassVar[str] = "BEGIN"
    begin_read: ClassVar[str] = "BEGIN"
    _compiled: ClassVar[dict[object, str]] = {}

    def __init__(self, database: peewee.Database) -> None:
        self.database = database
        # peewee's own `execute_sql` would log the parameters, which hold prompts.
        self.execute: Callable[..., Any] = database.connection().execute

    def run(self, statement: Statement, params: Sequence[Any] = (), *shape: Any) -> Any:
        return self.execute(self.sql(statement, *shape), params)

    def stream(self, statement: Statement, *shape: Any) -> Any:
        """A cursor that holds few rows in memory at a time. Use it inside a transaction."""
        return self.run(statement, (), *shape)

    def sql(self, statement: Statement, *shape: Any) -> str:
        key = (type(self), statement, shape)
        sql = self._compiled.get(key)
        if sql is None:
            query = statement(peewee.SQL(self.database.param), *shape)
            sql, constants = self.database.get_sql_context().sql(query).query()
            assert not constants, "a statement takes all its values through the placeholder"
            self._compiled[key] = sql
        return sql

    def rows(self, row_type: type[R], statement: Statement, *params: Any) -> list[R]:
        return list(map(codec_for(row_type).row, self.run(statement, params).fetchall()))

    def row(self, row_type: type[R], statement: Statement, *params: Any) -> R | None:
        return next(iter(self.rows(row_type, statement, *params)), None)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        self.execute(self.begin_write if write else self.begin_read)
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self.roll_back()
            raise

    def roll_back(self) -> None:
        """Undo the open transaction, if the database has not already."""
        raise NotImplementedError

    def refusal(self, error: Exception) -> TurnkeeperError:
        """What to tell the caller whose operation raised `error`. Raises if the connection cannot go on."""
        raise NotImplementedError

    def scrub(self) -> None:
        """Rid the files of deleted rows, where the database allows."""

    def close(self) -> None:
        self.database.close()
