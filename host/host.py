"""`AsyncHost` defines every call, and `Host` blocks on the same ones."""

import asyncio
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self

from turnkeeper._engine import transfer
from turnkeeper._engine.core import CoreKind
from turnkeeper._engine.engine import Engine
from turnkeeper._engine.listing import Listing
from turnkeeper._engine.waiting import Caller, LoopCaller, ThreadCaller, blocking, finish
from turnkeeper._services.results import OnResult
from turnkeeper._services.services import AllowFollowUp, ServiceOptions
from turnkeeper.events import AsyncEvents, Events, HostEvents
from turnkeeper.models.checks import check_id, check_seconds, check_type
from turnkeeper.models.errors import MAX_SECONDS, InvalidArgument
from turnkeeper.models.limits import Limits, RestartPolicy
from turnkeeper.models.records import OWNER, ChildStatus, HostStatus, Principal, SessionInfo, SessionOrder
from turnkeeper.models.snapshot import PAGE
from turnkeeper.runtime.launch.config import Config
from turnkeeper.runtime.launch.resolver import Resolver
from turnkeeper.runtime.loop import LoopBridge, LoopThread
from turnkeeper.runtime.sidecar import Sidecar
from turnkeeper.runtime.tools.tool import Tool
from turnkeeper.runtime.turn import Agent
from turnkeeper.session import AsyncSession, Session

P = ParamSpec("P")


class AsyncHost:
    """Keeps the sessions in `store` and runs `agent` for their turns, on the caller's event loop.

    `store` is a SQLite path, `":memory:"` or a `postgresql://` URL. Queues found after a restart are
    held unless `auto_resume`. `on_result` is awaited at least once for every turn that ends.
    """

    _caller: Caller

    def __init__(
        self,
        /,
        store: "str | os.PathLike[str]",
        agent: Agent | Sidecar,
        *,
        auto_resume: bool = False,
        on_result: OnResult | None = None,
        limits: Limits = Limits(),
        restart: RestartPolicy = RestartPolicy(),
        core: CoreKind = "thread",
        tools: Sequence[Tool] = (),
        config: "Config | str | os.PathLike[str] | None" = None,
        resolver: Resolver | None = None,
        allow_follow_up: AllowFollowUp | None = None,
    ) -> None:
        self._engine = Engine(
            store,
            agent,
            auto_resume=auto_resume,
            on_result=on_result,
            limits=limits,
            restart=restart,
            core=core,
            services=ServiceOptions(tools, config, resolver, allow_follow_up),
        )
        self._listing = Listing()

    async def __aenter__(self) -> Self:
        """Open the store, start the children, and recover unfinished work."""
        await self._open(LoopCaller, asyncio.get_running_loop())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def session(self, id: str, principal: Principal = OWNER) -> AsyncSession:
        """A handle on the session `id`, which acts as `principal`."""
        self._engine.check_open()
        return AsyncSession(self._engine, self._caller, id, principal)

    async def sessions(
        self,
        user: str | None = None,
        order: SessionOrder = "id",
        after: str | SessionInfo | None = None,
        limit: int = PAGE,
    ) -> list[SessionInfo]:
        """A page of the stored sessions. While you page, one that does not change appears exactly once.

        Args:
            user: Only this user's sessions.
            order: `id`, or `recent` for the newest activity first.
            after: The last `SessionInfo` of the page before, or its id.
            limit: The most sessions to return.
        """
        self._engine.check_open()
        return await self._listing.page(self._caller, user, order, after, limit)

    async def prune(
        self,
        *,
        idle_for: float | timedelta | None = None,
        user: str | None = None,
        dry_run: bool = False,
        progress: Callable[[SessionInfo], object] = lambda info: None,
    ) -> int:
        """Delete the sessions that match every filter and have no unfinished work, and return their number.

        A SQLite file then shrinks.

        Args:
            idle_for: Only sessions with no activity for this many seconds.
            user: Only this user's sessions.
            dry_run: Count them, and delete nothing.
            progress: Called with each session that is deleted, or would be.

        Raises:
            InvalidArgument: Neither filter was given.
        """
        self._engine.check_open()
        if idle_for is None and user is None:
            raise InvalidArgument("prune needs idle_for, user or both; idle_for=0 matches every idle session")
        seconds = idle_for.total_seconds() if isinstance(idle_for, timedelta) else idle_for
        if seconds is not None:
            check_seconds("idle_for", seconds, most=100 * MAX_SECONDS)
        check_type("dry_run", dry_run, bool)
        user = None if user is None else check_id("user", user)
        return await transfer.prune(self._caller, seconds, user, dry_run, progress)

    async def status(self) -> HostStatus:
        """The health of the core and the sidecar."""
        self._engine.check_open()
        return self._engine.status()

    def events(self, heartbeat: float | None = None) -> AsyncEvents:
        """A `child` event when a child's state changes, and a `session` event when a session's summary does."""
        self._engine.check_open()
        return HostEvents(self._engine, self._caller, heartbeat)

    async def restart(self, child: str) -> ChildStatus:
        """Give a failed child a fresh budget and a new start. One that has not failed is left alone."""
        self._engine.check_open()
        self._caller.promise()  # a caller that could not wait for the restart must not begin it
        return await self._caller.result(self._engine.restart(child))

    async def close(self, grace: float | None = None) -> None:
        """Refuse new calls, give running turns `grace` seconds, interrupt the rest, and release everything."""
        engine = self._engine
        if grace is not None:
            check_seconds("grace", grace)
        if engine.inherited or engine.phase in ("new", "closed"):
            return
        self._caller.promise()  # a caller that could not wait for the close must not begin it
        await self._caller.result(engine.close(engine.limits.grace if grace is None else grace))
        engine.join()

    async def _open(self, caller: Callable[[Any, LoopBridge], Caller], loop: asyncio.AbstractEventLoop) -> None:
        bridge = LoopBridge(loop)
        self._engine.assemble(bridge)
        self._caller = caller(self._engine.system, bridge)
        try:
            await self._caller.result(self._engine.open())
        except (asyncio.CancelledError, KeyboardInterrupt):
            await self.close(0)  # the opening goes on, and nobody else would close it
            raise
        finally:
            self._engine.join()


def _with_signature_of(
    init: Callable[Concatenate[AsyncHost, P], None],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    return wraps(init)


class Host:
    """An `AsyncHost` for ordinary code: open once it is made, and safe from any thread.

    Agents run on an event loop that the host owns. A blocking call made from that loop raises.
    """

    @_with_signature_of(AsyncHost.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._inner: AsyncHost = AsyncHost(*args, **kwargs)
        self._loop: LoopThread = LoopThread("agents")
        try:
            finish(self._inner._open(partial(ThreadCaller, loop_thread=self._loop.thread), self._loop.loop))
        except BaseException:
            self._loop.stop()
            raise

    sessions = blocking(AsyncHost.sessions)
    prune = blocking(AsyncHost.prune)
    status = blocking(AsyncHost.status)
    restart = blocking(AsyncHost.restart)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def session(self, id: str, principal: Principal = OWNER) -> Session:
        """A handle on the session `id`, which acts as `principal`."""
        return Session(self._inner.session(id, principal))

    def events(self, heartbeat: float | None = None) -> Events:
        """A `child` event when a child's state changes, and a `session` event when a session's summary does."""
        return Events(self._inner.events(heartbeat))

    def close(self, grace: float | None = None) -> None:
        """Refuse new calls, give running turns `grace` seconds, interrupt the rest, and release everything."""
        finish(self._inner.close(grace))
        if not self._inner._engine.inherited:
            self._loop.stop()
