import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from benchmarks.agents import answer
from benchmarks.gauges import resident_mib
from benchmarks.suite import Benchmark, Case, Figures, Medians, Run, Target, figure, verify
from benchmarks.workload import PATIENCE, new_text, session_ids
from turnkeeper import AsyncHost

MESSAGES = 100_000
MEMORY, CPU, LATE = "resident, MiB", "idle, % of a core", "a message that falls due is late by, ms"


async def schedule(store: str, ids: list[str]) -> None:
    async def submit_all(share: list[str]) -> None:
        for id in share:
            await host.session(id).submit(new_text(), delay=86_400)

    async with AsyncHost(store, answer) as host:
        await asyncio.gather(*(submit_all(ids[first::64]) for first in range(64)))


async def idle(run: Run, store: str) -> Figures:
    """The memory is that of the whole process, which is new."""
    async with AsyncHost(store, answer) as host:
        await asyncio.sleep(run.seconds(2))
        began, used = time.perf_counter(), time.process_time()
        await asyncio.sleep(run.seconds(10))
        share = 100 * (time.process_time() - used) / (time.perf_counter() - began)
        gc.collect()
        memory = resident_mib()
        chat, due = host.session("soon"), datetime.now(UTC) + timedelta(seconds=run.seconds(1))
        result = await chat.wait((await chat.submit(new_text(), at=due)).id, PATIENCE)
        verify(result.turn.status == "completed", f"a scheduled turn ended as {result.turn.status}")
        return {MEMORY: memory, CPU: share, LATE: (result.turn.started_at - due).total_seconds() * 1000}


@contextmanager
def crowded_store(run: Run) -> Iterator[str]:
    """Each message has a session of its own, which is the costly way."""
    store = str(run.folder / "crowded.db")
    asyncio.run(schedule(store, session_ids(run.count(MESSAGES), "later")))
    yield store


def added_memory(medians: Medians) -> float:
    return medians["100000-scheduled"][MEMORY] - medians["none-scheduled"][MEMORY]


BENCHMARK = Benchmark(
    "100,000 messages that wait for their time",
    {
        "none-scheduled": Case(lambda run: idle(run, run.store)),
        "100000-scheduled": Case(lambda run: idle(run, run.prepared)),
    },
    [
        Target("MiB that they add to a host", added_memory, at_most=2),
        Target("% of a core that the idle host uses", figure("100000-scheduled", CPU), at_most=0.5),
    ],
    runs=1,
    prepare=crowded_store,
)
