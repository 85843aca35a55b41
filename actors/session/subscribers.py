"""What one session shows to those who watch it. It costs the same for any number of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from turnkeeper.actors.feed import Feed, Published
from turnkeeper.models.errors import TurnkeeperError
from turnkeeper.models.json_values import same_json
from turnkeeper.models.messages.operations import Loaded, ReadTranscript
from turnkeeper.models.messages.protocol import Emit
from turnkeeper.models.records import Entry, Part, SessionInfo
from turnkeeper.models.rows import Row, SessionRow
from turnkeeper.models.rules import State, views
from turnkeeper.models.snapshot import PAGE, PAGE_BYTES, Snapshot


class View:
    """The answer to `Watch`: where to read on, and unless that replays from a cursor, the session at that point."""

    def __init__(self, feed: Feed, position: int, snapshot: Snapshot | None) -> None:
        self.feed, self.position, self.snapshot = feed, position, snapshot

    @cached_property
    def event(self) -> Published:
        return Published("snapshot", self.snapshot)


@dataclass(slots=True, eq=False)
class Subscribers:
    _host_feed: Feed
    _announced: bool = False
    _feed: Feed | None = None  # no events are made until someone has a cursor
    # Kept for a moment, for a crowd that comes at once.
    _entries: tuple[Entry, ...] | None = None
    _view: View | None = None

    @property
    def present(self) -> bool:
        return bool(self._feed and self._feed.readers)

    @property
    def ever_present(self) -> bool:
        """Whether anybody has been given a cursor."""
        return self._feed is not None

    def missing_entries(self, state: State, after: str | None) -> ReadTranscript | None:
        """What to read and pass to `keep_entries` before asking for a `view`."""
        session = state.session
        if self._entries is None and session.entry_count and self._locate(after) is None:
            return ReadTranscript(session.id, session.entry_count + 1, PAGE, PAGE_BYTES)
        return None

    def keep_entries(self, entries: list[Entry]) -> None:
        self._entries = tuple(entries)

    def forget_snapshot(self) -> None:
        self._entries = self._view = None

    def view(self, state: State, streamed: list[Emit], after: str | None) -> View:
        feed = self._feed = self._feed or Feed()
        if (position := self._locate(after)) is not None:
            return View(feed, position, None)
        if self._view is None or self._view.position != feed.position:
            snapshot = views.snapshot(state, streamed, feed.cursor(feed.position))
            self._view = View(feed, feed.position, replace(snapshot, entries=self._entries or ()))
        return self._view

    def show_pieces(self, pieces: Iterable[Emit]) -> None:
        if self._feed:
            for piece in pieces:
                if piece.kind == "text":
                    self._feed.publish("delta", {"text": piece.text})
                else:
                    self._feed.publish("part", Part(piece.kind, piece.call_id, piece.text))

    def show_fault(self, fault: TurnkeeperError) -> None:
        if self._feed:
            self._feed.publish("fault", fault.to_dict())

    def show(self, before: State, after: State, rows: list[Row]) -> None:
        """Publish a step that is stored."""
        if self._feed:
            if after.session.entry_count != before.session.entry_count:
                self._entries = None
            for kind, data in views.events(before, after, rows):
                self._feed.publish(kind, data)
        self.announce(before.session, after.session)

    def catch_up(self, before: State, after: State, loaded: Loaded) -> None:
        """As `show`, for what other hosts have stored."""
        if not loaded.whole:
            self.dismiss()
        self.show(before, after, views.changed_rows(before, loaded))

    def announce(self, before: SessionRow | None, after: SessionRow) -> None:
        """Tell the host's subscribers. `before` is `None` if another host changed a session that was not loaded."""
        if not self._host_feed.readers:
            return
        if before and before.created_at and before.key != after.key and after.created_at:
            self._host_feed.publish("deleted", before.info())  # another host has used its id again
        if after.created_at:
            info = after.info()
            if before is None or _differs(before.info(), info):
                self._host_feed.publish("session", info)
                self._announced = True
        elif before.created_at if before else not after.filling:
            self._host_feed.publish("deleted", (before or after).info())
            self._announced = True

    def announce_unless_known(self, session: SessionRow) -> None:
        """Another host's change may have been read, for some other call, before the notice of it came."""
        if not self._announced:
            self.announce(None, session)

    def dismiss(self, fault: TurnkeeperError | None = None) -> None:
        """End the feed, so that its readers come back for a fresh snapshot."""
        if fault:
            self.show_fault(fault)
        if self._feed:
            self._feed.retire()
        self._feed = self._entries = self._view = None

    def _locate(self, cursor: str | None) -> int | None:
        return self._feed.locate(cursor) if self._feed and cursor else None


def _differs(old: SessionInfo, new: SessionInfo) -> bool:
    return replace(old, updated_at=new.updated_at) != new or not same_json(old.metadata, new.metadata)
