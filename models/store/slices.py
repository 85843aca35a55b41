"""Walks all that a session has stored, a bounded slice at a time, to export it or to erase it."""

import sqlite3
from contextlib import closing
from typing import Any

from peewee import SQL, Cast, Select

from turnkeeper.models.messages import operations as ops
from turnkeeper.models.rows import ChunkRow, DraftRow, EntryRow, MessageRow, RequestRow, Row, TurnRow
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.fetching import any_text, decode, fetch
from turnkeeper.models.store.statements import stored_bytes
from turnkeeper.models.store.tables import JsonText

SLICE_ROWS = 512
SLICE_BYTES = 2 * 1024 * 1024

ROW_TYPES: dict[str, type[Row]] = {
    "entry": EntryRow,
    "draft": DraftRow,
    "chunk": ChunkRow,
    "request": RequestRow,
    "message": MessageRow,
    "turn": TurnRow,
}


def key_of(table: str) -> Any:
    """The column that follows `session_id` in a table's primary key."""
    return codec_for(ROW_TYPES[table]).table._meta.get_primary_keys()[1]


def has_octet_length(connection: Connection) -> bool:
    """That function does not read the value that it measures."""
    return connection.shared or sqlite3.sqlite_version_info >= (3, 43)


def find_rows_to_erase(connection: Connection, query: ops.FindRowsToErase) -> tuple[list[ops.Drop], bool]:
    drops, rows, room = [], SLICE_ROWS, SLICE_BYTES
    for table in ROW_TYPES:
        keys, room = _next_keys(connection, query.session_id, table, None, rows, room)
        if keys:
            drops.append(ops.Drop(table, keys[0], keys[-1]))
        if (rows := rows - len(keys)) <= 0 or room < 0:
            return drops, False
    return drops, True


def read_rows(connection: Connection, query: ops.ReadRows) -> list[Row]:
    keys, _ = _next_keys(connection, query.session_id, query.table, query.after, SLICE_ROWS, SLICE_BYTES)
    records = fetch(connection, _rows_between, (query.session_id, keys[0], keys[-1]), query.table) if keys else []
    return [decode(connection, ROW_TYPES[query.table], record) for record in records]


def _next_keys(
    connection: Connection, session_id: str, table: str, after: str | None, rows: int, room: int
) -> tuple[list[int | str], int]:
    """Keys up to the first row that does not fit in `room` bytes, and the room that is left."""
    keys: list[int | str] = []
    params = (session_id, rows) if after is None else (session_id, after, rows)
    shape = table, after is not None, has_octet_length(connection)
    with any_text(connection), closing(connection.run(_sizes, params, *shape)) as sizes:
        for key, size in sizes:
            if isinstance(key, int | str):  # a damaged key goes with the session's row, at the end
                keys.append(key)
                if (room := room - size) < 0:
                    break
    return keys, room


def _sizes(value: SQL, table: str, after: bool, has_octet_length: bool) -> Any:
    codec, key = codec_for(ROW_TYPES[table]), key_of(table)
    first, *rest = (stored_bytes(each, has_octet_length) for each in codec.columns if isinstance(each, JsonText))
    query = codec.table.select(key, sum(rest, first)).where(codec.columns[0] == value)
    # Shown the limit, PostgreSQL takes a session to be smaller than that, and sorts all its rows for every slice.
    limit = Select(columns=[Cast(value, "integer")])
    return (query.where(key > value) if after else query).order_by(key).limit(limit)


def _rows_between(value: SQL, table: str) -> Any:
    codec = codec_for(ROW_TYPES[table])
    return codec.table.select().where(*_between(value, table)).order_by(key_of(table))


def drop_between(value: SQL, table: str) -> Any:
    return codec_for(ROW_TYPES[table]).table.delete().where(*_between(value, table))


def _between(value: SQL, table: str) -> tuple[Any, ...]:
    return codec_for(ROW_TYPES[table]).columns[0] == value, key_of(table) >= value, key_of(table) <= value
