"""The calls that wait for a message's result, or for the answer to a request."""

from dataclasses import dataclass, field

from turnkeeper.actors.mail import Call
from turnkeeper.models.errors import NotFound, TurnStopped, turn_over
from turnkeeper.models.messages.operations import Loaded
from turnkeeper.models.records import Answer, Approval, Result
from turnkeeper.models.rows import RequestRow, Row, SessionRow
from turnkeeper.models.rules import Environment, Pending, State, views
from turnkeeper.models.rules.queue import stalled
from turnkeeper.models.rules.requests import outcome_for_agent

# A client often asks for a result just after it came, so a few small ones are kept.
RECENT_RESULTS = 16
RECENT_RESULT_CHARS = 2048

_Parked = dict[str, dict[Call, None]]


@dataclass(slots=True, eq=False)
class Waiters:
    _on_message: _Parked = field(default_factory=dict)
    _on_request: _Parked = field(default_factory=dict)
    _on_erased: _Parked = field(default_factory=dict)
    _recent: dict[str, Result] = field(default_factory=dict)
    settled: list[tuple[Call, Approval | list[Answer] | None]] = field(default_factory=list)
    """Answers that the agent has not been given yet."""

    def recent(self, message_id: str) -> Result | None:
        return self._recent.get(message_id)

    def park(self, call: Call, pending: Pending) -> None:
        on = pending.on
        parked = self._on_message if on == "message" else self._on_request if on == "request" else self._on_erased
        call.park(parked.setdefault(pending.id, {}))

    def unpark_waits(self) -> list[Call]:
        """The `wait` calls, which are then the session's to decide again."""
        calls = [call for parked in self._on_message.values() for call in parked]
        for call in calls:
            call.park(None)
        return calls

    def show(self, before: State, after: State, rows: list[Row], results: tuple[Result, ...]) -> None:
        """Answer those for whom a stored step is what they waited for."""
        if after.turn and after.turn.retry_of:
            self._recent.clear()
        for result in results:
            # Any other turn may be retried, which need not change the past.
            keep = result.turn is not None and result.turn.status == "completed" and _is_small(result)
            for message in result.messages:
                if message.id in self._on_message:
                    _answer(self._on_message, message.id, result)
                if keep:
                    self._recent[message.id] = result
                    if len(self._recent) > RECENT_RESULTS:
                        del self._recent[next(iter(self._recent))]
        if self._on_request:
            for row in rows:
                if isinstance(row, RequestRow) and row.request.state != "open":
                    outcome = outcome_for_agent(before, row)
                    self.settled += [(call, outcome) for call in self._on_request.pop(row.id, ())]

    def forget(self, old: SessionRow, new: SessionRow) -> None:
        """The session was rewound, filled or deleted."""
        self._recent.clear()
        if old.created_at and not new.created_at:
            self._fail_all(new.id)
        if not new.erasing:
            _answer(self._on_erased, "", True)

    def release(self) -> list[Call]:
        """Give the agent the answers that have come. Returns the calls that must ask the rules for theirs."""
        settled, self.settled = self.settled, []
        for call, outcome in settled:
            call.park(None)
            if outcome is not None:
                call.answer(outcome)
        return [call for call, _ in settled if not call.done]

    def catch_up(self, before: State, after: State, loaded: Loaded) -> None:
        """As `show`, for what other hosts have stored."""
        if not loaded.whole:
            self._recent.clear()
        self.show(before, after, views.changed_rows(before, loaded), ())
        for id in [id for id in self._on_message if after.live(id) is None]:
            _answer(self._on_message, id, None)  # the caller reads its result from the store
        for id in [id for id in self._on_request if id not in after.requests]:
            _answer(self._on_request, id, turn_over())

    def fail_if_stalled(self, state: State, env: Environment) -> None:
        if self._on_message and stalled(state.session, env):
            for id in list(self._on_message):
                _answer(self._on_message, id, stalled(state.session, env))

    def _fail_all(self, session_id: str) -> None:
        for parked, error in ((self._on_message, NotFound), (self._on_request, TurnStopped)):
            for id in list(parked):
                _answer(parked, id, error(f"session {session_id!r} was deleted"))


def _answer(parked: _Parked, id: str, outcome: object) -> None:
    for call in list(parked.pop(id, ())):
        call.answer(outcome)


def _is_small(result: Result) -> bool:
    chars = sum(map(len, result.texts))
    for message in result.messages:
        if message.draft.attachments or message.draft.metadata:
            return False
        chars += len(message.text)
    return chars <= RECENT_RESULT_CHARS
