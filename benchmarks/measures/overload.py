"""Each load runs for two equal halves. If memory is bounded, the second half's peak is the first one's."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import partial

from benchmarks.agents import answer
from benchmarks.gauges import MIB, resident_mib, spread
from benchmarks.hosts import submitter
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from benchmarks.workload import IDLE_GAP, PATIENCE, exchange_async, new_text
from turnkeeper import AsyncHost, QueueFull, Turn, Unavailable

FIRST, SECOND = "peak memory in the first half, MiB", "peak memory in the second half, MiB"
SERVED = "a turn in another session"
FLOOD_A_SECOND = 10_000
FLOOD_TICK = 0.01

Load = Callable[[AsyncHost, Run, Counter[str]], Coroutine[None, None, None]]
"""Runs until it is cancelled, and counts its work."""


async def agent(turn: Turn) -> None:
    await answer(turn)
    if turn.session_id == "unread":
        for _ in range(200):
            turn.emit(new_text(1024))
            await asyncio.sleep(0)


async def unread_subscriber(host: AsyncHost, run: Run, counts: Counter[str]) -> None:
    chat = host.session("unread")
    async with chat.events() as events:
        await anext(events)
        while True:
            reply = (await chat.wait((await chat.submit(new_text())).id, PATIENCE)).reply
            counts["streamed, MiB"] += len(reply) / MIB


async def huge_drafts(host: AsyncHost, run: Run, counts: Counter[str]) -> None:
    chat = host.session("huge")
    while True:
        text = new_text(run.count(16 * MIB))
        result = await chat.wait((await chat.submit(text)).id, PATIENCE)
        verify(result.reply and result.messages[0].text == text, "a draft did not come back whole")
        counts["drafts answered"] += 1


async def flood(sessions: int | None, host: AsyncHost, run: Run, counts: Counter[str]) -> None:
    """Offers 16 KiB messages at a steady rate without waiting, to a few sessions or else each to a new one."""

    async def offer(number: int) -> None:
        try:
            await host.session(f"flood-{number % sessions if sessions else number}").submit(new_text(16 * 1024))
            counts["accepted"] += 1
        except (QueueFull, Unavailable):
            counts["refused"] += 1

    counts["refused"] = 0
    numbers, due = itertools.count(), time.monotonic()
    async with asyncio.TaskGroup() as callers:
        while True:
            for number in itertools.islice(numbers, round(FLOOD_A_SECOND * FLOOD_TICK)):
                callers.create_task(offer(number))
                counts["offered"] += 1
            due += FLOOD_TICK
            await asyncio.sleep(due - time.monotonic())


async def measure(load: Load, run: Run) -> Figures:
    counts: Counter[str] = Counter()
    latencies, peaks = [], []

    async def probe() -> None:
        began = time.monotonic()
        await exchange_async(submitter(host), "other")
        latencies.append(time.monotonic() - began)

    async with AsyncHost(run.store, agent) as host:
        await exchange_async(submitter(host), "other")
        before = resident_mib()
        loading = asyncio.create_task(load(host, run, counts))
        probing = asyncio.create_task(probe())
        for _ in range(2):
            deadline, peak = time.monotonic() + run.seconds(2), 0.0
            while not (peak and counts.total()) or time.monotonic() < deadline:
                await asyncio.sleep(2 * IDLE_GAP)
                peak = max(peak, resident_mib())
                if loading.done():
                    loading.result()
                if probing.done():
                    probing.result()
                    probing = asyncio.create_task(probe())
            peaks.append(peak)
        work = dict(counts)
        loading.cancel()
        await asyncio.wait([loading])
        await probing
        await host.close(grace=0)
    served = {f"{SERVED}, {name}": value for name, value in spread(latencies).items()}
    return work | {"memory before, MiB": before, FIRST: peaks[0], SECOND: peaks[1]} | served


LOADS: dict[str, Load] = {
    "unread-subscriber": unread_subscriber,
    "huge-drafts": huge_drafts,
    "flood-of-8-sessions": partial(flood, 8),
    "flood-of-new-sessions": partial(flood, None),
}


def targets(case: str) -> list[Target]:
    return [
        Target(f"{case}: memory, second half / first", ratio(figure(case, SECOND), figure(case, FIRST)), at_most=1.25),
        Target(f"{case}: {SERVED}, p99, ms", figure(case, f"{SERVED}, p99, ms"), at_most=1000),
    ]


BENCHMARK = Benchmark(
    "a subscriber that never reads, 16 MiB drafts, and callers that offer up to 10,000 messages of 16 KiB a second",
    {name: Case(partial(measure, load)) for name, load in LOADS.items()},
    [target for case in LOADS for target in targets(case)],
    runs=1,
)
