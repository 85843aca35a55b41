"""Makes what is running match what a session has stored, outside that session's mailbox."""

from collections.abc import Callable
from functools import partial

from turnkeeper.actors.commons import Commons, Run, Runtime
from turnkeeper.models.errors import describe
from turnkeeper.models.launch import Launch
from turnkeeper.models.messages.protocol import Abort, End, Offer, Offered, Start, Steering, Stop, TurnNotice
from turnkeeper.models.rows import TurnRow
from turnkeeper.models.rules.state import Offering, State
from turnkeeper.supervision.actor import Actor, OnCrash
from turnkeeper.supervision.dispatcher import Timer


class _Progress:
    """What has been sent for one run."""

    runtime: Runtime | None = None
    """Set once the agent is started."""
    stopped = False
    aborted = False
    offering: Offering | None = None
    offer_timer: Timer | None = None
    abort_timer: Timer | None = None
    steering: tuple[str, ...] = ()

    def __init__(self, run: Run, state: State) -> None:
        self.run = run
        self.state = state


class DeliveryActor(Actor):
    """Is told each new `State`. It starts, steers and stops the agent, and `report`s what comes of that."""

    def __init__(self, commons: Commons, report: Callable[[TurnNotice], None], on_crash: OnCrash) -> None:
        super().__init__(commons.dispatcher, on_crash)
        self._commons = commons
        self._report = report
        self._current: _Progress | None = None

    def on_receive(self, state: State) -> None:
        # A run that was found in the store has been started before, and must never be again.
        turn = state.running() if state.session.owner == self._commons.env.epoch and not state.orphaned else None
        current = self._current
        if current and turn and turn.run == current.run.id:
            current.state = state
            self._catch_up(current)
            return
        self._drop()
        if turn:
            self._launch(state, turn)

    def on_stop(self) -> None:
        self._drop()

    def abort(self, run: str) -> None:
        if self._current and self._current.run.id == run:
            self._abort(self._current)

    def lose(self, cause: str) -> None:
        """The runtime or the lease is gone, or the host can wait no longer."""
        if self._current:
            self._current.run.lost = True
            self._report(End(self._current.run.id, "lost", cause))
            self._abort(self._current)

    def _launch(self, state: State, turn: TurnRow) -> None:
        session = state.session
        run = self._commons.runs[turn.run] = Run(turn.run, session.id)
        self._current = progress = _Progress(run, state)
        launch = Launch(turn.provider, turn.model, project=session.settings.project)
        inputs = tuple(map(state.message, state.inputs.values())) if state.inputs else ()
        plan = state.requests[turn.plan_id].request.plan if turn.plan_id else None
        start = Start(run.id, turn.id, session.id, turn.kind, turn.permission, turn.mode, launch, inputs, plan)
        self._commons.hooks.launch(start, partial(self.invoke, self._start, progress))

    def _start(self, progress: _Progress, start: Start | Exception) -> None:
        if progress is not self._current:
            return
        runtime = self._commons.runtime
        if isinstance(start, Exception):
            self._report(End(progress.run.id, "failed", describe(start)))
        elif runtime is None or progress.aborted or self._commons.fenced:
            self._report(End(progress.run.id, "lost", "the turn could not be started"))
        else:
            progress.runtime = runtime
            runtime.send(start)
            self._catch_up(progress)

    def _catch_up(self, progress: _Progress) -> None:
        state, runtime, run = progress.state, progress.runtime, progress.run.id
        turn = state.turn
        assert turn
        if turn.aborting:
            self._abort(progress)
        elif runtime is None:
            if turn.ending:
                self._report(End(run, "lost"))
        elif turn.ending:
            if not progress.stopped:
                progress.stopped = True
                runtime.send(Stop(run))
        elif state.offering or state.sending:
            self._steer(progress, runtime)

    def _steer(self, progress: _Progress, runtime: Runtime) -> None:
        state, run = progress.state, progress.run.id
        steering = tuple([id for id, row in state.sending.items() if row.steering])
        if steering and steering != progress.steering:
            progress.steering = steering
            runtime.send(Steering(run, steering))
        offering = state.offering
        if offering and offering.retry_at is None and offering is not progress.offering:
            progress.offering = offering
            if progress.offer_timer:
                progress.offer_timer.cancel()
            silence = Offered(run, offering.message_id, accepted=False)
            progress.offer_timer = self.later(self._commons.env.limits.offer_timeout, self._report, silence)
            runtime.send(Offer(run, offering.message_id))

    def _abort(self, progress: _Progress) -> None:
        if progress.aborted or progress.run.agent_done:
            return
        progress.aborted = True
        run = progress.run.id
        if progress.runtime:
            progress.runtime.send(Abort(run))
        self._commons.hooks.cancel(run)
        grace = self._commons.env.limits.abort_grace if progress.runtime else 0
        progress.abort_timer = self.later(grace, self._report, End(run, "lost", "the agent ignored its cancellation"))

    def _drop(self) -> None:
        progress, self._current = self._current, None
        if progress:
            self._abort(progress)
            for timer in (progress.offer_timer, progress.abort_timer):
                if timer:
                    timer.cancel()
            del self._commons.runs[progress.run.id]
            self._commons.hooks.forget(progress.run.id)
