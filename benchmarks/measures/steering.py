import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from benchmarks.agents import DELTA, answer, await_steering
from benchmarks.gauges import Stopwatch, spread
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from benchmarks.workload import IDLE_GAP, PATIENCE, new_text, session_ids
from turnkeeper import AsyncHost, AsyncSession, Turn

STREAMS = 200
DELTAS_A_SECOND = 50
LOAD = "deltas/s in each other session"


async def send_now_latencies(
    session: AsyncSession, next_wake: Callable[[], Awaitable[tuple[float, str]]], seconds: float
) -> list[float]:
    """`session` has a turn in `await_steering`."""
    latencies: list[float] = []
    deadline = time.monotonic() + seconds
    while not latencies or time.monotonic() < deadline:
        message = await session.submit(new_text())
        await asyncio.sleep(IDLE_GAP)
        began = time.monotonic()
        await session.send_now(message.id)
        woke, taken = await asyncio.wait_for(next_wake(), PATIENCE)
        verify(taken == message.id and woke > began, "the agent was not woken by this Send now")
        latencies.append(woke - began)
    return latencies


async def measure(watched: bool, run: Run) -> Figures:
    wakes: asyncio.Queue[tuple[float, str]] = asyncio.Queue()
    streams = session_ids(run.count(STREAMS), "stream")
    emitted: Counter[str] = Counter()

    async def stream(turn: Turn) -> None:
        await turn.take()
        due = time.monotonic()
        while True:
            turn.emit(DELTA)
            emitted[turn.session_id] += 1
            due += 1 / DELTAS_A_SECOND
            await asyncio.sleep(due - time.monotonic())

    async def agent(turn: Turn) -> None:
        await {"steered": partial(await_steering, report=wakes.put_nowait), "idle": answer}.get(
            turn.session_id, stream
        )(turn)

    async def watch(session: AsyncSession) -> int:
        return sum([event.kind == "delta" async for event in session.events()])

    idle = Stopwatch()
    async with AsyncHost(run.store, agent) as host:
        for _ in range(run.count(50)):
            await asyncio.sleep(IDLE_GAP)
            with idle.time("idle submit"):
                message = await host.session("idle").submit(new_text())
            await host.session("idle").wait(message.id, PATIENCE)
        watchers = [asyncio.create_task(watch(host.session(id))) for id in streams if watched]
        for id in ("steered", *streams):
            await host.session(id).submit(new_text())
        await wakes.get()
        before, began = emitted.total(), time.monotonic()
        # Long enough for each stream to be checkpointed twice.
        latencies = await send_now_latencies(host.session("steered"), wakes.get, run.seconds(4))
        load = (emitted.total() - before) / len(streams) / (time.monotonic() - began)
        await host.close(grace=0)
    verify(len(emitted) == len(streams) and all(await asyncio.gather(*watchers)), "not every session streamed")
    return idle.medians() | spread(latencies) | {LOAD: load}


CASES = {"unwatched": Case(partial(measure, False)), "watched": Case(partial(measure, True))}

BENCHMARK = Benchmark(
    "from Send now until steered() wakes, while 200 other sessions stream 50 deltas a second each",
    CASES,
    [
        *(
            Target(
                f"{case}: p99 / an idle submit",
                ratio(figure(case, "p99, ms"), figure(case, "idle submit, ms")),
                at_most=20,
            )
            for case in CASES
        ),
        *(Target(f"{case}: {LOAD}", figure(case, LOAD), at_least=0.95 * DELTAS_A_SECOND) for case in CASES),
    ],
    runs=2,
)
