"""The supervision tree: starts and stops the actors and their supervisors. Every method is safe on any thread.

```text
supervisor -> core       a thread or a process
supervisor -> sidecar    if the agent runs in one
supervisor -> router     with the batcher, the cluster, the alarm and the capacity actor: if one dies, all are replaced
                 `-> a session actor and its delivery actor for each session in use
```
"""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from turnkeeper.actors.alarm import AlarmActor, RingThrough
from turnkeeper.actors.capacity import CapacityActor
from turnkeeper.actors.cluster.actor import ClientCluster, Cluster, Join, SharedCluster
from turnkeeper.actors.core.batcher import BatcherActor
from turnkeeper.actors.core.thread import Rest
from turnkeeper.actors.delivery import NewRun
from turnkeeper.actors.mail import Call, Runtime
from turnkeeper.actors.router.actor import Close, Drain, RouterActor, RouterMail
from turnkeeper.actors.router.health import Health
from turnkeeper.actors.session.wiring import Wiring
from turnkeeper.actors.status import StatusBoard
from turnkeeper.models.errors import HostClosed, StoreUnusable, Unavailable
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.messages import Respond
from turnkeeper.models.rules import Environment
from turnkeeper.supervision.actor import Crash, Killed, OnCrash, Ref
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.process import ChildUnusable
from turnkeeper.supervision.supervisor import Child, Open, Revive, StopRestarting, SupervisorActor, SupervisorMail
from turnkeeper.supervision.wakeups import Wakeups

StartChild = Callable[[OnCrash], Child]


@dataclass(frozen=True)
class Blueprint:
    """What a system is built from. `new_dispatcher` gives the actors their threads and their clocks."""

    env: Environment
    policy: RestartPolicy
    new_run: NewRun
    results_owed: Callable[[str], None]
    join: Join | None
    new_dispatcher: Callable[[str], Dispatcher]
    syncs_here: bool = False
    """Whether the core writes a file from a thread of this process, and releases the `Wakeups` as it begins to sync."""


class _RouterGroup:
    """A `Child`. Each start has a new epoch, so whatever its predecessor left unfinished is recovered."""

    pid = None

    def __init__(self, plan: Blueprint, system: "ActorSystem", runtime: Runtime | None, on_crash: OnCrash) -> None:
        dispatcher, board = system.dispatcher, system.board
        self._dispatcher, self._limits = dispatcher, plan.env.limits
        bounded = not plan.env.client and (self._limits.running_turns or self._limits.running_per_user)
        batcher = BatcherActor.start(dispatcher, board, system.wakeups if plan.syncs_here else None, on_crash)
        capacity = CapacityActor.start(dispatcher, self._limits, on_crash) if bounded else None
        alarm = None if plan.env.client else AlarmActor.start(dispatcher, batcher, plan.join is not None, on_crash)
        kind = ClientCluster if plan.env.client else SharedCluster if plan.join else Cluster
        self.cluster = cluster = kind(dispatcher, board, self._limits, plan.join)
        wiring = Wiring(dispatcher, batcher, capacity, alarm, cluster, board, plan.new_run, plan.results_owed)
        self.ref = RouterActor.start(wiring, Health(plan.env, runtime), board, plan.policy, on_crash)
        self._others: list[Ref[Any]] = [batcher, *filter(None, [alarm, capacity])]
        dispatcher.on_failure = on_crash
        try:
            cluster.start(self.ref, batcher, on_crash)
        except BaseException:
            self.close()
            raise
        board.watch(self.ref, batcher, cluster.ref)
        if alarm:
            alarm.tell(RingThrough(self.ref))

    def memory(self) -> None:
        return None

    def kill(self) -> None:
        self.ref.tell(Crash(Killed("the router was killed")))

    def close(self) -> None:
        for ref in (self.ref, *self._others):
            ref.stop(block=False)
        for _ in ("router", "sessions", "deliveries"):  # each stops the next, and the last cancels the agents
            self._dispatcher.flush(self._limits.call_timeout)
        self.cluster.close()


