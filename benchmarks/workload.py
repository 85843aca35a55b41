"""The work that Turnkeeper and every peer are given.

A contender is a context manager that yields `submit(session, text)`. That stores the message and returns a
function which waits for the reply. Its handler answers with `reply_to(text)`, so a client can tell that
its own message was handled, and when. Both functions are `async` for a contender that lives on an event loop.
"""

import asyncio
import itertools
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import NamedTuple

from benchmarks.suite import Run, verify

SESSIONS = 64
BATCH = 8
MESSAGE_BYTES = 200
SERIAL_DIGITS = 12
PATIENCE = 120.0
IDLE_GAP = 0.005

Submit = Callable[[str, str], Callable[[], str]]
AsyncSubmit = Callable[[str, str], Awaitable[Callable[[], Awaitable[str]]]]
Contender = Callable[[Run], AbstractContextManager[Submit] | AbstractAsyncContextManager[AsyncSubmit]]

_serials = itertools.count()


class Tally(NamedTuple):
    turns: int
    seconds: float

    @property
    def rate(self) -> float:
        return self.turns / self.seconds


def new_text(size: int = MESSAGE_BYTES) -> str:
    return f"{next(_serials):0{SERIAL_DIGITS}}".ljust(size, "x")


def reply_to(text: str) -> str:
    return f"{text[:SERIAL_DIGITS]} {time.monotonic()}"  # one clock for all of a machine's processes


def handled_at(text: str, reply: str | None) -> float:
    serial, _, moment = (reply or "").partition(" ")
    verify(serial == text[:SERIAL_DIGITS], f"message {text[:SERIAL_DIGITS]} got the reply {reply!r}")
    return float(moment)


def session_ids(count: int, prefix: str = "chat") -> list[str]:
    return [f"{prefix}-{number}" for number in range(count)]


def client_sessions(run: Run) -> list[str]:
    """All 64, except at the tiny scale of a test."""
    return session_ids(min(SESSIONS, run.count(10 * SESSIONS)))


def exchange(submit: Submit, session: str, batch: int = 1) -> float:
    """Submit `batch` messages, wait for them all, and return when the last one reached the handler."""
    sent = [(text, submit(session, text)) for text in [new_text() for _ in range(batch)]]
    return max([handled_at(text, wait()) for text, wait in sent])


async def exchange_async(submit: AsyncSubmit, session: str, batch: int = 1) -> float:
    sent = [(text, await submit(session, text)) for text in [new_text() for _ in range(batch)]]
    return max([handled_at(text, await wait()) for text, wait in sent])


def saturate(submit: Submit, sessions: Sequence[str], seconds: float) -> Tally:
    """A thread for each session exchanges batches for `seconds`. The clock runs until the last batch is answered."""
    start = threading.Barrier(len(sessions) + 1)

    def client(session: str) -> int:
        start.wait()
        turns = 0
        while not turns or time.monotonic() < began + seconds:
            exchange(submit, session, BATCH)
            turns += BATCH
        return turns

    with ThreadPoolExecutor(len(sessions)) as pool:
        counts = pool.map(client, sessions)
        began = time.monotonic()
        start.wait()
        return Tally(sum(counts), time.monotonic() - began)


async def saturate_async(submit: AsyncSubmit, sessions: Sequence[str], seconds: float, batch: int = BATCH) -> Tally:
    began = time.monotonic()

    async def client(session: str) -> int:
        turns = 0
        while not turns or time.monotonic() < began + seconds:
            await exchange_async(submit, session, batch)
            turns += batch
        return turns

    return Tally(sum(await asyncio.gather(*map(client, sessions))), time.monotonic() - began)


def throughput(contender: Contender, run: Run) -> Tally:
    """The clock starts after one turn in each session."""
    sessions, seconds = client_sessions(run), run.seconds(2)
    opened = contender(run)

    async def on_loop() -> Tally:
        async with opened as submit:
            await asyncio.gather(*(exchange_async(submit, session) for session in sessions))
            return await saturate_async(submit, sessions, seconds)

    if isinstance(opened, AbstractAsyncContextManager):
        return asyncio.run(on_loop())
    with opened as submit:
        for wait in [submit(session, new_text()) for session in sessions]:
            wait()
        return saturate(submit, sessions, seconds)


def idle_latencies(contender: Contender, run: Run) -> list[float]:
    """From the call of `submit` until the handler has the message, with nothing else going on.

    The sessions take turns, so no history grows long. The pauses vary, so no poller falls into step with them.
    """
    sessions = session_ids(run.count(16))
    visits = [(session, IDLE_GAP * (1 + step * 0.618 % 1)) for step, session in enumerate(sessions * 11)]
    latencies = []
    opened = contender(run)

    async def on_loop() -> None:
        async with opened as submit:
            for session, pause in visits:
                await asyncio.sleep(pause)
                began = time.monotonic()
                latencies.append(await exchange_async(submit, session) - began)

    if isinstance(opened, AbstractAsyncContextManager):
        asyncio.run(on_loop())
    else:
        with opened as submit:
            for session, pause in visits:
                time.sleep(pause)
                began = time.monotonic()
                latencies.append(exchange(submit, session) - began)
    return latencies[len(sessions) :]
