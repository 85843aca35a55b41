"""Those who wait on one session or watch it."""

from typing import NamedTuple

from turnkeeper.actors.calls import Call
from turnkeeper.actors.commons import Commons
from turnkeeper.actors.feed import Feed
from turnkeeper.models.errors import NotFound, TurnkeeperError, TurnStopped
from turnkeeper.models.messages.operations import Loaded
from turnkeeper.models.records import Result
from turnkeeper.models.rows import RequestRow, Row
from turnkeeper.models.rules import Pending, State, views
from turnkeeper.models.rules.queue import stalled
from turnkeeper.models.rules.requests import outcome_for_agent
from turnkeeper.models.snapshot import EventKind, Snapshot

# A client often asks for a result just after it came, so a few small ones are kept.
RECENT_RESULTS = 16
RECENT_RESULT_CHARS = 2048


class View(NamedTuple):
    """The answer to `Watch`. The snapshot lacks its entries, which end at `places`."""

    snapshot: Snapshot
    places: int
    feed: Feed
    position: int


class Audience:
    def __init__(self, commons: Commons) -> None:
        self._commons = commons
        self._feed: Feed | None = None  # no events are made until someone has a cursor
        self._on_message: dict[str, dict[Call, None]] = {}
        self._on_request: dict[str, dict[Call, None]] = {}
        self.recent: dict[str, Result] = {}

    @property
    def watched(self) -> bool:
        return bool(self._feed and self._feed.readers)

    @property
    def waiting(self) -> bool:
        return any(self._on_message.values())

    def view(self, state: State, streamed: list[str]) -> View:
        feed = self._feed = self._feed or Feed()
        snapshot = views.snapshot(state, streamed, feed.cursor(feed.position))
        return View(snapshot, state.session.places, feed, feed.position)

    def park(self, call: Call, pending: Pending) -> None:
        parked = self._on_message if pending.on == "message" else self._on_request
        self._commons.calls.park(call, parked.setdefault(pending.id, {}))

    def unpark_waits(self) -> list[Call]:
        """The `wait` calls, which are then the session's to decide again."""
        calls = [call for parked in self._on_message.values() for call in parked]
        self._on_message.clear()
        for call in calls:
            call.parked_in = None
        return calls

    def publish(self, kind: EventKind, data: object) -> None:
        if self._feed:
            self._feed.publish(kind, data)

    def show(self, before: State, after: State, rows: list[Row], results: tuple[Result, ...]) -> None:
        """Tell everyone of a step that is stored."""
        if self._feed:
            for kind, data in views.events(before, after, rows):
                self._feed.publish(kind, data)
        host_feed = self._commons.host_feed
        if host_feed.readers and (info := after.session.info()) != before.session.info():
            host_feed.publish("session", info)
        for result in results:
            self._deliver(result)
        if self._on_request:
            for row in rows:
                if isinstance(row, RequestRow) and row.request.state != "open":
                    self._answer(self._on_request, row.id, outcome_for_agent(row.request))

    def catch_up(self, before: State, after: State, loaded: Loaded) -> None:
        """Tell everyone of what other hosts have stored."""
        if not loaded.whole:
            self.recent.clear()
            self.dismiss()
        self.show(before, after, views.changed_rows(before, loaded), ())
        for id in [id for id in self._on_message if after.live(id) is None]:
            self._answer(self._on_message, id, None)  # the caller reads its result from the store
        for id in [id for id in self._on_request if id not in after.requests]:
            self._answer(self._on_request, id, TurnStopped("this turn is over; return from the agent"))

    def fail_if_stalled(self, state: State) -> None:
        if self._on_message and stalled(state.session, self._commons.env):
            for id in list(self._on_message):
                self._answer(self._on_message, id, stalled(state.session, self._commons.env))

    def erase(self, session_id: str) -> None:
        for parked, error in ((self._on_message, NotFound), (self._on_request, TurnStopped)):
            for id in list(parked):
                self._answer(parked, id, error(f"session {session_id!r} was deleted"))
        self.recent.clear()
        self.dismiss()

    def dismiss(self, fault: TurnkeeperError | None = None) -> None:
        """End the feed, so that its readers come back for a fresh snapshot."""
        if fault:
            self.publish("fault", fault.to_dict())
        if self._feed:
            self._feed.retire()
            self._feed = None

    def _deliver(self, result: Result) -> None:
        # Only a completed turn's result is final: any other may be retried.
        keep = result.turn is not None and result.turn.status == "completed" and _is_small(result)
        for message in result.messages:
            if message.id in self._on_message:
                self._answer(self._on_message, message.id, result)
            if keep:
                self.recent[message.id] = result
                if len(self.recent) > RECENT_RESULTS:
                    del self.recent[next(iter(self.recent))]

    def _answer(self, parked: dict[str, dict[Call, None]], id: str, outcome: object) -> None:
        for call in list(parked.pop(id, ())):
            self._commons.calls.finish(call, outcome)


def _is_small(result: Result) -> bool:
    chars = len(result.reply or "")
    for message in result.messages:
        if message.draft.attachments or message.draft.metadata:
            return False
        chars += len(message.text)
    return chars <= RECENT_RESULT_CHARS