class ActorSystem:
    def __init__(self, plan: Blueprint) -> None:
        self.dispatcher = plan.new_dispatcher("sessions")
        self.board = StatusBoard(self.dispatcher.clock)
        self.wakeups = Wakeups(self.dispatcher)
        self._plan = plan
        self._patience = plan.env.limits.call_timeout
        self._supervisors: dict[str, tuple[Ref[SupervisorMail], Dispatcher]] = {}
        self._router: Ref[RouterMail] | None = None
        self._stopped = False

    def tell(self, message: RouterMail) -> None:
        if router := self._router:
            router.tell(message)
        # Checked afterwards, because the dispatcher may stop at any moment. A second reply is ignored.
        if (self._stopped or not router) and isinstance(message, Call) and message.reply:
            message.reply(
                HostClosed("the host is closed") if self._stopped else Unavailable("the host is still opening")
            )

    def open(self, core: StartChild, sidecar: StartChild | None, runner: Runtime | None, recovered: Respond) -> None:
        """Start the children, and begin to recover unfinished work. If this raises, call `stop`."""
        self.dispatcher.start()
        self._supervise("core", core)
        if sidecar:
            self._supervise("sidecar", sidecar)
        self._supervise("router", partial(self._start_router, runner, recovered))

    def revive(self, name: str) -> None:
        """Return once a failed child has been tried again."""
        if name in self._supervisors:
            self._ask_supervisor(name, Revive)

    def rest(self) -> None:
        """The process is about to exit: have the store's file stand alone from now on."""
        if core := self.board.child("core"):
            with suppress(Exception):
                core.ref.ask(Rest(exiting=True), timeout=self._patience)

    def begin_closing(self) -> None:
        self.tell(Close())
        for supervisor, _ in list(self._supervisors.values()):
            supervisor.tell(StopRestarting())

    def drain(self, grace: float) -> None:
        """Give running turns their grace, and settle the rest."""
        self.begin_closing()
        drained: Future[None] = Future()
        self.tell(Drain(partial(drained.set_result, None)))
        for stage in ("handing over", "grace over"):
            if self._router is None or self.dispatcher.wait(drained, grace / 2):
                return
            self.tell(Close(stage))
        self.dispatcher.wait(drained, self._patience)

    def stop(self, after_core: Callable[[], None]) -> None:
        """End every actor and child. `after_core` runs once nothing can write any more."""
        self._dismiss("router", None)
        self._dismiss("sidecar", None)
        self._stopped = True
        self.dispatcher.stop(self._patience)
        self.board.feed.retire()
        # A hung writer must not hang the close, but it keeps the store's lock for as long as it lives.
        self._dismiss("core", self._patience, after_core)

    def _start_router(self, runner: Runtime | None, recovered: Respond, on_crash: OnCrash) -> _RouterGroup:
        group = _RouterGroup(self._plan, self, runner, on_crash)
        first, self._router = self._router is None, group.ref
        group.cluster.recover(recovered if first else None)
        return group

    def _supervise(self, name: str, start: StartChild) -> None:
        dispatcher = self._plan.new_dispatcher(f"{name}-supervisor").start()
        supervisor = SupervisorActor.start(
            dispatcher,
            name,
            self._plan.policy,
            start=start,
            is_unrecoverable=_is_unrecoverable,
            report=self.board.report,
            mends=self._plan.env.auto_resume or self._plan.env.client,
        )
        self._supervisors[name] = supervisor, dispatcher
        self._ask_supervisor(name, Open)

    def _ask_supervisor(self, name: str, kind: type[Open | Revive]) -> None:
        done: Future[None] = Future()
        supervisor, dispatcher = self._supervisors[name]
        supervisor.tell(kind(done))
        dispatcher.flush()
        done.result()

    def _dismiss(self, name: str, timeout: float | None, then: Callable[[], None] = lambda: None) -> None:
        if name not in self._supervisors:
            return then()
        supervisor, dispatcher = self._supervisors[name]
        supervisor.stop(block=False)
        dispatcher.post((lambda _: then(), None))
        return dispatcher.stop(timeout)


def _is_unrecoverable(error: BaseException) -> bool:
    return isinstance(error, StoreUnusable | ChildUnusable)
