"""Finds the sessions that others have changed, for the readers of a host's events, without any notification."""

from collections.abc import Iterator

from turnkeeper.models.messages.notices import Committed
from turnkeeper.models.messages.operations import ListActive

# How long a session counts as active. It covers a slow commit, and clocks that differ.
ACTIVE_FOR = 10.0
MAX_ACTIVE = 1000


class Changes:
    """Compares each list of the active sessions with the one before. A session at rest costs nothing."""

    def __init__(self) -> None:
        self._watched_since: float | None = None
        self._asked_at = self._answered_for = 0.0
        self._commits: dict[str, str] | None = None
        self._active: set[str] = set()

    def question(self, watched_since: float, now: float) -> ListActive:
        if watched_since != self._watched_since:
            self._watched_since = self._answered_for = watched_since
            self._commits, self._active = None, set()
        self._asked_at = now
        return ListActive(self._answered_for - ACTIVE_FOR, MAX_ACTIVE, tuple(self._active))

    def news(self, question: ListActive, found: dict[str, tuple[str, float, bool]]) -> Iterator[Committed]:
        before, watched_since = self._commits, self._watched_since or 0
        self._answered_for = self._asked_at
        self._commits = {id: commit_id for id, (commit_id, _, _) in found.items()}
        self._active = {id for id, (_, _, active) in found.items() if active}
        for id, (commit_id, updated_at, _) in found.items():
            if updated_at >= watched_since if before is None else before.get(id) != commit_id:
                yield Committed(id, commit_id)
        yield from (Committed(id, "") for id in question.also if id not in found)
