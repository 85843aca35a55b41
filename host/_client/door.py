"""The host's end of the socket. Clients' calls run on an event loop of their own, so no agent waits for one."""

import asyncio
import os
import select
import socket
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Raw

from turnkeeper._client import socket_file
from turnkeeper._client.socket_file import ListeningSocket
from turnkeeper._client.wire import CALLS, HOST_CALLS, VERSION, Hello, Invoke, Progress, Returned, Subscribe, Wire
from turnkeeper._engine.backend import Backend
from turnkeeper._front import Front
from turnkeeper._waiting import LoopCaller
from turnkeeper.actors.system import ActorSystem
from turnkeeper.events import AsyncEvents
from turnkeeper.models.errors import Forbidden, HostClosed, TurnkeeperError, Unsupported, describe
from turnkeeper.models.messages import Respond
from turnkeeper.models.snapshot import Event
from turnkeeper.runtime.loop import LoopBridge, LoopThread
from turnkeeper.runtime.rpc.connection import decode
from turnkeeper.supervision.process import start_thread

LOOK_EVERY = 1.0
PARTING = 1.0
"""How long a closing host waits for its clients to take their last answers."""


def open_door(backend: Backend, system: ActorSystem, location: object) -> "Door | None":
    """Only the host of a SQLite file has one."""
    from turnkeeper.models.store.sqlite import SqliteFile  # loads peewee, which a sidecar does without

    if not (isinstance(location, SqliteFile) and socket_file.AVAILABLE):
        return None
    door = Door(backend, system, location.path)
    door.open()
    return door


class Door:
    """Until a client comes, it costs one sleeping thread. Whatever goes wrong here is a problem in `status()`."""

    def __init__(self, backend: Backend, system: ActorSystem, store_path: str) -> None:
        self._backend, self._system, self._store_path = backend, system, store_path
        self._listener: ListeningSocket | None = None
        self._thread: threading.Thread | None = None
        self._loop: LoopThread | None = None
        self._guests: list[_Guest] = []

    def open(self) -> None:
        try:
            self._store = os.stat(self._store_path)
            self._alarm, self._bell = socket.socketpair()
        except OSError as error:
            return self._note(error)
        self._listen()
        try:
            self._thread = start_thread("door", self._admit_all)
        except RuntimeError as error:
            self._take_down()
            self._note(error)

    def shut(self) -> None:
        """Admit no more clients. Call this while the host still has the file's lock."""
        thread, self._thread = self._thread, None
        if thread:
            self._bell.send(b".")
            thread.join()
            self._take_down()

    def close(self) -> None:
        """Once the actors have stopped, and so have answered every call."""
        deadline = time.monotonic() + PARTING
        for guest in self._guests:
            guest.dismiss()
        for guest in self._guests:
            guest.thread.join(max(0.0, deadline - time.monotonic()))
            guest.cut()
            guest.thread.join(PARTING)
        if self._loop:
            self._loop.stop()

    def _take_down(self) -> None:
        self._alarm.close()
        self._bell.close()
        if self._listener:
            self._listener.close()

    def _listen(self) -> None:
        """Also after somebody has removed the address, but never beside a file that has taken the store's place."""
        try:
            if os.path.samestat(os.stat(self._store_path), self._store):
                old, self._listener = self._listener, ListeningSocket(self._store_path)
                self._note(None)
                if old:
                    old.close()
        except OSError as error:
            self._note(error)

    def _note(self, error: Exception | None) -> None:
        self._system.board.note("door", f"clients cannot reach this host ({describe(error)})" if error else None)

    def _admit_all(self) -> None:
        while not self._wait_for(self._listener):
            if not (self._listener and self._listener.is_in_place()):
                self._listen()
            try:
                if self._listener:
                    with suppress(BlockingIOError):
                        self._admit(socket_file.keep_from_children(self._listener.socket.accept()[0]))
                        self._note(None)
            except (OSError, RuntimeError, TurnkeeperError) as error:  # out of descriptors or threads
                self._note(error)
                self._wait_for(None)

    def _wait_for(self, listener: ListeningSocket | None) -> bool:
        """Whether it is time to shut."""
        poll = select.poll()
        poll.register(self._alarm, select.POLLIN)
        if listener:
            poll.register(listener.socket, select.POLLIN)
        return any(fd == self._alarm.fileno() for fd, _ in poll.poll(LOOK_EVERY * 1000))

    def _admit(self, connection: socket.socket) -> None:
        try:
            connection.setblocking(True)
            if not socket_file.peer_owns(connection, self._store_path):
                raise Forbidden
            if self._loop is None:
                self._loop = LoopThread("clients")
                self._bridge = LoopBridge(self._loop.loop)
                self._front = Front(self._backend, LoopCaller(self._system, self._bridge))
            guest = _Guest(connection, self._front, self._bridge)
        except BaseException as error:
            connection.close()
            if not isinstance(error, Forbidden):
                raise
        else:
            self._guests = [*(each for each in self._guests if each.thread.is_alive()), guest]


