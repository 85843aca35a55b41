"""The host's slots for running turns, given out in the order that sessions asked."""

from collections import OrderedDict
from collections.abc import Callable


class Capacity:
    def __init__(self, limit: int, wake: Callable[[str], None]) -> None:
        self._limit = limit
        self._wake = wake
        self._running: set[str] = set()
        self._promised: set[str] = set()
        self._line: OrderedDict[str, None] = OrderedDict()

    def admits(self, session_id: str) -> bool:
        """Whether the session may start a turn now. One that just ended a turn goes behind those that wait."""
        if session_id in self._promised:
            return True
        others = len(self._running) - (session_id in self._running) + len(self._promised)
        return not self._line and others < self._limit

    def note(self, session_id: str, *, running: bool = False, waiting: bool = False) -> None:
        if running:
            self._running.add(session_id)
        else:
            self._running.discard(session_id)
        if not waiting:
            self._promised.discard(session_id)
            self._line.pop(session_id, None)
        elif session_id not in self._promised:
            self._line[session_id] = None
        while self._line and len(self._running) + len(self._promised) < self._limit:
            first, _ = self._line.popitem(last=False)
            self._promised.add(first)
            self._wake(first)
