"""Every reply that is still owed, so that none is lost with an actor."""

from typing import Any

from turnkeeper.actors.link import Job, StoreLink
from turnkeeper.models.errors import OutcomeUnknown, TurnkeeperError, Unavailable
from turnkeeper.models.messages import Reply
from turnkeeper.models.messages.commands import CallerCommand
from turnkeeper.models.messages.operations import Change, Query
from turnkeeper.supervision.dispatcher import Dispatcher, Timer

# A `wait` with a tiny timeout should still see a result that is already there.
FIRST_LOOK = 1.0


class Call:
    """A command or query on its way, and who to answer.

    A `patient` one comes from a turn or from the host itself. It has no deadline, and is tried
    until the store takes it. `timeout` is a caller's own limit on a reply that comes later.
    """

    done = False
    overdue = False
    deadline = 0.0
    took_effect = False
    """The agent was already cancelled for it."""
    outdated = False
    """The session must be read again before this is decided."""
    confirmed = False
    """The session was read after this arrived."""
    job: Job | None = None
    timer: Timer | None = None
    parked_in: "dict[Call, None] | None" = None
    recalled: dict[Query[Any], Any] | None = None

    def __init__(self, session_id: str, command: Any, reply: Reply | None = None, timeout: float | None = None) -> None:
        self.session_id = session_id
        self.command = command
        self.reply = reply
        self.timeout = timeout
        self.patient = not isinstance(command, (CallerCommand, Query))


class PendingCalls:
    """Used on the dispatcher's thread."""

    def __init__(self, dispatcher: Dispatcher, link: StoreLink, call_timeout: float) -> None:
        self.all: dict[Call, None] = {}
        self.timed: dict[Call, None] = {}
        """Those that wait for the store, in the order of their deadlines."""
        self._dispatcher = dispatcher
        self._link = link
        self._call_timeout = call_timeout
        self._sweep_armed = False

    def add(self, call: Call) -> None:
        self.all[call] = None
        if not call.patient:
            call.deadline = self._dispatcher.clock() + self._call_timeout
            self.timed[call] = None
            if not self._sweep_armed:
                self._arm_sweep(self._call_timeout)
        if call.timeout is not None:
            call.timer = self._dispatcher.later(call.timeout, (self._time_out, call))

    def finish(self, call: Call, outcome: Any) -> None:
        if call.done or call.reply is None:
            return
        call.done = True
        self.all.pop(call, None)
        self.timed.pop(call, None)
        if call.parked_in:
            del call.parked_in[call]
        if call.timer:
            call.timer.cancel()
        if call.took_effect and isinstance(outcome, TurnkeeperError):
            outcome = OutcomeUnknown(f"the agent was cancelled, but the abort may not be stored: {outcome}")
        call.reply(outcome)

    def park(self, call: Call, among: dict[Call, None]) -> None:
        """The session has seen `call`, and will answer it when something happens."""
        if not call.done:
            self.timed.pop(call, None)
            among[call] = None
            call.parked_in = among
            if call.overdue:
                self._time_out(call)

    def abandon(self, call: Call, error: TurnkeeperError) -> None:
        """Answer with `error`, unless its change has gone to a core, and so may land."""
        job = call.job
        if job and not self._link.withdraw(job) and isinstance(job.operation, Change):
            advice = "repeat a submit with the same id, or look at the session"
            error = OutcomeUnknown(f"{error}; the change may be stored, so {advice}", getattr(call.command, "id", None))
        self.finish(call, error)

    def _time_out(self, call: Call) -> None:
        if call.parked_in is not None or call.overdue:
            self.finish(call, TimeoutError(f"no result within {call.timeout:g} s"))
        else:
            call.overdue = True
            call.timer = self._dispatcher.later(FIRST_LOOK, (self._time_out, call))

    def _arm_sweep(self, delay: float) -> None:
        self._sweep_armed = True
        self._dispatcher.later(delay, (self._sweep, None))

    def _sweep(self, _: None) -> None:
        self._sweep_armed = False
        now = self._dispatcher.clock()
        for call in list(self.timed):
            if call.deadline > now:
                self._arm_sweep(call.deadline - now)
                return
            cause = f" ({self._link.away})" if self._link.away else ""
            self.abandon(call, Unavailable(f"the store did not answer within {self._call_timeout:g} s{cause}"))
