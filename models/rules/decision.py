"""The working copy that rules write to, and what comes out of it."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, cast

import msgspec
from msgspec.structs import replace

from turnkeeper.models.errors import TurnStopped, turn_over
from turnkeeper.models.hosts import Profile, hosts_behind, is_unclaimed, left_for
from turnkeeper.models.json_values import same_json
from turnkeeper.models.limits import Limits
from turnkeeper.models.messages import T
from turnkeeper.models.messages.operations import Change, Drop, FindMessages, Query
from turnkeeper.models.messages.protocol import Emit
from turnkeeper.models.parts import PartKey, PartKind, closes
from turnkeeper.models.records import CancelReason, Draft, EntryRole, Message, Principal, Result, Settings
from turnkeeper.models.rows import (
    UNREADABLE,
    Blocked,
    DraftRow,
    EntryRow,
    MessageRow,
    RequestRow,
    Row,
    SessionRow,
    TurnRow,
)
from turnkeeper.models.rules.permissions import within
from turnkeeper.models.rules.state import State

MAX_WRITERS = 32
_COPIED_LATER: Any = None

Later = Callable[[], T]
"""An answer that is worked out after advancing, which may move on the message that it shows."""


class Environment(msgspec.Struct):
    """What the rules know about the host."""

    epoch: str
    limits: Limits = Limits()
    auto_resume: bool = False
    reports_results: bool = False
    default_provider: str | None = None
    default_model: str | None = None
    shared: bool = False
    """Whether other hosts write to the store."""
    closing: bool = False
    handing_over: bool = False
    """Half of the close's grace has passed, so resumable turns give way at their next step."""
    failure: str | None = None
    """Why a child has failed, while one has."""
    client: bool = False
    """Whether this is no host but a client, which starts no turn, answers for no work, and recovers none."""
    living_hosts: tuple[str, ...] = ()
    """Their epochs. Only a client knows them."""

    def following(self, profile: Profile) -> "Environment":
        shared = ("limits", "reports_results", "default_provider", "default_model")
        return replace(self, **{name: getattr(profile, name) for name in shared})


class Missing(Exception):
    """The rules need something that is in the store but not in memory."""

    def __init__(self, query: Query[Any]) -> None:
        self.query = query


class Pending(msgspec.Struct, frozen=True):
    """A reply that comes later: when this message has its result, this request is settled, or all is erased."""

    on: Literal["message", "request", "erased"]
    id: str = ""


