import asyncio
import os
import sys
import time
from statistics import median

from benchmarks.agents import answer
from benchmarks.gauges import MIB, resident_mib
from benchmarks.hosts import submitter
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio
from benchmarks.workload import BATCH, SESSIONS, exchange_async
from turnkeeper import AsyncHost, Limits

TURNS = 1_000_000
STRETCHES = 40
SECOND, LAST = "memory in the second quarter, MiB", "memory in the last quarter, MiB"


async def measure(run: Run) -> Figures:
    """Warm-up is the first quarter. A smaller run unloads idle sessions sooner, so that it gets past its own."""
    limits = Limits(idle_unload=run.seconds(Limits().idle_unload))
    sessions_a_stretch = run.count(TURNS // BATCH // STRETCHES)
    memory, rates, wal = [], [], 0

    async def client(ids) -> None:
        nonlocal wal
        for id in ids:
            await exchange_async(submitter(host), id, BATCH)
            wal = max(wal, os.path.getsize(f"{run.store}-wal"))

    async with AsyncHost(run.store, answer, limits=limits) as host:
        for stretch in range(STRETCHES):
            ids = (f"chat-{os.urandom(8).hex()}" for _ in range(sessions_a_stretch))
            began = time.monotonic()
            await asyncio.gather(*(client(ids) for _ in range(SESSIONS)))
            rates.append(sessions_a_stretch * BATCH / (time.monotonic() - began))
            memory.append(resident_mib())
            done = (stretch + 1) * sessions_a_stretch * BATCH
            progress = f"{done:,} turns, {rates[-1]:,.0f} a second, {memory[-1]:.0f} MiB, WAL {wal / MIB:.1f} MiB"
            print(f"soak: {progress}", file=sys.stderr)
        print("soak: waiting for the sessions to unload, and then idling", file=sys.stderr)
        await asyncio.sleep(2.1 * limits.idle_unload)
        cpu, began = time.process_time(), time.monotonic()
        await asyncio.sleep(run.seconds(10))
        idle = (time.process_time() - cpu) / (time.monotonic() - began)
    quarter = STRETCHES // 4
    return {
        "first quarter, turns/s": median(rates[:quarter]),
        "last quarter, turns/s": median(rates[-quarter:]),
        SECOND: max(memory[quarter : 2 * quarter]),
        LAST: max(memory[-quarter:]),
        "largest WAL, MiB": wal / MIB,
        "store for each turn, bytes": os.path.getsize(run.store) / done,
        "CPU while idle, %": idle * 100,
    }


BENCHMARK = Benchmark(
    "a million turns, eight in each of ever-new sessions with random ids",
    {"AsyncHost": Case(measure)},
    [
        Target(
            "memory: the last quarter / the second",
            ratio(figure("AsyncHost", LAST), figure("AsyncHost", SECOND)),
            at_most=1.1,
        ),
        Target("largest WAL, MiB", figure("AsyncHost", "largest WAL, MiB"), at_most=64),
        Target("CPU while idle, %", figure("AsyncHost", "CPU while idle, %"), at_most=0.1),
    ],
    runs=1,
)
