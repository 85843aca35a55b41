"""`AsyncHost` defines every call, and `Host` blocks on the same ones."""

import asyncio
import os
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self

from turnkeeper._client.door import open_door
from turnkeeper._engine.core import CoreKind
from turnkeeper._engine.engine import Engine
from turnkeeper._engine.listing import Listing
from turnkeeper._engine.waiting import Caller, LoopWaiter, ThreadWaiter, Waiter, blocking, finish
from turnkeeper._front import Front
from turnkeeper._services.results import OnResult
from turnkeeper._services.services import AllowFollowUp, ServiceOptions
from turnkeeper.events import Events
from turnkeeper.models.checks import check_seconds
from turnkeeper.models.limits import Limits, RestartPolicy
from turnkeeper.models.records import OWNER, ChildStatus, Principal
from turnkeeper.runtime.launch.config import Config
from turnkeeper.runtime.launch.resolver import Resolver
from turnkeeper.runtime.loop import LoopBridge, LoopThread
from turnkeeper.runtime.sidecar import Sidecar
from turnkeeper.runtime.tools.tool import Tool
from turnkeeper.runtime.turn import Agent
from turnkeeper.session import Session

P = ParamSpec("P")


class AsyncHost(Front):
    """Keeps the sessions in `store` and runs `agent` for their turns, on the caller's event loop.

    `store` is a SQLite path, `":memory:"` or a `postgresql://` URL. Queues found after a restart are
    held unless `auto_resume`. `on_result` is awaited at least once for every turn that ends.
    """

    _engine: Engine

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
            open_door=open_door,
        )
        self._listing = Listing()

    async def __aenter__(self) -> Self:
        """Open the store, start the children, and recover unfinished work."""
        await self._open(LoopWaiter, asyncio.get_running_loop())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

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

    async def _open(self, waiter: Callable[[LoopBridge], Waiter], loop: asyncio.AbstractEventLoop) -> None:
        bridge = LoopBridge(loop)
        self._engine.assemble(bridge)
        self._caller = Caller(self._engine.system, waiter(bridge))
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
            finish(self._inner._open(lambda _: ThreadWaiter(self._loop.thread), self._loop.loop))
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
