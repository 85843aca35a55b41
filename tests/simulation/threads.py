"""A host's dispatchers and its event loop, each on a simulated thread."""

import asyncio
import contextlib
import contextvars
import heapq
import itertools
from concurrent.futures import Future

from greenlet import getcurrent

from turnkeeper.supervision.actor import Actor
from turnkeeper.supervision.dispatcher import Timer

YEAR_2030 = 1_893_456_000


def actor_of(task):
    owner = getattr(task[0], "__self__", None)
    return owner if isinstance(owner, Actor) else None


class SimulatedDispatcher:
    """Stands in for a `Dispatcher`. Each actor gets its mail in order, but any actor may be served first.

    The `machine` sees each task as it is posted, and runs it.
    """

    thread = thread_id = None
    calling_thread = staticmethod(getcurrent)

    def __init__(self, name, machine):
        self.name, self.on_failure = name, machine.unplanned
        self._machine, self._scheduler = machine, machine.scheduler
        self._tasks, self._timers, self._serial = [], [], itertools.count()
        self._running, self._idle, self._ended = True, False, Future()
        self.wait = self._scheduler.wait

    def clock(self):
        return self._scheduler.time

    def now(self):
        return YEAR_2030 + self._scheduler.time + self._machine.clock_error

    def start(self):
        self.thread = self.thread_id = self._scheduler.spawn(self._machine.process, self._run)
        return self

    def post(self, task):
        self._machine.posted(task)
        self._tasks.append(task)
        self._rouse()

    def has_mail(self):
        return bool(self._tasks)

    def later(self, delay, task):
        heapq.heappush(self._timers, (self._scheduler.time + delay, next(self._serial), timer := Timer(task)))
        return timer

    def flush(self, timeout=None):
        self.post(((reached := Future()).set_result, None))
        self.wait(reached, timeout)

    def stop(self, timeout=None):
        self.post((self._finish, None))
        # The event loop joins only a thread that has done its work, and must not give way in the middle of a task.
        if self.thread and getcurrent() not in (self.thread, self._machine.loop.thread):
            self.wait(self._ended, timeout)

    def _finish(self, _):
        self._running = False
        self._timers.clear()

    def _rouse(self):
        if self._idle:
            self._idle = False
            self._scheduler.wake(self.thread, self._scheduler.jitter())

    def _run(self):
        scheduler, process = self._scheduler, self._machine.process
        while (self._running or self._tasks) and not process.dead:
            if task := self._next_task():
                try:
                    self._machine.run(self.name, task)
                except Exception as error:
                    self.on_failure(error)
                if scheduler.random.random() < 0.3:
                    self._sleep(scheduler.jitter())
            else:
                self._idle = True
                self._sleep(self._timers[0][0] - scheduler.time + scheduler.jitter() if self._timers else None)
                self._idle = False
        self._ended.set_result(None)

    def _sleep(self, seconds):
        self._scheduler.sleep(seconds)

    def _next_task(self):
        tasks, timers, random = self._tasks, self._timers, self._scheduler.random.random
        while timers and not timers[0][2].task:
            heapq.heappop(timers)
        if timers and timers[0][0] <= self._scheduler.time and (not tasks or random() < 0.5):
            timer = heapq.heappop(timers)[2]
            task, timer.task = timer.task, None
            return task
        # What is not an actor's mail overtakes nothing, so a flush still waits for all that came before it.
        if (
            len(tasks) > 1
            and random() < self._machine.disorder
            and (actor := actor_of(tasks[int(random() * len(tasks))]))
        ):
            first = next(at for at, task in enumerate(tasks) if actor_of(task) is actor)
            self._machine.overtakings += first > 0
            return tasks.pop(first)
        return tasks.pop(0) if tasks else None


class _Task(asyncio.Task):
    """A set of these iterates in the same order in every process, which a hash of the address would not."""

    def __init__(self, serial, *args, **kwargs):
        self.serial = serial
        super().__init__(*args, **kwargs)

    def __hash__(self):
        return self.serial


class _Callback:
    def __init__(self, function, args, context):
        self.work = context or contextvars.copy_context(), function, args

    def cancel(self):
        self.work = None

    def run(self):
        if work := self.work:
            work[0].run(work[1], *work[2])


class SimulatedLoop(SimulatedDispatcher, asyncio.AbstractEventLoop):
    """As much of an event loop as tasks, futures and timeouts need."""

    def __init__(self, machine):
        super().__init__("loop", machine)
        self.tasks = {}
        self.time = self.clock

    def call_soon(self, callback, *args, context=None):
        self._tasks.append((_Callback.run, handle := _Callback(callback, args, context)))
        self._rouse()
        return handle

    call_soon_threadsafe = call_soon

    def call_later(self, delay, callback, *args, context=None):
        return self.later(delay, (_Callback.run, _Callback(callback, args, context)))

    def call_at(self, when, callback, *args, context=None):
        return self.call_later(when - self.clock(), callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        task = _Task(next(self._serial), coroutine, loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def call_exception_handler(self, context):
        self._machine.unplanned(context.get("exception") or RuntimeError(context["message"]))

    def abandon_tasks(self):
        """For a dead process, or the garbage collector would do this at a moment that no seed decides."""
        for task in list(self.tasks):
            with contextlib.suppress(Exception):
                task.get_coro().close()

    def _run(self):
        asyncio.events._set_running_loop(self)  # asyncio's hook for other event loops
        try:
            super()._run()
        finally:
            asyncio.events._set_running_loop(None)

    def _sleep(self, seconds):
        asyncio.events._set_running_loop(None)
        super()._sleep(seconds)
        asyncio.events._set_running_loop(self)
