"""Hands replies from a peer's workers to its clients."""

from collections.abc import Callable
from functools import partial
from queue import SimpleQueue

from benchmarks.workload import PATIENCE


class Replies:
    def __init__(self) -> None:
        self._expected: dict[str, SimpleQueue[str]] = {}

    def expect(self, text: str) -> Callable[[], str]:
        box = self._expected[text] = SimpleQueue()
        return partial(box.get, timeout=PATIENCE)

    def deliver(self, text: str, reply: str) -> None:
        self._expected.pop(text).put(reply)
