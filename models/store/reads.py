"""Answers queries."""

import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, cast

from turnkeeper.models.errors import NotFound
from turnkeeper.models.messages import T
from turnkeeper.models.messages import operations as ops
from turnkeeper.models.records import Entry, Message, Result, SessionInfo, Trace
from turnkeeper.models.rows import (
    ChunkRow,
    DraftRow,
    EntryRow,
    MessageRow,
    RequestRow,
    Row,
    SessionRow,
    TurnRow,
    moment,
)
from turnkeeper.models.snapshot import PAGE
from turnkeeper.models.store import statements
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import ROWS_PER_STATEMENT, Connection

StoredMessage = tuple[MessageRow, DraftRow]


def read(connection: Connection, query: ops.Query[T]) -> T:
    return cast(T, _READERS[type(query)](connection, query))


def load(connection: Connection, query: ops.Load) -> ops.Loaded:
    session, known = connection.row(SessionRow, statements.session, query.session_id), query.known
    if session is None:
        return ops.Loaded(None, None if known and not known.commit_id else [])
    loaded = ops.Loaded(session, None)
    if session.owner is not None and connection.shared:
        loaded.owner_alive = bool(connection.run(statements.host, (session.owner,)).fetchall())
    if known is None or known.commit_id != session.commit_id:
        loaded.rows = _live_rows(connection, session)
        if known and (known.key == session.key or not known.commit_id):
            loaded.past, loaded.whole = _past_rows(connection, session, known, loaded.rows)
    return loaded


def _live_rows(connection: Connection, session: SessionRow) -> list[Row]:
    id = session.id
    rows: list[Row] = [_turn(connection, id, session.turn_id(session.turns_ended))] if session.turns_ended else []
    if session.owner is None:
        return rows
    messages = list(map(_stored_message, connection.run(statements.unfinished_messages, (id,)).fetchall()))
    if session.turns_opened > session.turns_ended:
        turn = _turn(connection, id, session.turn_id(session.turns_opened))
        messages += find_messages(connection, ops.FindMessages(id, turn.inputs))
        rows += [turn, *connection.rows(ChunkRow, statements.chunks, id)]
        if turn.reply_place:
            rows += connection.rows(EntryRow, statements.entry, id, turn.reply_place)
    rows += [row for pair in messages for row in pair]
    return rows + sorted(connection.rows(RequestRow, statements.live_requests, id), key=lambda r: (len(r.id), r.id))


def _past_rows(
    connection: Connection, session: SessionRow, known: ops.Known, live: list[Row]
) -> tuple[list[Row], bool]:
    id = session.id
    still = {row.id for row in live if isinstance(row, MessageRow | RequestRow)}
    past: list[Row] = []
    for request in known.requests:
        if request not in still:
            past += connection.rows(RequestRow, statements.request, id, request)
    if max(session.places - known.places, session.turns_ended - known.turns_ended) > PAGE:
        return past, False
    for row, stored in _entry_rows(connection, id, range(known.places + 1, session.places + 1)):
        past += [row, *(stored or ())]
        still.add(row.id)
    for pair in find_messages(connection, ops.FindMessages(id, tuple(set(known.messages) - still))):
        past += pair
    return past + [
        _turn(connection, id, session.turn_id(n)) for n in range(known.turns_ended + 1, session.turns_ended)
    ], True


def find_messages(connection: Connection, query: ops.FindMessages) -> list[StoredMessage]:
    return [
        _stored_message(record)
        for id in query.ids
        for record in connection.run(statements.message, (query.session_id, id)).fetchall()
    ]


def find_turn(connection: Connection, query: ops.FindTurn) -> TurnRow | None:
    return connection.row(TurnRow, statements.turn, query.session_id, query.id)


def find_request(connection: Connection, query: ops.FindRequest) -> RequestRow | None:
    return connection.row(RequestRow, statements.request, query.session_id, query.id)


def read_message(connection: Connection, query: ops.ReadMessage) -> Message:
    return _message(connection, query.session_id, query.id)[1]


def read_trace(connection: Connection, query: ops.ReadTrace) -> Trace:
    row, message = _message(connection, query.session_id, query.id)
    turn = _turn(connection, row.session_id, row.turn_id) if row.turn_id else None
    promoted, handed_off, finished, ended = (
        None if time is None else moment(time)
        for time in (row.promoted_at, row.handed_off_at, row.finished_at, turn.ended_at if turn else None)
    )
    return Trace(
        message=message,
        accepted_at=moment(row.accepted_at),
        promoted_at=promoted,
        promoted_by=row.promoted_by.id if row.promoted_by else None,
        handed_off_at=handed_off,
        steering=row.steering,
        executed_at=finished if row.state == "executed" else None,
        cancelled_at=finished if row.state == "cancelled" else None,
        turn=turn.info() if turn else None,
        turn_ended_at=ended,
    )


