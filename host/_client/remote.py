"""A client's link to the live host of a SQLite file."""

import itertools
import os
import socket
import time
import weakref
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NoReturn, cast

from msgspec import Raw

from turnkeeper._calls import CallSpec
from turnkeeper._client.wire import VERSION, Hello, Invoke, Progress, Returned, Subscribe, Target, Wire
from turnkeeper._front import Front
from turnkeeper._waiting import Caller, Waiter
from turnkeeper.events import AsyncEvents
from turnkeeper.models.errors import HostClosed, OutcomeUnknown, TurnkeeperError
from turnkeeper.models.hosts import Profile
from turnkeeper.models.messages.commands import Fill, Submit
from turnkeeper.models.records import SessionInfo
from turnkeeper.models.snapshot import Event
from turnkeeper.runtime.rpc.connection import decode
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.process import start_thread

PING_AFTER = 1.0
SHOW_PROGRESS_EVERY = 0.1


class _Lost(HostClosed):
    """The host has gone without a goodbye, so it may have run what it did not answer."""


class RemoteLink(Wire):
    """Its calls raise `HostClosed` if they have changed nothing and should be made elsewhere."""

    inherited = False

    def __init__(self, connection: socket.socket, dispatcher: Dispatcher) -> None:
        super().__init__(connection, {"progress": self._on_progress, "goodbye": self._on_goodbye})
        self.profile = Profile()
        self.closing = False
        """Whether the host has said that it takes no more calls."""
        self.last_events: dict[int, list[Event]] = {}
        self._clocks = dispatcher
        self._keys = itertools.count()
        self._progress: dict[int, deque[SessionInfo]] = {}
        self._heard_at, self._pinged_at = time.monotonic(), 0.0
        self._farewell: HostClosed = _Lost("the host has gone")
        try:
            self._thread = start_thread("link", self._run)
        except RuntimeError:
            self.tidy_up()
            raise

    def greet(self, timeout: float) -> None:
        """Raises `HostClosed` or `TimeoutError` if the host does not answer."""
        answer: Future[Profile | TurnkeeperError] = Future()
        self.call("hello", Hello(VERSION), Profile, answer.set_result)
        if isinstance(profile := answer.result(timeout), TurnkeeperError):
            raise profile
        self.profile = profile

    def is_connected(self) -> bool:
        """It looks at the socket, so that nothing is sent to a host that died a moment ago."""
        try:
            return not self._failure and self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) != b""
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def check_pulse(self) -> None:
        """Give up on a host that is frozen, so that no call waits for ever."""
        now = time.monotonic()
        if self._pinged_at > self._heard_at:
            if now - self._pinged_at > self.profile.limits.call_timeout:
                self._farewell = _Lost(f"the host did not answer within {self.profile.limits.call_timeout:g} s")
                self.cut()
        elif self._pending and now - self._heard_at > PING_AFTER:
            self._pinged_at = now
            self.call("hello", Hello(VERSION), Raw, lambda _: None)

    def close(self) -> None:
        if self.is_connected():
            self._farewell = _Lost("the client was closed")
        self.cut()
        self._thread.join()

    def check_open(self, *, to_write: bool = False) -> None:
        pass

    async def invoke(self, waiter: Waiter, target: Target, spec: CallSpec, arguments: dict[str, Any]) -> Any:
        """The method itself checks the arguments here, so that JSON hides no fault in them, and changes no error."""
        if not spec.parameters:
            return await self._send(waiter, target, spec, arguments, None)
        stand_in = _StandIn(self._clocks, lambda command: self._send(waiter, target, spec, arguments, command))
        try:
            handle = Front(cast(Any, self), cast(Caller, stand_in))._handle(
                target.session, target.principal, target.guard
            )
            return await spec.invoke(handle, arguments)
        except _Sent as sent:
            return sent.args[0]

    def events(self, waiter: Waiter, target: Target, after: str | None, heartbeat: float | None) -> AsyncEvents:
        key = next(self._keys)
        self.notify("subscribe", Subscribe(key, target, after if after is None or after.isascii() else "", heartbeat))
        return _RemoteEvents(self, waiter, key)

    async def _send(
        self, waiter: Waiter, target: Target, spec: CallSpec, arguments: dict[str, Any], command: object
    ) -> Any:
        submit = command if isinstance(command, Submit) else None
        if submit:
            arguments = arguments | {"id": submit.id}
        if isinstance(project := arguments.get("project"), str | os.PathLike):
            arguments = arguments | {"project": os.path.abspath(project)}  # the host has another working folder
        key, encoded = next(self._keys), Raw(spec.encode_arguments(arguments))
        call = Invoke(key, target, spec.name, encoded, submit.traceparent if submit else None)
        try:
            returned = await self._exchange(waiter, call, arguments.get("progress"))
        except HostClosed as error:
            self.closing = True
            if isinstance(error, _Lost) and spec.writes:
                advice = "the change may be stored, so repeat a submit with the same id, or look at the session"
                raise OutcomeUnknown(f"{error}; {advice}", submit.id if submit else arguments.get("id")) from None
            raise HostClosed(str(error)) from None
        if returned.timed_out:
            raise TimeoutError
        return spec.decode_answer(returned.answer)

    async def _exchange(self, waiter: Waiter, call: Invoke, progress: Callable[[Any], object] | None) -> Returned:
        if self._failure:
            raise HostClosed("the host has gone")
        answer: Future[Returned | Exception] = Future()
        news = self._progress[call.key] = deque()
        self.call("call", call, Returned, answer.set_result)
        try:
            while progress and (news or not answer.done()):
                with suppress(TimeoutError, TurnkeeperError):
                    await waiter.result(answer, SHOW_PROGRESS_EVERY)
                while news:
                    progress(news.popleft())
            return cast(Returned, await waiter.result(answer))
        finally:
            del self._progress[call.key]
            if not answer.done():
                self.notify("forget", call.key)

    # On the reading thread

    def _run(self) -> None:
        self.serve()
        self.disconnect(self._farewell)
        self.tidy_up()

    def on_read(self, size: int) -> None:
        self._heard_at = time.monotonic()

    def _on_progress(self, params: Raw, _: object) -> None:
        progress = decode(params, Progress)
        self._progress.get(progress.key, deque()).append(progress.info)

    def _on_goodbye(self, params: Raw, _: object) -> None:
        self.last_events = decode(params, dict[int, list[Event]])
        self._farewell = HostClosed("the host is closed")


