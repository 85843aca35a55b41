"""One host's parts, put together and taken apart. `Host` and `AsyncHost` are faces on this."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, cast

from turnkeeper._engine import seams
from turnkeeper._engine.core import CoreKind, core_child
from turnkeeper._services.results import OnResult, ResultPoster
from turnkeeper._services.services import ServiceOptions, Services
from turnkeeper._waiting import LoopCaller
from turnkeeper.actors.sidecar import SidecarConnection
from turnkeeper.actors.system import ActorSystem, Blueprint
from turnkeeper.models.checks import check_choice, check_type
from turnkeeper.models.errors import HostClosed, InvalidArgument, Unavailable, Unsupported
from turnkeeper.models.hosts import Profile
from turnkeeper.models.ids import new_id
from turnkeeper.models.limits import Limits, RestartPolicy
from turnkeeper.models.log import load_logger, log_failure
from turnkeeper.models.messages import T
from turnkeeper.models.records import ChildStatus, HostStatus
from turnkeeper.models.rules import Environment
from turnkeeper.runtime.loop import LoopBridge, LoopWatch
from turnkeeper.runtime.runner import Runner, check_async_function
from turnkeeper.runtime.sidecar import Sidecar, program_of
from turnkeeper.runtime.turn import Agent

if TYPE_CHECKING:
    from turnkeeper.models.store.location import Location, SharedLocation


class Door(Protocol):
    """Lets clients in. It is shut while the host still has the store, and closed once the actors have stopped."""

    def shut(self) -> None: ...

    def close(self) -> None: ...


class Engine:
    """`open`, `restart` and `close` go on to their end even if nobody waits. They need the agents' loop to run."""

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
        open_door: "Callable[[Engine, ActorSystem, Location], Door | None]",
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
        defaults = self.services.default_provider, self.services.default_model
        self.profile = Profile(limits, on_result is not None, *defaults, self.services.providers)
        hidden = self.services.secret_variables()
        self._core = core_child(core, self.location, self.profile, hidden, seams.current, self._before_sync)
        self._syncs_here = core == "thread" and not self.location.shared
        self._seams = seams.current
        self.has_sidecar = isinstance(agent, Sidecar)
        self._env = Environment(new_id(), auto_resume=auto_resume, shared=self.location.shared).following(self.profile)
        self._open_door = open_door
        self._door: Door | None = None
        self._runner: Runner | None = None
        self._results: ResultPoster | None = None
        self._lifecycle = self._seams.dispatcher("lifecycle")
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self.phase = "new"

    def status(self) -> HostStatus:
        status = self.system.board.status()
        more = (self._loop_watch.problem(), self._results.problem() if self._results else None)
        return HostStatus(status.children, (*status.problems, *filter(None, more)))

    def check_open(self, *, to_write: bool = False) -> None:
        if self.inherited:
            raise Unsupported("this host was inherited through fork; open a new one in the child process")
        if self.phase != "open":
            raise HostClosed(
                "the host is not open yet; use `async with`" if self.phase == "new" else "the host is closed"
            )
        if to_write and self._bridge.loop.is_closed():
            raise Unavailable(self._loop_watch.problem())

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._pid

    def assemble(self, bridge: LoopBridge) -> None:
        """Make the parts that run on the bridge's loop. This starts nothing."""
        if self.phase != "new":
            raise HostClosed("a host opens only once; make a new one")
        self._bridge, self._loop_watch = bridge, LoopWatch(bridge.loop)
        location = cast("SharedLocation", self.location)
        join = partial(location.presence, self.limits.lease) if location.shared else None
        parts = self._env, self._policy, self.services.new_run, self._results_owed, join, self._seams.dispatcher
        self.system = ActorSystem(Blueprint(*parts, syncs_here=self._syncs_here))
        bridge.wakeups = self.system.wakeups
        caller = LoopCaller(self.system, bridge)
        self.services.bind(caller, bridge)
        if self._on_result is not None:
            self._results = ResultPoster(self._on_result, caller, self.limits.result_timeout)
        self.phase = "open"  # recovered turns start during `open`, and their agents may call the host

    def open(self) -> "Future[None]":
        self._lifecycle.start()
        return self._run(self._open)

    def restart(self, child: str) -> "Future[ChildStatus]":
        if child not in ("core", "sidecar", "router"):
            raise InvalidArgument("child must be 'core', 'sidecar' or 'router'")
        return self._run(partial(self._restart, child))

    def close(self, grace: float) -> "Future[None]":
        with self._lock:
            if self.phase == "open":
                self.system.begin_closing()
                self.phase = "closing"
        return self._run(partial(self._close, grace))

    def join(self) -> None:
        """Once the host is closed, end its last thread."""
        if self.phase == "closed":
            self._lifecycle.stop()

    def _run(self, step: Callable[[], T]) -> "Future[T]":
        """These steps take turns on a thread that is kept for them, since none may start when it is time to close."""
        future: Future[T] = Future()

        def run(_: None = None) -> None:
            try:
                future.set_result(step())
            except BaseException as error:
                future.set_exception(error)

        with self._lock:
            if self.phase == "closed":
                run()
            else:
                self._lifecycle.post((run, None))
        return future

    def _open(self) -> None:
        try:
            load_logger()
            self.location.acquire(self.limits.lock_timeout)
        except BaseException:
            self._end()
            raise
        try:
            self._start_children()
            self._door = self._open_door(self, self.system, self.location)
            atexit.register(self._at_exit)
        except BaseException:
            self._stop()
            raise

    def _at_exit(self) -> None:
        if not self.inherited:
            if self._door:
                self._door.shut()
            self.system.rest()

    def _restart(self, child: str) -> ChildStatus:
        self.check_open()
        self.system.revive(child)
        status = self.system.board.status().children.get(child, ChildStatus(child, "running"))
        if status.state == "failed":
            raise Unavailable(f"the {child} failed again: {status.error}")
        return status

    def _close(self, grace: float) -> None:
        if self.phase == "closed":
            return
        try:
            deadline = self._lifecycle.clock() + grace
            self.location.announce_closing()
            self.system.drain(grace)
            if self._results:
                # Turns that were cut have only now got their results.
                begin = max(deadline - self._lifecycle.clock(), min(grace, self.limits.abort_grace))
                finish = max(grace, self.limits.abort_grace)
                self._on_loop(self._results.close(begin, finish), begin + finish)
        finally:
            self._stop()

    def _start_children(self) -> None:
        services, recovered = self.services, Future[object]()
        sidecar = None
        if isinstance(self._agent, Sidecar):
            program = replace(program_of(self._agent, services.secret_variables()), redact=services.redact)
            parts = self._agent, program, self.system.dispatcher, self.limits
            sidecar = partial(SidecarConnection, *parts, lambda: self.phase != "open")
        else:
            self._runner = Runner(self._agent, self._bridge, self.limits)
        self.system.open(self._core, sidecar, self._runner, recovered.set_result)
        # A long recovery goes on behind the first calls.
        if self._lifecycle.wait(recovered, self.limits.call_timeout) and isinstance(e := recovered.result(), Exception):
            raise e

    def _before_sync(self) -> None:
        self.system.wakeups.release()

    def _results_owed(self, session_id: str) -> None:
        if self._results:
            self._bridge.post(self._results.wake, session_id)

    def _stop(self) -> None:
        self.system.begin_closing()
        if self._door:
            self._door.shut()
        self.system.stop(after_core=self.location.release)
        if self._door:
            self._door.close()
        parts: Sequence[Callable[[], Coroutine[Any, Any, None]]] = [
            self.services.close,
            *([self._runner.close] if self._runner else []),
        ]
        for close in parts:
            self._on_loop(close(), self.limits.abort_grace)
        atexit.unregister(self._at_exit)
        self._end()

    def _end(self) -> None:
        with self._lock:
            self.phase = "closed"
            self._loop_watch.stop()
            self._lifecycle.stop()

    def _on_loop(self, work: Coroutine[Any, Any, None], expected: float) -> None:
        """Wait for `work`, but not for ever: an agent may be blocking the loop."""
        if self._bridge.loop.is_closed():
            work.close()
            return
        deadline = self._lifecycle.clock() + expected + self.limits.call_timeout
        try:
            done = asyncio.run_coroutine_threadsafe(work, self._bridge.loop)
            while not (self._lifecycle.wait(done, 0.1) or self._loop_watch.problem()):
                if self._lifecycle.clock() > deadline:
                    break
            done.result(0)
        except Exception as error:  # the rest of the host must still be closed
            log_failure("the agents' event loop did not finish closing", error)
