"""What is stored, one class for each table. Fields are in the order of the table's columns.

Each ends with `damage`, which is no column: it lists those that could not be read, and so hold stand-ins.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, overload

import msgspec
from msgspec.structs import replace

from turnkeeper.models import spans
from turnkeeper.models.parts import PartKind
from turnkeeper.models.records import (
    NO_USAGE,
    CancelReason,
    Draft,
    Entry,
    EntryRole,
    Hold,
    Message,
    MessageState,
    Mode,
    Permission,
    Principal,
    Request,
    Result,
    SessionInfo,
    Settings,
    TurnInfo,
    TurnKind,
    TurnStatus,
    Usage,
)
from turnkeeper.models.spans import Spans

Blocked = Literal["capacity", "unavailable"]
Time = Annotated[float, msgspec.Meta(ge=0, le=2e11)]
"""Seconds since the epoch, within what a `datetime` can hold."""

UNREADABLE = "[This cannot be read from the store.]"
"""Stands in for the text of a damaged draft or entry."""
DAMAGED_TURN = "part of the turn cannot be read from the store; see `turnkeeper check`"

_VITAL = {
    "id",
    "key",
    "version",
    "commit_id",
    "turns_opened",
    "turns_ended",
    "turns_reported",
    "last_position",
    "entry_count",
}


@overload
def moment(seconds: float) -> datetime: ...
@overload
def moment(seconds: float | None) -> datetime | None: ...
def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class Damage(msgspec.Struct, frozen=True, gc=False):
    column: str
    stored: bytes | None = None
    """What the column holds, as MessagePack. `None` if the damage is not in a column of this row."""


class SessionRow(msgspec.Struct, array_like=True, gc=False):
    """Every commit rewrites this row. Only a `Decision` changes one, and then its own copy."""

    id: str
    key: str
    """Makes the ids of turns and entries unique, even after a session is deleted and its id used again."""
    version: int = 0
    commit_id: str = ""
    """The writer's epoch, a dot, and something unique."""
    overtaken: tuple[str, ...] | None = None
    """The last commit of each other recent writer, so that it can still tell that its commit landed."""
    owner: str | None = None
    """The epoch of the host that answers for the unfinished work. `None` if there is none."""
    settings: Settings = Settings()
    paused: bool = False
    hold: Literal["backoff", "stopped", "failing"] | None = None
    hold_until: Time | None = None
    hold_cause: str | None = None
    restart_held: bool = False
    blocked: Literal[Blocked, "plan", "waiting", "debounce"] | None = None
    failures: int = 0
    """Failed or interrupted turns since the last completed one."""
    queue_length: int = 0
    running: bool = False
    turns_opened: int = 0
    turns_ended: int = 0
    turns_reported: int = 0
    last_position: int = 0
    """Counts up for whatever needs an order: queued messages, requests and chunks."""
    entry_count: int = 0
    """The length of the transcript."""
    history_from: int = 1
    user: str | None = None
    """Apart from the other settings, so that it can be indexed."""
    created_at: Time | None = None
    """`None` while no reader may know of the session."""
    updated_at: Time | None = None
    open_requests: int = 0
    superseded: Spans = ()
    imported: int = 0
    """How many entries, at the start, came by a fork or an import."""
    filling: str | None = None
    """The token of the fork or import that is under way."""
    erasing: bool = False
    scheduled: int = 0
    wake_at: Time | None = None
    """The earliest of its stored deadlines."""
    mend_attempts: int = 0
    """`failing` holds since the last completed turn."""
    damage: tuple[Damage, ...] = ()

    @property
    def unusable(self) -> str | None:
        """Why nothing can be added to the session, if a column is damaged that nothing can stand in for."""
        if lost := ", ".join(each.column for each in self.damage if each.column in _VITAL):
            return f"the row of session {self.id!r} cannot be read ({lost}); delete it, or restore a backup"
        return None

    @property
    def hidden(self) -> bool:
        """Whether its other rows are only partly there, so that readers must see none."""
        return self.erasing or self.filling is not None

    def past(self) -> object:
        """Changes whenever entries have changed in any way but by being appended one by one."""
        return self.superseded, self.imported, self.erasing, self.filling

    def continues(self, earlier: "SessionRow") -> bool:
        return self.key == earlier.key and self.past() == earlier.past()

    def emptied(self) -> "SessionRow":
        """The row as it was before a fill began."""
        counts = ("turns_opened", "turns_ended", "turns_reported", "last_position", "entry_count", "imported")
        return replace(self, **dict.fromkeys(counts, 0), history_from=1, superseded=(), filling=None)

    @property
    def history_version(self) -> str:
        """Stays the same for as long as the history only grows at its end."""
        return f"{self.key}.{self.history_from}.{spans.count(self.superseded)}"

    def public_settings(self) -> Settings:
        return self.settings if self.user is None else replace(self.settings, user=self.user)

    def turn_id(self, number: int) -> str:
        return f"{self.key}-t{number:06}"

    def entry_id(self, place: int) -> str:
        return f"{self.key}-e{place}"

    def shown_hold(self) -> Hold | None:
        if self.paused:
            return Hold("paused")
        if self.hold:
            return Hold(self.hold, moment(self.hold_until), self.hold_cause)
        if self.restart_held and self.blocked != "waiting":
            return Hold("restart")
        return Hold(self.blocked, moment(self.hold_until)) if self.blocked else None

    def info(self) -> SessionInfo:
        hold = self.shown_hold()
        return SessionInfo(
            id=self.id,
            status="running" if self.running else "held" if hold else "idle",
            hold=hold,
            queue_length=self.queue_length,
            title=self.settings.title,
            user=self.user,
            metadata=self.settings.metadata,
            created_at=moment(self.created_at),
            updated_at=moment(self.updated_at),
            open_requests=self.open_requests,
            results_owed=self.turns_ended - self.turns_reported,
        )


