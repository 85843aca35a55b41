"""Loads sessions no faster than the store keeps up, so that a flood of new ones cannot starve the live ones."""

from collections import OrderedDict
from collections.abc import Callable

from turnkeeper.actors.mail import Call
from turnkeeper.models.errors import Unavailable
from turnkeeper.models.limits import Limits

SESSIONS_PER_ROUND = 128


class LoadThrottle:
    """Admits a round of sessions, calls `end_round`, and keeps other calls in line until `next_round`."""

    def __init__(self, limits: Limits, deliver: Callable[[str, Call], None], end_round: Callable[[], None]) -> None:
        self._limits = limits
        self._deliver = deliver
        self._end_round = end_round
        self.line: OrderedDict[str, list[Call]] = OrderedDict()
        self._room = SESSIONS_PER_ROUND

    def enter(self, session_id: str, call: Call) -> None:
        """Take a call for a session that is not loaded."""
        limits, waiting = self._limits, self.line.get(session_id)
        if self._room:
            self._admit(session_id, [call])
        elif call.expires and (
            len(waiting) >= limits.pending_calls if waiting else len(self.line) >= limits.pending_sessions
        ):
            full = "too many calls wait for sessions to load; slow down, or see Limits.pending_sessions"
            call.answer(Unavailable(full))
        else:
            self.line.setdefault(session_id, []).append(call)

    def next_round(self) -> None:
        self._room = SESSIONS_PER_ROUND
        while self.line and self._room:
            session_id, waiting = self.line.popitem(last=False)
            if calls := [call for call in waiting if not call.done]:
                self._admit(session_id, calls)

    def _admit(self, session_id: str, calls: list[Call]) -> None:
        for call in calls:
            self._deliver(session_id, call)
        self._room -= 1
        if not self._room:
            self._end_round()
