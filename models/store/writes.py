"""Commits many sessions' changes in one transaction, with one statement for each table."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from peewee import EXCLUDED, SQL

from turnkeeper.models.operations import Change
from turnkeeper.models.rows import EntryRow, SessionRow
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.tables import Chunk, Session

# Each statement gives up the interpreter's lock and must win it back, which costs more than its rows do.
ROWS_PER_STATEMENT = 64


class Contested(Exception):
    """Some session in the batch is not at the version that its change follows."""


def commit(connection: Connection, changes: Sequence[Change], *, verify: bool) -> list[bool]:
    """Store `changes`, and say for each whether it is now stored.

    Without `verify` they are presumed new and uncontested, and `Contested` is raised if one is not.
    """
    with connection.transaction(write=True):
        verdicts = _verdicts(connection, changes) if verify else [None] * len(changes)
        _write(connection, [change for change, known in zip(changes, verdicts, strict=True) if known is None])
    return [known is not False for known in verdicts]


def _verdicts(connection: Connection, changes: Sequence[Change]) -> list[bool | None]:
    """`True` for a change that landed before, `False` for one that another overtook, `None` for the rest."""
    last: dict[str, str] = {}
    ids = sorted({change.session.id for change in changes})
    for start in range(0, len(ids), ROWS_PER_STATEMENT):
        some = ids[start : start + ROWS_PER_STATEMENT]
        last.update(connection.run(_last_commits, some, len(some), connection.shared).fetchall())
    verdicts: list[bool | None] = []
    for change in changes:
        stored = last.get(change.session.id, "")
        if stored == change.base:
            verdicts.append(None)
            last[change.session.id] = change.session.commit_id
        else:
            verdicts.append(stored == ("" if change.erase else change.session.commit_id))
    return verdicts


def _write(connection: Connection, changes: Sequence[Change]) -> None:
    by_type: dict[type, list[Any]] = defaultdict(list)
    sessions = by_type[SessionRow]
    for change in changes:
        if change.erase:
            connection.run(_erase, (change.session.id,))
            continue
        if change.drop_chunks:
            connection.run(_drop_chunks, (change.session.id,))
        sessions.append(change.session)
        for row in change.rows:
            by_type[type(row)].append(row)
    for row_type, rows in by_type.items():
        if put_rows(connection, row_type, rows) != len(rows):
            raise Contested


def put_rows(connection: Connection, row_type: type, rows: Sequence[Any]) -> int:
    """Insert or replace `rows`, and return how many were written."""
    codec, written = codec_for(row_type), 0
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        some = rows[start : start + ROWS_PER_STATEMENT]
        written += connection.run(_upsert, codec.flatten(some), row_type, len(some)).rowcount
    return written


def _upsert(value: SQL, row_type: type, count: int) -> Any:
    codec = codec_for(row_type)
    insert = codec.table.insert_many([[value] * codec.width] * count, codec.columns)
    if row_type is EntryRow:
        return insert  # the transcript only grows
    key = codec.table._meta.get_primary_keys()
    others = [column for column in codec.columns if not any(column is part for part in key)]
    follows = None
    if row_type is SessionRow:
        follows = (Session.version + SQL("1") == EXCLUDED.version) & (Session.key == EXCLUDED.key)
    return insert.on_conflict(conflict_target=key, preserve=others, where=follows)


def _last_commits(value: SQL, count: int, lock: bool) -> Any:
    query = Session.select(Session.id, Session.commit_id).where(Session.id.in_([value] * count))
    return query.order_by(Session.id).for_update() if lock else query


def _erase(value: SQL) -> Any:
    return Session.delete().where(Session.id == value)


def _drop_chunks(value: SQL) -> Any:
    return Chunk.delete().where(Chunk.session_id == value)
