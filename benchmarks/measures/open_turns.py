import asyncio
import gc

import psutil

from benchmarks.agents import answer
from benchmarks.gauges import resident_mib
from benchmarks.hosts import async_host, submitter
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from benchmarks.workload import (
    PATIENCE,
    client_sessions,
    exchange_async,
    new_text,
    saturate_async,
    session_ids,
    throughput,
)
from turnkeeper import AsyncHost, Turn

OPEN_TURNS = 5000
RATE = "turns/s"
BESIDE = "64 sessions beside the open turns, turns/s"
ALL_BUSY = "5,000 sessions all busy, turns/s"


async def measure(run: Run) -> Figures:
    crowd = session_ids(run.count(OPEN_TURNS), "open")
    started = asyncio.Semaphore(0)
    release = asyncio.Event()

    async def agent(turn: Turn) -> None:
        await answer(turn)
        if turn.session_id.startswith("open") and not release.is_set():
            started.release()
            await release.wait()

    async def open_turns(ids: list[str]) -> list[tuple[str, str]]:
        opened = []
        for id in ids:
            opened.append((id, (await host.session(id).submit(new_text())).id))
            await started.acquire()
        return opened

    async with AsyncHost(run.store, agent) as host:
        submit, clients = submitter(host), client_sessions(run)
        await exchange_async(submit, clients[0])  # little else, or the turns would reuse memory that it freed
        gc.collect()
        before = resident_mib()
        # A few at a time, so that the callers' own tasks are not counted as the turns' memory.
        shares = await asyncio.gather(*(open_turns(crowd[first::32]) for first in range(32)))
        gc.collect()
        each = (resident_mib() - before) * 1024 / len(crowd)
        threads = psutil.Process().num_threads()
        beside = await saturate_async(submit, clients, run.seconds(2))
        release.set()
        for id, message_id in (pair for share in shares for pair in share):
            result = await host.session(id).wait(message_id, PATIENCE)
            verify(result.turn.status == "completed", f"an open turn ended as {result.turn.status}")
        busy = await saturate_async(submit, crowd, 0)  # one batch each
    return {"each open turn, KiB": each, "threads": threads, BESIDE: beside.rate, ALL_BUSY: busy.rate}


def measure_usual_rate(run: Run) -> Figures:
    return {RATE: throughput(async_host, run).rate}


def of_the_usual_rate(name: str):
    return ratio(figure("5000-sessions", name), figure("64-sessions", RATE))


BENCHMARK = Benchmark(
    "5,000 turns open at once",
    {"64-sessions": Case(measure_usual_rate), "5000-sessions": Case(measure)},
    [
        Target("KiB for each open turn", figure("5000-sessions", "each open turn, KiB"), at_most=40),
        Target("threads in all", figure("5000-sessions", "threads"), at_most=16),
        Target("rate beside the open turns / the 64-session rate", of_the_usual_rate(BESIDE), at_least=0.5),
        Target("rate with all 5,000 busy / the 64-session rate", of_the_usual_rate(ALL_BUSY), at_least=0.5),
    ],
    runs=1,
)
