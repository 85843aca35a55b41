"""All that the actors say to each other. Each actor's own file has the union of what it receives."""

from collections import deque
from collections.abc import Callable
from typing import Any, Generic, Protocol

import msgspec

from turnkeeper.models.errors import OutcomeUnknown, TurnkeeperError
from turnkeeper.models.hosts import Hosts
from turnkeeper.models.messages import Command, Respond, T
from turnkeeper.models.messages.operations import Operation
from turnkeeper.models.messages.protocol import Emit, Order
from turnkeeper.models.records import ChildStatus
from turnkeeper.models.rules import Environment
from turnkeeper.runtime.runner import StartRun
from turnkeeper.supervision.actor import Mail, Ref


class Call(msgspec.Struct, eq=False, weakref=True):
    """A command for a session or a query for the store, and the promise of its answer. Only the first one counts."""

    session_id: str | None
    command: Command[Any]
    reply: Respond | None = None
    timeout: float | None = None
    """The caller's own limit on an answer that waits for something to happen."""
    expires: bool = False
    """A caller's call does if the store is slow. A turn's, or the host's own, is tried until the store takes it."""
    done: bool = False
    sent: int = 0
    """How often its change has gone to a core and was not refused. If ever, it may be stored."""
    cancelled_agent: bool = False
    on_done: "Callable[[Call], None] | None" = None
    _parked_in: "dict[Call, None] | None" = None

    @property
    def parked(self) -> bool:
        return self._parked_in is not None

    def park(self, among: "dict[Call, None] | None") -> None:
        """Wait `among` others for something to happen, or with `None`, no longer."""
        if self._parked_in:
            del self._parked_in[self]
        self._parked_in = None if self.done else among
        if self._parked_in is not None:
            self._parked_in[self] = None

    def answer(self, outcome: object) -> None:
        if self.done or self.reply is None:
            return
        self.done = True
        if self._parked_in:
            self.park(None)
        if self.on_done:
            self.on_done(self)
        if self.cancelled_agent and isinstance(outcome, TurnkeeperError):
            outcome = OutcomeUnknown(f"the agent was cancelled, but the abort may not be stored: {outcome}")
        self.reply(outcome)

    def abandon(self, error: TurnkeeperError) -> None:
        """Answer with `error`, unless its change may be stored after all."""
        if self.sent:
            advice = "repeat a submit with the same id, or look at the session"
            error = OutcomeUnknown(f"{error}; the change may be stored, so {advice}", getattr(self.command, "id", None))
        self.answer(error)


class Burst(Command[None], frozen=True):
    """What a run streams between two of its other calls. It is sent again only after its session has emptied it."""

    run: str
    pieces: deque[Emit]
    on_its_way: set[bool]

    def add(self, piece: Emit) -> bool:
        """Whether the burst must be sent for this piece."""
        self.pieces.append(piece)
        if self.on_its_way:
            return False
        self.on_its_way.add(True)
        return True

    def empty(self) -> list[Emit]:
        self.on_its_way.clear()  # first, so that a piece that comes meanwhile is not left behind
        return [self.pieces.popleft() for _ in range(len(self.pieces))]


class Runtime(Protocol):
    """Whatever runs agents: the runner in process, or the reference of a sidecar's actor."""

    def tell(self, message: StartRun | Order) -> None: ...


class ChildChanged(Mail, frozen=True):
    """From the status board. `ref` reaches the child while it runs."""

    status: ChildStatus
    ref: Ref[Any] | None


class Standing(Mail, frozen=True):
    """From the cluster: under which epoch this host writes, and whether its lease lets it run agents."""

    epoch: str
    leased: bool


class HostsChanged(Mail, frozen=True):
    """In a client: what it has just read of the store's hosts."""

    hosts: Hosts


class Conditions(Mail, frozen=True):
    """From the router, to each session. Without a `runtime` no agent may run, and `outage` says why."""

    env: Environment
    runtime: Runtime | None
    outage: str
    leased: bool


class Job(Mail, frozen=True):
    """To the batcher. The outcome goes to `reply_to`, or without one answers `call`."""

    operation: Operation[Any]
    reply_to: "Ref[Answered[Any]] | None"
    call: Call | None = None
    tries: int = 0


class Inquiry(Mail, Generic[T], frozen=True):
    """Mail that is answered with a `T`."""


class Answered(Mail, Generic[T], frozen=True):
    """From the batcher, or from whoever else was asked something."""

    question: Operation[T] | Inquiry[T]
    outcome: T | TurnkeeperError


class CheckIdle(Mail, frozen=True):
    """From the router. The session says `Idle` if nothing would be lost by unloading it."""


class Idle(Mail, frozen=True):
    session_id: str


class WorkLeft(Mail, frozen=True):
    """From each session of a closing host, whenever it changes whether it has work to finish."""

    session_id: str
    busy: bool


class SessionCrashed(Mail, frozen=True):
    """`call` is what it was working on."""

    session_id: str
    session: Ref[Any]
    cause: str
    call: Call | None


class Dismiss(Mail, frozen=True):
    """From the router: stop, and tell subscribers of the `fault`, if there is one."""

    fault: TurnkeeperError | None = None


class KillSession(Mail, frozen=True):
    """From a test: crash the session's actor, or its delivery actor."""

    session_id: str
    delivery: bool
