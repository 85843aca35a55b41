"""Keeps one child alive within a restart budget, knowing nothing of what the child does."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Generic, Protocol, TypeVar

from msgspec.structs import replace

from turnkeeper.models.errors import TurnkeeperError, describe, storable
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.records import ChildStatus
from turnkeeper.supervision.actor import Actor, OnCrash
from turnkeeper.supervision.budget import RestartBudget
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.log import log_failure


class Child(Protocol):
    @property
    def pid(self) -> int | None: ...

    def memory(self) -> int | None:
        """Resident bytes, for a process. Called on any thread."""

    def kill(self) -> None:
        """Make the child die as in a crash. Called on any thread."""

    def close(self) -> None:
        """End the child if it still lives, and return once nothing is left of it."""


C = TypeVar("C", bound=Child)


class SupervisorActor(Actor, Generic[C]):
    """Give it a dispatcher of its own, because starting and closing a child may block.

    `start` returns a ready child or raises. It is given the function that the child calls, on any
    thread, when it dies. `after_restart` gets every child but the first, and `sink` every change of status.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        name: str,
        policy: RestartPolicy,
        *,
        start: Callable[[OnCrash], C],
        after_restart: Callable[[C], None],
        is_unrecoverable: Callable[[BaseException], bool],
        sink: Callable[[ChildStatus], None],
    ) -> None:
        super().__init__(dispatcher)
        self.child: C | None = None
        self._policy = policy
        self._start = start
        self._after_restart = after_restart
        self._is_unrecoverable = is_unrecoverable
        self._sink = sink
        self._budget = RestartBudget(policy)
        self._status = ChildStatus(name, "restarting")
        self._generation = 0
        self._shutting_down = False

    def status(self) -> ChildStatus:
        child = self.child
        return replace(self._status, memory=child.memory() if child else None)

    def open(self, then: Callable[[C], None]) -> "Future[None]":
        """Start the first child and pass it to `then`. A failure is the caller's, and is not retried."""
        started: Future[None] = Future()
        self.invoke(self._open_first, then, started)
        return started

    def revive(self) -> "Future[None]":
        """Give a failed child a fresh budget and one new start. Any other is left alone."""
        tried: Future[None] = Future()
        self.invoke(self._revive, tried)
        return tried

    def stop_restarting(self) -> None:
        self._shutting_down = True

    def close(self, timeout: float | None = None, then: Callable[[], None] = lambda: None) -> None:
        """End the child, call `then`, and end the supervisor's thread. All that goes on past `timeout`."""
        self.stop_restarting()
        self.invoke(self._close_child)
        self.invoke(then)
        self.invoke(self.halt)
        self.dispatcher.stop(timeout)

    def _open_first(self, then: Callable[[C], None], started: "Future[None]") -> None:
        try:
            child = self._start_child()
        except Exception as error:
            started.set_exception(error)
        else:
            self._status = replace(self._status, state="running", pid=child.pid)
            then(child)
            started.set_result(None)

    def _revive(self, tried: "Future[None]") -> None:
        if self._status.state == "failed":
            self._budget = RestartBudget(self._policy)
            self._restart()
        tried.set_result(None)

    def _start_child(self) -> C:
        self._generation += 1
        self.child = self._start(partial(self.invoke, self._child_died, self._generation))
        return self.child

    def _restart(self) -> None:
        if self._shutting_down:
            return
        self._status = replace(self._status, restarts=self._status.restarts + 1)
        try:
            child = self._start_child()
        except Exception as error:
            self._child_died(self._generation, error)
        else:
            self._after_restart(child)
            self._report(replace(self._status, state="running", pid=child.pid))

    def _child_died(self, generation: int, error: BaseException) -> None:
        if generation != self._generation:
            return
        self._generation += 1  # a second report of the same death must not spend the budget again
        hopeless = self._shutting_down or self._is_unrecoverable(error)
        delay = None if hopeless else self._budget.spend(self.dispatcher.clock())
        cause = storable(str(error)) if isinstance(error, TurnkeeperError) else describe(error)
        state = "failed" if delay is None else "restarting"
        self._report(replace(self._status, state=state, pid=None, error=cause))
        if delay is not None:
            self.later(delay, self._restart)
        self._close_child()  # a child is never replaced while anything of it lives

    def _close_child(self) -> None:
        child, self.child = self.child, None
        try:
            if child:
                child.close()
        except Exception as error:
            log_failure(f"the {self._status.name} could not be cleaned up", error)

    def _report(self, status: ChildStatus) -> None:
        self._status = status
        self._sink(status)
