"""Makes what is running match what a session has stored, outside that session's mailbox."""

from collections import deque
from collections.abc import Callable
from math import inf
from typing import Any

import msgspec

from turnkeeper.actors.mail import Burst, Call, Dismiss, Runtime
from turnkeeper.actors.stopwatch import Stopwatch
from turnkeeper.models import spans
from turnkeeper.models.errors import describe, turn_over
from turnkeeper.models.launch import Launch
from turnkeeper.models.limits import Limits
from turnkeeper.models.messages import Command, Respond
from turnkeeper.models.messages.commands import Overdue, Tick
from turnkeeper.models.messages.protocol import Abort, Emit, End, Offer, Offered, Start, Steering, Stop, TurnCall
from turnkeeper.models.rows import TurnRow
from turnkeeper.models.rules.state import Offering, State
from turnkeeper.runtime.runner import StartRun
from turnkeeper.runtime.telemetry import traceparent_of
from turnkeeper.supervision.actor import Actor, Crash, Mail, Ref
from turnkeeper.supervision.dispatcher import Dispatcher, Timer


class Run:
    """One start of a turn. Its agent gets `serve`, and so can reach no other run. The host's services extend it."""

    ended = False
    """The agent has returned."""
    closed = False
    """The host no longer listens to the agent."""
    span: Any = None
    signs_of_life = 0
    tools_running = 0
    _burst: Burst | None = None

    def __init__(self, start: Start, session: Ref[Call]) -> None:
        self.start = start
        self._session = session

    def serve(self, call: TurnCall[Any], reply: Respond | None) -> None:
        self.pass_on(call, reply)

    def pass_on(self, call: TurnCall[Any], reply: Respond | None) -> None:
        """Give a call to the session."""
        self.signs_of_life += type(call) is not Offered  # which the runtime answers for a hung agent too
        if self.closed:
            if reply:
                reply(turn_over())
        elif type(call) is Emit:
            burst = self._burst = self._burst or Burst(call.run, deque(), set())
            if burst.add(call):
                self._session.tell(Call(None, burst))
        else:
            self._burst = None
            self.ended |= type(call) is End
            self._session.tell(Call(None, call, reply))

    def resolve(self, done: Callable[[Exception | None], None]) -> bool:
        """Whether `start` is complete. If not, `done` is called on any thread once it is, or cannot be."""
        return True

    def cancel(self) -> None:
        """Cancel what is being done for the run, without blocking."""


NewRun = Callable[[Start, Ref[Call]], Run]


class Deliver(Mail, frozen=True):
    """The session's new state, and the `turn` that should be running here, if any."""

    state: State
    turn: TurnRow | None
    runtime: Runtime | None
    working: bool
    """Whether that turn waits for no person and no slot."""
    span: Any = None


class AbortRun(Mail, frozen=True):
    run: str


class RuntimeLost(Mail, frozen=True):
    """The runtime or the lease is gone, or the host can wait no longer."""

    cause: str


class _Resolved(Mail, frozen=True):
    run: Run
    error: Exception | None


class _Look(Mail, frozen=True): ...


DeliveryMail = Deliver | AbortRun | RuntimeLost | Dismiss | _Resolved | _Look | Call


class _Progress(msgspec.Struct):
    """What has been sent for one run."""

    id: str
    run: Run
    runtime: Runtime | None
    state: State
    started: bool = False
    stopped: bool = False
    aborted: bool = False
    offering: Offering | None = None
    steering: tuple[str, ...] = ()
    offer_timer: Timer | None = None
    abort_timer: Timer | None = None


