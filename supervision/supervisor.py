"""Keeps one child alive within a restart budget, knowing nothing of what the child does."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Generic, Protocol, TypeVar

from msgspec.structs import replace

from turnkeeper.models.errors import TurnkeeperError, Unavailable, describe, storable
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.log import log_failure
from turnkeeper.models.records import ChildStatus
from turnkeeper.supervision.actor import Actor, Mail, OnCrash
from turnkeeper.supervision.budget import RestartBudget
from turnkeeper.supervision.dispatcher import Dispatcher, Timer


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


class Open(Mail, frozen=True):
    """Start the first child. A failure is the sender's, and is not retried."""

    done: "Future[None]"


class Revive(Mail, frozen=True):
    """Give a failed child a fresh budget and one new start. Any other is left alone."""

    done: "Future[None]"


class StopRestarting(Mail, frozen=True): ...


class _Restart(Mail, frozen=True): ...


class _Mend(Mail, frozen=True): ...


class _Died(Mail, frozen=True):
    generation: int
    error: BaseException


SupervisorMail = Open | Revive | StopRestarting | _Restart | _Mend | _Died


class SupervisorActor(Actor[SupervisorMail], Generic[C]):
    """Give it a dispatcher of its own, because starting and closing a child may block. The child stops with it.

    `start` returns a ready child or raises. It is given the function that the child calls, on any thread,
    when it dies. `report` gets every change of status, with the child while one runs. If it `mends`, a failed
    child is tried again when its budget has room, unless no restart would cure it.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        name: str,
        policy: RestartPolicy,
        *,
        start: Callable[[OnCrash], C],
        is_unrecoverable: Callable[[BaseException], bool],
        report: Callable[[ChildStatus, C | None], None],
        mends: bool = False,
    ) -> None:
        super().__init__(dispatcher)
        self._child: C | None = None
        self._policy = policy
        self._start = start
        self._is_unrecoverable = is_unrecoverable
        self._report = report
        self._mends = mends
        self._mend_timer = Timer()
        self._budget = RestartBudget(policy)
        self._status = ChildStatus(name, "restarting")
        self._generation = 0
        self._shutting_down = False

    def on_receive(self, message: SupervisorMail) -> None:
        match message:
            case Open(done):
                try:
                    self._start_child()
                    done.set_result(None)
                except Exception as error:
                    done.set_exception(error)
            case Revive(done):
                try:
                    if self._status.state == "failed":
                        self._mend_timer.cancel()
                        self._budget = RestartBudget(self._policy)
                        self._restart()
                finally:
                    done.set_result(None)
            case StopRestarting():
                self._shutting_down = True
            case _Restart():
                self._restart()
            case _Mend():
                self._plan_restart()
            case _Died(generation, error) if generation == self._generation:
                self._died(error)

    def on_stop(self) -> None:
        child, self._child = self._child, None
        try:
            if child:
                child.close()
        except Exception as error:
            log_failure(f"the {self._status.name} could not be cleaned up", error)

    def on_crash(self, error: BaseException) -> None:
        self._change(state="failed", pid=None, error=f"its supervisor crashed ({describe(error)})")

    def on_dead_letter(self, message: SupervisorMail) -> None:
        if isinstance(message, Open | Revive):
            message.done.set_exception(Unavailable(f"the {self._status.name} has no supervisor; open a new host"))

    def _start_child(self) -> None:
        self._generation += 1
        self._child = self._start(partial(self._tell_of_death, self._generation))
        self._change(self._child, state="running", pid=self._child.pid)

    def _tell_of_death(self, generation: int, error: BaseException) -> None:
        self.ref.tell(_Died(generation, error))

    def _restart(self) -> None:
        if not self._shutting_down:
            self._status = replace(self._status, restarts=self._status.restarts + 1)
            try:
                self._start_child()
            except Exception as error:
                self._died(error)

    def _died(self, error: BaseException) -> None:
        self._generation += 1  # a second report of the same death must not spend the budget again
        hopeless = self._shutting_down or self._is_unrecoverable(error)
        soon = not hopeless and self._plan_restart()
        cause = storable(str(error)) if isinstance(error, TurnkeeperError) else describe(error)
        self._change(state="restarting" if soon else "failed", pid=None, error=cause)
        self.on_stop()  # a child is never replaced while anything of it lives

    def _plan_restart(self) -> bool:
        """Whether the budget has room for one now."""
        now = self.dispatcher.clock()
        if (delay := self._budget.spend(now)) is not None:
            self._mend_timer = self.later(delay, _Restart())
        elif self._mends and (wait := self._budget.room_in(now)) is not None:
            self._mend_timer = self.later(wait, _Mend())
        return delay is not None

    def _change(self, child: C | None = None, **changes: object) -> None:
        self._status = replace(self._status, **changes)
        self._report(self._status, child)
