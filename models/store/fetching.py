"""Fetches and decodes rows, whatever they hold, and logs each damaged one once."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from turnkeeper.models.log import log_warning
from turnkeeper.models.rows import Damage, DraftRow, MessageRow, Row, SessionRow
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import Connection, Statement

R = TypeVar("R", bound=Row | SessionRow)
StoredMessage = tuple[MessageRow, DraftRow]

MAX_LOGGED = 1000

_logged: WeakKeyDictionary[Connection, set[str]] = WeakKeyDictionary()


def fetch(connection: Connection, statement: Statement, params: Sequence[Any] = (), *shape: Any) -> list[Any]:
    try:
        return list(connection.run(statement, params, *shape).fetchall())
    except sqlite3.OperationalError as error:
        if not str(error).startswith("Could not decode to UTF-8"):
            raise
    with any_text(connection):
        return list(connection.run(statement, params, *shape).fetchall())


@contextmanager
def any_text(connection: Connection) -> Iterator[None]:
    """Have SQLite give text that is not UTF-8 as bytes, where it would raise. Too slow to leave on."""
    if connection.shared:
        yield
        return
    driver = connection.database.connection()
    before, driver.text_factory = driver.text_factory, _text_or_bytes
    try:
        yield
    finally:
        driver.text_factory = before


def _text_or_bytes(stored: bytes) -> str | bytes:
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return stored


def rows(connection: Connection, row_type: type[R], statement: Statement, *params: Any) -> list[R]:
    return [decode(connection, row_type, record) for record in fetch(connection, statement, params)]


def one(connection: Connection, row_type: type[R], statement: Statement, *params: Any) -> R | None:
    return next(iter(rows(connection, row_type, statement, *params)), None)


def decode(connection: Connection, row_type: type[R], record: Sequence[Any]) -> R:
    row: R = codec_for(row_type).row(record)
    if row.damage:
        log_damage(connection, row)
    return row


def decode_message(connection: Connection, record: Sequence[Any]) -> StoredMessage:
    """From a message's columns and then its draft. A damaged or missing draft is damage to the message too."""
    row = decode(connection, MessageRow, record[:-1])
    draft = decode(connection, DraftRow, (row.session_id, row.id, record[-1]))
    if draft.damage:
        return replace(row, damage=(*row.damage, Damage("draft"))), replace(draft, damage=())
    return row, draft


def describe_damage(row: Row | SessionRow) -> str:
    """Where the damage is, with nothing that the row holds but its key."""
    table = codec_for(type(row)).table._meta
    session, *rest = (getattr(row, key.name) for key in table.get_primary_keys())
    where = ", ".join(map(repr, (session, *rest)))
    columns = ", ".join(each.column for each in row.damage)
    return f"a row of {table.table_name!r} cannot be read: session {where} ({columns})"


def log_damage(connection: Connection, row: Row | SessionRow) -> None:
    line, logged = describe_damage(row), _logged.setdefault(connection, set())
    if line not in logged and len(logged) < MAX_LOGGED:
        logged.add(line)
        session_id = row.id if isinstance(row, SessionRow) else row.session_id
        log_warning(f"{line}; it is set aside, and `turnkeeper check` lists all such rows", session_id=session_id)
