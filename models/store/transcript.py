"""Reads pages of a transcript, and finds places in it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing

from msgspec.structs import replace

from turnkeeper.models import spans
from turnkeeper.models.checks import size_of
from turnkeeper.models.errors import NotFound
from turnkeeper.models.messages import operations as ops
from turnkeeper.models.messages.protocol import HistoryPage
from turnkeeper.models.records import Entry
from turnkeeper.models.rows import EntryRow, MessageRow, SessionRow, TurnRow
from turnkeeper.models.snapshot import PAGE_BYTES
from turnkeeper.models.store import statements
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.fetching import StoredMessage, decode, decode_message, fetch, one, rows
from turnkeeper.models.store.slices import SLICE_BYTES, SLICE_ROWS, has_octet_length


def visible_session(connection: Connection, session_id: str) -> SessionRow:
    """The session's row, or that of an empty session if readers may see nothing of it."""
    session = one(connection, SessionRow, statements.session, session_id)
    if session is None or (session.hidden and session.created_at is None):
        return SessionRow(session_id, "")
    if session.hidden:
        return session.emptied()
    if session.damage:  # the count may be among it
        ((last,),) = connection.run(statements.last_place, (session_id, sys.maxsize)).fetchall()
        session.entry_count = int(last or 0)
    return session


def read_transcript(connection: Connection, query: ops.ReadTranscript) -> list[Entry]:
    session, before = visible_session(connection, query.session_id), query.before
    if isinstance(before, str):
        before = _place(connection, session, before)
    last = session.entry_count if before is None else min(before - 1, session.entry_count)
    stretches = spans.outside(() if query.superseded else session.superseded, 1, last, backwards=True)
    return _page(connection, session, stretches, query.limit, query.max_bytes)[0][::-1]


def read_history(connection: Connection, query: ops.ReadHistory) -> list[Entry]:
    session = visible_session(connection, query.session_id)
    first = session.history_from if query.after is None else _place(connection, session, query.after) + 1
    stretches = spans.outside(session.superseded, first, session.entry_count)
    # A missed message is new input to the agent, which gets that from `take()` alone.
    return _page(connection, session, stretches, query.limit, query.max_bytes, with_missed=False)[0]


def read_history_since(connection: Connection, query: ops.ReadHistorySince) -> HistoryPage:
    session = visible_session(connection, query.session_id)
    version, last = session.history_version, session.entry_count
    first = query.place + 1 if query.version == version else session.history_from
    stretches = list(spans.outside(session.superseded, first, last))
    page, reached = _page(connection, session, stretches, SLICE_ROWS, PAGE_BYTES, with_missed=False)
    more = bool(stretches) and reached < stretches[-1][-1]
    return HistoryPage(page, version, reached if more else last, sum(map(size_of, page)), more)


def read_entries(connection: Connection, query: ops.ReadEntries) -> tuple[list[Entry], int]:
    session = visible_session(connection, query.session_id)
    page, reached = _page(connection, session, [range(query.first, query.last + 1)], SLICE_ROWS // 2, SLICE_BYTES)
    return page, reached + 1


def _page(
    connection: Connection,
    session: SessionRow,
    stretches: Iterable[range],
    limit: int,
    room: int | None,
    *,
    with_missed: bool = True,
) -> tuple[list[Entry], int]:
    """The first `limit` entries along `stretches` that fit in `room` bytes, at least one, and the last place read."""
    page: list[Entry] = []
    reached = 0
    for places in stretches:
        # A place that a message has left shows nothing, so this can take more than one round.
        while places:
            if len(page) >= limit or (page and room is not None and room < 0):
                return page, reached
            some = places[: limit - len(page)]
            if room is not None:
                count, room = _fit(connection, session.id, some, room)
                some = some[: count if page else max(count, 1)]
            page += [
                row.entry(session, stored[0].message(stored[1].draft) if stored else None)
                for row, stored in entry_rows(connection, session.id, some)
                if with_missed or not (stored and stored[0].reason == "missed")
            ]
            places, reached = places[len(some) :], some[-1] if some else reached
    return page, reached


def _fit(connection: Connection, session_id: str, places: range, room: int) -> tuple[int, int]:
    """How many of `places` fit in `room` bytes, and the room that is left: less than none if any did not fit."""
    shape = places.step < 0, has_octet_length(connection)
    with closing(connection.run(statements.entry_sizes, (session_id, *_ends(places)), *shape)) as sizes:
        for place, size in sizes:
            room -= size
            if room < 0:
                return abs(int(place) - places[0]), room
    return len(places), room


def entry_rows(
    connection: Connection, session_id: str, places: range
) -> Iterator[tuple[EntryRow, StoredMessage | None]]:
    width = len(codec_for(EntryRow).columns)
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


def replies(connection: Connection, turn: TurnRow) -> list[EntryRow]:
    """The turn's assistant entries, without their data."""
    if turn.reply_place is None:
        return []
    first = turn.first_place or turn.reply_place
    return rows(connection, EntryRow, statements.assistant_texts, turn.session_id, first, turn.reply_place)


def find_authors(connection: Connection, query: ops.FindAuthors) -> list[str]:
    return [
        codec_for(MessageRow).column("principal", principal).id
        for span in query.places
        for (principal,) in fetch(connection, statements.authors_between, (query.session_id, *span))
    ]


def find_summaries(connection: Connection, query: ops.FindSummaries) -> list[int]:
    return [place for (place,) in fetch(connection, statements.summary_places, (query.session_id,))]


def find_reply_start(connection: Connection, query: ops.FindReplyStart) -> int:
    found = fetch(connection, statements.last_place_but_replies, (query.session_id, query.turn_id))
    return found[0][0] + 1 if found else 1


def find_place(connection: Connection, query: ops.FindPlace) -> int | None:
    """A user entry's place is on its message, and any other's is the end of its id."""
    suffix = query.entry_id.rpartition("-e")[2]
    if suffix.isdecimal() and len(suffix) < 18:
        row = one(connection, EntryRow, statements.entry, query.session_id, int(suffix))
        if row and row.id == query.entry_id:
            return row.place
    for (place,) in fetch(connection, statements.message_place, (query.session_id, query.entry_id)):
        if isinstance(place, int):
            return place
    return None


def _place(connection: Connection, session: SessionRow, entry_id: str) -> int:
    if session.entry_count and (place := find_place(connection, ops.FindPlace(session.id, entry_id))):
        return place
    raise NotFound(f"session {session.id!r} has no transcript entry {entry_id!r}")
