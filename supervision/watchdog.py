"""Tells a frozen or swollen child from one that is merely busy."""

import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from turnkeeper.models.limits import MIB

BEATS = 5
# Finding descendants reads the whole process table, so one list serves for this long.
CENSUS_SECONDS = 1.0
# A hung process's timers and collectors tick on, so using less of a core than this is not work.
BUSY_SHARE = 0.02

_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
_WORKING = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)


class Watchdog:
    """Call `check` every `interval`. Beats are counted, not timed, so a host that was suspended blames nobody.

    A child whose protocol has a heartbeat sets `ping`, and sets `heard` on any sign of life.
    Any other is frozen only if the system shows it as stopped.
    """

    def __init__(self, keeper: psutil.Process, pid: int, timeout: float | None, memory_limit: int | None) -> None:
        self.interval = 1.0 if timeout is None else timeout / BEATS
        self.ping: Callable[[], None] | None = None
        self.heard = True
        self._keeper = keeper
        self._pid = pid
        self._timeout = timeout
        self._memory_limit = memory_limit
        self._missed = 0
        self._cpu = 0.0
        self._census: tuple[float, list[psutil.Process]] = (0.0, [])

    def memory(self) -> int | None:
        return int(self._total(lambda process: process.memory_info().rss)) or None

    def check(self) -> str | None:
        """Why the child must be killed, if it must."""
        if self._memory_limit is not None and (used := self.memory() or 0) > self._memory_limit:
            return f"used {used / MIB:.0f} MiB of memory, past its limit of {self._memory_limit / MIB:.0f} MiB"
        if self._timeout is not None:
            heard, self.heard = self.heard, False
            self._missed = 0 if heard or self._seems_well() else self._missed + 1
            if self._missed >= BEATS:
                return f"was frozen: it missed its heartbeats for {self._timeout:g} s"
        if self.ping:
            self.ping()
        return None

    def _seems_well(self) -> bool:
        try:
            status = psutil.Process(self._pid).status()
        except (psutil.Error, OSError):
            return True  # it has just died, which is reported by other means
        if status in _STOPPED:
            return False
        if self.ping is None or status in _WORKING:
            return True
        before, self._cpu = self._cpu, self._total(lambda process: sum(process.cpu_times()[:4]))
        return self._cpu - before > BUSY_SHARE * self.interval

    def _total(self, measure: Callable[[psutil.Process], float]) -> float:
        if time.monotonic() - self._census[0] > CENSUS_SECONDS:
            with suppress(psutil.Error, OSError):
                self._census = time.monotonic(), self._keeper.children(recursive=True)
        total = 0.0
        for process in self._census[1]:
            with suppress(psutil.Error, OSError):
                total += measure(process)
        return total
