"""Commits many sessions' changes in one transaction, with one statement for each table."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from peewee import EXCLUDED, JOIN, SQL, fn

from turnkeeper.models.errors import StoreBusy, TurnkeeperError
from turnkeeper.models.messages.operations import Change
from turnkeeper.models.rows import EntryRow, SessionRow
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import ROWS_PER_STATEMENT, Connection, repeated
from turnkeeper.models.store.reads import session_rows
from turnkeeper.models.store.slices import drop_between
from turnkeeper.models.store.tables import Session

Outcome = bool | TurnkeeperError

_HEAD = Session.id, Session.commit_id, Session.overtaken


class _Head(NamedTuple):
    commit_id: str
    overtaken: tuple[str, ...] | None


def commit(connection: Connection, changes: Sequence[Change], *, verify: bool) -> list[Outcome]:
    """Store `changes`, and say for each whether it is now stored, or is `StoreBusy`.

    Without `verify` they are presumed new and uncontested, and `Contested` is raised if one is not.
    """
    with connection.batch(write=True):
        verdicts = _verdicts(connection, changes) if verify else [None] * len(changes)
        new = [change for change, known in zip(changes, verdicts, strict=True) if known is None]
        write_rows(connection, new)
        connection.announce(new)
        if connection.before_sync:
            connection.before_sync()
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
            stored[change.session.id] = _Head(change.session.commit_id, change.session.overtaken)
        elif row is None:
            verdicts.append(change.erase)
        else:
            verdicts.append(change.session.commit_id in (row.commit_id, *(row.overtaken or ())))
    return verdicts


def _claim(connection: Connection, ids: set[str]) -> tuple[dict[str, _Head], set[str]]:
    """Read these sessions, and lock them if the store is shared. Also gives those that somebody else has locked."""
    if not connection.shared:
        return {row.id: _Head(row.commit_id, row.overtaken) for row in session_rows(connection, ids)}, set()
    if connection.contention.wary:
        heads = connection.run(_lock_unless_locked, [list(ids)] * 2)
    else:
        heads = connection.run(_lock, list(ids), times=len(ids))
    stored: dict[str, _Head] = {}
    locked: set[str] = set()
    for id, commit_id, overtaken in heads:
        if commit_id is None:
            locked.add(id)
            connection.contention.met_lock()
        else:
            stored[id] = _Head(commit_id, overtaken and codec_for(SessionRow).column("overtaken", overtaken))
    return stored, locked


def write_rows(connection: Connection, changes: Sequence[Change]) -> None:
    created: list[SessionRow] = []
    by_type: dict[type, list[Any]] = defaultdict(list)
    sessions = by_type[SessionRow]
    for change in changes:
        if change.erase:
            connection.write(_erase, (change.session.id,))
            continue
        for drop in change.drops:
            connection.write(drop_between, (change.session.id, drop.first, drop.last), drop.table)
        (sessions if change.base or change.session.damage else created).append(change.session)
        for row in change.rows:
            by_type[type(row)].append(row)
    if created:
        created.sort(key=attrgetter("id"))  # new rows lock in order too
        _put_rows(connection, SessionRow, created, replace=False)
    for row_type, rows in by_type.items():
        _put_rows(connection, row_type, rows, replace=row_type is not EntryRow)  # the transcript only grows


def _put_rows(connection: Connection, row_type: type, rows: Sequence[Any], *, replace: bool) -> None:
    codec = codec_for(row_type)
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        some = rows[start : start + ROWS_PER_STATEMENT]
        if connection.takes_json:
            connection.write(_insert_json, [codec.as_json(some)], row_type, replace)
        else:
            values, narrow = codec.flatten(some)
            connection.write(_insert_values, values, row_type, replace, narrow, rows=len(some))


def _insert_values(value: SQL, row_type: type, replace: bool, narrow: bool) -> Any:
    row = repeated(f"({codec_for(row_type).placeholders(value.sql, narrow=narrow)})")
    return _insert(f"VALUES {row}", row_type, replace)


def _insert_json(value: SQL, row_type: type, replace: bool) -> Any:
    """PostgreSQL takes longer to parse and plan a list of values than to store it."""
    codec = codec_for(row_type)
    names, table = ", ".join(f'"{column.name}"' for column in codec.columns), codec.table._meta.table_name
    return _insert(f'SELECT {names} FROM json_populate_recordset(NULL::"{table}", {value.sql})', row_type, replace)


def _insert(source: str, row_type: type, replace: bool) -> Any:
    codec = codec_for(row_type)
    insert = codec.table.insert_from(SQL(source), codec.columns)
    if not replace:
        return insert
    key = codec.table._meta.get_primary_keys()
    others = [column for column in codec.columns if not any(column is part for part in key)]
    follows = None
    if row_type is SessionRow:
        follows = (Session.version + SQL("1") == EXCLUDED.version) & (Session.key == EXCLUDED.key)
    return insert.on_conflict(conflict_target=key, preserve=others, where=follows)


def _lock(value: SQL) -> Any:
    """Every writer locks in the same order, so that two batches cannot deadlock."""
    among = Session.id.in_(SQL(f"({repeated(value.sql)})"))
    return Session.select(*_HEAD).where(among).order_by(Session.id).for_update()


def _lock_unless_locked(value: SQL) -> Any:
    """A session that is locked has NULLs after its id."""
    free = Session.select(*_HEAD).where(Session.id == fn.ANY(value)).for_update(skip_locked=True).alias("free")
    every = Session.alias()
    return (
        every.select(every.id, free.c.commit_id, free.c.overtaken)
        .join(free, JOIN.LEFT_OUTER, on=free.c.id == every.id)
        .where(every.id == fn.ANY(value))
    )


def _erase(value: SQL) -> Any:
    return Session.delete().where(Session.id == value)
