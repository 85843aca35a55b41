"""The immutable records that callers and agents see."""

from datetime import datetime
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import force_setattr

from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.json_values import EMPTY, encode, frozen
from turnkeeper.models.parts import PartKind

Role = Literal["viewer", "controller", "approver", "owner"]
Permission = Literal["ask", "accept_edits", "auto"]
Effect = Literal["read", "edit", "execute"]
Mode = Literal["default", "plan", "goal"]
WhenBusy = Literal["queue", "steer", "interrupt", "reject", "collect"]
QueueAction = Literal["run", "hold", "clear"]
MessageState = Literal["accepted", "handed_off", "executed", "cancelled"]
CancelReason = Literal["retracted", "stopped", "damaged"]
TurnKind = Literal["prompt", "plan", "compact"]
TurnStatus = Literal["pending", "running", "completed", "stopped", "aborted", "failed", "interrupted"]
EntryRole = Literal["user", "assistant", "tool_call", "tool_result", "summary"]
HoldReason = Literal[
    "paused", "backoff", "stopped", "failing", "restart", "waiting", "plan", "debounce", "capacity", "unavailable"
]
RequestKind = Literal["tool", "question", "plan"]
RequestState = Literal["open", "approved", "denied", "answered", "expired", "cancelled"]
SessionStatus = Literal["idle", "running", "held"]
SessionOrder = Literal["id", "recent"]
ChildState = Literal["running", "restarting", "failed"]

Answer = str | list[str] | None
"""The answer to one question: an option or free text, several of them, or `None` for a skip."""

UNKNOWN_RESULT = "The turn ended before this call returned, so its outcome is unknown. It may have run."
DID_NOT_RUN = "This call did not run: the turn ended while it waited for a person."


class Record(msgspec.Struct, frozen=True, gc=False):
    """The base of all records. They cannot be part of a cycle, so the collector is spared from tracking them."""

    def to_dict(self) -> dict[str, Any]:
        """A copy as JSON-ready data. Times are ISO 8601 strings."""
        data: dict[str, Any] = msgspec.json.decode(encode(self))
        return data

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """The record that `to_dict` described."""
        try:
            return msgspec.convert(data, cls)
        except msgspec.ValidationError as error:
            raise InvalidArgument(f"not a valid {cls.__name__}: {error}") from None
        except UnicodeEncodeError:
            raise InvalidArgument(f"not a valid {cls.__name__}: it has a lone surrogate") from None


class Principal(Record, frozen=True):
    """Who is calling. Roles add up from `viewer` to `owner`, and only a `paired` principal steers."""

    id: str
    role: Role = "controller"
    paired: bool = True
    ceiling: Permission = "ask"


OWNER = Principal("owner", role="owner", ceiling="auto")


class Attachment(Record, frozen=True):
    """A file that goes with a draft. Turnkeeper stores the URI and never opens it."""

    uri: str
    name: str | None = None
    media_type: str | None = None


class Draft(Record, frozen=True):
    """What a user composed. `metadata` is JSON for the application's own use."""

    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    metadata: Any = msgspec.field(default_factory=lambda: EMPTY)

    def __post_init__(self) -> None:
        if type(self.attachments) is list:  # type: ignore[comparison-overlap]
            force_setattr(self, "attachments", tuple(self.attachments))
        if self.metadata is not EMPTY:
            force_setattr(self, "metadata", frozen(self.metadata))


class Message(Record, frozen=True):
    """A submitted draft and where it stands. `sender` is the session whose agent queued it, if one did.

    `reason` says why it was cancelled. It is `damaged`, in any state, if part of it cannot be read from the store.
    """

    id: str
    session_id: str
    draft: Draft
    text: str
    state: MessageState
    reason: CancelReason | None
    promoted: bool
    revision: int
    turn_id: str | None
    principal: Principal
    permission: Permission
    sender: str | None = None
    due_at: datetime | None = None
    """When it joins the queue, for as long as it is scheduled."""


