"""Clocks that run as usual, and that a test can also put forward."""

import threading
import time
from concurrent.futures import Future
from datetime import UTC, datetime

from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits
from turnkeeper.supervision.dispatcher import Dispatcher


def limits(**others):
    """Limits under which no jump of the clock ends a lease or a call."""
    return Limits(**{"lease": 1e6, "call_timeout": 1e6} | others)


class Clock:
    """Pass `dispatcher` to `injected`, and give the hosts `limits()`."""

    def __init__(self):
        self.awake = self.asleep = 0.0
        self.running = set()
        self.lock = threading.Lock()

    def dispatcher(self, name):
        return _Shifted(name, self)

    def now(self):
        return datetime.fromtimestamp(time.time() + self.awake + self.asleep, UTC)

    def seconds_until(self, moment):
        return (moment - self.now()).total_seconds()

    def advance(self, seconds, steps=1):
        """Let time pass, and return once the sessions' timers that were due have fired."""
        for _ in range(steps):
            self.awake += seconds / steps
            with self.lock:
                for dispatcher in self.running:
                    dispatcher.fire_timers()

    def suspend(self, seconds):
        """As when the machine sleeps: only the wall clock moves."""
        self.asleep += seconds

    def run_until(self, condition, step=1.0):
        """Let time race, and return the first true value of `condition()`."""
        return eventually(lambda: condition() or self.advance(step))


class _Shifted(Dispatcher):
    def __init__(self, name, clock):
        super().__init__(name)
        self._name, self._clock = name, clock

    def clock(self):
        return time.monotonic() + self._clock.awake

    def now(self):
        return self._clock.now().timestamp()

    def start(self):
        super().start()
        if self._name != "lifecycle":  # it has no timers, and blocks during a close
            with self._clock.lock:
                self._clock.running.add(self)
        return self

    def stop(self, timeout=None):
        with self._clock.lock:
            self._clock.running.discard(self)
        super().stop(timeout)

    def fire_timers(self):
        fired = Future()
        self.post((lambda task: self.later(0, task), (fired.set_result, None)))
        if self._name == "sessions":  # a supervisor blocks while its child starts
            fired.result(PATIENCE)
