"""A client's sessions and streams, which outlast any one link."""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from turnkeeper._calls import SESSION_CALLS, CallSpec
from turnkeeper._client.wire import Target
from turnkeeper._waiting import Waiter
from turnkeeper.events import AsyncEvents
from turnkeeper.models.checks import check_id, check_principal, check_seconds, check_type
from turnkeeper.models.errors import HostClosed
from turnkeeper.models.records import Principal
from turnkeeper.models.snapshot import Event
from turnkeeper.session import AsyncSession

if TYPE_CHECKING:
    from turnkeeper._client.route import Route

C = TypeVar("C", bound=type)

NEXT_LINK_AFTER = 0.01


def routed(calls: Mapping[str, CallSpec]) -> Callable[[C], C]:
    """Have a class with a `_route`, a `_waiter` and a `_target` make these calls through its route."""

    def method(spec: CallSpec) -> Any:
        @functools.wraps(spec.method)
        async def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await self._route.invoke(self._waiter, self._target, spec, spec.bind(args, kwargs))

        return call

    def decorate(kind: C) -> C:
        for name, spec in calls.items():
            setattr(kind, name, method(spec))
        return kind

    return decorate


@routed(SESSION_CALLS)
class ClientSession(AsyncSession):
    def __init__(self, route: "Route", waiter: Waiter, id: str, principal: Principal) -> None:
        check_principal(principal)
        self.id, self.principal = check_id("the session's id", id), principal
        self._route, self._waiter = route, waiter

    @property
    def _target(self) -> Target:
        return Target(self.id, self.principal, self._guard)

    def events(self, after: str | None = None, heartbeat: float | None = None) -> AsyncEvents:
        if after is not None:
            check_type("after", after, str)
        return ClientEvents(self._route, self._waiter, self._target, after, heartbeat)


class ClientEvents(AsyncEvents):
    """When a link's stream ends, it goes on with the next link's, which begins with a snapshot."""

    def __init__(
        self, route: "Route", waiter: Waiter, target: Target, after: str | None, heartbeat: float | None
    ) -> None:
        if heartbeat is not None:
            check_seconds("heartbeat", heartbeat, positive=True)
        self._route, self._waiter, self._target, self._heartbeat = route, waiter, target, heartbeat
        self._stream: AsyncEvents | None = None
        self._opening: Future[AsyncEvents] | None = self._subscribe(after)

    def close(self) -> None:
        self._closed = True
        if (opening := self._opening) and not self._route.inherited:
            opening.add_done_callback(lambda opened: opened.exception() or opened.result().close())

    def _fetched(self) -> Event | None:
        return self._stream._fetched() if self._stream and not self._route.closed else None

    async def _next(self) -> Event | None:
        if self._route.inherited:
            self._route.check_open()
        while not (self._closed or self._route.closed):
            with suppress(HostClosed):
                stream = self._stream = self._stream or await self._opened()
                if not self._closed and (event := await stream._next()):
                    return event
                stream.close()
            self._stream = self._opening = None
            await self._waiter.sleep(NEXT_LINK_AFTER)
        return None

    async def _opened(self) -> AsyncEvents:
        self._opening = self._opening or self._subscribe(after="")  # a cursor that no link knows
        try:
            return await self._waiter.result(self._opening)
        except Exception:
            self._opening = None  # so that the next read tries again
            raise

    def _subscribe(self, after: str | None) -> "Future[AsyncEvents]":
        waiter, target, heartbeat = self._waiter, self._target, self._heartbeat
        return self._route.subscribe(lambda link: link.events(waiter, target, after, heartbeat))
