"""Runs a batch of operations: all of its changes in one commit, then its queries."""

import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

from turnkeeper.models.errors import StoreAway, StoreBusy, TurnkeeperError
from turnkeeper.models.messages.operations import Change, Load, Operation, Query
from turnkeeper.models.store.connection import Connection, Contested
from turnkeeper.models.store.reads import Loader, read
from turnkeeper.models.store.writes import Outcome, commit


def run_batch(connection: Connection, batch: Sequence[Operation[Any]]) -> list[Any]:
    """The outcome of each operation. If this raises, or they are `StoreAway`, any change may have landed."""
    changes = [operation for operation in batch if type(operation) is Change]
    queries = [operation for operation in batch if isinstance(operation, Query)] if len(changes) < len(batch) else []
    try:
        connection.reconnect_if_lost()
        stored = iter(_commit_all(connection, changes) if changes else ())
        answers = iter(_answer_all(connection, queries) if queries else ())
    except StoreAway as away:
        return [away] * len(batch)
    return [next(stored if type(operation) is Change else answers) for operation in batch]


def _commit_all(connection: Connection, changes: list[Change]) -> Sequence[Outcome]:
    if connection.contention.aside:
        outcomes = _commit_around_locks(connection, changes)
    else:
        outcomes = _commit_together(connection, changes)
    if any(change.erase for change in changes):
        with suppress(Exception):  # the rows are gone; only their old pages may linger a little
            connection.scrub()
    return outcomes


def _commit_together(connection: Connection, changes: list[Change]) -> list[Outcome]:
    if len(changes) == 1 and connection.shared:
        return [_commit_alone(connection, changes[0])]
    try:
        return commit(connection, changes, verify=connection.shared or connection.interleaved)
    except Exception as error:
        refusal = connection.refusal(error)
    if not isinstance(refusal, StoreBusy):
        # One change must not fail the others, and savepoints do not survive a full disk.
        return [_commit_alone(connection, change) for change in changes]
    was_wary = connection.contention.wary
    connection.contention.met_lock()
    # A second try skips locked session rows. If that fails too, halving finds whose other rows are locked.
    parts = (changes[: len(changes) // 2], changes[len(changes) // 2 :]) if was_wary else (changes,)
    return [outcome for part in parts if part for outcome in _commit_together(connection, part)]


def _commit_alone(connection: Connection, change: Change) -> Outcome:
    contention, began = connection.contention, time.monotonic()
    was_wary = contention.wary
    try:
        return commit(connection, [change], verify=True)[0]
    except Contested:
        return False  # a session that is not stored has no row to lock, so another host may create it first
    except Exception as error:
        refusal = connection.refusal(error)
    if isinstance(refusal, StoreBusy):
        contention.met_lock()
        if was_wary:
            contention.set_aside(change.session.id, time.monotonic() - began)
    return refusal


def _commit_around_locks(connection: Connection, changes: list[Change]) -> list[Outcome]:
    """Commit the sessions that are not set aside. Then try those that are due, until one is still locked."""
    contention, aside = connection.contention, dict(connection.contention.aside)
    outcomes: list[Outcome] = [StoreBusy("somebody else has locked the session's rows")] * len(changes)
    due = {at: aside[change.session.id] for at, change in enumerate(changes) if change.session.id in aside}
    if due:
        contention.met_lock()
    if free := [at for at in range(len(changes)) if at not in due]:
        for at, outcome in zip(free, _commit_together(connection, [changes[at] for at in free]), strict=True):
            outcomes[at] = outcome
    for at in sorted(due, key=due.__getitem__):
        if due[at] > time.monotonic():
            break
        contention.met_lock()
        outcomes[at] = _commit_alone(connection, changes[at])
        if contention.aside.get(changes[at].session.id, 0) > due[at]:
            break  # it was set aside again
        contention.freed(changes[at].session.id)
    return outcomes


def _answer_all(connection: Connection, queries: list[Query[Any]]) -> list[Any]:
    try:
        # Only on a shared store can anyone write between two of a query's statements.
        with connection.batch(write=False) if connection.shared else nullcontext():
            loader = Loader(connection, queries)
            return [_answer(connection, loader, query) for query in queries]
    except Exception as error:
        refusal = connection.refusal(error)
    if isinstance(refusal, StoreBusy):  # a read waits for no row, so this is a whole table
        raise StoreAway(str(refusal))
    return [refusal] if len(queries) == 1 else [_answer_all(connection, [query])[0] for query in queries]


def _answer(connection: Connection, loader: Loader, query: Query[Any]) -> Any:
    try:
        return loader.load(query) if isinstance(query, Load) else read(connection, query)
    except TurnkeeperError as error:
        return error.with_traceback(None)
