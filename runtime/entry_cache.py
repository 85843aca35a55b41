"""The histories that agents have read, kept between turns so that each read costs only what is new."""

from collections import OrderedDict

from turnkeeper.models.messages.protocol import HistoryPage
from turnkeeper.models.records import Entry


class KnownHistory:
    """A session's history up to `place`. It holds for as long as the session's `version` is the same."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.version = ""
        self.place = self.size = 0


class EntryCache:
    """Used on the agents' loop. Past `budget` bytes, those that were read longest ago are dropped."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._known: OrderedDict[str, KnownHistory] = OrderedDict()
        self._size = 0

    def take(self, session_id: str) -> KnownHistory:
        """It is the caller's alone until `keep`, so a read that is cancelled or concurrent harms no other."""
        known = self._known.pop(session_id, None) or KnownHistory()
        self._size -= known.size
        return known

    def keep(self, session_id: str, known: KnownHistory) -> None:
        self.take(session_id)
        self._known[session_id] = known
        self._size += known.size
        while self._size > self._budget:
            self._size -= self._known.popitem(last=False)[1].size


def extended(known: KnownHistory, page: HistoryPage) -> KnownHistory:
    if page.version != known.version:
        known = KnownHistory()
    known.entries += page.entries
    known.version, known.place, known.size = page.version, page.place, known.size + page.size + 1024 * (not known.size)
    return known