class DeliveryActor(Actor[DeliveryMail]):
    """Starts, steers and stops the agent, and tells its session what comes of that. The two die together."""

    def __init__(self, dispatcher: Dispatcher, session: Ref[Call], new_run: NewRun, limits: Limits) -> None:
        super().__init__(dispatcher, lambda error: session.tell(Crash(error)))
        self._session, self._new_run, self._limits = session, new_run, limits
        self._current: _Progress | None = None
        self._stopwatch = Stopwatch(limits)
        self._look_timer = Timer()

    def on_receive(self, message: DeliveryMail) -> None:
        current = self._current
        match message:
            case Deliver():
                self._deliver(message)
            case _Look():
                self._look()
            case _Resolved(run, error) if current and run is current.run:
                self._start(current, error)
            case AbortRun(run) if current and run == current.id:
                self._abort(current)
            case RuntimeLost(cause) if current:
                current.run.closed = True
                self._report(End(current.id, "lost", cause))
                self._abort(current)
            case RuntimeLost():
                self._report(Tick())
            case Call():  # from a timer
                self._session.tell(message)
            case Dismiss():
                self.stop()

    def on_stop(self) -> None:
        self._drop()
        self._look_timer.cancel()

    def _deliver(self, wanted: Deliver) -> None:
        current, turn = self._current, wanted.turn
        if current and turn and turn.run == current.id:
            current.state = wanted.state
            self._catch_up(current)
        else:
            self._drop()
            if turn:
                self._launch(wanted, turn)
        if turn:
            self._time(turn, wanted.working)

    def _time(self, turn: TurnRow, working: bool) -> None:
        now = self.dispatcher.clock()
        if self._stopwatch.turn_id != turn.id:
            self._stopwatch.reset(turn.id)
        if not working:
            self._stopwatch.pause(now)
        # The timer outlives short turns, so that they need none of their own.
        elif (delay := self._stopwatch.run(now)) < inf and not self._look_timer.task:
            self._look_timer = self.later(delay, _Look())

    def _look(self) -> None:
        if (current := self._current) and self._stopwatch.runs:
            now = self.dispatcher.clock()
            if cause := self._stopwatch.look(now, current.run.signs_of_life, current.run.tools_running > 0):
                self._report(Overdue(current.id, cause))
            else:
                self._look_timer = self.later(self._stopwatch.run(now), _Look())

    def _report(self, command: Command[None]) -> None:
        self._session.tell(Call(None, command))

    def _launch(self, wanted: Deliver, turn: TurnRow) -> None:
        state, session = wanted.state, wanted.state.session
        launch = Launch(turn.provider, turn.model, project=session.settings.project)
        inputs = tuple(map(state.message, state.inputs.values())) if state.inputs else ()
        plan = state.requests[turn.plan_id].request.plan if turn.plan_id else None
        start = Start(
            run=turn.run,
            turn_id=turn.id,
            session_id=session.id,
            kind=turn.kind,
            permission=turn.permission,
            mode=turn.mode,
            launch=launch,
            inputs=inputs,
            plan=plan,
            principal=turn.principal or state.first_author(),
            metadata=session.settings.metadata,
            superseded=spans.count(session.superseded),
            waiting_calls=state.waiting_calls() if turn.waiting_calls else (),
            traceparent=traceparent_of(wanted.span),
        )
        run = self._new_run(start, self._session)
        self.session_id, run.span = session.id, wanted.span
        self._current = progress = _Progress(start.run, run, wanted.runtime, state)
        if run.resolve(lambda error: self.ref.tell(_Resolved(run, error))):
            self._start(progress, None)

    def _start(self, progress: _Progress, error: Exception | None) -> None:
        if error:
            self._report(End(progress.id, "failed", describe(error)))
        elif progress.runtime is None or progress.aborted:
            self._report(End(progress.id, "lost", "the turn could not be started"))
        else:
            progress.started = True
            progress.runtime.tell(StartRun(progress.run.start, progress.run.serve, progress.run.span))
            self._catch_up(progress)

    def _catch_up(self, progress: _Progress) -> None:
        state, runtime = progress.state, progress.runtime
        assert state.turn
        if state.turn.aborting:
            self._abort(progress)
        elif runtime is None or not progress.started:
            if state.turn.ending:
                self._report(End(progress.id, "lost"))
        elif state.turn.ending:
            if not progress.stopped:
                progress.stopped = True
                runtime.tell(Stop(progress.id))
        elif state.offering or state.sending:
            self._steer(progress, runtime)

    def _steer(self, progress: _Progress, runtime: Runtime) -> None:
        state, run = progress.state, progress.id
        steering = tuple([id for id, row in state.sending.items() if row.steering])
        if steering and steering != progress.steering:
            progress.steering = steering
            runtime.tell(Steering(run, steering))
        offering = state.offering
        if offering and offering.retry_at is None and offering is not progress.offering:
            progress.offering = offering
            if progress.offer_timer:
                progress.offer_timer.cancel()
            silence = Call(None, Offered(run, offering.message_id, accepted=False))
            progress.offer_timer = self.later(self._limits.offer_timeout, silence)
            runtime.tell(Offer(run, offering.message_id))

    def _abort(self, progress: _Progress) -> None:
        if progress.aborted or progress.run.ended:
            return
        progress.aborted = True
        if progress.started and progress.runtime:
            progress.runtime.tell(Abort(progress.id))
        progress.run.cancel()
        ignored = Call(None, End(progress.id, "lost", "the agent ignored its cancellation"))
        progress.abort_timer = self.later(self._limits.abort_grace if progress.started else 0, ignored)

    def _drop(self) -> None:
        progress, self._current = self._current, None
        if progress:
            self._stopwatch.pause(self.dispatcher.clock())
            progress.run.closed = True
            self._abort(progress)
            progress.run.cancel()
            for timer in (progress.offer_timer, progress.abort_timer):
                if timer:
                    timer.cancel()
