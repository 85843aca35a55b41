"""Remembers whose rows somebody else has locked, so that trying them again costs other sessions next to nothing."""

import time

# Long enough for another host's commit, and spent only until a lock is found to outlast it.
LOCK_WAIT = 0.05
SHORTEST_WAIT = 0.001
WARY_FOR = 1.0
REST_FACTOR = 10
FORGET_AFTER = 10.0


class Contention:
    """A locked session row is skipped, at no cost to its batch. Any other locked row fails the batch's
    transaction, so its session is set aside and tried alone, for a bounded share of the writer's time."""

    def __init__(self) -> None:
        self._wary_until = 0.0
        self.aside: dict[str, float] = {}
        """When each session that is set aside may be tried again."""

    @property
    def wary(self) -> bool:
        """Whether a lock was met so lately that a write should wait for none."""
        return time.monotonic() < self._wary_until

    @property
    def patience(self) -> float:
        return SHORTEST_WAIT if self.wary else LOCK_WAIT

    def met_lock(self) -> None:
        self._wary_until = time.monotonic() + WARY_FOR

    def set_aside(self, session_id: str, cost: float) -> None:
        """`cost` is how long the try took that has just failed."""
        now = time.monotonic()
        self.aside = {id: due for id, due in self.aside.items() if id != session_id and now < due + FORGET_AFTER}
        self.aside[session_id] = now + cost * REST_FACTOR * (len(self.aside) + 1)

    def freed(self, session_id: str) -> None:
        """One transaction often holds the locks of many sessions, so the others are worth a try now."""
        now = time.monotonic()
        self.aside = {id: min(due, now) for id, due in self.aside.items() if id != session_id}
