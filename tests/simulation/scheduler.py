"""Simulated time, and simulated threads that take turns on one real one."""

import hashlib
import heapq
import itertools

from greenlet import GreenletExit, getcurrent, greenlet

PATIENCE = 30.0
"""Simulated seconds after which something that must happen never will."""


class Process:
    """Threads that freeze and die together."""

    def __init__(self, name):
        self.name, self.threads = name, []
        self.dead, self.frozen_until = False, 0.0


class Thread(greenlet):
    def __init__(self, process, run, parent):
        super().__init__(run, parent)
        self.process = process
        self.stalled_until = 0.0
        self.alarm = None  # the one entry of the agenda that may wake it


class Scheduler:
    """A thread runs until it waits. Every wait has a random length, so the seed alone decides who goes next."""

    def __init__(self, random, echo=None):
        self.random, self.time = random, 0.0
        self.digest = hashlib.blake2b(digest_size=8)
        self._echo = echo
        self._agenda, self._serial = [], itertools.count()
        self._main = getcurrent()

    def trace(self, line):
        line = f"{self.time:.6f} {line}"
        self.digest.update(line.encode())
        if self._echo:
            self._echo(line)

    def run(self):
        """Return when every thread has ended. What a thread raises is raised here."""
        agenda = self._agenda
        while agenda:
            due, alarm, thread = heapq.heappop(agenda)
            if thread.alarm != alarm:
                continue
            self.time = due
            held = max(thread.stalled_until, thread.process.frozen_until) - due
            if held > 0 and not thread.process.dead:
                self.wake(thread, held + self.jitter())
            else:
                thread.alarm = None
                thread.switch()

    def spawn(self, process, function):
        def run():
            try:
                if not process.dead:
                    function()
            finally:
                process.threads.remove(thread)

        process.threads.append(thread := Thread(process, run, self._main))
        self.wake(thread, self.jitter())
        return thread

    def kill(self, process):
        """Each of its threads raises `GreenletExit` from where it waits, and from any later wait."""
        process.dead = True
        for thread in process.threads:
            self.wake(thread, 0)

    def jitter(self):
        """What a step of a thread takes: mostly tens of microseconds, and at times far more."""
        return 0.00002 / (self.random.random() + 0.002)

    def wake(self, thread, delay):
        thread.alarm = next(self._serial)
        heapq.heappush(self._agenda, (self.time + delay, thread.alarm, thread))

    def sleep(self, seconds):
        """Give way to other threads for `seconds`, or with `None` for ever, unless this one is woken."""
        thread = getcurrent()
        if not thread.process.dead:
            if seconds is not None:
                self.wake(thread, seconds)
            self._main.switch()
        if thread.process.dead:
            raise GreenletExit

    def wait(self, future, timeout=None):
        """Whether `future` is done within `timeout`."""
        waiting = [getcurrent()]
        if not future.done():
            future.add_done_callback(lambda _: waiting and self.wake(waiting[0], self.jitter()))
            self.sleep(timeout)
            waiting.clear()
        return future.done()

    def until(self, condition, what="the condition"):
        """`eventually`, in simulated time."""
        deadline, pause = self.time + PATIENCE, 0.01
        while not (value := condition()):
            assert self.time < deadline, f"{what} did not come true within {PATIENCE:g} s"
            self.sleep(pause := pause * 1.3)
        return value
