"""The agents that several benchmarks share, or that a sidecar imports."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from benchmarks.workload import reply_to
from turnkeeper import Turn, TurnStopped

DELTA = "token "


async def answer(turn: Turn) -> None:
    for message in await turn.take():
        turn.emit(reply_to(message.text))


async def stream(turn: Turn) -> None:
    """For the message `COUNT BURST`, emits that many deltas, in bursts as from a socket, and waits to be stopped."""
    (message,) = await turn.take()
    count, burst = map(int, message.text.split())
    for number in range(1, count + 1):
        turn.emit(DELTA)
        if number % burst == 0:
            await asyncio.sleep(0)
    await turn.stopped()


async def await_steering(turn: Turn, report: Callable[[tuple[float, str]], None]) -> None:
    """Reports when it woke and what it then took, beginning with its opening message."""
    with suppress(TurnStopped):
        while True:
            woke = time.monotonic()
            for message in await turn.take():
                report((woke, message.id))
            await turn.steered()
