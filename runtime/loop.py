"""Getting work and answers onto an event loop from other threads."""

import asyncio
import contextlib
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec

from turnkeeper.models.log import log_failure
from turnkeeper.supervision.wakeups import Wakeups

BEAT_EVERY = 0.5
BLOCKED_AFTER = 2.0


class LoopWatch:
    """Tells from any thread whether an event loop still turns."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._beat_at = loop.time()
        self._watching = True
        loop.call_soon_threadsafe(self._beat)

    def problem(self) -> str | None:
        if self._loop.is_closed():
            return "the agents' event loop has ended; close this host, and open one in a loop that lasts"
        if (silent := self._loop.time() - self._beat_at) > BLOCKED_AFTER:
            return f"the agents' event loop has not turned for {silent:.0f} s; an agent or on_result may block it"
        return None

    def stop(self) -> None:
        self._watching = False

    def _beat(self) -> None:
        self._beat_at = self._loop.time()
        if self._watching:
            self._loop.call_later(BEAT_EVERY, self._beat)


class LoopBridge:
    """Runs callbacks on `loop` in order, waking it once for a whole burst."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.wakeups: Wakeups | None = None
        """What chooses when the loop is woken, if it is not to be at once."""
        self._callbacks: deque[tuple[Callable[[Any], object], Any]] = deque()
        self._awake = False
        self._context = contextvars.copy_context()  # agents see the context that the host was made in

    def post(self, callback: Callable[[Any], object], argument: Any) -> None:
        self._callbacks.append((callback, argument))
        if self.wakeups:
            self.wakeups.add(self._wake, None)
        else:
            self._wake(None)

    def promise(self) -> "LoopPromise":
        return LoopPromise(self, self.loop.create_future())

    def _wake(self, _: None) -> None:
        if not self._awake and self._callbacks:
            self._awake = True
            with contextlib.suppress(RuntimeError):  # the loop is closed, so nobody is waiting
                self.loop.call_soon_threadsafe(self._drain, context=self._context)

    def _drain(self) -> None:
        self._awake = False
        callbacks = self._callbacks
        for _ in range(len(callbacks)):
            callback, argument = callbacks.popleft()
            try:
                callback(argument)
            except Exception as error:  # the rest of the burst must still run
                self.loop.call_exception_handler({"message": "a callback failed", "exception": error})


class LoopPromise(msgspec.Struct, eq=False):
    """A `Respond` that a coroutine on the bridge's loop awaits through `future`."""

    _bridge: LoopBridge
    future: asyncio.Future[Any]

    def __call__(self, outcome: Any) -> None:
        self._bridge.post(self._resolve, outcome)

    def _resolve(self, outcome: Any) -> None:
        if self.future.done():
            return
        if isinstance(outcome, BaseException):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


class LoopThread:
    """An event loop on a daemon thread."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self._stopping = False
        self.thread = threading.Thread(target=self._run, name=f"turnkeeper-{name}", daemon=True)
        self.thread.start()

    def stop(self, timeout: float = 2.0) -> None:
        """End the loop and its thread. Code that blocks the loop cannot be ended, so it is left behind."""
        with contextlib.suppress(RuntimeError):  # already closed
            self.loop.call_soon_threadsafe(self._stop)
        if self.thread is not threading.current_thread():
            self.thread.join(timeout)

    def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self.loop.stop()

    def _run(self) -> None:
        loop = self.loop
        asyncio.set_event_loop(loop)
        while not self._stopping:
            # A stray task that exits or stops the loop must not take every session's agent with it.
            try:
                loop.run_forever()
            except BaseException as error:
                log_failure("something tried to end the agents' event loop", error)
        loop.run_until_complete(self._tidy())
        loop.close()

    async def _tidy(self) -> None:
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.5)
        await self.loop.shutdown_asyncgens()
        await self.loop.shutdown_default_executor()
