"""What the supervisors and actors have to say of the host's health. Safe on any thread."""

import threading
from typing import Any

from msgspec.structs import replace

from turnkeeper.actors.mail import ChildChanged
from turnkeeper.actors.session.feed import Feed
from turnkeeper.models.records import ChildStatus, HostStatus
from turnkeeper.supervision.actor import Ref


class StatusBoard:
    """It belongs to no actor, so `status` answers whichever of them is dead or stuck."""

    def __init__(self) -> None:
        self.feed = Feed()
        """The host's events."""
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

    def problem(self, topic: str) -> str | None:
        return self._problems.get(topic)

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