class Usage(Record, frozen=True):
    """What model requests took. `cached_tokens` are among the `input_tokens`, and `cost` is `None` if it is unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            None if self.cost is None and other.cost is None else (self.cost or 0) + (other.cost or 0),
        )


NO_USAGE = Usage()


class Part(Record, frozen=True):
    """Something other than the reply that an agent is streaming: `reasoning`, `tool_input` or `progress`."""

    kind: PartKind
    call_id: str | None
    text: str


class TurnInfo(Record, frozen=True):
    """A turn and where it stands.

    `starts` counts how often the agent was started for it, and `started_at` is the first time. `retry_of` is the turn
    whose input it answers again. `usage` is the sum over its entries.
    """

    id: str
    kind: TurnKind
    status: TurnStatus
    error: str | None = None
    starts: int = 0
    stopping: bool = False
    started_at: datetime | None = None
    ended_at: datetime | None = None
    retry_of: str | None = None
    usage: Usage = NO_USAGE


class Result(Record, frozen=True):
    """How a message or a turn ended.

    `texts` has every assistant text of the turn, in order. `reply` is the last one, or `None` unless the turn
    completed. `partial` says that the last one was cut short, as by a token limit.
    """

    session_id: str
    messages: tuple[Message, ...]
    turn: TurnInfo | None
    reply: str | None
    partial: bool = False
    texts: tuple[str, ...] = ()


class Entry(Record, frozen=True):
    """One line of a transcript.

    A `partial` entry was cut short or stands in for an unknown outcome. A `superseded` one has left the history.
    An `imported` one came by a fork or an import, so whatever its `data` points to belongs to another session.
    """

    id: str
    role: EntryRole
    text: str
    data: Any = None
    call_id: str | None = None
    turn_id: str | None = None
    partial: bool = False
    message: Message | None = None
    created_at: datetime | None = None
    reasoning: str | None = None
    usage: Usage | None = None
    superseded: bool = False
    imported: bool = False

    def __post_init__(self) -> None:
        if self.data is not None:
            force_setattr(self, "data", frozen(self.data))


class Hold(Record, frozen=True):
    """Why a session starts no turn. `until` is when that ends by itself, and `cause` is the error behind it."""

    reason: HoldReason
    until: datetime | None = None
    cause: str | None = None


class Question(Record, frozen=True):
    """Something that an agent asks. Without `options` the answer is always free text."""

    text: str
    options: tuple[str, ...] = ()
    multi_select: bool = False
    free_text: bool = False

    def __post_init__(self) -> None:
        if type(self.options) is list:  # type: ignore[comparison-overlap]
            force_setattr(self, "options", tuple(self.options))


class Request(Record, frozen=True):
    """Something that waits for `answer`: a `tool` with `args` and `effect`, `questions`, or a `plan`.

    `call_id` is the tool call that it belongs to, and `reason` is why it was denied.
    """

    id: str
    kind: RequestKind
    turn_id: str
    tool: str | None = None
    args: Any = None
    effect: Effect | None = None
    questions: tuple[Question, ...] = ()
    plan: str | None = None
    expires_at: datetime | None = None
    state: RequestState = "open"
    answer: Any = None
    answered_by: str | None = None
    call_id: str | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "args", frozen(self.args))
        force_setattr(self, "answer", frozen(self.answer))


class Approval(Record, frozen=True):
    """Whether an agent may run a tool. `reason` is what the person who denied it wants the model to know."""

    approved: bool
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.approved


class Settings(Record, frozen=True):
    """What `configure` sets. `allowed_tools` are approved without a request. `user` says whose session it is."""

    permission: Permission = "ask"
    mode: Mode = "default"
    provider: str | None = None
    model: str | None = None
    project: str | None = None
    allowed_tools: tuple[str, ...] = ()
    title: str | None = None
    user: str | None = None
    metadata: Any = msgspec.field(default_factory=lambda: EMPTY)

    def __post_init__(self) -> None:
        if self.metadata is not EMPTY:
            force_setattr(self, "metadata", frozen(self.metadata))


class SessionInfo(Record, frozen=True):
    """One line of a list of sessions.

    `updated_at` is its last activity. `open_requests` counts what waits for a person's answer, and `results_owed`
    the ended turns for which `on_result` has not returned.
    """

    id: str
    status: SessionStatus
    hold: Hold | None
    queue_length: int
    title: str | None = None
    user: str | None = None
    metadata: Any = msgspec.field(default_factory=lambda: EMPTY)
    created_at: datetime | None = None
    updated_at: datetime | None = None
    open_requests: int = 0
    results_owed: int = 0

    def __post_init__(self) -> None:
        force_setattr(self, "metadata", frozen(self.metadata))


class ChildStatus(Record, frozen=True):
    """The health of a supervised child. `pid` and `memory` (bytes) are `None` for a thread."""

    name: str
    state: ChildState
    pid: int | None = None
    restarts: int = 0
    error: str | None = None
    memory: int | None = None


class HostStatus(Record, frozen=True):
    """The health of a host's children, by name, and a sentence for each problem."""

    children: dict[str, ChildStatus]
    problems: tuple[str, ...] = ()


class Trace(Record, frozen=True):
    """The stored proofs of one message, with their times."""

    message: Message
    accepted_at: datetime
    promoted_at: datetime | None
    promoted_by: str | None
    handed_off_at: datetime | None
    steering: bool
    executed_at: datetime | None
    cancelled_at: datetime | None
    turn: TurnInfo | None
    turn_ended_at: datetime | None
