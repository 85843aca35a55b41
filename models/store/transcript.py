"""Reads pages of a transcript."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from turnkeeper.models.errors import NotFound
from turnkeeper.models.messages import operations as ops
from turnkeeper.models.records import Entry
from turnkeeper.models.rows import EntryRow, SessionRow
from turnkeeper.models.store import statements
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.fetching import StoredMessage, decode, decode_message, fetch, one


def read_transcript(connection: Connection, query: ops.ReadTranscript) -> list[Entry]:
    id, before = query.session_id, query.before
    if isinstance(before, str):
        before = _place(connection, id, before)
    places = range(_last_place(connection, id) if before is None else before - 1, 0, -1)
    return _page(connection, id, places, query.limit, query.max_bytes, with_missed=True)[::-1]


def read_history(connection: Connection, query: ops.ReadHistory) -> list[Entry]:
    id = query.session_id
    if query.after is not None:
        first = _place(connection, id, query.after) + 1
    else:
        session = one(connection, SessionRow, statements.session, id)
        first = session.history_from if session else 1
    places = range(first, _last_place(connection, id) + 1)
    # A missed message is new input to the agent, which gets that from `take()` alone.
    return _page(connection, id, places, query.limit, query.max_bytes, with_missed=False)


def _page(
    connection: Connection, session_id: str, places: range, limit: int, room: int | None, *, with_missed: bool
) -> list[Entry]:
    """The first `limit` entries along `places` that fit in `room` bytes, and at least one."""
    page: list[Entry] = []
    # A place that a message has left shows nothing, so this can take more than one round.
    while places and len(page) < limit and not (page and room is not None and room < 0):
        some = places[: limit - len(page)]
        if room is not None:
            count, room = _fit(connection, session_id, some, room)
            some = some[: count if page else max(count, 1)]
        page += [
            row.entry(stored[0].message(stored[1].draft) if stored else None)
            for row, stored in entry_rows(connection, session_id, some)
            if with_missed or not (stored and stored[0].reason == "missed")
        ]
        places = places[len(some) :]
    return page


def _fit(connection: Connection, session_id: str, places: range, room: int) -> tuple[int, int]:
    """How many of `places` fit in `room` bytes, and the room that is left: less than none if any did not fit."""
    shape = places.step < 0, connection.shared or sqlite3.sqlite_version_info >= (3, 43)
    with closing(connection.run(statements.entry_sizes, (session_id, *_ends(places)), *shape)) as sizes:
        for place, size in sizes:
            room -= size
            if room < 0:
                return abs(int(place) - places[0]), room
    return len(places), room


def entry_rows(
    connection: Connection, session_id: str, places: range
) -> Iterator[tuple[EntryRow, StoredMessage | None]]:
    width = codec_for(EntryRow).width
    records = fetch(connection, statements.entries_between, (session_id, *_ends(places))) if places else []
    for record in records[:: places.step]:
        row = decode(connection, EntryRow, record[:width])
        if row.role != "user":
            yield row, None
            continue
        # The entry gives the key, since the message's row may be gone.
        message, draft = decode_message(connection, (session_id, row.id, *record[width + 2 :]))
        if message.place in (row.place, None):
            yield row, (replace(message, state="executed") if message.damage else message, draft)


def _ends(places: range) -> list[int]:
    return sorted((places[0], places[-1]))


def _last_place(connection: Connection, session_id: str) -> int:
    ((place,),) = connection.run(statements.last_place, (session_id, sys.maxsize)).fetchall()
    return int(place or 0)


def _place(connection: Connection, session_id: str, entry_id: str) -> int:
    """A user entry's place is on its message, and any other's is the end of its id."""
    suffix = entry_id.rpartition("-e")[2]
    if suffix.isdecimal() and len(suffix) < 18:
        row = one(connection, EntryRow, statements.entry, session_id, int(suffix))
        if row and row.id == entry_id:
            return row.place
    for (place,) in fetch(connection, statements.message_place, (session_id, entry_id)):
        if isinstance(place, int):
            return place
    raise NotFound(f"session {session_id!r} has no transcript entry {entry_id!r}")
