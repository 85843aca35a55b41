import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.agents import answer
from benchmarks.gauges import Stopwatch
from benchmarks.hosts import submitter
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from benchmarks.workload import PATIENCE, SESSIONS, exchange_async, new_text, session_ids
from turnkeeper import AsyncHost, Host, Turn

LARGE = 100_000
ENTRIES_A_TURN = 10
FEW_ENTRIES = 200
"""Enough to fill a page, so that both sizes return as much."""


async def use_tools(turn: Turn) -> None:
    await answer(turn)
    for step in range((ENTRIES_A_TURN - 2) // 2):
        for role in ("tool_call", "tool_result"):
            await turn.record(role, new_text(), call_id=f"{turn.id}-{step}")


async def fill_with_sessions(path: Path, count: int) -> None:
    ids = iter(session_ids(count))

    async def client() -> None:
        for id in ids:
            await exchange_async(submitter(host), id)

    async with AsyncHost(path, answer) as host:
        await asyncio.gather(*(client() for _ in range(4 * SESSIONS)))


async def fill_with_entries(path: Path, count: int) -> None:
    async with AsyncHost(path, use_tools) as host:
        for _ in range(count // ENTRIES_A_TURN):
            await exchange_async(submitter(host), "long")


def stores(run: Run) -> dict[str, partial]:
    return {
        "many-entries": partial(fill_with_entries, count=run.count(LARGE, FEW_ENTRIES)),
        "many-sessions": partial(fill_with_sessions, count=run.count(LARGE)),
        "few-entries": partial(fill_with_entries, count=FEW_ENTRIES),
        "few-sessions": partial(fill_with_sessions, count=1),
    }


def build(fill: partial, path: Path) -> None:
    asyncio.run(fill(path))


@contextmanager
def prepare(run: Run) -> Iterator[str]:
    """The stores are built by real turns, once, and in memory where the system offers that."""
    print("flat: building the stores", file=sys.stderr)
    memory = "/dev/shm" if os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2**31 else run.folder
    with tempfile.TemporaryDirectory(dir=memory) as folder:
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:
            list(pool.map(build, stores(run).values(), [Path(folder, name) for name in stores(run)]))
        yield folder


def fresh_copy(name: str, run: Run) -> None:
    shutil.copy(Path(run.prepared, name), run.store)
    with open(run.store, "r+b") as file:
        os.fsync(file.fileno())  # or the first commit would pay for the copy


def measure_opening(name: str, run: Run) -> Figures:
    fresh_copy(name, run)
    watch = Stopwatch()
    last = session_ids(stores(run)[name].keywords["count"])[-1]
    for _ in range(run.count(15)):
        with watch.time("open"):
            host = Host(run.store, answer)
        with host:
            verify(host.session(last).snapshot().last_turn.status == "completed", "the store is not full")
    return watch.medians()


def measure_session(name: str, run: Run) -> Figures:
    fresh_copy(name, run)
    watch = Stopwatch()
    with Host(run.store, answer) as host:
        middle = host.session("long").transcript(limit=stores(run)[name].keywords["count"] // 2)[0].id
    for _ in range(run.count(10)):
        with Host(run.store, answer) as host:
            chat = host.session("long")
            with watch.time("first snapshot after opening"):
                chat.snapshot()
            for _ in range(10):
                with watch.time("submit"):
                    message = chat.submit(new_text())
                reply = chat.wait(message.id, PATIENCE).reply
                with watch.time("snapshot"):
                    snapshot = chat.snapshot()
                with watch.time("newest page"):
                    newest = chat.transcript()
                with watch.time("middle page"):
                    older = chat.transcript(before=middle)
                verify(snapshot.entries[-1].text == newest[-1].text == reply, "a read missed the newest entry")
                verify(len(newest) == len(older) == 100, "a page was not full")
    return watch.medians()


def at_most_double(kind: str, name: str) -> Target:
    large, small = (figure(f"{size}-{kind}", f"{name}, ms") for size in ("many", "few"))
    return Target(f"{name}: 100,000 {kind} / few", ratio(large, small), at_most=2)


BENCHMARK = Benchmark(
    "a store of 100,000 finished sessions and a session of 100,000 entries, beside nearly empty ones",
    {name: Case(partial(measure_opening, name)) for name in ("few-sessions", "many-sessions")}
    | {name: Case(partial(measure_session, name)) for name in ("few-entries", "many-entries")},
    [
        at_most_double("sessions", "open"),
        *(
            at_most_double("entries", name)
            for name in ("first snapshot after opening", "submit", "snapshot", "newest page", "middle page")
        ),
    ],
    runs=2,
    prepare=prepare,
)
