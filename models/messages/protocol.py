"""All that passes between a host and whatever runs its agents, in process or over stdio.

A *run* is one start of one turn. Its id is in every message, so anything that names an earlier
start or another turn can be told apart and refused.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any, ClassVar, Literal

import msgspec

from turnkeeper.models.launch import Launch, ToolSpec
from turnkeeper.models.messages import Command, Respond, T
from turnkeeper.models.parts import PartKind
from turnkeeper.models.records import (
    OWNER,
    Answer,
    Approval,
    Draft,
    Effect,
    Entry,
    Message,
    Mode,
    Permission,
    Principal,
    Question,
    Request,
    TurnKind,
    Usage,
)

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
    principal: Principal = OWNER
    metadata: Any = None
    waiting_calls: tuple[Entry, ...] = ()
    superseded: int = 0
    traceparent: str | None = None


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


class TurnCall(Command[T], frozen=True):
    """From a run to the host."""

    method: ClassVar[str]
    run: str


class TurnNotice(TurnCall[None], frozen=True):
    """A call that gets no answer."""


class Take(TurnCall[list[Message]], frozen=True):
    """Answered with the turn's inputs past the first `seen`, so a lost answer is given again.

    `data` goes on the transcript entry of each message that this call executes.
    """

    method = "take"
    seen: int
    steerable: bool = True
    data: Any = None
    resumable: bool = False


class Emit(TurnNotice, frozen=True):
    method = "emit"
    text: str
    kind: PartKind = "text"
    call_id: str | None = None


class Append(TurnCall[Entry], frozen=True):
    """Add a transcript entry."""

    method = "record"
    role: RecordRole
    text: str
    data: Any = None
    call_id: str | None = None
    usage: Usage | None = None
    partial: bool = False
    mid_turn: bool = False
    """A summary that a turn makes so that it can go on."""


class HistoryAfter(TurnCall[list[Entry]], frozen=True):
    """Answered with the next page of the history after entry `after`. An empty page is the end."""

    method = "history"
    after: str | None = None


class HistoryPage(msgspec.Struct, frozen=True):
    """Entries up to `place`, which take about `size` bytes. Under another `version`, they begin the history anew."""

    entries: list[Entry]
    version: str
    place: int
    size: int
    more: bool = False


class HistorySince(TurnCall[HistoryPage], frozen=True):
    """For a runner that keeps histories: what follows the last page that it got, in this turn or an earlier one."""

    method = "history_since"
    version: str = ""
    place: int = 0


class Offered(TurnNotice, frozen=True):
    method = "offered"
    message_id: str
    accepted: bool


class Renew(TurnNotice, frozen=True):
    """The agent now waits for steering, so refused rows are offered again."""

    method = "renew"


class End(TurnNotice, frozen=True):
    """The agent returned, raised, asked for a retry `after` some seconds, or was cancelled or lost.

    The agent received the turn's first `seen` inputs, or all if that is `None`, and `read` is the last
    user entry that it had from the history. It missed any input after both.
    """

    method = "end"
    outcome: Literal["completed", "failed", "retry", "lost"]
    error: str | None = None
    after: float = 0.0
    seen: int | None = None
    read: str | None = None


class Approve(TurnCall[Approval], frozen=True):
    method = "approval"
    tool: str
    args: Any = None
    effect: Effect = "execute"
    timeout: float | None = None
    call_id: str | None = None


class Ask(TurnCall[list[Answer]], frozen=True):
    method = "ask"
    questions: tuple[Question, ...]
    timeout: float | None = None
    call_id: str | None = None


class Propose(TurnCall[Request], frozen=True):
    method = "propose"
    plan: str


class CallTool(TurnCall[Any], frozen=True):
    method = "call"
    name: str
    args: Any = None
    call_id: str | None = None


class Credential(TurnCall[str], frozen=True):
    method = "credential"
    provider: str


class FollowUp(TurnCall[Message], frozen=True):
    method = "submit"
    draft: Draft
    id: str | None = None
    session_id: str | None = None
    delay: float | None = None
    at: datetime | None = None


ORDERS: tuple[type[Order], ...] = (Start, Offer, Steering, Stop, Abort)
TURN_CALLS: tuple[type[TurnCall[Any]], ...] = (
    *(Take, Emit, Append, HistoryAfter, HistorySince, Offered, Renew, End),
    *(Approve, Ask, Propose, CallTool, Credential, FollowUp),
)

Serve = Callable[[TurnCall[Any], Respond | None], None]
"""The one way into a host for a run. It never blocks or raises; a notice has no `Respond`."""
