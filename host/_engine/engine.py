"""One host's parts, put together and taken apart. `Host` and `AsyncHost` are faces on this."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from turnkeeper._engine.children import CoreKind, core_child, sidecar_child
from turnkeeper._engine.waiting import LoopCaller
from turnkeeper._services.results import OnResult, Reporter
from turnkeeper._services.services import ServiceOptions, Services
from turnkeeper.actors.commons import Runtime
from turnkeeper.actors.system import ActorSystem, ChildSpec
from turnkeeper.models.checks import check_choice, check_type
from turnkeeper.models.errors import HostClosed, InvalidArgument, Unavailable, Unsupported
from turnkeeper.models.ids import new_id
from turnkeeper.models.limits import Limits, RestartPolicy
from turnkeeper.models.records import ChildStatus, HostStatus
from turnkeeper.models.rules import Environment
from turnkeeper.runtime.loop import LoopBridge
from turnkeeper.runtime.runner import Runner, check_async_function
from turnkeeper.runtime.sidecar import Sidecar
from turnkeeper.runtime.turn import Agent

if TYPE_CHECKING:
    from turnkeeper.models.store.location import Location, SharedLocation


class Engine:
    """`open`, `restart` and `close` block, and need the agents' loop to be running meanwhile."""

    system: ActorSystem

    def __init__(
        self,
        store: "str | os.PathLike[str]",
        agent: Agent | Sidecar,
        *,
        auto_resume: bool,
        on_result: OnResult | None,
        limits: Limits,
        restart: RestartPolicy,
        core: CoreKind,
        services: ServiceOptions,
    ) -> None:
        from turnkeeper.models.store.location import locate  # loads peewee, which a sidecar does without

        if not isinstance(agent, Sidecar):
            check_async_function("agent", agent, "turn")
        if on_result is not None:
            check_async_function("on_result", on_result, "result")
        check_type("auto_resume", auto_resume, bool)
        check_type("limits", limits, Limits)
        check_type("restart", restart, RestartPolicy)
        check_choice("core", core, CoreKind)
        self.limits = limits
        self.services = Services(services, limits)
        self.location: Location = locate(store)
        self._agent = agent
        self._on_result = on_result
        self._policy = restart
        self._core = core_child(core, self.location, limits, self.services.secret_variables())
        self._env = Environment(
            new_id(),
            limits,
            auto_resume,
            on_result is not None,
            self.services.default_provider,
            self.services.default_model,
            self.location.shared,
        )
        self._runner: Runner | None = None
        self._reporter: Reporter | None = None
        self._lifecycle = threading.Lock()
        self._pid = os.getpid()
        self.phase = "new"

    def check_open(self) -> None:
        if self.inherited:
            raise Unsupported("this host was inherited through fork; open a new one in the child process")
        if self.phase != "open":
            raise HostClosed(
                "the host is not open yet; use `async with`" if self.phase == "new" else "the host is closed"
            )

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._pid

    def assemble(self, bridge: LoopBridge) -> None:
        """Make the parts that run on the bridge's loop. This starts nothing."""
        if self.phase != "new":
            raise HostClosed("a host opens only once; make a new one")
        self._bridge = bridge
        location = cast("SharedLocation", self.location)
        join = partial(location.presence, self.limits.lease) if location.shared else None
        self.system = ActorSystem(self._env, self._policy, self.services, self._results_owed, join)
        caller = LoopCaller(self.system, bridge)
        self.services.bind(caller, bridge)
        if self._on_result is not None:
            self._reporter = Reporter(self._on_result, caller)
        self.phase = "open"  # recovered turns start during `open`, and their agents may call the host

    def open(self) -> None:
        with self._lifecycle:
            try:
                self.location.acquire(self.limits.lock_timeout)
            except BaseException:
                self.phase = "closed"
                raise
            try:
                self.system.open(self._core, self._runtime())
            except BaseException:
                self._stop()
                raise

    def status(self) -> HostStatus:
        # An agent in process has no child to lose, so it is shown as a thread that always runs.
        children = {"core": ChildStatus("core", "restarting"), "sidecar": ChildStatus("sidecar", "running")}
        return HostStatus(children | self.system.children(), self.system.problems())

    def restart(self, child: str) -> ChildStatus:
        if child not in ("core", "sidecar"):
            raise InvalidArgument("child must be 'core' or 'sidecar'")
        with self._lifecycle:
            self.check_open()
            self.system.revive(child)
        status = self.status().children[child]
        if status.state == "failed":
            raise Unavailable(f"the {child} failed again: {status.error}")
        return status

    def begin_closing(self) -> None:
        if self.phase != "closed":
            self.phase = "closing" if self.phase != "new" else "closed"
            self._env.closing = True  # from this moment, not from when the router hears of it

    def close(self, grace: float) -> None:
        with self._lifecycle:
            if self.phase == "closed":
                return
            deadline = time.monotonic() + grace
            self.location.announce_closing()
            self.system.drain(grace)
            if self._reporter:
                left = max(0.0, deadline - time.monotonic())
                self._on_loop(self._reporter.close(left), left)
            self._stop()

    def _runtime(self) -> Runtime | ChildSpec[Any]:
        if isinstance(self._agent, Sidecar):
            services = self.services
            return sidecar_child(
                self._agent,
                services.serve,
                self.limits,
                services.secret_variables(),
                lambda: self._env.closing,
                services.redact,
            )
        self._runner = Runner(self._agent, self.services.serve, self._bridge, self.limits)
        return self._runner

    def _results_owed(self, session_id: str) -> None:
        if self._reporter:
            self._bridge.post(self._reporter.wake, session_id)

    def _stop(self) -> None:
        self.system.stop(after_core=self.location.release)
        parts: Sequence[Callable[[], Coroutine[Any, Any, None]]] = [
            self.services.close,
            *([self._runner.close] if self._runner else []),
        ]
        for close in parts:
            self._on_loop(close(), self.limits.abort_grace)
        self.phase = "closed"

    def _on_loop(self, work: Coroutine[Any, Any, None], expected: float) -> None:
        """Wait for `work`, but not for ever: an agent may be blocking the loop."""
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(work, self._bridge.loop).result(expected + self.limits.call_timeout)