class Decision(msgspec.Struct, eq=False, gc=False):
    """Starts as a copy of a state. Ends with the next `state`, the `change` that stores it, and the `reply`."""

    before: State
    env: Environment
    now: float
    token: str
    """Unique."""
    blocked: Blocked | None = None
    """Why the host cannot start a turn now."""
    streamed: Sequence[Emit] = ()
    """What came since the last checkpoint."""
    recalled: Mapping[Query[Any], Any] = {}

    state: State = _COPIED_LATER
    session: SessionRow = _COPIED_LATER
    change: Change | None = None
    reply: Any = None
    results: tuple[Result, ...] = ()
    taken_parts: frozenset[PartKey] = frozenset()
    """The parts of `streamed` that the decision has dealt with."""
    drops: tuple[Drop, ...] = ()
    erase: bool = False
    _rows: dict[object, Row] = {}
    _unanswered: tuple[Message, ...] = ()
    _size: int = 0

    def __post_init__(self) -> None:
        self.state = self.before.copy()
        self.session = self.state.session

    # Reading

    def recall(self, query: Query[T]) -> T:
        if query not in self.recalled:
            raise Missing(query)
        return cast(T, self.recalled[query])

    @property
    def heir(self) -> str:
        """The owner of the work that this decision takes on."""
        if not self.env.client:
            return self.env.epoch
        return left_for((*self.env.living_hosts, *hosts_behind(self.before.session.owner)))

    def written(self, kind: type, id: str) -> Row | None:
        """A turn or a request that this decision has changed."""
        return self._rows.get((kind, id))

    def find(self, id: str) -> tuple[MessageRow, Draft] | None:
        """The message with this id, live or not."""
        if row := self.state.live(id):
            return row, self.state.drafts[id]
        if self.session.version:
            for stored, draft in self.recall(FindMessages(self.session.id, (id,))):
                return stored, draft.draft
        return None

    def own_turn(self, run: str, *, stopping_too: bool = False) -> TurnRow:
        """The turn that an agent's call is for."""
        turn = self.state.running(run)
        if turn is None:
            raise turn_over()
        if turn.ending and not stopping_too:
            raise TurnStopped(f"this turn was {turn.ending}; return from the agent")
        return turn

    # Writing

    def next_position(self) -> int:
        self.session.last_position += 1
        return self.session.last_position

    def put(self, key: object, row: Row, size: int = 0) -> None:
        self._rows[key] = row
        self._size += size

    def put_draft(self, id: str, draft: Draft) -> None:
        self.state.drafts[id] = draft
        size = len(draft.text)
        for attachment in draft.attachments:
            size += len(attachment.uri)
        self.put((DraftRow, id), DraftRow(self.session.id, id, draft), size)

    def put_message(self, row: MessageRow) -> MessageRow:
        """Store `row`, and file it under its state."""
        state, id = self.state, row.id
        self._rows[id] = row
        if row.due_at is not None or id in state.scheduled:
            state.scheduled = state.scheduled | {id: row}
            if row.due_at is not None and row.state == "accepted":
                return row
            del state.scheduled[id]
        if row.state == "accepted":
            state.queue[id] = row
            return row
        state.queue.pop(id, None)
        if row.state == "handed_off":
            state.sending[id] = row
            return row
        state.sending.pop(id, None)
        if row.reason == "missed":
            state.inputs.pop(id, None)
            state.missed[id] = row
        elif row.state == "executed":
            state.missed.pop(id, None)
            state.inputs[id] = row
        return row

    def put_turn(self, turn: TurnRow) -> TurnRow:
        self._rows[TurnRow, turn.id] = turn
        if self.state.calls:
            self.state.calls = {id: row for id, row in self.state.calls.items() if id in turn.open_calls}
        if turn.ended_at is None:
            self.state.turn = turn
        else:
            self.state.turn, self.state.last_turn = None, turn
        return turn

    def put_ended_turn(self, turn: TurnRow) -> None:
        """Change a turn that had ended before."""
        self._rows[TurnRow, turn.id] = turn
        if self.state.last_turn and self.state.last_turn.id == turn.id:
            self.state.last_turn = turn

    def put_request(self, row: RequestRow) -> None:
        self._rows[RequestRow, row.id] = row
        self.state.requests = self.state.requests | {row.id: row}
        if not row.live:
            del self.state.requests[row.id]

    def put_settings(self, settings: Settings) -> None:
        """Damaged settings are kept as they are stored until this replaces them."""
        session = self.session
        session.settings, session.user, session.damage = replace(settings, user=None), settings.user, ()

    def reset(self, state: State) -> None:
        """Go on from `state`, and forget all that this decision has written."""
        self.state, self.session, self._rows = state, state.session, {}
        self.drops = self.results = self._unanswered = ()

    def append(self, turn: TurnRow, role: EntryRole, text: str = "", id: str | None = None, **fields: Any) -> EntryRow:
        session = self.session
        session.entry_count = place = session.entry_count + 1
        fields.setdefault("created_at", self.now)
        row = EntryRow(session.id, place, id or session.entry_id(place), role, turn.id, text, **fields)
        self.put(place, row, len(text))
        if role == "tool_call" and row.call_id is not None and turn.ended_at is None:
            self.state.calls = self.state.calls | {row.call_id: row}
        return row

    def hand_off(self, row: MessageRow, turn: TurnRow, *, steering: bool) -> None:
        at, position = row.handed_off_at or self.now, self.next_position()
        self.put_message(
            replace(row, state="handed_off", turn_id=turn.id, steering=steering, position=position, handed_off_at=at)
        )

    def cancel(self, row: MessageRow, reason: CancelReason) -> Message:
        row = self.put_message(replace(row, state="cancelled", reason=reason, finished_at=self.now, due_at=None))
        return self.let_go(row)

    def let_go(self, row: MessageRow) -> Message:
        """Give a message that no turn will answer a result of its own."""
        message = row.message(self.state.drafts.pop(row.id))
        self._unanswered += (message,)
        return message

    def close_parts(self, role: EntryRole | None = None, call_id: str | None = None) -> dict[PartKind, str]:
        """Close the parts that an entry closes, or else all, and return their text by kind."""
        state, kept = self.state, []
        if not (state.chunks or self.streamed):
            return {}
        pieces: dict[PartKind, list[str]] = {}
        for chunk in state.chunks:
            if role and not closes(role, call_id, (chunk.kind, chunk.call_id)):
                kept.append(chunk)
                continue
            pieces.setdefault(chunk.kind, []).append(chunk.text)
            self.drops += (Drop("chunk", chunk.number, chunk.number),)
            if chunk.damage and state.turn:  # chunks are deleted, so what this held moves to the transcript
                entry = self.append(state.turn, "assistant", UNREADABLE, partial=True)
                self.put(entry.place, replace(entry, damage=tuple(d for d in chunk.damage if d.column == "text")))
        if state.chunks and not kept:
            self.drops = (Drop("chunk", 0, sys.maxsize),)
        state.chunks = tuple(kept)
        closing = {(each.kind, each.call_id) for each in self.streamed} - self.taken_parts
        if role:
            closing = {part for part in closing if closes(role, call_id, part)}
        for each in self.streamed:
            if (each.kind, each.call_id) in closing:
                pieces.setdefault(each.kind, []).append(each.text)
        self.taken_parts = self.taken_parts.union(closing)
        return {kind: "".join(texts) for kind, texts in pieces.items()}

    def hold(
        self,
        reason: Literal["backoff", "stopped", "failing"] | None,
        cause: str | None = None,
        until: float | None = None,
    ) -> None:
        self.session.hold, self.session.hold_cause, self.session.hold_until = reason, cause, until

    def lift_holds(self, by: Principal, *, every: bool = False) -> None:
        """Lift what any sign that a person wants to go on lifts, or else `every` hold that a person can."""
        session, turn = self.session, self.state.turn
        session.restart_held = False
        stuck = self.env.living_hosts and session.blocked == "unavailable"
        if is_unclaimed(session.owner) or (stuck and session.turns_reported == session.turns_ended):
            session.owner = self.heir  # so that no later takeover holds it again
        if session.hold in ("stopped", "failing") or (every and (session.hold or session.paused)):
            self.hold(None)
            session.paused &= not every
            if turn and (self.state.inputs or turn.retries):
                self.run_again_for(by, turn)

    def run_again_for(self, by: Principal, turn: TurnRow) -> None:
        """Whoever has a pending turn run again lends it no more permission than their own."""
        if turn.status == "pending" and not within(turn.permission, by.ceiling):
            self.put_turn(replace(turn, permission=by.ceiling))

    @property
    def has_written(self) -> bool:
        old, new = self.before.session, self.session
        if self._rows or self.drops or new != old:
            return True
        return not same_json(new.settings.metadata, old.settings.metadata)

    def seal(self, *, by_a_caller: bool) -> None:
        state, session, before = self.state, self.session, self.before.session
        for message in self._unanswered:
            had_it = [turn.info() for turn in (state.turn, state.last_turn) if turn and turn.id == message.turn_id]
            self.results += (Result(session.id, (message,), had_it[0] if had_it else None, None),)

        session.queue_length = len(state.queue)
        session.scheduled = len(state.scheduled)
        if not session.filling:
            session.wake_at = state.stored_deadline() if state.requests or state.scheduled else session.hold_until
        session.running = state.turn is not None and state.turn.status == "running"
        if state.requests is not self.before.requests:
            session.open_requests = sum(row.request.state == "open" for row in state.requests.values())
        unfinished = state.turn or state.has_work or session.hidden or session.turns_reported < session.turns_ended
        session.owner = (session.owner or self.heir) if unfinished else None
        if self.erase:
            self.change = Change(replace(before, commit_id=self.token), before.commit_id, [], erase=True)
        elif self._rows or self.has_written:
            grew = session.entry_count > before.entry_count or session.turns_ended > before.turns_ended
            if (by_a_caller or grew or not before.version) and not session.hidden:
                # To the microsecond, so that a `datetime` can name it exactly.
                session.updated_at = max(round(self.now * 1e6) / 1e6, session.updated_at or 0)
                session.created_at = session.created_at or session.updated_at
            session.version += 1
            session.commit_id = f"{self.env.epoch}.{self.token}"
            if self.env.shared and before.version:
                session.overtaken = _overtaken(before, self.env.epoch)
            self.change = Change(session, before.commit_id, list(self._rows.values()), self.drops, size=self._size)


def _overtaken(before: SessionRow, epoch: str) -> tuple[str, ...] | None:
    writer = before.commit_id.partition(".")[0]
    if writer == epoch:
        return before.overtaken
    others = [id for id in before.overtaken or () if id.partition(".")[0] not in (writer, epoch)]
    return (*others, before.commit_id)[-MAX_WRITERS:]
