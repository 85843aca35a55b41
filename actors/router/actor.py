"""Owns the live sessions and every pending call. It loads sessions, rebuilds them and unloads them."""

from collections.abc import Callable

from turnkeeper.actors import mail
from turnkeeper.actors.load_throttle import LoadThrottle
from turnkeeper.actors.mail import Call, Job
from turnkeeper.actors.router.calls import ExpireCalls, PendingCalls, TimeOut
from turnkeeper.actors.router.health import CloseStage, Health
from turnkeeper.actors.session.actor import SessionActor, SessionMail
from turnkeeper.actors.session.wiring import Wiring
from turnkeeper.actors.status import StatusBoard
from turnkeeper.models.errors import HostClosed, TurnkeeperError, Unavailable, turn_over
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.messages.commands import CallerCommand, Refresh, Submit, Tick
from turnkeeper.models.messages.operations import Barrier, Query
from turnkeeper.models.messages.protocol import TurnCall
from turnkeeper.supervision.actor import Actor, Mail, OnCrash, Ref
from turnkeeper.supervision.budget import RestartBudget
from turnkeeper.supervision.dispatcher import Timer

# Idle sessions are also swept after this many loads, so that memory is bounded however fast new ones come.
LOADS_PER_SWEEP = 1024
DRAIN_POLL = 0.005


class Withdraw(Mail, frozen=True):
    """The caller no longer waits."""

    call: Call


class Close(Mail, frozen=True):
    """Refuse callers and start nothing new. Then have resumable turns give way, and then settle the rest as lost."""

    stage: CloseStage = "begun"


class Drain(Mail, frozen=True):
    """After `Close`: call `done` once no session has anything left to do."""

    done: Callable[[], None]


class _Sweep(Mail, frozen=True): ...


class _Mend(Mail, frozen=True):
    session_id: str


_FromSessions = mail.Idle | mail.WorkLeft | mail.SessionCrashed
_News = mail.ChildChanged | mail.Standing | mail.HostsChanged | mail.Answered[None]
_Timers = ExpireCalls | TimeOut | _Sweep | _Mend
RouterMail = Call | Withdraw | Close | Drain | mail.KillSession | _FromSessions | _News | _Timers


