"""Responses that stay open, and what ends them: the client leaves, or the server shuts down."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from turnkeeper.models.json_values import encode
from turnkeeper.web._limits import Quota

KEEP_ALIVE = b": keep-alive\n\n"
LOOK_EVERY = 0.1
PARTING = 1.0
"""How long a client has to take the end of its response, when the server shuts down."""


def frame(data: object) -> bytes:
    """JSON has no raw line break, so no text can end its frame."""
    return b"data: %b\n\n" % encode(data)


class Stay:
    """The time for which one response is open."""

    def __init__(self) -> None:
        self._over = False
        self._callbacks: list[Callable[[], object]] = []

    def on_end(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        if self._over:
            self.end()

    def end(self) -> None:
        self._over = True
        while self._callbacks:
            self._callbacks.pop()()

    def watch_client(self, receive: Receive) -> None:
        """Call this once the body has been read."""

        async def until_it_leaves() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self.end()

        self.on_end(asyncio.create_task(until_it_leaves()).cancel)


class OpenResponses:
    """uvicorn waits for every response before it tells an app to shut down, so these must notice by themselves."""

    def __init__(self, most_per_user: int) -> None:
        self._quota = Quota("streams", most_per_user)
        self._stays: dict[Stay, Scope] = {}
        self._watcher: asyncio.Task[None] | None = None
        self._servers: WeakKeyDictionary[asyncio.AbstractEventLoop, list[Any]] = WeakKeyDictionary()

    @contextmanager
    def stay(self, user: str, scope: Scope) -> Iterator[Stay]:
        with self._quota.one_for(user):
            stay = Stay()
            self._stays[stay] = scope
            self._watcher = self._watcher or asyncio.create_task(self._watch_servers())
            try:
                yield stay
            finally:
                del self._stays[stay]
                stay.end()
                if not self._stays:
                    self._watcher.cancel()
                    self._watcher = None

    async def _watch_servers(self) -> None:
        loop = asyncio.get_running_loop()
        if loop not in self._servers:
            self._servers[loop] = list(_uvicorn_servers())
        while servers := self._servers.get(loop):
            await asyncio.sleep(LOOK_EVERY)
            if not any(each.is_serving() for server in servers for each in getattr(server, "servers", ())):
                # A timer, since this task ends with the last response, whose end may then still be unsent.
                loop.call_later(PARTING, _hang_up, servers, list(self._stays.values()))
                for stay in list(self._stays):
                    stay.end()
                await asyncio.sleep(PARTING)


def _hang_up(servers: list[Any], scopes: list[Scope]) -> None:
    """To a client that has stopped reading, neither a write nor a close ever ends, and ASGI has no way to drop it."""
    requests = {id(scope["headers"]) for scope in scopes}  # a mount may copy the scope, but not its headers
    for connection in [each for server in servers for each in server.server_state.connections]:
        if id((getattr(connection, "scope", None) or {}).get("headers")) in requests:
            connection.transport.abort()


def _uvicorn_servers() -> Iterator[Any]:
    """ASGI gives no way to the server. It is the `self` of a `serve()` that some task on this loop awaits."""
    for task in asyncio.all_tasks():
        awaited: Any = task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            if frame.f_code.co_name == "serve" and frame.f_globals.get("__name__") == "uvicorn.server":
                yield frame.f_locals["self"]
            awaited = awaited.cr_await


class EventStream(Response):
    """Server-sent events. `frames` must end when the response's `Stay` does."""

    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[bytes, None], headers: Mapping[str, str] | None = None) -> None:
        self._frames = frames
        self.init_headers({"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no", **(headers or {})})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._frames) as frames:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async for body in frames:
                await send({"type": "http.response.body", "body": body, "more_body": True})
                del body  # it may be large, and the next may be long in coming
        await send({"type": "http.response.body", "body": b""})
