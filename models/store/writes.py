"""Commits many sessions' changes in one transaction, with one statement for each table."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from peewee import EXCLUDED, JOIN, SQL, fn

from turnkeeper.models.errors import StoreBusy, TurnkeeperError
from turnkeeper.models.messages.operations import Change
from turnkeeper.models.rows import EntryRow, SessionRow
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import ROWS_PER_STATEMENT, Connection
from turnkeeper.models.store.fetching import decode
from turnkeeper.models.store.reads import session_rows
from turnkeeper.models.store.slices import drop_between
from turnkeeper.models.store.tables import Session

Outcome = bool | TurnkeeperError


class Contested(Exception):
    """Some session in the batch is not at the version that its change follows."""


def commit(connection: Connection, changes: Sequence[Change], *, verify: bool) -> list[Outcome]:
    """Store `changes`, and say for each whether it is now stored, or is `StoreBusy`.

    Without `verify` they are presumed new and uncontested, and `Contested` is raised if one is not.
    """
    with connection.transaction(write=True):
        verdicts = _verdicts(connection, changes) if verify else [None] * len(changes)
        new = [change for change, known in zip(changes, verdicts, strict=True) if known is None]
        write_rows(connection, new)
        connection.announce(new)
    return [True if known is None else known for known in verdicts]


def _verdicts(connection: Connection, changes: Sequence[Change]) -> list[Outcome | None]:
    """`True` for a change that landed before, `False` for one that another overtook, `None` for one to write."""
    stored, locked = _claim(connection, {change.session.id for change in changes})
    verdicts: list[Outcome | None] = []
    for change in changes:
        row = stored.get(change.session.id)
        if change.session.id in locked:
            verdicts.append(StoreBusy("somebody else has locked the session's row"))
        elif change.base == (row.commit_id if row else ""):
            verdicts.append(None)
            stored[change.session.id] = change.session
        elif row is None:
            verdicts.append(change.erase)
        else:
            verdicts.append(change.session.commit_id in (row.commit_id, *(row.overtaken or ())))
    return verdicts


def _claim(connection: Connection, ids: set[str]) -> tuple[dict[str, SessionRow], set[str]]:
    """Read these sessions, and lock them if the store is shared. Also gives those that somebody else has locked."""
    if not connection.contention.wary:
        return {row.id: row for row in session_rows(connection, ids, lock=connection.shared)}, set()
    stored: dict[str, SessionRow] = {}
    locked: set[str] = set()
    for *record, id in connection.run(_unless_locked, [list(ids)] * 2).fetchall():
        if record[0] is None:
            locked.add(id)
            connection.contention.met_lock()
        else:
            stored[id] = decode(connection, SessionRow, record)
    return stored, locked


def write_rows(connection: Connection, changes: Sequence[Change]) -> None:
    by_type: dict[type, list[Any]] = defaultdict(list)
    sessions = by_type[SessionRow]
    for change in changes:
        if change.erase:
            connection.run(_erase, (change.session.id,))
            continue
        for drop in change.drops:
            connection.run(drop_between, (change.session.id, drop.first, drop.last), drop.table)
        sessions.append(change.session)
        for row in change.rows:
            by_type[type(row)].append(row)
    if connection.shared:
        sessions.sort(key=attrgetter("id"))  # new rows lock in order too
    for row_type, rows in by_type.items():
        if put_rows(connection, row_type, rows) != len(rows):
            raise Contested


def put_rows(connection: Connection, row_type: type, rows: Sequence[Any]) -> int:
    """Insert or replace `rows`, and return how many were written."""
    codec, written = codec_for(row_type), 0
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        some = rows[start : start + ROWS_PER_STATEMENT]
        written += connection.run(
            _upsert, codec.flatten(some, connection.primitive_params), row_type, len(some)
        ).rowcount
    return written


def _upsert(value: SQL, row_type: type, count: int) -> Any:
    codec = codec_for(row_type)
    row = f"({', '.join([value.sql] * codec.width)})"  # peewee takes milliseconds over a node for each
    insert = codec.table.insert_from(SQL(f"VALUES {', '.join([row] * count)}"), codec.columns)
    if row_type is EntryRow:
        return insert  # the transcript only grows
    key = codec.table._meta.get_primary_keys()
    others = [column for column in codec.columns if not any(column is part for part in key)]
    follows = None
    if row_type is SessionRow:
        follows = (Session.version + SQL("1") == EXCLUDED.version) & (Session.key == EXCLUDED.key)
    return insert.on_conflict(conflict_target=key, preserve=others, where=follows)


def _unless_locked(value: SQL) -> Any:
    """Each stored session's row, or NULLs if it is locked, and then its id."""
    free = Session.select().where(Session.id == fn.ANY(value)).for_update(skip_locked=True).alias("free")
    every = Session.alias()
    return (
        every.select(SQL('"free".*'), every.id)
        .join(free, JOIN.LEFT_OUTER, on=free.c.id == every.id)
        .where(every.id == fn.ANY(value))
    )


def _erase(value: SQL) -> Any:
    return Session.delete().where(Session.id == value)
