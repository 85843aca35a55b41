"""Runs a batch of operations: all of its changes in one commit, then its queries."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

from turnkeeper.models.errors import StoreAway, TurnkeeperError
from turnkeeper.models.messages.operations import Change, Operation, Query
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.reads import read
from turnkeeper.models.store.writes import Contested, commit


def run_batch(connection: Connection, batch: Sequence[Operation[Any]]) -> list[Any]:
    """The outcome of each operation. If this raises, or they are `StoreAway`, any change may have landed."""
    changes = [operation for operation in batch if isinstance(operation, Change)]
    queries = [operation for operation in batch if isinstance(operation, Query)]
    try:
        connection.reconnect_if_lost()
        stored = iter(_commit_all(connection, changes) if changes else ())
        answers = iter(_answer_all(connection, queries) if queries else ())
    except StoreAway as away:
        return [away] * len(batch)
    return [next(stored if isinstance(operation, Change) else answers) for operation in batch]


def _commit_all(connection: Connection, changes: list[Change]) -> Sequence[bool | TurnkeeperError]:
    outcomes: Sequence[bool | TurnkeeperError]
    try:
        outcomes = commit(connection, changes, verify=connection.shared)
    except Exception as error:
        connection.refusal(error)
        # One change must not fail the others, and savepoints do not survive a full disk.
        outcomes = [_commit_alone(connection, change) for change in changes]
    if any(change.erase for change in changes):
        with suppress(Exception):  # the rows are gone; only their old pages may linger a little
            connection.scrub()
    return outcomes


def _commit_alone(connection: Connection, change: Change) -> bool | TurnkeeperError:
    try:
        return commit(connection, [change], verify=True)[0]
    except Contested:
        return False  # a session that is not stored has no row to lock, so another host may create it first
    except Exception as error:
        return connection.refusal(error)


def _answer_all(connection: Connection, queries: list[Query[Any]]) -> list[Any]:
    try:
        # Only on a shared store can anyone write between two of a query's statements.
        with connection.transaction(write=False) if connection.shared else nullcontext():
            return [_answer(connection, query) for query in queries]
    except Exception as error:
        refusal = connection.refusal(error)
    return [refusal] if len(queries) == 1 else [_answer_all(connection, [query])[0] for query in queries]


def _answer(connection: Connection, query: Query[Any]) -> Any:
    try:
        return read(connection, query)
    except TurnkeeperError as error:
        return error.with_traceback(None)
