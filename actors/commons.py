"""What the actors on the shared dispatcher have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from turnkeeper.actors.calls import PendingCalls
from turnkeeper.actors.capacity import Capacity
from turnkeeper.actors.feed import Feed
from turnkeeper.actors.link import StoreLink
from turnkeeper.models.messages.notices import Streamed
from turnkeeper.models.messages.protocol import Order, Start
from turnkeeper.models.rows import Blocked
from turnkeeper.models.rules import Environment
from turnkeeper.supervision.dispatcher import Dispatcher


class Runtime(Protocol):
    """Whatever runs agents: the runner in process, or a sidecar."""

    def send(self, order: Order) -> None:
        """Pass the order on, in order and without blocking."""


class RunHooks(Protocol):
    """Called on the dispatcher's thread, so none may block."""

    def launch(self, start: Start, done: Callable[[Start | Exception], None]) -> None:
        """Complete `start` with what the host resolves for it, and call `done` on any thread."""

    def cancel(self, run: str) -> None:
        """The run is aborted: cancel what is being done for it."""

    def forget(self, run: str) -> None:
        """The run is over, however it ended."""


@dataclass(slots=True)
class Run:
    """One start of a turn that this host has not yet settled."""

    id: str
    session_id: str
    agent_done: bool = False
    lost: bool = False


@dataclass(slots=True)
class Commons:
    """Touched on the dispatcher's thread alone, which is why it needs no lock."""

    dispatcher: Dispatcher
    env: Environment
    link: StoreLink
    calls: PendingCalls
    hooks: RunHooks
    results_owed: Callable[[str], None]
    capacity: Capacity | None = None
    runtime: Runtime | None = None
    runs: dict[str, Run] = field(default_factory=dict)
    host_feed: Feed = field(default_factory=Feed)

    # Set only on a shared store.
    fenced: bool = False
    """The lease may have run out, so no agent may run."""
    relay: Callable[[Streamed], None] | None = None
    epoch_changed: Callable[[str], None] | None = None

    def blocked(self, session_id: str) -> Blocked | None:
        """Why the session could not start a turn now."""
        if self.runtime is None or self.fenced or self.env.closing:
            return "unavailable"
        return "capacity" if self.capacity and not self.capacity.admits(session_id) else None
