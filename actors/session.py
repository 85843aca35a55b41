"""One session's mailbox: ask the rules, commit, then apply, publish and reply."""

import time
from collections import deque
from functools import partial
from itertools import chain
from typing import Any

from turnkeeper.actors.audience import Audience
from turnkeeper.actors.calls import Call
from turnkeeper.actors.commons import Commons
from turnkeeper.actors.delivery import DeliveryActor
from turnkeeper.actors.stream import Stream, segment_of
from turnkeeper.models.errors import StoreError, TurnkeeperError, Unavailable
from turnkeeper.models.ids import new_id
from turnkeeper.models.messages.commands import Checkpoint, Refresh, StopTurn, Tick, Wait, Watch
from turnkeeper.models.messages.notices import Streamed
from turnkeeper.models.messages.operations import Load, Loaded, Query
from turnkeeper.models.messages.protocol import Append, Emit, Renew
from turnkeeper.models.rows import SessionRow
from turnkeeper.models.rules import Decision, Missing, Pending, State, decide
from turnkeeper.models.rules.permissions import has_role
from turnkeeper.models.rules.state import Orphaned
from turnkeeper.supervision.actor import Actor, OnCrash
from turnkeeper.supervision.dispatcher import Timer

CHECKPOINT_AFTER = 1.5
RETRY_STORE_AFTER = 0.25


