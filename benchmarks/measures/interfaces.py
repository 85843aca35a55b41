"""The same calls through every interface. The usual size is 200 sessions, one with 200 entries, and texts of 2 kB."""

import asyncio
from contextlib import suppress
from functools import partial

from benchmarks.agents import answer
from benchmarks.gauges import Stopwatch
from benchmarks.interfaces import INTERFACES, USER, Caller
from benchmarks.measures.operations import SIZES, TEXT_BYTES, growth
from benchmarks.suite import Benchmark, Case, Figures, Run, verify
from benchmarks.workload import new_text, session_ids
from turnkeeper import AsyncHost, Inspector

USUAL = 200
READS = ("sessions", "snapshot", "export")
EVERYWHERE = ("turn", "schedule and cancel", *READS)


async def fill(store: str, count: int) -> None:
    entries = [{"role": ("user", "assistant")[at % 2], "text": new_text(TEXT_BYTES)} for at in range(count)]
    async with AsyncHost(store, answer) as host:
        await host.session("chat", USER).import_transcript(entries)
        await host.session("chat").configure(user=USER.id)
        for start in range(0, count, 100):
            ids = session_ids(count)[start : start + 100]
            await asyncio.gather(*(host.session(id, USER).configure(title=id) for id in ids))


async def exercise(call: Caller, inspector: Inspector, id: str, text: str, watch: Stopwatch) -> None:
    chat = partial(call, "chat")
    with watch.time("turn"):
        await chat("submit", draft=text, id=id)
        await chat("wait", id=id)
    turn = inspector.snapshot("chat").last_turn
    verify(inspector.trace("chat", id).turn == turn and turn.status == "completed", "the turn did not complete")
    with watch.time("schedule and cancel"):
        await chat("submit", draft=text, id=f"{id}-later", delay=3600)
        await chat("cancel", id=f"{id}-later")
    for name in READS:
        with watch.time(name):
            found = await (call(None, name, user=USER.id, order="recent") if name == "sessions" else chat(name))
        verify(found, f"{name} gave nothing")
    with suppress(NotImplementedError):
        with watch.time("regenerate"):
            await chat("regenerate", turn_id=turn.id)
            await chat("wait", id=id)
        with watch.time("edit and resend"):
            await chat("submit", draft=text, id=f"{id}-edited", replacing=id)
            await chat("wait", id=f"{id}-edited")
        with watch.time("fork and delete"):
            await chat("fork", new_id=f"{id}-fork")
            await call(f"{id}-fork", "delete")


async def measure(name: str, run: Run) -> Figures:
    figures = {}
    for size, times in SIZES.items():
        store, watch = str(run.folder / f"{size}.db"), Stopwatch()
        await fill(store, run.count(USUAL * times))
        async with INTERFACES[name](store) as call:
            with Inspector(store) as inspector:
                for number in range(run.count(3 if name == "command-line" else 9)):
                    await exercise(call, inspector, f"m{number}", new_text(TEXT_BYTES * times), watch)
        figures |= {f"{size} {name}": value for name, value in watch.medians().items()}
    return figures


BENCHMARK = Benchmark(
    "the same calls through every interface, at a usual size and at ten times that",
    {name: Case(partial(measure, name)) for name in INTERFACES},
    [growth(case, name) for case in INTERFACES for name in EVERYWHERE],
    runs=1,
)
