"""The immutable records that callers and agents see."""

from datetime import datetime
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import force_setattr

from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.json_values import EMPTY, encode, frozen
from turnkeeper.models.parts import PartKind

Role = Literal["viewer", "controller", "approver", "owner"]
"""Which calls a principal may make. Each role includes the ones before it."""
Permission = Literal["ask", "accept_edits", "auto"]
"""What a turn's tools may do without asking: only read, also edit, or anything."""
Effect = Literal["read", "edit", "execute"]
"""What a tool does, which decides the permission that lets it run without asking."""
Mode = Literal["default", "plan", "goal"]
"""In `plan` mode an agent only reads and proposes a plan. In `goal` mode it works as usual, and may propose too."""
WhenBusy = Literal["queue", "steer", "interrupt", "reject", "collect"]
"""What `submit` does with a message that arrives while the agent is busy."""
QueueAction = Literal["run", "hold", "clear"]
"""What `stop` and `abort` do with the messages that wait."""
MessageState = Literal["accepted", "handed_off", "executed", "cancelled"]
"""A message is queued, belongs to a turn, was taken by the agent, or was withdrawn before that."""
CancelReason = Literal["retracted", "stopped", "damaged"]
"""A message was cancelled by `cancel`, by `stop` or `abort`, or because it cannot be read from the store."""
TurnKind = Literal["prompt", "plan", "compact"]
"""A turn answers messages, runs an approved plan, or writes a summary."""
TurnStatus = Literal["pending", "running", "completed", "stopped", "aborted", "failed", "interrupted"]
"""A turn is open while it is `pending` or `running`. The others say how it ended."""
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


class Record(msgspec.Struct, frozen=True, gc=False):  # no record is part of a cycle, so the collector is spared
    """Records are immutable. Each has `to_dict()`, which gives JSON-ready data, and `from_dict()`, which reads that
    back.
    """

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
    """Whoever makes a call."""

    id: str
    role: Role = "controller"
    """Which calls they may make."""
    paired: bool = True
    """Whether their messages may steer a running turn."""
    ceiling: Permission = "ask"
    """The most permission that their messages can get."""


OWNER = Principal("owner", role="owner", ceiling="auto")
"""The default principal, who may do everything."""


class Attachment(Record, frozen=True):
    """A file that goes with a draft. Turnkeeper stores the URI and never opens it."""

    uri: str
    """Any URI. A `data:` URI carries the content itself."""
    name: str | None = None
    media_type: str | None = None


class Draft(Record, frozen=True):
    """The content of a message. It needs text that is not blank, or an attachment."""

    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    metadata: Any = msgspec.field(default_factory=lambda: EMPTY)
    """JSON for your own use."""

    def __post_init__(self) -> None:
        if type(self.attachments) is list:  # type: ignore[comparison-overlap]
            force_setattr(self, "attachments", tuple(self.attachments))
        if self.metadata is not EMPTY:
            force_setattr(self, "metadata", frozen(self.metadata))


class Message(Record, frozen=True):
    """A draft that was submitted, and where it stands."""

    id: str
    session_id: str
    draft: Draft
    text: str
    """The draft's text."""
    state: MessageState
    reason: CancelReason | None
    """Why it was cancelled. It is `damaged`, in any state, if part of it cannot be read from the store."""
    promoted: bool
    revision: int
    """How often it has been edited."""
    turn_id: str | None
    """The turn that has it, or had it."""
    principal: Principal
    """Its author."""
    permission: Permission
    sender: str | None = None
    """For a follow-up, the session whose agent queued it."""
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
    """A turn, and where it stands."""

    id: str
    kind: TurnKind
    status: TurnStatus
    error: str | None = None
    starts: int = 0
    """How often the agent was started for it."""
    stopping: bool = False
    """Whether it has been told to stop, and has not yet ended."""
    started_at: datetime | None = None
    """When the agent was first started."""
    ended_at: datetime | None = None
    retry_of: str | None = None
    """The earlier turn whose input it answers again."""
    usage: Usage = NO_USAGE
    """The sum over its entries."""


class Result(Record, frozen=True):
    """How a message or a turn ended."""

    session_id: str
    messages: tuple[Message, ...]
    """The turn's input, or else the message that was cancelled."""
    turn: TurnInfo | None
    """`None` if no turn had the message."""
    reply: str | None
    """The turn's last assistant text. It is `None` unless the turn completed."""
    partial: bool = False
    """Whether the last text was cut short, as by a token limit."""
    texts: tuple[str, ...] = ()
    """Every assistant text of the turn, in order."""


class Entry(Record, frozen=True):
    """One item of a transcript."""

    id: str
    """On a `user` entry, this is the id of its message."""
    role: EntryRole
    text: str
    data: Any = None
    """JSON that the agent stored for its own use."""
    call_id: str | None = None
    """Pairs a `tool_call` with its `tool_result`."""
    turn_id: str | None = None
    partial: bool = False
    """Whether it was cut short, or stands in for an unknown outcome."""
    message: Message | None = None
    """The message, on a `user` entry."""
    created_at: datetime | None = None
    reasoning: str | None = None
    """On an `assistant` entry, the reasoning that was streamed before it."""
    usage: Usage | None = None
    superseded: bool = False
    """Whether a retry, a rewind or a regeneration has taken it out of the history."""
    imported: bool = False
    """Whether it came by a fork or an import. If so, whatever its `data` points to belongs to another session."""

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
    """Something that an agent has asked of a person, who replies with `Session.answer`.

    A `tool` request has `tool`, `args` and `effect`. A `question` request has `questions`, and a `plan` request has
    `plan`.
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
    """The id of the principal who answered."""
    call_id: str | None = None
    """The tool call that it belongs to."""
    reason: str | None = None
    """Why it was denied."""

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
    """A session's settings, which `Session.configure` describes and changes."""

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
    """A summary of a session, for a list of sessions."""

    id: str
    status: SessionStatus
    hold: Hold | None
    queue_length: int
    title: str | None = None
    user: str | None = None
    metadata: Any = msgspec.field(default_factory=lambda: EMPTY)
    created_at: datetime | None = None
    """`None` if the session is not stored."""
    updated_at: datetime | None = None
    """The time of its last activity."""
    open_requests: int = 0
    """How many requests wait for a person's answer."""
    results_owed: int = 0
    """For how many ended turns `on_result` has not returned yet."""

    def __post_init__(self) -> None:
        force_setattr(self, "metadata", frozen(self.metadata))


class ChildStatus(Record, frozen=True):
    """The health of a child: the core, the router or the sidecar."""

    name: str
    state: ChildState
    pid: int | None = None
    """`None` for a thread."""
    restarts: int = 0
    error: str | None = None
    """Why it last died."""
    memory: int | None = None
    """The bytes that it and its descendants hold. `None` for a thread."""


class HostStatus(Record, frozen=True):
    """The health of a host."""

    children: dict[str, ChildStatus]
    """The `core`, the `sidecar`, and the `router` once that has crashed. An agent in process shows as a sidecar with no
    `pid`.
    """
    problems: tuple[str, ...] = ()
    """A sentence for each thing that is wrong. It is empty when all is well."""


class Trace(Record, frozen=True):
    """Each stored step of one message's life, with its time."""

    message: Message
    accepted_at: datetime
    promoted_at: datetime | None
    promoted_by: str | None
    handed_off_at: datetime | None
    steering: bool
    """Whether it joined a turn that was already running."""
    executed_at: datetime | None
    cancelled_at: datetime | None
    turn: TurnInfo | None
    turn_ended_at: datetime | None
