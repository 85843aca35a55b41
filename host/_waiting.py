"""The one difference between `Host` and `AsyncHost`: how a caller waits.

Every call is written once, as a coroutine over a `Caller`. One with a `ThreadWaiter` blocks instead of
suspending, so `blocking` can run the same coroutine to its end without an event loop.
"""

import asyncio
import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import msgspec

from turnkeeper.actors.mail import Call
from turnkeeper.actors.router.actor import Withdraw
from turnkeeper.actors.system import ActorSystem
from turnkeeper.models.errors import Unsupported
from turnkeeper.models.messages import Command, Respond
from turnkeeper.models.messages.commands import CallerCommand
from turnkeeper.models.messages.operations import Query
from turnkeeper.runtime.loop import LoopBridge, LoopPromise
from turnkeeper.supervision.wakeups import Wakeups

P = ParamSpec("P")
T = TypeVar("T")

_EXPIRING = CallerCommand, Query


class Waiter(ABC):
    @abstractmethod
    def promise(self) -> Respond:
        """Something to reply to from any thread. Only its first outcome counts."""

    @abstractmethod
    def outcome(self, promise: Any, timeout: float | None = None) -> Awaitable[Any]:
        """Return or raise what `promise` is given. `TimeoutError` if that takes longer than `timeout`."""

    async def result(self, future: "Future[T]", timeout: float | None = None) -> T:
        promise = self.promise()
        future.add_done_callback(lambda done: promise(done.exception() or done.result()))
        return cast(T, await self.outcome(promise, timeout))

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await self.outcome(self.promise(), seconds)


class LoopWaiter(Waiter):
    def __init__(self, bridge: LoopBridge | None = None) -> None:
        self._bridge = bridge

    def promise(self) -> LoopPromise:
        loop = asyncio.get_running_loop()
        return (self._bridge if self._bridge and loop is self._bridge.loop else LoopBridge(loop)).promise()

    def outcome(self, promise: LoopPromise, timeout: float | None = None) -> Awaitable[Any]:
        return promise.future if timeout is None else asyncio.wait_for(promise.future, timeout)


class _ThreadPromise(msgspec.Struct, eq=False):
    wakeups: Wakeups | None
    outcomes: list[Any] = []
    ready: SimpleQueue[None] = msgspec.field(default_factory=SimpleQueue)

    def __call__(self, outcome: Any) -> None:
        self.outcomes.append(outcome)
        if self.wakeups:
            self.wakeups.add(self.ready.put, None)
        else:
            self.ready.put(None)


class ThreadWaiter(Waiter):
    def __init__(self, loop_thread: threading.Thread | None = None, wakeups: Wakeups | None = None) -> None:
        self._loop_thread, self._wakeups = loop_thread, wakeups

    def promise(self) -> Respond:
        if threading.current_thread() is self._loop_thread:
            raise Unsupported(
                "a blocking Host call from an agent or on_result would deadlock the host's event loop; "
                "use the Turn, asyncio.to_thread, or AsyncHost"
            )
        return _ThreadPromise(self._wakeups)

    async def outcome(self, promise: _ThreadPromise, timeout: float | None = None) -> Any:
        try:
            promise.ready.get(timeout=timeout)
        except Empty:
            raise TimeoutError from None
        if isinstance(outcome := promise.outcomes.pop(0), BaseException):
            raise outcome
        return outcome


class Caller:
    """Asks a system's actors, and waits for their answers as `waiter` does."""

    def __init__(self, system: ActorSystem, waiter: Waiter) -> None:
        self.system = system
        self.promise, self.outcome, self.result = waiter.promise, waiter.outcome, waiter.result

    async def ask(
        self, session_id: str | None, command: Command[T], timeout: float | None = None, *, expires: bool = True
    ) -> T:
        """A call that is made for a turn never `expires`: it waits for the store however long that is away."""
        promise = self.promise()
        call = Call(session_id, command, promise, timeout, expires and isinstance(command, _EXPIRING))
        self.system.tell(call)
        try:
            answer: T = await self.outcome(promise)
        except (asyncio.CancelledError, KeyboardInterrupt):
            self.system.tell(Withdraw(call))
            raise
        return answer

    async def ask_each(self, commands: list[tuple[str, Command[T]]]) -> list[T]:
        """Ask several sessions at once, so that their changes share commits."""
        promises = [self.promise() for _ in commands]
        for (session_id, command), promise in zip(commands, promises, strict=True):
            self.system.tell(Call(session_id, command, functools.partial(_in_a_list, promise), expires=True))
        outcomes = [(await self.outcome(promise))[0] for promise in promises]
        for error in (each for each in outcomes if isinstance(each, BaseException)):
            raise error
        return outcomes

    def read(self, query: Query[T]) -> Coroutine[Any, Any, T]:
        return self.ask(None, query)


class LoopCaller(Caller):
    promise: Callable[[], LoopPromise]

    def __init__(self, system: ActorSystem, bridge: LoopBridge) -> None:
        super().__init__(system, LoopWaiter(bridge))


def _in_a_list(reply: Respond, outcome: object) -> None:
    reply([outcome])


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that waits only through a `ThreadWaiter`."""
    try:
        coroutine.send(None)
    except StopIteration as returned:
        result: T = returned.value
        return result
    raise AssertionError("a blocking call must never suspend")


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """The plain form of an `async` method, with its signature and docstring, for a class that wraps `_inner`."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = finish(getattr(self._inner, method.__name__)(*args, **kwargs))
        return result

    return call
