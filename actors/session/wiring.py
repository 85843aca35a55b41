"""How a session reaches the rest of its host."""

from collections.abc import Callable
from dataclasses import dataclass

from turnkeeper.actors.alarm import WakeAt
from turnkeeper.actors.capacity import AskForSlot, SlotUse
from turnkeeper.actors.cluster.actor import Cluster
from turnkeeper.actors.delivery import NewRun
from turnkeeper.actors.mail import Job
from turnkeeper.actors.status import StatusBoard
from turnkeeper.supervision.actor import Ref
from turnkeeper.supervision.dispatcher import Dispatcher


@dataclass(frozen=True)
class Wiring:
    dispatcher: Dispatcher
    batcher: Ref[Job]
    capacity: Ref[AskForSlot | SlotUse] | None
    alarm: Ref[WakeAt] | None
    """A client has none, and leaves deadlines to a host."""
    cluster: Cluster
    board: StatusBoard
    new_run: NewRun
    results_owed: Callable[[str], None]