class _Stored(msgspec.Struct, frozen=True, array_like=True, tag=True, gc=False, kw_only=True):
    damage: tuple[Damage, ...] = ()


class _Row(_Stored, frozen=True):
    session_id: str


class DraftRow(_Row, frozen=True):
    """A message's one transcript row. It is apart from `MessageRow` so that a large draft is written once."""

    id: str
    draft: Draft


class MessageRow(_Row, frozen=True):
    id: str
    principal: Principal
    permission: Permission
    digest: str
    position: int
    """Renewed by a promotion and a handoff, so it also gives the order of clicks and of delivery."""
    accepted_at: Time
    collect: bool = False
    sender: str | None = None
    hops: int = 0
    state: MessageState = "accepted"
    reason: Literal[CancelReason, "missed"] | None = None
    """Why it was cancelled. An executed message is `missed` while it is owed to an agent that never received it,
    and `stopped` once a stop has ruled out that it is given again."""
    revision: int = 0
    promoted_by: Principal | None = None
    promoted_at: Time | None = None
    turn_id: str | None = None
    steering: bool = False
    """Bound to a turn that had other input, as opposed to opening one."""
    handed_off_at: Time | None = None
    place: int | None = None
    finished_at: Time | None = None
    """When it was executed or cancelled."""
    due_at: Time | None = None
    debounce: float | None = None
    traceparent: str | None = None
    """The span that submitted it."""

    def message(self, draft: Draft) -> Message:
        reason = self.reason if self.state == "cancelled" and self.reason != "missed" else None
        return Message(
            id=self.id,
            session_id=self.session_id,
            draft=draft,
            text=draft.text,
            state=self.state,
            reason="damaged" if self.damage else reason,
            promoted=self.promoted_by is not None,
            revision=self.revision,
            turn_id=self.turn_id,
            principal=self.principal,
            permission=self.permission,
            sender=self.sender,
            due_at=moment(self.due_at),
        )


