"""Runs a batch of operations: all of its changes in one commit, then its queries."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from turnkeeper.models.errors import TurnkeeperError
from turnkeeper.models.operations import Change, Operation, Query
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.reads import read
from turnkeeper.models.store.writes import commit


def run_batch(connection: Connection, batch: Sequence[Operation]) -> list[Any]:
    """The outcome of each operation. If this raises, the connection is lost and any change may have landed."""
    changes = [operation for operation in batch if isinstance(operation, Change)]
    stored = iter(_commit_all(connection, changes) if changes else ())
    return [_answer(connection, operation) if isinstance(operation, Query) else next(stored) for operation in batch]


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
    except Exception as error:
        return connection.refusal(error)


def _answer(connection: Connection, query: Query) -> Any:
    try:
        return read(connection, query)
    except TurnkeeperError as error:
        return error.with_traceback(None)
    except Exception as error:
        return connection.refusal(error)
