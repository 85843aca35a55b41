"""All that is live in one session."""

from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from turnkeeper.models.messages.operations import Known, Loaded
from turnkeeper.models.records import Draft, Entry, Message, Principal
from turnkeeper.models.rows import ChunkRow, DraftRow, EntryRow, MessageRow, RequestRow, SessionRow, TurnRow

MAX_OFFERS = 8

Orphaned = Literal["rebuilt", "restarted"]


class Offering(msgspec.Struct, frozen=True):
    """How the head of the promoted block has been offered. It is reserved while `retry_at` is `None`."""

    message_id: str
    count: int
    retry_at: float | None = None


class State(msgspec.Struct, gc=False):
    """Only a `Decision` changes one, and then its own copy."""

    session: SessionRow
    queue: dict[str, MessageRow] = {}
    """Accepted, in delivery order."""
    sending: dict[str, MessageRow] = {}
    """Handed off to the open turn and not yet taken, in order."""
    inputs: dict[str, MessageRow] = {}
    """What the open turn has taken or answers again, in order."""
    missed: dict[str, MessageRow] = {}
    """Executed by a `take()` whose answer no agent received. The open turn's next one gives them first."""
    scheduled: dict[str, MessageRow] = {}
    """Accepted, and not yet due. Replaced on write."""
    calls: dict[str | None, EntryRow] = {}
    """The entries of the open turn's calls that have no result. Replaced on write."""
    drafts: dict[str, Draft] = {}
    requests: dict[str, RequestRow] = {}
    turn: TurnRow | None = None
    last_turn: TurnRow | None = None
    chunks: tuple[ChunkRow, ...] = ()
    """What is checkpointed of the open parts."""
    texts: tuple[str, ...] = ()
    """Those of the open turn's assistant entries."""
    offering: Offering | None = None
    orphaned: Orphaned | None = None
    """Set until the work that was found in the store is recovered: `restarted` if no host has lived all along."""
    damaged: bool = False
    """Set until what could not be read from the store is set aside."""

    @classmethod
    def of(cls, loaded: Loaded, blank: SessionRow) -> Self:
        """The state that stored rows add up to."""
        state = cls(loaded.session or blank)
        messages: dict[str, MessageRow] = {}
        for row in loaded.rows or ():
            state.damaged |= bool(row.damage)
            match row:
                case MessageRow():
                    messages[row.id] = row
                case DraftRow():
                    state.drafts[row.id] = row.draft
                case TurnRow() if row.ended_at is None:
                    state.turn = row
                case TurnRow():
                    state.last_turn = row
                case ChunkRow():
                    state.chunks += (row,)
                case EntryRow(role="tool_call"):
                    state.calls[row.call_id] = row
                case EntryRow():
                    state.texts += (row.text,)
                case RequestRow():
                    state.requests[row.id] = row
        by_position = sorted(messages.values(), key=lambda row: row.position)
        state.queue = {row.id: row for row in by_position if row.state == "accepted" and row.due_at is None}
        state.scheduled = {row.id: row for row in by_position if row.state == "accepted" and row.due_at is not None}
        state.sending = {row.id: row for row in by_position if row.state == "handed_off"}
        for id in state.turn.inputs if state.turn else ():
            if taken := messages.get(id):
                (state.missed if taken.reason == "missed" else state.inputs)[id] = taken
        state.damaged |= bool(state.session.damage) or state.turn_lacks_input()
        state.sort_queue()
        return state

    def known(self) -> Known:
        session = self.session
        messages = (*self.queue, *self.sending, *self.scheduled)
        return Known(
            session.key, session.commit_id, session.entry_count, session.turns_ended, messages, (*self.requests,)
        )

    def copy(self) -> "State":
        """What rarely changes is shared, and so is replaced on write."""
        return replace(
            self,
            session=replace(self.session),
            queue=self.queue.copy(),
            sending=self.sending.copy(),
            inputs=self.inputs.copy(),
            missed=self.missed.copy(),
            drafts=self.drafts.copy(),
        )

    @property
    def has_work(self) -> bool:
        return bool(self.turn or self.queue or self.requests)

    @property
    def waits_for_a_person(self) -> bool:
        """Whether the open turn has a request with no answer."""
        return any(row.request.state == "open" and row.request.kind != "plan" for row in self.requests.values())

    @property
    def is_restorable(self) -> bool:
        """Whether it has work that a `restart` hold applies to."""
        return bool(self.queue or (self.turn and self.turn.yielded))

    def in_order_of_time(self) -> list[MessageRow]:
        return sorted(self.scheduled.values(), key=lambda row: (row.due_at, row.position))

    def sort_queue(self) -> None:
        rows = sorted(self.queue.values(), key=lambda row: (row.promoted_by is None, row.position))
        self.queue = {row.id: row for row in rows}

    def live(self, id: str) -> MessageRow | None:
        """The message with this id, unless it is cancelled or its turn has ended."""
        return (
            self.queue.get(id)
            or self.sending.get(id)
            or self.inputs.get(id)
            or self.missed.get(id)
            or self.scheduled.get(id)
        )

    def message(self, row: MessageRow) -> Message:
        return row.message(self.drafts[row.id])

    def running(self, run: str | None = None) -> TurnRow | None:
        """The open turn, if it is running, and is on the start that `run` names."""
        turn = self.turn
        return turn if turn and turn.status == "running" and (run is None or run == turn.run) else None

    def waiting_calls(self) -> tuple[Entry, ...]:
        """The open turn's calls that wait for a person."""
        waiting = self.turn.waiting_calls if self.turn else ()
        return tuple(row.entry(self.session) for id, row in self.calls.items() if id in waiting)

    def turn_lacks_input(self) -> bool:
        """Whether the open turn has lost what it was opened for, as only damage to the store can cause."""
        turn = self.turn
        if turn is None or turn.ending or turn.kind == "compact":
            return False
        return turn.plan_id not in self.requests if turn.plan_id else not (self.inputs or self.missed or self.sending)

    def first_author(self) -> Principal:
        """Who opened a turn of the first format, which did not say."""
        rows = (*self.inputs.values(), *self.missed.values(), *self.sending.values())
        return rows[0].principal if rows else Principal("unknown")

    def plan(self, state: Literal["open", "approved"]) -> RequestRow | None:
        for row in self.requests.values():
            if row.request.kind == "plan" and row.request.state == state:
                return row
        return None

    def stored_deadline(self) -> float | None:
        requests = (row.request for row in self.requests.values())
        times = [each.expires_at.timestamp() for each in requests if each.expires_at and each.state == "open"]
        return min(
            filter(None, (*times, self.session.hold_until, *(row.due_at for row in self.scheduled.values()))),
            default=None,
        )

    def deadline(self) -> float | None:
        """When time alone next changes something."""
        stored, offering = self.session.wake_at, self.offering
        if offering and offering.retry_at is not None and offering.count < MAX_OFFERS:
            return min(offering.retry_at, stored or offering.retry_at)
        return stored
