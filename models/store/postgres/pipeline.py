"""Sends several statements in one round trip.

psycopg's own pipeline has one sync at its end. The server times an idle transaction only from a sync, so a host that
froze between two statements would keep its rows locked for ever. Here each statement has its own.
"""

from collections.abc import Generator, Iterator, Sequence
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any

import psycopg
from psycopg import errors, pq
from psycopg.adapt import PyFormat, Transformer

from turnkeeper.models.store.postgres.driver import Driver

Sql = tuple[str, Sequence[Any]]
"""One statement, and its parameters."""


class Rows(list[tuple[Any, ...]]):
    """Stands in for a cursor."""

    def fetchall(self) -> "Rows":
        return self

    def fetchone(self) -> tuple[Any, ...] | None:
        return self[0] if self else None

    def close(self) -> None:
        pass


def piped(driver: Driver, statements: Sequence[Sql]) -> Iterator[Rows]:
    """Each statement's rows, as they come. Read it to its end. It raises the first error, after the last answer."""
    messages = [_dumped(driver, sql, params) for sql, params in statements]
    pgconn, failure = driver.pgconn, None
    try:
        pgconn.enter_pipeline_mode()
        for message in messages:
            pgconn.send_query_params(*message)
            pgconn.pipeline_sync()
        driver.wait(_send(pgconn))
        for _ in messages:
            result = driver.wait(_receive(pgconn))
            if result.status not in (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK):
                failure = failure or errors.error_from_result(result)
            elif failure is None:
                yield _loaded(driver, result)
        pgconn.exit_pipeline_mode()
    except BaseException:
        driver.close()  # nobody knows how many answers are still to come
        raise
    if failure:
        raise failure


def _dumped(driver: Driver, sql: str, params: Sequence[Any]) -> tuple[Any, ...]:
    if not params:
        return sql.encode(), None
    transformer = Transformer(driver)
    values = transformer.dump_sequence(params, [PyFormat.AUTO] * len(params))
    return sql.encode(), values, transformer.types, transformer.formats


def _loaded(driver: Driver, result: pq.abc.PGresult) -> Rows:
    if not result.ntuples:
        return Rows()
    transformer = Transformer(driver)
    transformer.set_pgresult(result)
    return Rows(transformer.load_rows(0, result.ntuples, tuple))


def _send(pgconn: pq.abc.PGconn) -> Generator[int, int, None]:
    while pgconn.flush():
        if (yield EVENT_READ | EVENT_WRITE) & EVENT_READ:
            pgconn.consume_input()  # or a server that cannot write would stop reading


def _receive(pgconn: pq.abc.PGconn) -> Generator[int, int, pq.abc.PGresult]:
    """libpq gives a statement's result, then `None`, and then the result of the sync."""
    answer = []
    for _ in range(3):
        while pgconn.is_busy():
            if (yield EVENT_READ):
                pgconn.consume_input()
        answer.append(pgconn.get_result())
    result, _, sync = answer
    if result is None or sync is None or sync.status != pq.ExecStatus.PIPELINE_SYNC:
        raise psycopg.OperationalError(result.get_error_message() if result else "the connection was lost")
    return result
