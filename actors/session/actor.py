"""One session's mailbox: ask the rules, commit, then apply, publish and answer."""

from collections.abc import Generator
from typing import Any

from turnkeeper.actors import mail
from turnkeeper.actors.capacity import AskForSlot
from turnkeeper.actors.delivery import AbortRun, RuntimeLost
from turnkeeper.actors.mail import Answered, Burst, Call, Conditions, Job
from turnkeeper.actors.session.effects import Effects
from turnkeeper.actors.session.line import Line
from turnkeeper.actors.session.new_entries import NewEntries
from turnkeeper.actors.session.streaming import Streaming
from turnkeeper.actors.session.subscribers import Subscribers
from turnkeeper.actors.session.waiters import Waiters
from turnkeeper.actors.session.wiring import Wiring
from turnkeeper.models.errors import (
    HostPresent,
    StoreError,
    TurnkeeperError,
    Unavailable,
    describe,
    turn_over,
)
from turnkeeper.models.ids import new_id
from turnkeeper.models.messages import T
from turnkeeper.models.messages.commands import Erase, Refresh, StopTurn, Tick, Wait, Watch
from turnkeeper.models.messages.notices import Streamed
from turnkeeper.models.messages.operations import Load, Query, ReadHistorySince
from turnkeeper.models.messages.protocol import HistorySince
from turnkeeper.models.records import Result
from turnkeeper.models.rows import Blocked, SessionRow
from turnkeeper.models.rules import Decision, Missing, Pending, State, decide
from turnkeeper.models.rules.permissions import has_role
from turnkeeper.supervision.actor import Actor, Crash, Killed, Mail, Ref
from turnkeeper.supervision.dispatcher import Timer

RETRY_STORE_AFTER = 0.25
SHARE_SNAPSHOTS_FOR = 1.0


class _RetryStalled(Mail, frozen=True): ...


class _ForgetSnapshot(Mail, frozen=True): ...


_FromRouter = Conditions | mail.CheckIdle | mail.Dismiss | mail.KillSession
SessionMail = Call | Answered[Any] | Streamed | _FromRouter | _RetryStalled | _ForgetSnapshot

_Waiting = Generator[None, Any, T]
"""Part of a step. It yields to wait for an `Answered`, with which the actor resumes it. No event loop is involved."""


def _starts_a_run(decision: Decision) -> bool:
    turn = decision.state.running()
    return turn is not None and not decision.before.running(turn.run)


