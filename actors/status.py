"""What the supervisors and actors have to say of the host's health. Safe on any thread."""

import threading
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from turnkeeper.actors.feed import Feed
from turnkeeper.actors.mail import ChildChanged
from turnkeeper.models.records import ChildStatus, HostStatus
from turnkeeper.supervision.actor import Ref

SLOW_STORE = 2.0


class StatusBoard:
    """It belongs to no actor, so `status` answers whichever of them is dead or stuck."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._holds: dict[str, str] = {}
        self._asked_store_at: float | None = None
        self.feed = Feed()
        """The host's events."""
        self.watched_since = 0.0
        """When the feed last went from no readers to one, by the wall clock."""
        self._lock = threading.Lock()
        self._children: dict[str, tuple[ChildStatus, Any]] = {}
        self._problems: dict[str, str | None] = {}
        self._watchers: tuple[Ref[ChildChanged], ...] = ()

    def watch(self, *watchers: Ref[ChildChanged]) -> None:
        """Tell these actors, in place of any earlier ones, how each child stands now and whenever that changes."""
        with self._lock:
            self._watchers = watchers
            for status, child in self._children.values():
                self._announce(status, child)

    def report(self, status: ChildStatus, child: Any) -> None:
        with self._lock:
            self._children[status.name] = status, child
            self._announce(status, child)
        self.feed.publish("child", status)

    def note(self, topic: str, problem: str | None) -> None:
        self._problems[topic] = problem

    def note_hold(self, session_id: str, reason: str | None) -> None:
        if reason:
            self._holds[session_id] = reason
        else:
            self._holds.pop(session_id, None)

    def note_batch(self, sent_at: float | None) -> None:
        self._asked_store_at = sent_at

    def problem(self, topic: str) -> str | None:
        return self._problems.get(topic)

    def reaches_the_store(self) -> bool:
        return self.child("core") is not None and not self.problem("store")

    def child(self, name: str) -> Any:
        """The child, while it runs."""
        return self._children.get(name, (None, None))[1]

    def status(self) -> HostStatus:
        # An agent in process has no child to lose, so it is shown as a thread that always runs.
        children = {"core": ChildStatus("core", "restarting"), "sidecar": ChildStatus("sidecar", "running")}
        problems = list(filter(None, self._problems.copy().values()))
        for name, (status, child) in self._children.copy().items():
            if status.state != "running":
                problems.append(trouble(status))
            if name in children or status.error:
                children[name] = replace(status, memory=child.memory() if child else None)
        holds = self._holds.copy()
        for reason in sorted(set(holds.values())):
            first, *others = (id for id in holds if holds[id] == reason)
            which = f"session {first!r} and {len(others)} more are" if others else f"session {first!r} is"
            problems.append(f"{which} held as {reason!r}")
        if (at := self._asked_store_at) is not None and (silent := self._clock() - at) > SLOW_STORE:
            problems.append(f"the store has not answered for {silent:.0f} s")
        if (away := self.problem("store")) and children["core"].state == "running":
            children["core"] = replace(children["core"], error=away)
        return HostStatus(children, tuple(problems))

    def _announce(self, status: ChildStatus, child: Any) -> None:
        for watcher in self._watchers:
            watcher.tell(ChildChanged(status, child and child.ref))


def trouble(status: ChildStatus) -> str:
    if status.state == "failed":
        return f"the {status.name} has failed ({status.error}); call restart({status.name!r})"
    return f"the {status.name} is being restarted ({status.error})"