class _Guest(Wire):
    """One client. Its messages are decoded on its own thread, and carried out in their order on the loop."""

    def __init__(self, connection: socket.socket, front: Front, bridge: LoopBridge) -> None:
        on_loop = {"call": self._call, "subscribe": self._subscribe, "read": self._read, "forget": self._forget}
        kinds = {"call": Invoke, "subscribe": Subscribe, "read": int, "forget": int}
        handlers = {name: partial(self._post, method, kinds[name]) for name, method in on_loop.items()}
        super().__init__(connection, {"hello": self._hello, **handlers})
        self._front, self._bridge = front, bridge
        self._tasks: dict[int, asyncio.Task[object]] = {}
        self._streams: dict[int, AsyncEvents | TurnkeeperError] = {}
        self._leaving = False
        try:
            self.thread = start_thread("guest", self._run)
        except RuntimeError:
            self.tidy_up()
            raise

    def dismiss(self) -> None:
        asyncio.run_coroutine_threadsafe(self._say_goodbye(), self._bridge.loop)

    def _run(self) -> None:
        self.serve()
        self._bridge.post(self._forget_all, None)
        self.tidy_up()

    def _hello(self, params: Raw, reply: Respond | None) -> None:
        if decode(params, Hello).version != VERSION:
            raise Unsupported("the host runs another release of Turnkeeper; use the same one for its clients")
        if reply:
            reply(self._front._engine.profile)

    def _post(self, method: Any, kind: type, params: Raw, reply: Respond | None) -> None:
        message = decode(params, kind)
        self._bridge.post(lambda _: self._leaving or method(message, reply), None)

    # On the loop

    def _call(self, call: Invoke, reply: Respond) -> None:
        self._spawn(call.key, self._invoke(call), reply)

    async def _invoke(self, call: Invoke) -> Returned:
        spec, target = CALLS.get(call.name), call.target
        if spec is None or (target.session is None) != (call.name in HOST_CALLS):
            raise Unsupported(f"the host has no call {call.name[:80]!r}; use its release of Turnkeeper")
        arguments = spec.decode(call.arguments)
        handle = self._front._handle(target.session, target.principal, target.guard)
        if call.name == "prune":
            arguments["progress"] = lambda info: self.notify("progress", Progress(call.key, info))
        if not isinstance(handle, Front):
            handle._traceparent = call.traceparent
        try:
            return Returned(Raw(spec.encode_answer(await spec.invoke(handle, arguments))))
        except TimeoutError:
            return Returned(timed_out=True)

    def _subscribe(self, wish: Subscribe, _: object) -> None:
        try:
            target = wish.target
            stream = self._front._events(target.session, target.principal, target.guard, wish.after, wish.heartbeat)
            self._streams[wish.key] = stream
        except TurnkeeperError as error:
            self._streams[wish.key] = error

    def _read(self, key: int, reply: Respond) -> None:
        self._spawn(key, _next_events(self._streams.get(key)), reply)

    def _spawn(self, key: int, work: Coroutine[Any, Any, object], reply: Respond) -> None:
        def done(task: "asyncio.Task[object]") -> None:
            self._tasks.pop(key, None)
            if not task.cancelled():
                reply(task.exception() or task.result())
            elif not self._leaving:
                reply(HostClosed("the client withdrew the call"))

        self._tasks[key] = asyncio.create_task(work)
        self._tasks[key].add_done_callback(done)

    def _forget(self, key: int, _: object = None) -> None:
        if task := self._tasks.get(key):
            self._bridge.loop.call_soon(task.cancel)  # once it has begun, as a host's own call would have
        if isinstance(stream := self._streams.pop(key, None), AsyncEvents):
            stream.close()

    def _forget_all(self, _: None) -> None:
        self._leaving = True
        for key in [*self._tasks, *self._streams]:
            self._forget(key)

    async def _say_goodbye(self) -> None:
        self._leaving = True
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=PARTING / 2)
        if not self._tasks:
            self.notify("goodbye", {key: await _last_events(stream) for key, stream in list(self._streams.items())})
        self.hang_up(0)


async def _last_events(stream: AsyncEvents | TurnkeeperError) -> list[Event]:
    events: list[Event] = []
    with suppress(TurnkeeperError):
        while more := await _next_events(stream):
            events += more
    return events


async def _next_events(stream: AsyncEvents | TurnkeeperError | None) -> list[Event]:
    if isinstance(stream, TurnkeeperError):
        raise stream
    first = await stream._next() if stream else None
    return [first, *iter(stream._fetched, None)] if stream and first else []
