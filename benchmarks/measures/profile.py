"""Where a turn's time goes: the throughput workload, with each thread's CPU clock read before and after."""

import resource
import threading
import time
from contextlib import asynccontextmanager, contextmanager

from benchmarks.hosts import async_host, sync_host
from benchmarks.suite import Benchmark, Case, Figures, Run
from benchmarks.workload import client_sessions, throughput

OWN_THREADS = ("sessions", "core")


def clocks() -> Figures:
    ours = {thread.name: thread.ident for thread in threading.enumerate()}
    seconds = {
        f"{name} thread": time.clock_gettime(time.pthread_getcpuclockid(ours[f"turnkeeper-{name}"]))
        for name in OWN_THREADS
    }
    seconds["agents and callers"] = time.process_time() - sum(seconds.values())
    switches = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
    return {f"{name}, µs of CPU": 1e6 * value for name, value in seconds.items()} | {"thread switches": switches}


def measure(run: Run, *, blocking: bool) -> Figures:
    readings = []

    @contextmanager
    def timed(submit):
        readings.append(clocks())
        yield submit
        readings.append(clocks())

    @contextmanager
    def timed_host(run: Run):
        with sync_host(run) as submit, timed(submit):
            yield submit

    @asynccontextmanager
    async def timed_async_host(run: Run):
        async with async_host(run) as submit:
            with timed(submit):
                yield submit

    tally = throughput(timed_host if blocking else timed_async_host, run)
    before, after = readings
    turns = tally.turns + len(client_sessions(run))  # each session's first turn is not in the tally
    return {name: (after[name] - before[name]) / turns for name in after} | {"elapsed, µs": 1e6 / tally.rate}


BENCHMARK = Benchmark(
    "what one turn of the throughput workload costs",
    {
        "Host": Case(lambda run: measure(run, blocking=True)),
        "AsyncHost": Case(lambda run: measure(run, blocking=False)),
    },
    [],
)
