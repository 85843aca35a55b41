"""Brings the agent, the timers and the host's slots in line with each new state of a session."""

from dataclasses import dataclass, field

from turnkeeper.actors.alarm import WakeAt
from turnkeeper.actors.capacity import SlotUse
from turnkeeper.actors.delivery import Deliver, DeliveryActor, DeliveryMail
from turnkeeper.actors.mail import Answered, Call, Conditions, Dismiss
from turnkeeper.actors.session.line import Line
from turnkeeper.actors.session.observer import Observer
from turnkeeper.actors.session.waiters import Waiters
from turnkeeper.actors.session.wiring import Wiring
from turnkeeper.models.messages.commands import Tick
from turnkeeper.models.rows import TurnRow
from turnkeeper.models.rules import State
from turnkeeper.supervision.actor import Actor, Ref
from turnkeeper.supervision.dispatcher import Timer


@dataclass(slots=True, eq=False)
class Effects:
    """Part of a session's actor, which keeps `conditions` current."""

    _id: str
    _actor: Actor[Answered[bool] | Call]
    _wiring: Wiring
    conditions: Conditions
    _line: Line
    _waiters: Waiters
    observer: Observer = field(init=False)
    delivery: Ref[DeliveryMail] = field(init=False)
    _deadline: float | None = None
    _deadline_timer: Timer = field(default_factory=Timer)
    _working: bool = False  # its turn runs here, and waits for no person and no slot

    def __post_init__(self) -> None:
        wiring, limits = self._wiring, self.conditions.env.limits
        self.observer = Observer(self._id, wiring.board)
        self.delivery = DeliveryActor.start(wiring.dispatcher, self._actor.ref, wiring.new_run, limits)

    def stop(self, *, in_mid_step: bool) -> None:
        self.delivery.tell(Dismiss())
        self.observer.stop()
        self._deadline_timer.cancel()
        if self._wiring.capacity:
            self._wiring.capacity.tell(SlotUse(self._actor.ref))
        if in_mid_step and self._wiring.alarm:
            self._wiring.alarm.tell(WakeAt(0))  # the step may have stored a deadline, which only a look will find

    def follow(self, before: State, state: State) -> None:
        wiring, session, old = self._wiring, state.session, before.session
        self.observer.follow(state)
        if before.orphaned or _has_new_orders(before, state):
            self.deliver(state, has_slot=self._working or not (state.turn and before.running(state.turn.run)))
        if session.hold or self.conditions.env.failure:
            self._waiters.fail_if_stalled(state, self.conditions.env)
        if wiring.capacity:
            self.note_slot_use(state)
        if session.turns_reported < session.turns_ended and (
            before.orphaned or state.last_turn is not before.last_turn or session.owner != old.owner
        ):
            wiring.results_owed(self._id)
        if session.restart_held and not old.restart_held:
            self._line.waiting += self._waiters.unpark_waits()  # one that began before a takeover lifts the hold too
        if wiring.alarm and (session.wake_at or state.offering or self._deadline):
            if session.wake_at is not None and session.wake_at != old.wake_at:
                wiring.alarm.tell(WakeAt(session.wake_at))
            self._tick_at(None if session.filling else state.deadline())

    def deliver(self, state: State, *, has_slot: bool) -> None:
        """A turn gives up its slot while it waits for a person, and gets the answer once it has one again."""
        turn, waits = self.own_turn(state), bool(state.requests) and state.waits_for_a_person
        self._working = turn is not None and not waits and bool(has_slot or turn.ending or not self._wiring.capacity)
        if self._waiters.settled and (self._working or waits or turn is None):
            self._line.waiting.extendleft(self._waiters.release())
        span = self.observer.span_of(state, turn)
        self.delivery.tell(Deliver(state, turn, self.conditions.runtime, self._working, span))

    def needs_its_slot_back(self, state: State) -> bool:
        return bool(not self._working and self.own_turn(state) and not state.waits_for_a_person)

    def note_slot_use(self, state: State | None) -> None:
        if self._wiring.capacity and state:
            session = state.session
            waiting = session.owner == self.conditions.env.epoch and session.blocked == "capacity"
            use = SlotUse(self._actor.ref, session.user, self._working, waiting or self.needs_its_slot_back(state))
            self._wiring.capacity.tell(use)

    def own_turn(self, state: State) -> TurnRow | None:
        """A run that was found in the store has been started before, and must never be again."""
        return state.running() if state.session.owner == self.conditions.env.epoch and not state.orphaned else None

    def _tick_at(self, deadline: float | None) -> None:
        if deadline != self._deadline or not self._deadline_timer.task:
            self._deadline_timer.cancel()
            self._deadline = deadline
            if deadline is not None:
                self._deadline_timer = self._actor.later(
                    deadline - self._wiring.dispatcher.now(), Call(self._id, Tick())
                )


def _has_new_orders(before: State, state: State) -> bool:
    """Whether the delivery actor must hear of the step between these."""
    turn, was = state.turn, before.turn
    if state.offering is not before.offering or state.requests is not before.requests:
        return True
    if turn is was:
        return False
    if turn is None or was is None or turn.ending or state.sending:
        return True
    return turn.id != was.id or turn.starts != was.starts or turn.status != was.status
