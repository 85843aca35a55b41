"""Lists, rewinds and bulk work, in stores and sessions of very different sizes."""

import asyncio
import time
import tracemalloc
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.agents import answer
from benchmarks.gauges import MIB, Stopwatch
from benchmarks.hosts import submitter
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from benchmarks.workload import PATIENCE, SESSIONS, exchange_async, new_text
from turnkeeper import AsyncHost, AsyncSession

FEW, MANY = 100, 100_000
PAGE = 20
SIZES = {"usual": 1, "tenfold": 10}

NewStore = Callable[[Run], str]


def new_file(run: Run) -> str:
    return str(run.folder / f"{uuid.uuid4().hex}.db")


def dialogue(count: int, size: int = 200) -> list[dict[str, str]]:
    return [{"role": ("user", "assistant")[number % 2], "text": new_text(size)} for number in range(count)]


async def add_sessions(host: AsyncHost, count: int) -> None:
    """Every user has two pages of sessions, spread over all ids and times."""
    numbers, users = iter(range(count)), count // (2 * PAGE)

    async def client() -> None:
        for number in numbers:
            await host.session(f"chat-{number}").configure(user=f"user-{number % users}", title=new_text(40))

    await asyncio.gather(*(client() for _ in range(4 * SESSIONS)))


async def pages(new_store: NewStore, run: Run) -> Figures:
    watch = Stopwatch()
    async with AsyncHost(new_store(run), answer) as few, AsyncHost(new_store(run), answer) as many:
        await add_sessions(few, FEW)
        await add_sessions(many, run.count(MANY, FEW))
        for _ in range(run.count(200)):
            for size, host in (("few", few), ("many", many)):
                for order in ("recent", "id"):
                    page = []
                    for _ in range(2):
                        with watch.time(f"{size}: page by {order}"):
                            page = await host.sessions("user-1", order, page[-1] if page else None, PAGE)
                        verify([info.user for info in page] == ["user-1"] * PAGE, "a page was not the user's")
    return watch.medians()


async def rewinds(new_store: NewStore, run: Run) -> Figures:
    watch = Stopwatch()
    async with AsyncHost(new_store(run), answer) as few, AsyncHost(new_store(run), answer) as many:
        await few.session("chat").import_transcript(dialogue(FEW))
        await many.session("chat").import_transcript(dialogue(run.count(MANY, FEW)))
        for _ in range(run.count(100)):
            for size, chat in (("few", few.session("chat")), ("many", many.session("chat"))):
                before, message = await chat.transcript(limit=1), await chat.submit(new_text())
                await chat.wait(message.id, PATIENCE)
                with watch.time(f"{size}: rewind"):
                    await chat.rewind(message.id)
                verify(await chat.transcript(limit=1) == before, "the turn is still there")
    return watch.medians()


async def stalls(new_store: NewStore, run: Run) -> Figures:
    """A stall is the longest that a whole turn of another session takes meanwhile."""
    figures, count, crowd = {}, run.count(MANY, FEW), run.count(SESSIONS)

    async def meanwhile(name: str, work: Awaitable[object]) -> object:
        job, began, longest = asyncio.ensure_future(work), time.perf_counter(), 0.0
        while not job.done():
            start = time.perf_counter()
            await exchange_async(submitter(host), "other")
            longest = max(longest, time.perf_counter() - start)
        figures.update({f"{name}, s": time.perf_counter() - began, f"{name}: stall, ms": longest * 1000})
        return await job

    async with AsyncHost(new_store(run), answer) as host:
        chat = host.session("long")
        await chat.configure(user="ann")
        await meanwhile("import", chat.import_transcript(dialogue(count)))
        await meanwhile("fork", chat.fork("copy"))
        verify(len((await meanwhile("export", host.session("copy").export()))["entries"]) == count, "half a fork")
        await meanwhile("delete", chat.delete())
        verify(await meanwhile("prune", host.prune(user="ann")) == 1, "the fork was not pruned")
        for number in range(crowd):
            await host.session(f"chat-{number}").configure(user="bob")
            await host.session(f"chat-{number}").import_transcript(dialogue(run.count(200), 10_000))
        verify(await meanwhile("prune of many", host.prune(user="bob")) == crowd, "a session was not pruned")
    return figures


async def regenerate_each(chat: AsyncSession, turns: int) -> None:
    """Every turn leaves a stretch of superseded entries of its own."""
    for _ in range(turns):
        message = await chat.submit(new_text())
        again = await chat.regenerate((await chat.wait(message.id, PATIENCE)).turn.id)
        verify((await chat.wait(message.id, PATIENCE)).turn.id == again.id, "the turn was not regenerated")


async def growth(new_store: NewStore, run: Run) -> Figures:
    """A session of 1,000 entries, and 100 turns that are each regenerated. Memory is traced in a second pass."""
    figures = {}

    @contextmanager
    def peak(name: str) -> Iterator[None]:
        tracemalloc.start()
        yield
        figures[f"{name}, MiB"] = tracemalloc.get_traced_memory()[1] / MIB
        tracemalloc.stop()

    watch = Stopwatch()
    for gauge in (watch.time, peak):
        for size, times in SIZES.items():
            async with AsyncHost(new_store(run), answer) as host:
                chat, entries = host.session("chat"), dialogue(run.count(1000, 2) * times)
                with gauge(f"{size} import"):
                    await chat.import_transcript(entries)
                with gauge(f"{size} fork"):
                    await chat.fork("copy")
                with gauge(f"{size} export"):
                    exported = await host.session("copy").export()
                verify(len(exported["entries"]) == len(entries), "the export is not whole")
                with gauge(f"{size} regenerations"):
                    await regenerate_each(host.session("revised"), run.count(100) * times)
    return figures | watch.medians()


def _targets() -> Iterator[Target]:
    for case, name in (("pages", "page by recent"), ("pages", "page by id"), ("rewinds", "rewind")):
        many, few = (figure(case, f"{size}: {name}, ms") for size in ("many", "few"))
        yield Target(f"{name}: among 100,000 / among 100", ratio(many, few), at_most=2)
    for name in ("import", "fork", "export", "delete", "prune", "prune of many"):
        yield Target(f"{name}: stall of another session, ms", figure("stalls", f"{name}: stall, ms"), at_most=250)
    for name in ("import", "fork", "export", "regenerations"):
        for unit in ("ms", "MiB"):
            usual, tenfold = (figure("growth", f"{size} {name}, {unit}") for size in SIZES)
            yield Target(f"{name}, {unit}: tenfold / usual", ratio(tenfold, usual), at_most=12)  # room for noise


def cases(new_store: NewStore) -> dict[str, Case]:
    return {each.__name__: Case(partial(each, new_store)) for each in (pages, rewinds, stalls, growth)}


BENCHMARK = Benchmark(
    "a user's page, a rewind and bulk work, with 100,000 sessions or entries and with few",
    cases(new_file),
    list(_targets()),
    runs=1,
)
