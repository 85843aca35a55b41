"""The agents that a sidecar can import."""

from benchmarks.workload import reply_to
from turnkeeper import Turn


async def answer(turn: Turn) -> None:
    for message in await turn.take():
        turn.emit(reply_to(message.text))