class SessionActor(Actor):
    """Handles one call at a time. Later ones are deferred while the store works on it."""

    def __init__(self, session_id: str, commons: Commons, on_crash: OnCrash) -> None:
        super().__init__(commons.dispatcher, on_crash)
        self.id = session_id
        self.state: State | None = None
        self.current: Call | None = None
        self.audience = Audience(commons)
        self.delivery = DeliveryActor(commons, self.instruct, on_crash)
        self._commons = commons
        self._deferred: deque[Call] = deque()
        self._stalled: list[Call] = []  # patient calls that wait, in order, for the store to work again
        self._stream = Stream()
        self._checkpoint_timer: Timer | None = None
        self._deadline: float | None = None
        self._deadline_timer: Timer | None = None

    @property
    def busy(self) -> bool:
        """Whether it has calls to finish, or a turn that runs on this host."""
        state = self.state
        running = state and state.session.running and state.session.owner == self._commons.env.epoch
        return bool(running or self.current or self._deferred or self._stalled)

    @property
    def idle(self) -> bool:
        """Whether nothing would be lost by unloading it."""
        if self.state and self.state.session.owner == self._commons.env.epoch:
            session = self.state.session
            reporting = self._commons.env.reports_results and session.turns_reported < session.turns_ended
            if reporting or session.blocked in ("capacity", "unavailable"):
                return False
        return not (self.busy or self._deadline is not None or self.audience.watched)

    @property
    def will_refresh(self) -> bool:
        return any(call.outdated for call in self._deferred if type(call.command) is Refresh)

    def instruct(self, command: object) -> None:
        """Queue a command that needs no reply."""
        self.tell(Call(self.id, command))

    def on_stop(self) -> None:
        self.delivery.halt()
        for timer in (self._checkpoint_timer, self._deadline_timer):
            if timer:
                timer.cancel()
        if self._commons.capacity:
            self._commons.capacity.note(self.id)

    # Taking calls in

    def on_receive(self, call: Call) -> None:
        command = call.command
        if type(command) is Emit and not self._must_follow_a_record():
            self._emit(command)
        elif len(self._deferred) + len(self._stalled) >= self._commons.env.limits.pending_calls and self._no_room(call):
            full = Unavailable(f"too many calls wait for session {self.id!r}; slow down, or see Limits.pending_calls")
            self._commons.calls.finish(call, full)
        else:
            if type(command) is StopTurn and command.abort:
                self._abort_at_once(call, command)
            self._deferred.append(call)
            if self.current is None:
                self._work()

    def _must_follow_a_record(self) -> bool:
        """An assistant entry replaces the text before it, so a delta must not overtake one."""
        current = self.current
        if current is None and not self._stalled:
            return False
        ahead = chain((current,) if current else (), self._stalled, self._deferred)
        return any(type(call.command) in (Append, Emit) for call in ahead)

    def _no_room(self, call: Call) -> bool:
        if call.reply is None or type(call.command) in (Wait, StopTurn):
            return type(call.command) is Renew  # the one notice that can be repeated without end, and dropped
        self._deferred = deque(each for each in self._deferred if not each.done)
        counted = sum(each.reply is not None and type(each.command) is not Wait for each in self._deferred)
        return counted + len(self._stalled) >= self._commons.env.limits.pending_calls

    def _abort_at_once(self, call: Call, command: StopTurn) -> None:
        """The agent is cancelled without waiting for the store, which may be slow or away."""
        turn = self.state.running() if self.state else None
        if turn and command.turn_id in (None, turn.id) and has_role(command.principal, command.needs):
            call.took_effect = True
            self.delivery.invoke(self.delivery.abort, turn.run)

    def _emit(self, emit: Emit) -> None:
        state, relay = self.state, self._commons.relay
        if state and state.running(emit.run):
            if relay:
                relay(Streamed(self.id, segment_of(state) or "", self._stream.length, emit.text))
            self._stream.add(emit.text)
            self.audience.publish("delta", {"text": emit.text})
            if self._checkpoint_timer is None:
                self._checkpoint_timer = self.later(CHECKPOINT_AFTER, self._checkpoint)

    def relayed(self, delta: Streamed) -> None:
        """Take in text from the host that runs the turn."""
        if text := self._stream.relayed(self.state, delta):
            self.audience.publish("delta", {"text": text})

    # Deciding

    def _work(self) -> None:
        while self.current is None and self._deferred:
            call = self._deferred.popleft()
            if call.done:
                continue  # it expired or was withdrawn before it began
            if call.patient and self._stalled:
                self._stalled.append(call)
            else:
                self.current = call
                self._handle(call)

    def _handle(self, call: Call) -> None:
        state, command = self.state, call.command
        if state is None or call.outdated:
            load = Load(self.id, state.known() if state else None)
            self._commons.link.submit(load, partial(self.invoke, self._loaded, call))
        elif type(command) is Emit:
            self._emit(command)
            self.current = None
        else:
            self._decide(call, state)

    def _decide(self, call: Call, state: State) -> None:
        commons = self._commons
        blocked, tail = commons.blocked(self.id), self._stream.tail
        decision = Decision(state, commons.env, time.time(), new_id(), blocked, tail, call.recalled)
        try:
            decide(decision, call.command)
        except Missing as missing:
            commons.link.submit(missing.query, partial(self.invoke, self._recalled, call, missing.query))
            return
        except TurnkeeperError as error:
            if not self._confirm_first(call):
                self._finish(call, error.with_traceback(None))
            return
        used = len(tail) if decision.used_stream else 0
        if decision.change:
            if commons.capacity and decision.session.running:
                self._note_capacity(decision.state)  # the slot is taken before another session decides
            call.job = commons.link.submit(decision.change, partial(self.invoke, self._stored, call, decision, used))
        elif type(decision.reply) is Pending or not self._confirm_first(call):
            self._apply(call, decision, used)

    def _confirm_first(self, call: Call) -> bool:
        """A commit proves that the state was current. On a shared store, an answer without one needs a read."""
        doubtful = self._commons.env.shared and call.reply is not None and not call.confirmed
        if doubtful:
            self._try_again(call, outdated=True)
        return doubtful

    # What the store answers

    def _loaded(self, call: Call, loaded: Loaded | TurnkeeperError) -> None:
        if isinstance(loaded, TurnkeeperError):
            self._refused(call, loaded)
            return
        before = self.state
        state = before if before and loaded.rows is None else State.of(loaded, SessionRow(self.id, new_id()))
        state.orphaned = self._orphaned(before, state, loaded.owner_alive)
        call.confirmed = True
        self._try_again(call, outdated=False)
        if state is not before:
            call.recalled = None
            self._adopt(before, state, loaded, announce=type(call.command) is Refresh)
        if state.orphaned or (state is not before and state.session.owner == self._commons.env.epoch):
            self._deferred.appendleft(Call(self.id, Tick()))
        self._work()

    def _orphaned(self, before: State | None, state: State, owner_alive: bool) -> Orphaned | None:
        commons, owner, turn = self._commons, state.session.owner, state.running()
        if owner == commons.env.epoch:
            forgotten = before is None or before.orphaned or (turn and turn.run not in commons.runs)
            return "rebuilt" if forgotten else None
        return None if owner is None or owner_alive or commons.env.closing or commons.fenced else "restarted"

    def _adopt(self, before: State | None, state: State, loaded: Loaded, *, announce: bool) -> None:
        self.state = state
        if before:
            offering = before.offering
            if offering and offering.message_id in state.queue and segment_of(before) == segment_of(state):
                state.offering = offering
            self.audience.catch_up(before, state, loaded)
            self.audience.fail_if_stalled(state)
            self._follow(before, state)
        elif announce and self._commons.host_feed.readers:
            self._commons.host_feed.publish("session", state.session.info())
        if text := self._stream.caught_up(before, state):
            self.audience.publish("delta", {"text": text})

    def _recalled(self, call: Call, query: Query[Any], outcome: Any) -> None:
        if isinstance(outcome, TurnkeeperError):
            self._refused(call, outcome)
        else:
            call.recalled = (call.recalled or {}) | {query: outcome}
            self._try_again(call, outdated=self._commons.env.shared)  # it may be newer than the state
            self._work()

    def _stored(self, call: Call, decision: Decision, used: int, outcome: Any) -> None:
        call.job = None  # which also breaks a cycle, so that the collector has nothing to do
        if outcome is True:
            self._apply(call, decision, used)
            self._work()
            return
        self._note_capacity(decision.before)
        if isinstance(outcome, TurnkeeperError):
            self._refused(call, outcome)
        else:  # another host wrote first, or the call has expired and is dropped next
            self._try_again(call, outdated=True)
            self._work()

    def _refused(self, call: Call, error: TurnkeeperError) -> None:
        if not isinstance(error, StoreError):
            raise error  # not the disk's fault, so trying again would not help
        self.current = None
        self.audience.publish("fault", error.to_dict())
        if call.patient:
            call.recalled = None
            self._stalled.append(call)
            self.later(RETRY_STORE_AFTER, self._retry_stalled)
        else:
            self._commons.calls.finish(call, error)
        self._work()

    def _retry_stalled(self) -> None:
        self._deferred.extendleft(reversed(self._stalled))
        self._stalled.clear()
        self._work()

    def _try_again(self, call: Call, *, outdated: bool) -> None:
        call.outdated = outdated
        self.current = None
        self._deferred.appendleft(call)

    # Applying

    def _apply(self, call: Call, decision: Decision, used: int) -> None:
        before, state, change = decision.before, decision.state, decision.change
        self.state = state
        if decision.used_stream:
            self._stream.consume(used, before, state)
            if self._checkpoint_timer and not self._stream.tail:
                self._checkpoint_timer.cancel()
                self._checkpoint_timer = None
        if decision.erase:
            self.audience.erase(self.id)
        if change:
            self.audience.show(before, state, change.rows, decision.results)
        self.audience.fail_if_stalled(state)
        self._follow(before, state)

        reply = decision.reply
        if type(reply) is Pending:
            self.current = None
            self.audience.park(call, reply)
        else:
            self._finish(call, self.audience.view(state, self._stream.tail) if type(call.command) is Watch else reply)

    def _follow(self, before: State, state: State) -> None:
        """Bring the agent, the timers and the host's slots in line with `state`."""
        commons, session = self._commons, state.session
        if state.turn is not before.turn or state.offering is not before.offering or before.orphaned:
            self.delivery.tell(state)
        if commons.capacity:
            self._note_capacity(state)
        if session.turns_reported < session.turns_ended and (
            before.orphaned or state.last_turn is not before.last_turn
        ):
            commons.results_owed(self.id)
        if session.restart_held and not before.session.restart_held:
            for call in self.audience.unpark_waits():  # one that began before a takeover lifts the hold too
                self.tell(call)
        if (deadline := state.deadline()) != self._deadline:
            if self._deadline_timer:
                self._deadline_timer.cancel()
            self._deadline = deadline
            self._deadline_timer = None if deadline is None else self.later(deadline - time.time(), self._due)

    def _note_capacity(self, state: State) -> None:
        session, commons = state.session, self._commons
        if commons.capacity:
            mine = session.owner == commons.env.epoch
            commons.capacity.note(
                self.id, running=mine and session.running, waiting=mine and session.blocked == "capacity"
            )

    def _finish(self, call: Call, outcome: object) -> None:
        self.current = None
        self._commons.calls.finish(call, outcome)

    def _checkpoint(self) -> None:
        self._checkpoint_timer = None
        self.on_receive(Call(self.id, Checkpoint()))

    def _due(self) -> None:
        self._deadline = None
        self.on_receive(Call(self.id, Tick()))
