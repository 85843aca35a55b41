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
from turnkeeper._front import Front
from turnkeeper._services.results import OnResult
from turnkeeper._services.services import AllowFollowUp, ServiceOptions
from turnkeeper._waiting import Caller, LoopWaiter, ThreadWaiter, Waiter, blocking, finish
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
    """Keeps the sessions in a store, and runs an agent for their turns.

    `Host` is open once it is made. Its calls block and are safe from any thread, but not from an agent, since agents
    run on an event loop that the host owns. `AsyncHost` opens on `async with`, and runs agents on your event loop. Both
    are context managers.

    Any call on a host or its sessions can raise `InvalidArgument`, `HostClosed`, `StoreError` or `Unavailable`. One
    that changes something can also raise `OutcomeUnknown`.

    Args:
        store: The path of a SQLite file, `":memory:"`, or a PostgreSQL connection string.
        agent: An `async def` that takes a `Turn`, or a `Sidecar`.
        auto_resume: Run the queues that are found after a restart, and recover from failures without a person. A server
            or a bot wants this.
        on_result: Awaited at least once for every turn that ends, with its `Result`.
        limits: Bounds and timings.
        restart: How often, and how soon, a child that dies is restarted.
        core: With `process`, a child process writes the store.
        tools: The functions that agents can run with `turn.call`.
        config: Providers and other settings for each launch, or the path of a `turnkeeper.toml`.
        resolver: Works out each launch, in place of `resolve_launch`.
        allow_follow_up: Given the ids of two sessions, says whether the first one's agent may queue a message in the
            second.

    Raises:
        StoreLocked: Another host has the SQLite file.
        StoreError: The store is damaged, belongs to another program, or comes from a newer release.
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
        """Start a failed child again, with a fresh restart budget. One that has not failed is left alone.

        Args:
            child: `core`, `router` or `sidecar`.

        Raises:
            Unavailable: It failed again at once.
        """
        self._engine.check_open()
        self._caller.promise()  # a caller that could not wait for the restart must not begin it
        return await self._caller.result(self._engine.restart(child))

    async def close(self, grace: float | None = None) -> None:
        """Refuse new calls, let running turns finish, and release everything. Calling this twice is harmless.

        Args:
            grace: How many seconds running turns get before they are interrupted. `Limits.grace` by default.
        """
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
            finish(self._inner._open(lambda bridge: ThreadWaiter(self._loop.thread, bridge.wakeups), self._loop.loop))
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
        return Session(self._inner.session(id, principal))

    def events(self, heartbeat: float | None = None) -> Events:
        return Events(self._inner.events(heartbeat))

    def close(self, grace: float | None = None) -> None:
        finish(self._inner.close(grace))
        if not self._inner._engine.inherited:
            self._loop.stop()