class _Sent(BaseException):
    """Ends a method that has checked its arguments, with the host's answer to the whole call."""


class _StandIn:
    """A `Caller` that sends the whole call to the host when it is first asked something."""

    def __init__(self, clocks: Dispatcher, send: Callable[[object], Awaitable[Any]]) -> None:
        self.system = SimpleNamespace(dispatcher=clocks, tell=lambda message: None)
        self._send = send

    async def ask(self, session_id: str | None, command: object, timeout: float | None = None) -> None:
        if not isinstance(command, Fill) or command.ends:  # an import is checked slice by slice
            await self.read(command)

    async def read(self, command: object) -> NoReturn:
        raise _Sent(await self._send(command))


class _RemoteEvents(AsyncEvents):
    """It asks for more only when it has none left, so a slow reader falls behind in the host's feed, and no further."""

    def __init__(self, link: RemoteLink, waiter: Waiter, key: int) -> None:
        self._link, self._waiter, self._key = link, waiter, key
        self._ready: deque[Event] = deque()
        self._asked: Future[list[Event] | Exception] | None = None  # it outlives a read that is cancelled
        self._forget = weakref.finalize(self, link.notify, "forget", key)
        self._forget.atexit = False

    def close(self) -> None:
        self._closed = True
        self._forget()
        if waiting := self._waiting:
            waiting(None)

    def _fetched(self) -> Event | None:
        return self._ready.popleft() if self._ready and not self._closed else None

    async def _next(self) -> Event | None:
        while not (self._ready or self._closed):
            if self._asked is None:
                self._asked = Future()
                self._link.call("read", self._key, list[Event], self._asked.set_result)
            asked, promise = self._asked, self._waiter.promise()
            self._waiting = promise
            asked.add_done_callback(lambda _, promise=promise: promise(None))  # type: ignore[misc]
            if not self._closed:
                await self._waiter.outcome(promise)
            if not self._closed:
                self._asked = None
                self._take(asked.result())
        return self._fetched()

    def _take(self, events: list[Event] | Exception) -> None:
        if isinstance(events, HostClosed):
            events = self._link.last_events.pop(self._key, [])
        if not events:
            self._link.closing = True
            self.close()
        elif isinstance(events, Exception):
            raise events
        else:
            self._ready += events
