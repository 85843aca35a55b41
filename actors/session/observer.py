"""Tells those who monitor the host what a session does: `status()`, the log, spans and metrics."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from turnkeeper.actors.status import StatusBoard
from turnkeeper.models.log import log_warning
from turnkeeper.models.rows import MessageRow, Row, SessionRow, TurnRow
from turnkeeper.models.rules import State
from turnkeeper.runtime import telemetry

if TYPE_CHECKING:
    from opentelemetry.trace import Link, Span, Tracer

TROUBLED = ("failing", "backoff")


@dataclass(slots=True, eq=False)
class Observer:
    _id: str
    _board: StatusBoard
    _span: "Span | None" = None
    _run: str | None = None
    _trouble: str | None = None
    _linked: set[str] = field(default_factory=set)
    _fell_due: dict[str, float] = field(default_factory=dict)

    @property
    def troubled(self) -> bool:
        return self._trouble is not None

    def follow(self, state: State) -> None:
        """Each new state."""
        if (state.session.hold or self._trouble) and state.session.hold != self._trouble:
            self._note(state.session.hold if state.session.hold in TROUBLED else None)
        if self._span and state.running(self._run):
            for link in self._new_links(state):
                self._span.add_link(link.context, link.attributes)

    def span_of(self, state: State, running: TurnRow | None) -> "Span | None":
        """That of the turn that now runs on this host. Each start has its own, and the last one's ends."""
        if (run := running.run if running else None) != self._run:
            if self._span:
                self._end_span(state)
            self._run = run
            if running and (tracer := telemetry.tracer()):
                self._span = self._start_span(tracer, state, running)
        return self._span

    def count(self, before: State, after: State, rows: list[Row], now: float) -> None:
        """Each step that this host has stored."""
        old, new = before.session, after.session
        if new.hold == "failing" and old.hold != "failing":
            log_warning(f"session {self._id!r} is held as 'failing'", session_id=self._id)
        if (meters := telemetry.instruments()) is None:
            return
        copied = new.filling or new.imported != old.imported  # a fork or an import runs nothing
        for row in () if copied else rows:
            if isinstance(row, MessageRow) and row.due_at is None:
                if row.id in before.scheduled:
                    self._fell_due[row.id] = now
                if row.state != "accepted":
                    since = self._fell_due.pop(row.id, row.accepted_at)
                    if row.handed_off_at == now and row.id not in before.sending:
                        meters.queue_wait.record(max(0.0, now - since))
            elif isinstance(row, TurnRow) and row.ended_at == now:
                outcome = {"turnkeeper.turn.status": row.status, "turnkeeper.turn.kind": row.kind}
                meters.turns.add(1, outcome)
                meters.turn_time.record(max(0.0, now - (row.started_at or now)), outcome)
        if (reason := _hold_of(new)) and reason != _hold_of(old):
            meters.holds.add(1, {"turnkeeper.hold.reason": reason})

    def stop(self) -> None:
        self._note(None)
        self._end_span(None)

    def _note(self, trouble: str | None) -> None:
        self._trouble = trouble
        self._board.note_hold(self._id, trouble)

    def _start_span(self, tracer: "Tracer", state: State, turn: TurnRow) -> "Span":
        from opentelemetry.context import Context
        from opentelemetry.trace import SpanKind

        self._linked = set()
        attributes: dict[str, Any] = telemetry.attributes("process", self._id) | {
            "gen_ai.conversation.id": self._id,
            "turnkeeper.turn.id": turn.id,
            "turnkeeper.turn.kind": turn.kind,
            "turnkeeper.turn.start": turn.starts,
        }
        links = self._new_links(state)
        return tracer.start_span(f"process {telemetry.SYSTEM}", Context(), SpanKind.CONSUMER, attributes, links)

    def _new_links(self, state: State) -> "list[Link]":
        from opentelemetry.trace import Link

        rows = [row for id, row in (state.inputs | state.missed | state.sending).items() if id not in self._linked]
        self._linked.update(row.id for row in rows)
        contexts = ((row.id, telemetry.context_of(row.traceparent)) for row in rows)
        return [Link(context, {"messaging.message.id": id}) for id, context in contexts if context]

    def _end_span(self, state: State | None) -> None:
        span, self._span = self._span, None
        if span is None:
            return
        turns = (state.turn, state.last_turn) if state else ()
        status = next((turn.status for turn in turns if turn and turn.run == self._run), "lost")
        span.set_attributes({"turnkeeper.turn.status": status, "messaging.batch.message_count": len(self._linked)})
        if status in ("failed", "interrupted", "lost"):
            telemetry.fail(span, status)
        span.end()


def _hold_of(session: SessionRow) -> str | None:
    hold = session.shown_hold()
    return hold.reason if hold else None