class RouterActor(Actor[RouterMail]):
    def __init__(
        self, wiring: Wiring, health: Health, board: StatusBoard, policy: RestartPolicy, on_crash: OnCrash
    ) -> None:
        super().__init__(wiring.dispatcher, on_crash)
        self._wiring = wiring
        self._health = health
        self._policy = policy
        self._limits = limits = health.env.limits
        self._sessions: dict[str, Ref[SessionMail]] = {}
        self._calls = PendingCalls(self, board, limits.call_timeout)
        self._throttle = LoadThrottle(limits, self._deliver, lambda: wiring.batcher.tell(Job(Barrier(), self.ref)))
        self._budgets: dict[str, RestartBudget] = {}
        self._broken: dict[str, str] = {}  # sessions whose budget is spent, and why
        self._busy: set[str] = set()  # while closing
        self._recently_used: set[str | None] = set()
        self._sweep_timer = Timer()
        self._loads_until_sweep = LOADS_PER_SWEEP

    def on_receive(self, message: RouterMail) -> None:
        if type(message) is Call:
            self._route(message)
        else:
            self._hear(message)

    def _hear(self, message: RouterMail) -> None:
        match message:
            case Withdraw(call):
                call.answer(None)
            case ExpireCalls():
                self._calls.expire()
            case TimeOut():
                self._calls.time_out(message)
            case mail.Answered():  # the store has caught up with the last round of loads
                self._throttle.next_round()
            case _Sweep():
                self._sweep()
            case mail.Idle(id) if id in self._sessions and id not in self._recently_used:
                self._sessions.pop(id).tell(mail.Dismiss())
                self._budgets.pop(id, None)
                self._busy.discard(id)
            case mail.SessionCrashed(id, session) if self._sessions.get(id) is session:
                self._rebuild(message)
            case _Mend(id):
                del self._broken[id]
                self._route(Call(id, Tick()))
            case mail.KillSession(id) if id in self._sessions:
                self._sessions[id].tell(message)
            case mail.ChildChanged() | mail.Standing() | mail.HostsChanged():
                self._health.hear(message)
                if failure := self._health.failures.get("core"):
                    self._drop_sessions(Unavailable(failure))
                self._broadcast(self._health.conditions())
            case Close(stage):
                self._health.close(stage)
                self._busy = set(self._sessions)
                self._broadcast(self._health.conditions())
            case mail.WorkLeft(id, busy):
                (self._busy.add if busy and id in self._sessions else self._busy.discard)(id)
            case Drain() if self._busy or self._calls.wait_for_store:
                self.later(DRAIN_POLL, message)
            case Drain(done):
                done()

    def on_stop(self) -> None:
        self._drop_sessions(self._farewell())

    def on_dead_letter(self, message: RouterMail) -> None:
        if isinstance(message, Call):
            over = turn_over()
            message.answer(over if isinstance(message.command, TurnCall) else self._farewell())
        elif isinstance(message, Drain):
            message.done()

    def _farewell(self) -> TurnkeeperError:
        if self._health.env.closing:
            return HostClosed("the host is closed")
        return Unavailable("the host's router has crashed; try again, and see status()")

    def _route(self, call: Call) -> None:
        id, health = call.session_id, self._health
        if call.reply:
            self._calls.add(call)
        if (health.failures or self._broken or health.env.closing) and (refusal := self._refusal(call)):
            call.answer(refusal)
        elif id is None:
            assert isinstance(call.command, Query)
            self._wiring.batcher.tell(Job(call.command, None, call))
        elif session := self._sessions.get(id):
            self._recently_used.add(id)
            session.tell(call)
        elif type(call.command) is not Refresh or call.reply or not (health.env.closing or id in self._throttle.line):
            self._throttle.enter(id, call)

    def _refusal(self, call: Call) -> TurnkeeperError | None:
        command = call.command
        from_agent = isinstance(command, Submit) and command.sender is not None
        if self._health.env.closing and isinstance(command, CallerCommand) and not from_agent:
            return HostClosed("the host is closing")
        cause = self._health.failures.get("core") or self._broken.get(call.session_id or "")
        return Unavailable(cause) if cause else None

    def _deliver(self, id: str, call: Call) -> None:
        self._recently_used.add(id)
        if id not in self._sessions:
            self._loads_until_sweep -= 1
            self._sessions[id] = SessionActor.start(id, self._wiring, self.ref, self._health.conditions())
            if not self._loads_until_sweep:
                self._sweep()
            elif not self._sweep_timer.task:
                self._sweep_timer = self.later(self._limits.idle_unload, _Sweep())
        if self._health.env.closing:
            self._busy.add(id)
        self._sessions[id].tell(call)

    def _broadcast(self, message: SessionMail) -> None:
        for session in self._sessions.values():
            session.tell(message)

    def _sweep(self) -> None:
        """Offer to unload the sessions that have not been used since the last sweep."""
        called = {call.session_id for call in self._calls}
        spare, self._recently_used = self._recently_used | called, called
        for id, session in self._sessions.items():
            if id not in spare:
                session.tell(mail.CheckIdle())
        self._loads_until_sweep = max(LOADS_PER_SWEEP, len(self._sessions) // 4)
        self._sweep_timer.cancel()
        if self._sessions:
            self._sweep_timer = self.later(self._limits.idle_unload, _Sweep())

    def _rebuild(self, crash: mail.SessionCrashed) -> None:
        """A session's stored rows are all that a new actor needs."""
        id = crash.session_id
        del self._sessions[id]
        self._busy.discard(id)
        if crash.call:
            crash.call.abandon(Unavailable(crash.cause))  # it may be what caused the crash
        if self._budgets.setdefault(id, RestartBudget(self._policy)).spend(self.dispatcher.clock()) is None:
            self._broken[id] = f"{crash.cause} too often; it is tried again in {self._policy.window:g} s"
            self.later(self._policy.window, _Mend(id))
        for call in [*(call for call in self._calls if call.session_id == id), Call(id, Tick())]:
            call.park(None)
            if id in self._broken:
                call.answer(Unavailable(self._broken[id]))
            else:
                self._deliver(id, call)

    def _drop_sessions(self, error: TurnkeeperError) -> None:
        self._broadcast(mail.Dismiss(None if isinstance(error, HostClosed) else error))
        for each in (self._sessions, self._busy, self._throttle.line):
            each.clear()
        for call in self._calls:
            call.abandon(type(error)(str(error)))
