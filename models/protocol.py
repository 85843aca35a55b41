"""All that passes between a host and whatever runs its agents, in process or over stdio.

A *run* is one start of one turn. Its id is in every message, so anything that names an earlier
start or another turn can be told apart and refused.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import msgspec

from turnkeeper.models.launch import Launch, ToolSpec
from turnkeeper.models.records import (
    Answer,
    Draft,
    Effect,
    Entry,
    Message,
    Mode,
    Permission,
    Question,
    Request,
    TurnKind,
)

Reply = Callable[[Any], None]
"""Takes the outcome of a call, once and on any thread: its value, or the exception to raise."""

RecordRole = Literal["assistant", "tool_call", "tool_result", "summary"]


class Order(msgspec.Struct, frozen=True, gc=False):
    """From the host to the runner. None has an answer of its own."""

    method: ClassVar[str]
    run: str


class Start(Order, frozen=True):
    """Run the agent. `inputs` is what the turn took before, when it answers that again."""

    method = "start"
    turn_id: str
    session_id: str
    kind: TurnKind
    permission: Permission
    mode: Mode
    launch: Launch
    inputs: tuple[Message, ...] = ()
    plan: str | None = None
    tools: tuple[ToolSpec, ...] = ()


class Offer(Order, frozen=True):
    """Would the run accept this message as steering? The runner says so with `Offered`."""

    method = "offer"
    message_id: str


class Steering(Order, frozen=True):
    """These messages are bound to the run, and wait for its next `Take`."""

    method = "steering"
    message_ids: tuple[str, ...]


class Stop(Order, frozen=True):
    """Let the current step finish, then end."""

    method = "stop"


class Abort(Order, frozen=True):
    """Cancel the agent."""

    method = "abort"


class TurnCall(msgspec.Struct, frozen=True, gc=False):
    """From a run to the host. `returns` is the type of its answer, unless it is a `TurnNotice`."""

    method: ClassVar[str]
    returns: ClassVar[Any] = None
    run: str


class TurnNotice(TurnCall, frozen=True):
    """A call that gets no answer."""


class Take(TurnCall, frozen=True):
    """Answered with the turn's inputs past the first `seen`, so a lost answer is given again.

    `data` goes on the transcript entry of each message that this call executes.
    """

    method = "take"
    returns = list[Message]
    seen: int
    steerable: bool = True
    data: Any = None


class Emit(TurnNotice, frozen=True):
    method = "emit"
    text: str


class Append(TurnCall, frozen=True):
    """Add a transcript entry."""

    method = "record"
    returns = Entry
    role: RecordRole
    text: str
    data: Any = None
    call_id: str | None = None


class History(TurnCall, frozen=True):
    """Answered with the next page of the history after entry `after`. An empty page is the end."""

    method = "history"
    returns = list[Entry]
    after: str | None = None


class Offered(TurnNotice, frozen=True):
    method = "offered"
    message_id: str
    accepted: bool


class Renew(TurnNotice, frozen=True):
    """The agent now waits for steering, so refused rows are offered again."""

    method = "renew"


class End(TurnNotice, frozen=True):
    """The agent returned, raised, asked for a retry `after` some seconds, or was cancelled or lost."""

    method = "end"
    outcome: Literal["completed", "failed", "retry", "lost"]
    error: str | None = None
    after: float = 0.0


class Approve(TurnCall, frozen=True):
    method = "approve"
    returns = bool
    tool: str
    args: Any = None
    effect: Effect = "execute"
    timeout: float | None = None


class Ask(TurnCall, frozen=True):
    method = "ask"
    returns = list[Answer]
    questions: tuple[Question, ...]
    timeout: float | None = None


class Propose(TurnCall, frozen=True):
    method = "propose"
    returns = Request
    plan: str


class CallTool(TurnCall, frozen=True):
    method = "call"
    returns = Any
    name: str
    args: Any = None
    call_id: str | None = None


class Credential(TurnCall, frozen=True):
    method = "credential"
    returns = str
    provider: str


class FollowUp(TurnCall, frozen=True):
    method = "submit"
    returns = Message
    draft: Draft
    id: str | None = None
    session_id: str | None = None


ORDERS: tuple[type[Order], ...] = (Start, Offer, Steering, Stop, Abort)
TURN_CALLS: tuple[type[TurnCall], ...] = (
    *(Take, Emit, Append, History, Offered, Renew, End),
    *(Approve, Ask, Propose, CallTool, Credential, FollowUp),
)

Serve = Callable[[TurnCall, Reply | None], None]
"""The one way into a host for a run. It never blocks or raises; a notice has no `Reply`."""