class TurnRow(_Row, frozen=True):
    id: str
    kind: TurnKind
    permission: Permission
    mode: Mode
    provider: str | None
    model: str | None
    opened_at: Time
    hops: int = 0
    inputs: tuple[str, ...] = ()
    """The messages that it took or answers again, in order, and then any that are `missed`."""
    plan_id: str | None = None
    retry_of: str | None = None
    retried_by: str | None = None
    status: TurnStatus = "pending"
    error: str | None = None
    ceiling: Permission = "auto"
    """What the next start tightens `permission` to."""
    starts: int = 0
    unproven_starts: int = 0
    retries: int = 0
    proven: bool = False
    """The provider-request proof: the present start has called `take()`."""
    ending: Literal["stopped", "aborted", "failed"] | None = None
    aborting: bool = False
    open_calls: tuple[str | None, ...] = ()
    reply_place: int | None = None
    ended_at: Time | None = None
    principal: Principal | None = None
    """Who opened it. The first format did not say."""
    first_place: int | None = None
    """Where its entries begin. `None` for a turn of the first format that had none."""
    started_at: Time | None = None
    usage: Usage | None = None
    partial: bool = False
    """Whether the entry at `reply_place` is."""
    resumable: bool = False
    yielded: bool = False
    """It gave way to a close, or its request expired while nobody ran it. So it waits as a queue does."""
    waiting_calls: tuple[str, ...] = ()
    """Calls that have asked a person, and of which nothing has run."""

    @property
    def run(self) -> str:
        return f"{self.id}.{self.starts}"

    def info(self) -> TurnInfo:
        stopping = self.ending is not None and self.status == "running"
        error = self.error or (DAMAGED_TURN if self.damage else None)
        return TurnInfo(
            self.id,
            self.kind,
            self.status,
            error=error,
            starts=self.starts,
            stopping=stopping,
            started_at=moment(self.started_at),
            ended_at=moment(self.ended_at),
            retry_of=self.retry_of,
            usage=self.usage or NO_USAGE,
        )

    def with_entry(self, row: "EntryRow") -> "TurnRow":
        """The turn after it has gained an entry."""
        turn = self if row.usage is None else replace(self, usage=(self.usage or NO_USAGE) + row.usage)
        if row.role == "assistant":
            return replace(turn, reply_place=row.place, partial=row.partial, first_place=self.first_place or row.place)
        if row.role == "tool_call":
            return replace(turn, open_calls=(*self.open_calls, row.call_id))
        if row.role == "tool_result" and row.call_id in self.waiting_calls:
            turn = replace(turn, waiting_calls=tuple(id for id in self.waiting_calls if id != row.call_id))
        if row.role == "tool_result" and row.call_id in self.open_calls:
            at = self.open_calls.index(row.call_id)
            return replace(turn, open_calls=self.open_calls[:at] + self.open_calls[at + 1 :])
        return turn

    def result(self, messages: tuple[Message, ...], texts: Sequence[str]) -> Result:
        reply = texts[-1] if texts and self.status == "completed" else None
        return Result(self.session_id, messages, self.info(), reply, self.partial, tuple(filter(None, texts)))


class EntryRow(_Row, frozen=True):
    """A place in the transcript. A `user` row has no text: it points to the message with its id.

    A missed message gets another row when it is taken again, and only the one at its `place` is shown.
    """

    place: int
    id: str
    role: EntryRole
    turn_id: str
    text: str = ""
    data: Any = None
    call_id: str | None = None
    partial: bool = False
    created_at: Time | None = None
    reasoning: str | None = None
    usage: Usage | None = None

    def entry(self, session: SessionRow, message: Message | None = None) -> Entry:
        return Entry(
            id=self.id,
            role=self.role,
            text=message.text if message else self.text,
            data=self.data,
            call_id=self.call_id,
            turn_id=self.turn_id,
            partial=self.partial or (message is not None and message.reason == "damaged"),
            message=message,
            created_at=moment(self.created_at),
            reasoning=self.reasoning,
            usage=self.usage,
            superseded=bool(session.superseded) and spans.contains(session.superseded, self.place),
            imported=self.place <= session.imported,
        )


class ChunkRow(_Row, frozen=True):
    """A checkpoint of an open part. Each holds only what is new, so a long reply costs linear time."""

    number: int
    text: str
    kind: PartKind = "text"
    call_id: str | None = None


class RequestRow(_Row, frozen=True):
    id: str
    request: Request
    live: bool = True
    """Open, or an approved plan whose turn has not ended."""
    permission: Permission | None = None
    principal: Principal | None = None
    """Who approved the plan."""


Row = DraftRow | MessageRow | TurnRow | EntryRow | ChunkRow | RequestRow
