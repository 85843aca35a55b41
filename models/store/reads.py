"""Answers queries."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from msgspec.structs import replace

from turnkeeper.models.errors import NotFound
from turnkeeper.models.hosts import hosts_behind
from turnkeeper.models.messages import T
from turnkeeper.models.messages import operations as ops
from turnkeeper.models.records import Message, Result, SessionInfo, Trace
from turnkeeper.models.rows import (
    UNREADABLE,
    ChunkRow,
    Damage,
    EntryRow,
    MessageRow,
    RequestRow,
    Row,
    SessionRow,
    TurnRow,
    moment,
)
from turnkeeper.models.snapshot import PAGE
from turnkeeper.models.store import profile, slices, statements, transcript
from turnkeeper.models.store.connection import ROWS_PER_STATEMENT, Connection
from turnkeeper.models.store.fetching import StoredMessage, decode, decode_message, fetch, log_damage, one, rows


def read(connection: Connection, query: ops.Query[T]) -> T:
    return cast(T, _READERS[type(query)](connection, query))


class Loader:
    """Answers the `Load`s of one batch. Most find their session as they know it, which one statement shows."""

    def __init__(self, connection: Connection, queries: Iterable[ops.Query[Any]]) -> None:
        ids = {query.session_id for query in queries if isinstance(query, ops.Load)}
        self._connection = connection
        self._sessions = {row.id: row for row in session_rows(connection, ids)}
        self._hosts: dict[str, bool] = {}

    def load(self, query: ops.Load) -> ops.Loaded:
        connection, session, known = self._connection, self._sessions.get(query.session_id), query.known
        if session is None:
            return ops.Loaded(None, None if known and not known.commit_id else [])
        loaded = ops.Loaded(session, None)
        if session.owner is not None and connection.shared:
            loaded.owner_alive = any(map(self._lives, hosts_behind(session.owner)))
        if known is None or known.commit_id != session.commit_id:
            loaded.rows = _live_rows(connection, session)
            if known and (known.key == session.key or not known.commit_id):
                loaded.past, loaded.whole = _past_rows(connection, session, known, loaded.rows)
        return loaded

    def _lives(self, host: str) -> bool:
        if host not in self._hosts:
            self._hosts[host] = bool(fetch(self._connection, statements.host, (host,)))
        return self._hosts[host]


def _live_rows(connection: Connection, session: SessionRow) -> list[Row]:
    id = session.id
    live: list[Row] = [_turn(connection, id, session.turn_id(session.turns_ended))] if session.turns_ended else []
    if not (session.owner or session.scheduled) or session.hidden:
        return live
    messages = [decode_message(connection, each) for each in fetch(connection, statements.unfinished_messages, (id,))]
    if session.turns_opened > session.turns_ended:
        turn = _turn(connection, id, session.turn_id(session.turns_opened))
        messages += find_messages(connection, ops.FindMessages(id, turn.inputs))
        live += [turn, *rows(connection, ChunkRow, statements.chunks, id)]
        live += transcript.replies(connection, turn)
        for call_id in dict.fromkeys(filter(None, turn.open_calls)):
            first = turn.first_place or 1
            live += rows(connection, EntryRow, statements.calls_with_id, id, first, session.entry_count, call_id)[-1:]
    live += [row for pair in messages for row in pair]
    return live + sorted(rows(connection, RequestRow, statements.live_requests, id), key=lambda r: (len(r.id), r.id))


def _past_rows(
    connection: Connection, session: SessionRow, known: ops.Known, live: list[Row]
) -> tuple[list[Row], bool]:
    id = session.id
    still = {row.id for row in live if isinstance(row, MessageRow | RequestRow)}
    past: list[Row] = []
    for request in known.requests:
        if request not in still:
            past += rows(connection, RequestRow, statements.request, id, request)
    if session.hidden or max(session.entry_count - known.entry_count, session.turns_ended - known.turns_ended) > PAGE:
        return past, False
    for row, stored in transcript.entry_rows(connection, id, range(known.entry_count + 1, session.entry_count + 1)):
        past += [row, *(stored or ())]
        still.add(row.id)
    for pair in find_messages(connection, ops.FindMessages(id, tuple(m for m in known.messages if m not in still))):
        past += pair
    return past + [
        _turn(connection, id, session.turn_id(n)) for n in range(known.turns_ended + 1, session.turns_ended)
    ], True


def find_messages(connection: Connection, query: ops.FindMessages) -> list[StoredMessage]:
    return [
        decode_message(connection, record)
        for id in query.ids
        for record in fetch(connection, statements.message, (query.session_id, id))
    ]


def find_session(connection: Connection, query: ops.FindSession) -> SessionRow | None:
    session = transcript.visible_session(connection, query.session_id)
    return session if session.version else None


def find_turn(connection: Connection, query: ops.FindTurn) -> TurnRow | None:
    turn = one(connection, TurnRow, statements.turn, query.session_id, query.id)
    return _mended(connection, turn) if turn and turn.damage else turn


def find_request(connection: Connection, query: ops.FindRequest) -> RequestRow | None:
    return one(connection, RequestRow, statements.request, query.session_id, query.id)


def read_message(connection: Connection, query: ops.ReadMessage) -> Message:
    return _message(connection, query.session_id, query.id)[1]


def read_trace(connection: Connection, query: ops.ReadTrace) -> Trace:
    row, message = _message(connection, query.session_id, query.id)
    turn = _turn(connection, row.session_id, row.turn_id) if row.turn_id else None
    finished = moment(row.finished_at)
    return Trace(
        message=message,
        accepted_at=moment(row.accepted_at),
        promoted_at=moment(row.promoted_at),
        promoted_by=row.promoted_by.id if row.promoted_by else None,
        handed_off_at=moment(row.handed_off_at),
        steering=row.steering,
        executed_at=finished if row.state == "executed" else None,
        cancelled_at=finished if row.state == "cancelled" else None,
        turn=turn.info() if turn else None,
        turn_ended_at=moment(turn.ended_at) if turn else None,
    )


def read_message_result(connection: Connection, query: ops.ReadMessageResult) -> Result | None:
    row, message = _message(connection, query.session_id, query.id)
    turn = _turn(connection, row.session_id, row.turn_id) if row.turn_id else None
    # Only damage leaves an executed message out of its turn, or out of a retry.
    if row.state == "cancelled" or (row.state == "executed" and not (turn and row.id in turn.inputs)):
        return Result(row.session_id, (message,), turn.info() if turn else None, None)
    while turn and turn.retried_by and row.id in (again := _turn(connection, row.session_id, turn.retried_by)).inputs:
        turn = again
    return _result(connection, turn) if turn and turn.ended_at is not None else None


def read_turn_result(connection: Connection, query: ops.ReadTurnResult) -> Result:
    return _result(connection, _turn(connection, query.session_id, query.id))


def list_sessions(connection: Connection, query: ops.ListSessions) -> list[SessionInfo]:
    params = [each for each in (query.user, query.updated_at, query.after, query.limit) if each is not None]
    shape = query.user is not None, query.updated_at is not None, query.finished_only
    page = [
        decode(connection, SessionRow, each) for each in fetch(connection, statements.sessions_after, params, *shape)
    ]
    return [row.info() for row in page if all(each.column != "id" for each in row.damage)]  # no call could name it


def list_orphans(connection: Connection, query: ops.ListOrphans) -> list[str]:
    return [id for (id,) in fetch(connection, statements.orphaned_sessions) if isinstance(id, str)]


def list_deadlines(connection: Connection, query: ops.ListDeadlines) -> list[tuple[float, str]]:
    found = fetch(connection, statements.deadlines_after, (query.after, query.after_id, query.limit))
    return [(at, id) for at, id in found if isinstance(at, float) and isinstance(id, str)]


def list_commits(connection: Connection, query: ops.ListCommits) -> dict[str, str]:
    return {row.id: row.commit_id for row in session_rows(connection, query.ids)}


def list_active(connection: Connection, query: ops.ListActive) -> dict[str, tuple[str, float, bool]]:
    active = fetch(connection, statements.active_sessions, (query.since, query.limit), False)
    active += fetch(connection, statements.active_sessions, (query.limit,), True)
    found = {id: (str(commit), at, True) for id, commit, at in active if isinstance(id, str) and isinstance(at, float)}
    others = session_rows(connection, (id for id in query.also if id not in found))
    return found | {row.id: (row.commit_id, row.updated_at or 0.0, False) for row in others}


def session_rows(connection: Connection, ids: Iterable[str]) -> Iterator[SessionRow]:
    ordered = sorted(ids)
    for start in range(0, len(ordered), ROWS_PER_STATEMENT):
        some = ordered[start : start + ROWS_PER_STATEMENT]
        for record in fetch(connection, statements.sessions_among, some, len(some)):
            yield decode(connection, SessionRow, record)


def _message(connection: Connection, session_id: str, id: str) -> tuple[MessageRow, Message]:
    for row, draft in find_messages(connection, ops.FindMessages(session_id, (id,))):
        if not fetch(connection, statements.session_is_hidden, (session_id,)):
            return row, row.message(draft.draft)
    raise NotFound(f"session {session_id!r} has no message {id!r}")


def _turn(connection: Connection, session_id: str, id: str) -> TurnRow:
    """A turn that another row names. If its own row is gone, one stands in for it."""
    if turn := find_turn(connection, ops.FindTurn(session_id, id)):
        return turn
    session = one(connection, SessionRow, statements.session, session_id)
    if session is None or not id.startswith(session.key):
        raise NotFound(f"session {session_id!r} has no turn {id!r}")
    is_open = session.turns_opened > session.turns_ended and id == session.turn_id(session.turns_opened)
    turn = TurnRow(
        session_id=session_id,
        id=id,
        kind="prompt",
        permission="ask",
        mode="plan",
        provider=None,
        model=None,
        opened_at=0,
        status="running" if is_open else "failed",
        proven=True,
        ended_at=None if is_open else 0,
        damage=(Damage("inputs"), Damage("open_calls")),
    )
    log_damage(connection, turn)
    return _mended(connection, turn)


def _mended(connection: Connection, turn: TurnRow) -> TurnRow:
    """`turn`, with what its entries can tell in place of its damaged lists."""
    inputs: list[str] = []
    open_calls: list[str | None] = []
    for id, role, call_id in fetch(connection, statements.entries_of_turn, (turn.session_id, turn.id)):
        if role == "user" and id not in inputs:
            inputs.append(id)
        elif role == "tool_call":
            open_calls.append(call_id)
        elif role == "tool_result" and call_id in open_calls:
            open_calls.remove(call_id)
    told = {"inputs": tuple(inputs), "open_calls": tuple(open_calls)}
    return replace(turn, **{each.column: told[each.column] for each in turn.damage if each.column in told})


def _result(connection: Connection, turn: TurnRow) -> Result:
    stored = find_messages(connection, ops.FindMessages(turn.session_id, turn.inputs))
    replies = transcript.replies(connection, turn)
    texts = [row.text for row in replies]
    if turn.reply_place and not (replies and replies[-1].place == turn.reply_place):
        texts.append(UNREADABLE)
    return turn.result(tuple(row.message(draft.draft) for row, draft in stored), texts)


_READERS: dict[type, Callable[[Connection, Any], object]] = {
    ops.Load: lambda connection, query: Loader(connection, [query]).load(query),
    ops.FindMessages: find_messages,
    ops.FindTurn: find_turn,
    ops.FindRequest: find_request,
    ops.ReadMessage: read_message,
    ops.ReadTrace: read_trace,
    ops.ReadMessageResult: read_message_result,
    ops.ReadTurnResult: read_turn_result,
    ops.ReadTranscript: transcript.read_transcript,
    ops.ReadHistory: transcript.read_history,
    ops.ReadHistorySince: transcript.read_history_since,
    ops.ReadEntries: transcript.read_entries,
    ops.FindPlace: transcript.find_place,
    ops.FindAuthors: transcript.find_authors,
    ops.FindSummaries: transcript.find_summaries,
    ops.FindReplyStart: transcript.find_reply_start,
    ops.FindRowsToErase: slices.find_rows_to_erase,
    ops.ReadRows: slices.read_rows,
    ops.FindSession: find_session,
    ops.Shrink: lambda connection, query: connection.shrink(),
    ops.ListSessions: list_sessions,
    ops.ListOrphans: list_orphans,
    ops.ListDeadlines: list_deadlines,
    ops.ListCommits: list_commits,
    ops.ListActive: list_active,
    ops.ReadHosts: lambda connection, query: profile.read_hosts(connection),
    ops.Barrier: lambda connection, query: None,
}
