"""The entries that a session has gained since its agent last read the history, so that reading it needs no query."""

from dataclasses import dataclass, field

from turnkeeper.models.checks import size_of
from turnkeeper.models.messages.protocol import HistoryPage, HistorySince
from turnkeeper.models.records import Entry
from turnkeeper.models.rows import EntryRow, MessageRow, Row
from turnkeeper.models.rules import State

MAX_ENTRIES = 64
MAX_BYTES = 256 * 1024


@dataclass(slots=True, eq=False)
class NewEntries:
    """It keeps none until an agent has asked, and gives up on one that stops asking."""

    _after: int | None = None  # the place that `_entries` follow
    _entries: list[Entry] = field(default_factory=list)
    _bytes: int = 0

    def add(self, after: State, rows: list[Row]) -> None:
        if self._after is None:
            return
        complete = True
        for row in rows:
            if type(row) is EntryRow:
                taken = after.inputs.get(row.id) if row.role == "user" else None
                self._entries.append(entry := row.entry(after.session, after.message(taken) if taken else None))
                self._bytes += size_of(entry)
                complete &= row.role != "user" or taken is not None
            elif type(row) is MessageRow and row.reason == "missed":  # which leaves the history until it is taken again
                complete = False
        if not complete or len(self._entries) > MAX_ENTRIES or self._bytes > MAX_BYTES:
            self.forget()

    def forget(self) -> None:
        self._after, self._entries, self._bytes = None, [], 0

    def page(self, state: State, call: HistorySince) -> HistoryPage | None:
        """The answer, if it is all here. Either way, the agent will then have all that is stored now."""
        session, after, entries, size = state.session, self._after, self._entries, self._bytes
        self._after, self._entries, self._bytes = session.entry_count, [], 0
        if call.place == session.entry_count:
            entries, size = [], 0
        elif call.place != after or call.place + len(entries) != session.entry_count:
            return None
        version = session.history_version
        return HistoryPage(entries, version, session.entry_count, size) if call.version == version else None