class SessionActor(Actor[SessionMail]):
    """Takes one call at a time through `_step`. Later calls wait in line while that step waits for the store."""

    def __init__(
        self,
        id: str,
        wiring: Wiring,
        router: Ref[Call | mail.Idle | mail.WorkLeft | mail.SessionCrashed],
        conditions: Conditions,
    ) -> None:
        super().__init__(wiring.dispatcher)
        self.id = self.session_id = id
        self._wiring = wiring
        self._router = router
        self._env = conditions.env
        self._state: State | None = None
        self._freshness = wiring.cluster.freshness()
        self._suspended: _Waiting[None] | None = None
        self._line = Line(self._env.limits.pending_calls, self._env.client)
        self._owed_to_runs: dict[Call, None] = {}  # their calls do not pass the router, which keeps all others
        self._new_entries = NewEntries()
        self._waiters = Waiters()
        self._subscribers = Subscribers(wiring.board.feed)
        self._stream = wiring.cluster.reply_stream()
        self._streaming = Streaming(self, self._stream, self._subscribers)
        self._snapshot_timer = Timer()
        self._effects = Effects(id, self, wiring, conditions, self._line, self._waiters)
        self._delivery = self._effects.delivery
        wiring.cluster.follow(id, self.ref, "")

    def on_receive(self, message: SessionMail) -> None:
        if type(message) is Call:
            self._take_in(message)
        elif type(message) is Answered:
            self._work(message.outcome)
        else:
            self._hear(message)
        if self._env.closing:
            self._router.tell(mail.WorkLeft(self.id, self._is_busy()))

    def _hear(self, message: SessionMail) -> None:
        match message:
            case Streamed():
                self._subscribers.show_pieces(self._stream.relayed(self._state, message))
            case Conditions():
                self._adjust_to(message)
            case _RetryStalled():
                self._line.retry_stalled()
                if self._line.current is None:
                    self._work()
            case _ForgetSnapshot():
                self._subscribers.forget_snapshot()
            case mail.CheckIdle() if self._is_idle():
                self._router.tell(mail.Idle(self.id))
            case mail.Dismiss(fault):
                self._subscribers.dismiss(fault)
                self.stop()
            case mail.KillSession(delivery=delivery):
                if not delivery:
                    raise Killed("the session's actor was killed")
                self._delivery.tell(Crash(Killed("the delivery actor was killed")))

    def on_stop(self) -> None:
        self._effects.stop(in_mid_step=self._suspended is not None)
        self._streaming.stop()
        if self._suspended:
            self._suspended.close()
        if (in_doubt := self._line.current) and in_doubt in self._owed_to_runs:
            in_doubt.abandon(turn_over())
        for call in list(self._owed_to_runs):
            self.on_dead_letter(call)

    def on_dead_letter(self, message: SessionMail) -> None:
        """A run ends with its session's actor. The router gives any other call to the next actor."""
        if isinstance(message, Call) and message.session_id is None:
            message.answer(turn_over())

    def on_crash(self, error: BaseException) -> None:
        cause = f"the actor of session {self.id!r} crashed ({describe(error)})"
        self._router.tell(mail.SessionCrashed(self.id, self.ref, cause, self._line.current))
        self._subscribers.dismiss(Unavailable(cause))

    def _is_busy(self) -> bool:
        """Whether it has calls to finish, or a turn that runs on this host."""
        session = self._state and self._state.session
        running = session and session.running and session.owner == self._env.epoch
        return bool(running) or self._line.busy

    def _is_idle(self) -> bool:
        if self._state and (session := self._state.session).owner == self._env.epoch:
            reporting = self._env.reports_results and session.turns_reported < session.turns_ended
            if reporting or self._effects.observer.troubled or session.blocked in ("capacity", "unavailable"):
                return False
        return not (self._is_busy() or self._subscribers.present)

    def _adjust_to(self, conditions: Conditions) -> None:
        self._effects.conditions, self._env = conditions, conditions.env
        if conditions.runtime is None:
            self._delivery.tell(RuntimeLost(conditions.outage))  # which settles a lost turn before anything else
        elif self._state and not self._env.closing:
            self._take_in(Call(self.id, Tick()))

    # Taking calls in

    def _take_in(self, call: Call) -> None:
        command, line = call.command, self._line
        if call.reply and call.session_id is None:
            self._owed_to_runs[call], call.on_done = None, self._owed_to_runs.pop
        if type(command) is Burst and not line.has_a_record():
            self._streaming.take(self._state, command)
        elif type(command) is HistorySince:
            self._read_history(call, command)
        elif type(command) is Wait and (reply := self._known_wait(command)):
            self._answer(call, reply)
        elif line.join(call):
            if type(command) is StopTurn and command.abort:
                self._abort_at_once(call, command)
            if line.current is None:
                self._work()
        else:
            full = f"too many calls wait for session {self.id!r}; slow down, or see Limits.pending_calls"
            call.answer(Unavailable(full))

    def _known_wait(self, wait: Wait) -> Result | Pending | None:
        """Most waits change nothing and need no decision: the result is at hand, or the message's turn will come."""
        state = self._state
        if state is None or self._freshness.stale or self._env.failure or state.orphaned or state.damaged:
            return None
        if state.live(wait.id):
            return None if state.session.hold or state.session.restart_held else Pending("message", wait.id)
        return self._waiters.recent(wait.id) if self._freshness.hears_every_change else None

    def _read_history(self, call: Call, command: HistorySince) -> None:
        """A read waits for no write: it gives what is stored now."""
        if page := self._state and self._new_entries.page(self._state, command):
            call.answer(page)
        else:
            self._wiring.batcher.tell(Job(ReadHistorySince(self.id, command.version, command.place), None, call))

    def _abort_at_once(self, call: Call, command: StopTurn) -> None:
        """The agent is cancelled without waiting for the store, which may be slow or away."""
        turn = self._effects.own_turn(self._state) if self._state else None
        if self._state and command.guard and not command.guard.admits(self._state.session):
            return
        if turn and command.turn_id in (None, turn.id) and has_role(command.principal, command.needs):
            call.cancelled_agent = True
            self._delivery.tell(AbortRun(turn.run))

    def _work(self, answer: object = None) -> None:
        """Resume the step that waits for `answer`, if any. Then take calls from the line until one has to wait."""
        while step := self._suspended or self._begin_next():
            try:
                if isinstance(answer, TurnkeeperError):
                    step.throw(answer)  # any but a `StoreError` is not the disk's fault, so it crashes the actor
                else:
                    step.send(answer)
                return
            except StopIteration:
                self._suspended = self._line.current = answer = None

    def _begin_next(self) -> _Waiting[None] | None:
        # An orphan's `Tick` goes first: until that has adopted it, every read would send `Erase` back in line.
        if self._state and self._state.session.erasing and not (self._line.stalled or self._state.orphaned):
            self._line.waiting.appendleft(Call(self.id, Erase()))  # all else waits until the last slice is gone
        while call := self._line.next():
            if type(call.command) is Burst:
                self._streaming.take(self._state, call.command)
            else:
                self._line.current, self._suspended = call, self._step(call)
                return self._suspended
        return None

    # One step

    def _step(self, call: Call) -> _Waiting[None]:
        """Decide, commit, apply. Whenever the store turns out to be ahead, read it and decide again."""
        freshness, capacity = self._freshness, self._wiring.capacity
        recalled: dict[Query[Any], Any] = {}
        if type(call.command) is Refresh:
            freshness.refresh_for(call)
        try:
            while not call.done:
                if freshness.stale and (yield from self._reload(call)):
                    return
                try:
                    decision = self._decide(call, recalled)
                    if capacity and _starts_a_run(decision) and not (yield from self._ask_for_slot(decision.state)):
                        decision = self._decide(call, recalled, full=True)
                except Missing as missing:
                    recalled[missing.query] = yield from self._read(missing.query)
                    freshness.note_recall()
                    continue
                except TurnkeeperError as error:
                    freshness.note_no_commit(call)
                    if not freshness.stale:
                        call.answer(error.with_traceback(None))
                        return
                    continue
                state, used = decision.state, len(self._stream.tail)
                if decision.change:
                    self._wiring.batcher.tell(Job(decision.change, self.ref, call))
                    freshness.stale = not (yield)
                elif type(decision.reply) is not Pending:
                    freshness.note_no_commit(call)
                if not freshness.stale:
                    self._apply(decision, used)
                    if type(call.command) is Watch:
                        yield from self._show(call, call.command, state)
                    elif call.reply:
                        self._answer(call, decision.reply)
                    if capacity and self._effects.needs_its_slot_back(state):
                        yield from self._regain_slot(state)
                    return
                self._effects.note_slot_use(self._state)
        except StoreError as error:
            self._refused(call, error)

    def _decide(self, call: Call, recalled: dict[Query[Any], Any], *, full: bool = False) -> Decision:
        assert self._state
        self._streaming.read(self._state)
        env = self._env
        blocked: Blocked | None = "capacity" if full else None
        if self._effects.conditions.runtime is None or env.closing:
            blocked = "unavailable"
        decision = Decision(self._state, env, self.dispatcher.now(), new_id(), blocked, self._stream.tail, recalled)
        return decide(decision, call.command)

    def _read(self, query: Query[T]) -> _Waiting[T]:
        self._wiring.batcher.tell(Job(query, self.ref))
        answer: T = yield
        return answer

    def _ask_for_slot(self, state: State) -> Generator[None, bool, bool]:
        assert self._wiring.capacity
        self._wiring.capacity.tell(AskForSlot(self.ref, state.session.user))
        return (yield)

    def _regain_slot(self, state: State) -> _Waiting[None]:
        if (yield from self._ask_for_slot(state)):
            self._effects.deliver(state, has_slot=True)

    def _reload(self, call: Call) -> _Waiting[bool]:
        """Read the session. If that brings news, `call` goes back in line, behind any recovery that is needed."""
        before = self._state
        loaded = yield from self._read(Load(self.id, before.known() if before else None))
        state = before if before and loaded.rows is None else State.of(loaded, SessionRow(self.id, new_id()))
        conditions = self._effects.conditions
        state.orphaned = self._wiring.cluster.orphaned(before, state, loaded, conditions, self.dispatcher.now())
        self._state = state
        self._freshness.note_read(call)
        if type(call.command) is Refresh and (before is None or state is before):
            self._subscribers.announce_unless_known(state.session)
        if state is not before:
            if before:
                offering = before.offering
                if (
                    offering
                    and offering.message_id in state.queue
                    and (turn := state.running())
                    and before.running(turn.run)
                ):
                    state.offering = offering
                self._new_entries.forget()
                if not state.session.continues(before.session):
                    self._forget_the_past(before, state)
                self._subscribers.catch_up(before, state, loaded)
                self._waiters.catch_up(before, state, loaded)
                self._effects.follow(before, state)
            self._subscribers.show_pieces(self._stream.caught_up(before, state, loaded))
            self._wiring.cluster.follow(self.id, self.ref, state.session.commit_id)
        elif not state.orphaned:
            return False
        self._line.waiting.appendleft(call)
        if state.orphaned or state.session.owner == self._env.epoch:
            self._line.waiting.appendleft(Call(self.id, Tick()))
        return True

    def _refused(self, call: Call, error: StoreError) -> None:
        self._effects.note_slot_use(self._state)
        if not isinstance(error, HostPresent):
            self._subscribers.show_fault(error)
        if call.expires:
            call.abandon(error.with_traceback(None))
        else:
            self._line.stall(call, error.with_traceback(None))
            self.later(RETRY_STORE_AFTER, _RetryStalled())

    # Applying

    def _apply(self, decision: Decision, used: int) -> None:
        before, state, change = decision.before, decision.state, decision.change
        self._state = state
        if change:
            self._streaming.stored(decision, used)
            if not state.session.continues(before.session):
                self._forget_the_past(before, state)
            self._subscribers.show(before, state, change.rows)
            self._new_entries.add(state, change.rows)
            self._effects.observer.count(before, state, change.rows, decision.now)
            self._waiters.show(before, state, change.rows, decision.results)
            self._wiring.cluster.follow(self.id, self.ref, state.session.commit_id)
        self._effects.follow(before, state)

    def _forget_the_past(self, before: State, state: State) -> None:
        """What was kept or shown of the session no longer holds."""
        if before.session.created_at or state.session.past() != before.session.past():  # a first write gives it its key
            self._subscribers.dismiss()
        self._new_entries.forget()
        self._waiters.forget(before.session, state.session)

    def _answer(self, call: Call, reply: object) -> None:
        if type(reply) is Pending:
            self._waiters.park(call, reply)
        else:
            call.answer(self._waiters.recent(call.command.id) if type(call.command) is Wait else reply)

    def _show(self, call: Call, watch: Watch, state: State) -> _Waiting[None]:
        if query := self._subscribers.missing_entries(state, watch.after):
            self._subscribers.keep_entries((yield from self._read(query)))
        if not self._snapshot_timer.task:
            self._snapshot_timer = self.later(SHARE_SNAPSHOTS_FOR, _ForgetSnapshot())
        self._streaming.read(state)
        call.answer(self._subscribers.view(state, self._stream.tail, watch.after))
