"""One thread that runs many actors' mail and their timers."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import msgspec

from turnkeeper.models.errors import Unavailable
from turnkeeper.models.log import log_failure

Task = tuple[Callable[[Any], object], Any]


class Timer(msgspec.Struct, eq=False):
    """A task that is due later. If another thread than its dispatcher's cancels it, it may still run."""

    task: Task | None = None

    def cancel(self) -> None:
        self.task = None


class Dispatcher:
    """Runs tasks in the order that they were posted. One that raises is reported to `on_failure`, and the rest go on.

    Actors get their time from it too: `clock` for durations, and `now` for what is stored.
    """

    clock = staticmethod(time.monotonic)
    calling_thread = staticmethod(threading.get_ident)
    thread_id: int | None = None
    """While it runs."""

    def __init__(self, name: str) -> None:
        self.on_failure: Callable[[BaseException], None] = partial(log_failure, f"a task of the {name} thread failed")
        self._tasks: SimpleQueue[Task] = SimpleQueue()
        self.post: Callable[[Task], None] = self._tasks.put
        self._timers: list[tuple[float, int, Timer]] = []
        self._tiebreak = itertools.count()
        self._compact_at = 256
        self._running = True
        # A daemon, so that a host that was never closed does not keep the interpreter alive.
        self._thread = threading.Thread(target=self._run, name=f"turnkeeper-{name}", daemon=True)

    def now(self) -> float:
        return time.time()

    def start(self) -> "Dispatcher":
        try:
            self._thread.start()
        except RuntimeError as error:
            raise Unavailable(f"the thread {self._thread.name} could not be started: {error}") from None
        return self

    def stop(self, timeout: float | None = None) -> None:
        """Run what is posted, and what that posts in turn. Then end the thread and wait for it."""
        self.post((self._finish, None))
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(timeout)

    def flush(self, timeout: float | None = None) -> None:
        """Wait until what is posted has run. Call this on another thread."""
        reached = threading.Event()
        self.post((threading.Event.set, reached))
        reached.wait(timeout)

    def wait(self, future: "Future[Any]", timeout: float) -> bool:
        """Whether `future` is done within `timeout`, by this dispatcher's clock. Never call this from an actor."""
        return bool(wait([future], timeout).done)

    def has_mail(self) -> bool:
        return not self._tasks.empty()

    def later(self, delay: float, task: Task) -> Timer:
        """Run `task` in `delay` seconds. Call this only on the dispatcher's thread."""
        if len(self._timers) >= self._compact_at:  # or cancelled timers would pile up until they are due
            self._timers[:] = sorted(item for item in self._timers if item[2].task)
            self._compact_at = 256 + 2 * len(self._timers)
        timer = Timer(task)
        heapq.heappush(self._timers, (self.clock() + delay, next(self._tiebreak), timer))
        return timer

    def run_pending(self) -> None:
        """Run all that is posted or due on the calling thread, in place of `start`, for an injected clock."""
        while self._fire_timers() == 0 or not self._tasks.empty():
            self._drain()

    def _run(self) -> None:
        self.thread_id = threading.get_ident()
        while self._running or not self._tasks.empty():
            try:
                function, argument = self._tasks.get(timeout=self._fire_timers())
                function(argument)
                del function, argument  # an idle thread must not keep the last message alive
                self._drain()
            except Empty:
                continue
            except BaseException as error:
                self.on_failure(error)
        self.thread_id = None

    def _drain(self) -> None:
        next_task = self._tasks.get_nowait
        for _ in range(self._tasks.qsize()):  # only what waits now, so that timers are not starved
            function, argument = next_task()
            function(argument)

    def _fire_timers(self) -> float | None:
        """Run the due timers, and return the time until the next."""
        timers = self._timers
        while timers:
            due, _, timer = timers[0]
            if timer.task and (remaining := due - self.clock()) > 0:
                return remaining
            heapq.heappop(timers)
            if task := timer.task:
                timer.task = None
                task[0](task[1])
        return None

    def _finish(self, _: None) -> None:
        self._running = False
        self._timers.clear()
