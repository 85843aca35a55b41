"""Starts and stops the actors and their supervisors. Every method may be called on any thread."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from turnkeeper.actors.calls import Call, PendingCalls
from turnkeeper.actors.capacity import Capacity
from turnkeeper.actors.commons import Commons, RunHooks, Runtime
from turnkeeper.actors.link import Core, StoreLink
from turnkeeper.actors.peers import PeersActor
from turnkeeper.actors.router import Router
from turnkeeper.models.errors import HostClosed, TurnStopped
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.messages import Reply
from turnkeeper.models.messages.commands import Tick
from turnkeeper.models.messages.notices import Presence, PresenceListener
from turnkeeper.models.messages.operations import ListOrphans
from turnkeeper.models.messages.protocol import TurnCall
from turnkeeper.models.records import ChildStatus
from turnkeeper.models.rules import Environment
from turnkeeper.supervision.actor import OnCrash
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.supervisor import Child, SupervisorActor

C = TypeVar("C", bound=Child, covariant=True)


@dataclass(frozen=True)
class ChildSpec(Generic[C]):
    """How to start a child, and which of its errors no restart would cure."""

    start: Callable[[OnCrash], C]
    is_unrecoverable: Callable[[BaseException], bool]


class ActorSystem:
    def __init__(
        self,
        env: Environment,
        policy: RestartPolicy,
        hooks: RunHooks,
        results_owed: Callable[[str], None],
        join: Callable[[PresenceListener], Presence] | None,
    ) -> None:
        self._dispatcher = dispatcher = Dispatcher("sessions")
        self._policy = policy
        self._limits = limits = env.limits
        self._stopped = False
        self._link = link = StoreLink(dispatcher)
        commons = Commons(
            dispatcher, env, link, PendingCalls(dispatcher, link, limits.call_timeout), hooks, results_owed
        )
        self.router = Router(commons, policy, self._router_crashed)
        if limits.running_turns is not None:
            commons.capacity = Capacity(limits.running_turns, self.router.wake)
        self.host_feed = commons.host_feed
        self._env = env
        self._peers = PeersActor(commons, self.router, join, self._router_crashed) if join else None
        self._presence = self._peers.presence if self._peers else None
        self.supervisors: dict[str, SupervisorActor[Any]] = {}

    def send(self, call: Call) -> None:
        self.router.tell(call)
        # Checked afterwards, because the router may stop at any moment. A second reply is ignored.
        if self._stopped and call.reply:
            call.reply(HostClosed("the host is closed"))

    def serve(self, call: TurnCall[Any], reply: Reply | None) -> None:
        self.router.tell(Call("", call, reply))
        if self._stopped and reply:
            reply(TurnStopped("the host is closed; return from the agent"))

    def open(self, core: ChildSpec[Core], runtime: Runtime | ChildSpec[Any]) -> None:
        """Start the children and recover unfinished work. If this raises, call `stop`."""
        router = self.router
        self._dispatcher.start()
        self._supervise("core", core, lambda child: router.invoke(router.attach_core, child, self._recover))
        if self._presence:
            self._presence.start(self._env.epoch)
        if isinstance(runtime, ChildSpec):
            self._supervise("sidecar", runtime, partial(router.invoke, router.attach_runtime))
        else:
            router.invoke(router.attach_runtime, runtime)
        recovered = self._recover()
        if recovered.wait(self._limits.call_timeout) and recovered.error:
            raise recovered.error

    def children(self) -> dict[str, ChildStatus]:
        children = {name: supervisor.status() for name, supervisor in self.supervisors.items()}
        if (away := self._link.away) and children["core"].state == "running":
            children["core"] = replace(children["core"], error=f"the store cannot be reached: {away}")
        return children

    def problems(self) -> tuple[str, ...]:
        return tuple(filter(None, (self._link.away, self._peers.problem if self._peers else None)))

    def revive(self, name: str) -> None:
        """Return once a failed child has been tried again, and the router has heard how that went."""
        if supervisor := self.supervisors.get(name):
            supervisor.revive().result()
            heard = threading.Event()
            self.router.invoke(heard.set)
            heard.wait(self._limits.call_timeout)

    def drain(self, grace: float) -> None:
        """Refuse callers, give running turns their grace, and settle the rest."""
        for supervisor in self.supervisors.values():
            supervisor.stop_restarting()
        drained = threading.Event()
        self.router.invoke(self.router.drain, grace, drained.set)
        if not self._stopped:
            drained.wait(grace + 2 * self._limits.call_timeout)

    def stop(self, after_core: Callable[[], None]) -> None:
        """End every actor and child. `after_core` runs once nothing can write any more."""
        self._stopped = True
        self.router.invoke(self.router.halt)
        self._dispatcher.stop()
        if sidecar := self.supervisors.get("sidecar"):
            sidecar.close()
        if self._presence:
            self._presence.close(self._limits.call_timeout)  # no agent runs here now, so others may take over
        if core := self.supervisors.get("core"):
            # A hung writer must not hang the close, but it keeps the store's lock for as long as it lives.
            core.close(self._limits.call_timeout, then=after_core)
        else:
            after_core()

    def _supervise(self, name: str, spec: ChildSpec[Any], attach: Callable[[Any], None]) -> None:
        supervisor = self.supervisors[name] = SupervisorActor(
            Dispatcher(f"{name}-supervisor").start(),
            name,
            self._policy,
            start=spec.start,
            after_restart=attach,
            is_unrecoverable=spec.is_unrecoverable,
            sink=partial(self.router.invoke, self.router.child_changed),
        )
        supervisor.open(attach).result()

    def _recover(self) -> "_Recovery":
        recovery = _Recovery(self.send)
        self.send(Call("", ListOrphans(), recovery.begin))
        return recovery

    def _router_crashed(self, error: BaseException) -> None:
        self._stopped = True


class _Recovery(threading.Event):
    """Loads each session that has unfinished work, and is set when all have been recovered."""

    error: Exception | None = None

    def __init__(self, send: Callable[[Call], None]) -> None:
        super().__init__()
        self._send = send
        self._left = 1

    def begin(self, orphans: list[str] | Exception) -> None:
        if isinstance(orphans, Exception):
            self.error = orphans
        else:
            self._left += len(orphans)
            for session_id in orphans:
                self._send(Call(session_id, Tick(), self._count))
        self._count(None)

    def _count(self, _: object) -> None:
        self._left -= 1
        if self._left == 0:
            self.set()
