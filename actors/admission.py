"""Loads sessions no faster than the store keeps up, so that a flood of new ones cannot starve the live ones."""

from collections import OrderedDict
from collections.abc import Callable

from turnkeeper.actors.calls import Call
from turnkeeper.actors.commons import Commons
from turnkeeper.models.errors import Unavailable
from turnkeeper.models.messages.operations import ListCommits

SESSIONS_PER_ROUND = 128


class Admission:
    """A round ends when the store has answered all that was asked of it before. Other calls wait in line."""

    def __init__(self, commons: Commons, deliver: Callable[[Call], None]) -> None:
        self._commons = commons
        self._deliver = deliver
        self._line: OrderedDict[str, list[Call]] = OrderedDict()
        self._room = SESSIONS_PER_ROUND

    def enter(self, call: Call) -> None:
        """Take a call for a session that is not loaded."""
        if self._room:
            self._admit([call])
            return
        limits, waiting = self._commons.env.limits, self._line.get(call.session_id)
        if not call.patient and (
            len(waiting) >= limits.pending_calls if waiting else len(self._line) >= limits.pending_sessions
        ):
            full = "too many calls wait for sessions to load; slow down, or see Limits.pending_sessions"
            self._commons.calls.finish(call, Unavailable(full))
        elif waiting:
            waiting.append(call)
        else:
            self._line[call.session_id] = [call]

    def waits(self, session_id: str) -> bool:
        return session_id in self._line

    def clear(self) -> None:
        self._line.clear()
        self._room = SESSIONS_PER_ROUND

    def _admit(self, calls: list[Call]) -> None:
        for call in calls:
            self._deliver(call)
        self._room -= 1
        if not self._room:
            self._commons.link.submit(ListCommits(()), self._next_round)

    def _next_round(self, _: object) -> None:
        self._room = SESSIONS_PER_ROUND
        while self._line and self._room:
            if calls := [call for call in self._line.popitem(last=False)[1] if not call.done]:
                self._admit(calls)