def read_message_result(connection: Connection, query: ops.ReadMessageResult) -> Result | None:
    row, message = _message(connection, query.session_id, query.id)
    turn = _turn(connection, row.session_id, row.turn_id) if row.turn_id else None
    if row.state == "cancelled":
        return Result(row.session_id, (message,), turn.info() if turn else None, None)
    while turn and turn.retried_by:
        turn = _turn(connection, row.session_id, turn.retried_by)
    return _result(connection, turn) if turn and turn.ended_at is not None else None


def read_turn_result(connection: Connection, query: ops.ReadTurnResult) -> Result:
    return _result(connection, _turn(connection, query.session_id, query.id))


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
        session = connection.row(SessionRow, statements.session, id)
        first = session.history_from if session else 1
    places = range(first, _last_place(connection, id) + 1)
    # A missed message is new input to the agent, which gets that from `take()` alone.
    return _page(connection, id, places, query.limit, query.max_bytes, with_missed=False)


def list_sessions(connection: Connection, query: ops.ListSessions) -> list[SessionInfo]:
    return [row.info() for row in connection.rows(SessionRow, statements.sessions_after, query.after, query.limit)]


def list_orphans(connection: Connection, query: ops.ListOrphans) -> list[str]:
    return [id for (id,) in connection.run(statements.orphaned_sessions).fetchall()]


def list_commits(connection: Connection, query: ops.ListCommits) -> dict[str, str]:
    return {row.id: row.commit_id for row in session_rows(connection, query.ids)}


def session_rows(connection: Connection, ids: Iterable[str], *, lock: bool = False) -> Iterator[SessionRow]:
    """Every writer locks in the same order, so that two batches cannot deadlock."""
    ordered = sorted(ids)
    for start in range(0, len(ordered), ROWS_PER_STATEMENT):
        some = ordered[start : start + ROWS_PER_STATEMENT]
        yield from map(codec_for(SessionRow).row, connection.run(statements.sessions_among, some, len(some), lock))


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
            for row, stored in _entry_rows(connection, session_id, some)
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
                return places.index(place), room
    return len(places), room


def _entry_rows(
    connection: Connection, session_id: str, places: range
) -> Iterator[tuple[EntryRow, StoredMessage | None]]:
    codec = codec_for(EntryRow)
    if places:
        records = connection.run(statements.entries_between, (session_id, *_ends(places))).fetchall()
        for record in records[:: places.step]:
            row = codec.row(record[: codec.width])
            stored = _stored_message(record[codec.width :]) if row.role == "user" else None
            if stored is None or stored[0].place == row.place:
                yield row, stored


def _ends(places: range) -> list[int]:
    return sorted((places[0], places[-1]))


def _last_place(connection: Connection, session_id: str) -> int:
    ((place,),) = connection.run(statements.last_place, (session_id, sys.maxsize)).fetchall()
    return int(place or 0)


def _stored_message(record: Sequence[Any]) -> StoredMessage:
    row = codec_for(MessageRow).row(record[:-1])
    return row, codec_for(DraftRow).row((row.session_id, row.id, record[-1]))


def _message(connection: Connection, session_id: str, id: str) -> tuple[MessageRow, Message]:
    for row, draft in find_messages(connection, ops.FindMessages(session_id, (id,))):
        return row, row.message(draft.draft)
    raise NotFound(f"session {session_id!r} has no message {id!r}")


def _turn(connection: Connection, session_id: str, id: str) -> TurnRow:
    turn = connection.row(TurnRow, statements.turn, session_id, id)
    if turn is None:
        raise NotFound(f"session {session_id!r} has no turn {id!r}")
    return turn


def _result(connection: Connection, turn: TurnRow) -> Result:
    stored = find_messages(connection, ops.FindMessages(turn.session_id, turn.inputs))
    reply = None
    if turn.status == "completed" and turn.reply_place:
        reply = connection.rows(EntryRow, statements.entry, turn.session_id, turn.reply_place)[0].text
    return Result(turn.session_id, tuple(row.message(draft.draft) for row, draft in stored), turn.info(), reply)


def _place(connection: Connection, session_id: str, entry_id: str) -> int:
    """A user entry's place is on its message, and any other's is the end of its id."""
    suffix = entry_id.rpartition("-e")[2]
    if suffix.isdecimal() and len(suffix) < 18:
        row = connection.row(EntryRow, statements.entry, session_id, int(suffix))
        if row and row.id == entry_id:
            return row.place
    for (place,) in connection.run(statements.message_place, (session_id, entry_id)).fetchall():
        if place is not None:
            return int(place)
    raise NotFound(f"session {session_id!r} has no transcript entry {entry_id!r}")


_READERS: dict[type, Callable[[Connection, Any], object]] = {
    ops.Load: load,
    ops.FindMessages: find_messages,
    ops.FindTurn: find_turn,
    ops.FindRequest: find_request,
    ops.ReadMessage: read_message,
    ops.ReadTrace: read_trace,
    ops.ReadMessageResult: read_message_result,
    ops.ReadTurnResult: read_turn_result,
    ops.ReadTranscript: read_transcript,
    ops.ReadHistory: read_history,
    ops.ListSessions: list_sessions,
    ops.ListOrphans: list_orphans,
    ops.ListCommits: list_commits,
    ops.Barrier: lambda connection, query: None,
}
