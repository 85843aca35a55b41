"""Owns the live sessions and every pending reply. It loads sessions, rebuilds them and unloads them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from turnkeeper.actors.admission import Admission
from turnkeeper.actors.calls import Call
from turnkeeper.actors.commons import Commons, Runtime
from turnkeeper.actors.link import WITHDRAWN, Core
from turnkeeper.actors.session import SessionActor
from turnkeeper.models.errors import HostClosed, TurnkeeperError, TurnStopped, Unavailable, describe
from turnkeeper.models.ids import new_id
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.messages.commands import CallerCommand, Refresh, Submit, Tick
from turnkeeper.models.messages.operations import Query
from turnkeeper.models.messages.protocol import End, TurnCall
from turnkeeper.models.records import ChildStatus, Result
from turnkeeper.supervision.actor import Actor, OnCrash
from turnkeeper.supervision.budget import RestartBudget

# Idle sessions are also swept after this many loads, so that memory is bounded however fast new ones come.
LOADS_PER_SWEEP = 1024
DRAIN_POLL = 0.005


class Router(Actor):
    def __init__(self, commons: Commons, policy: RestartPolicy, on_crash: OnCrash) -> None:
        super().__init__(commons.dispatcher, on_crash)
        self.sessions: dict[str, SessionActor] = {}
        self._commons = commons
        self._policy = policy
        self._admission = Admission(commons, self._deliver)
        self._budgets: dict[str, RestartBudget] = {}
        self._broken: dict[str, str] = {}  # sessions whose budget is spent, and why
        self._failures: dict[str, str] = {}  # failed children, and why
        self._recently_used: set[str] = set()
        self._sweep_armed = False
        self._sweep_at = LOADS_PER_SWEEP

    # Routing

    def on_receive(self, call: Call) -> None:
        commons, command = self._commons, call.command
        if call.reply:
            commons.calls.add(call)
        if not call.session_id and isinstance(command, TurnCall):
            self._serve(call, command)
        elif (self._failures or self._broken or commons.env.closing) and (refusal := self._refusal(call)):
            commons.calls.finish(call, refusal)
        elif isinstance(command, Query):
            call.job = commons.link.submit(command, partial(self._answer_query, call))
        elif session := self.sessions.get(call.session_id):
            self._recently_used.add(call.session_id)
            session.tell(call)
        else:
            self._admission.enter(call)

    def _deliver(self, call: Call) -> None:
        self._recently_used.add(call.session_id)
        (self.sessions.get(call.session_id) or self._load(call.session_id)).tell(call)

    def _serve(self, call: Call, command: TurnCall[Any]) -> None:
        """An agent names no session. It can reach only the runs that this host started."""
        run = self._commons.runs.get(command.run)
        if run and not run.lost:
            run.agent_done |= type(command) is End
            call.session_id = run.session_id
            self.sessions[run.session_id].tell(call)
        else:
            self._commons.calls.finish(call, TurnStopped("this turn is over; return from the agent"))

    def recent_result(self, session_id: str, message_id: str) -> Result | None:
        """A result that is final and still in memory. This only reads, so any thread may call it."""
        session = self.sessions.get(session_id)
        return session.audience.recent.get(message_id) if session else None

    def withdraw(self, call: Call) -> None:
        self._commons.calls.finish(call, None)

    def wake(self, session_id: str) -> None:
        self.tell(Call(session_id, Tick()))

    def refresh(self, session_id: str) -> None:
        session = self.sessions.get(session_id)
        if not (session.will_refresh if session else self._admission.waits(session_id)):
            call = Call(session_id, Refresh())
            call.outdated = True
            self.on_receive(call)

    def _refusal(self, call: Call) -> TurnkeeperError | None:
        command = call.command
        from_agent = isinstance(command, Submit) and command.sender is not None
        if self._commons.env.closing and isinstance(command, CallerCommand) and not from_agent:
            return HostClosed("the host is closing")
        if "core" in self._failures:
            return Unavailable(self._failures["core"])
        if call.session_id in self._broken and not isinstance(command, Query):
            return Unavailable(self._broken[call.session_id])
        return None

    def _answer_query(self, call: Call, outcome: object) -> None:
        call.job = None
        if outcome is not WITHDRAWN:
            self._commons.calls.finish(call, outcome)

    # Loading and unloading

    def _load(self, session_id: str) -> SessionActor:
        if len(self.sessions) >= self._sweep_at:
            self._unload_idle()
        if not self._sweep_armed:
            self._sweep_armed = True
            self.later(self._commons.env.limits.idle_unload, self._sweep)
        session = self.sessions[session_id] = SessionActor(
            session_id, self._commons, partial(self._crashed, session_id)
        )
        return session

    def _sweep(self) -> None:
        self._unload_idle()
        self._sweep_armed = bool(self.sessions)
        if self._sweep_armed:
            self.later(self._commons.env.limits.idle_unload, self._sweep)

    def _unload_idle(self) -> None:
        """Unload the sessions that have not been used since the last sweep."""
        called = {call.session_id for call in self._commons.calls.all}
        spare, self._recently_used = self._recently_used | called, called
        active = 0
        for id, session in list(self.sessions.items()):
            if not (session.state and session.idle):
                active += 1
            elif id not in spare:
                del self.sessions[id]
                session.audience.dismiss()
                session.halt()
                self._budgets.pop(id, None)
        self._sweep_at = len(self.sessions) + max(LOADS_PER_SWEEP, active)

    # Rebuilding

    def _crashed(self, session_id: str, error: BaseException) -> None:
        """The session's two actors live and die together, and its store row is all that they need."""
        session = self.sessions.pop(session_id)
        cause = f"the actor of session {session_id!r} crashed ({describe(error)})"
        session.audience.dismiss(Unavailable(cause))
        session.halt()
        calls = self._commons.calls
        if session.current:
            calls.abandon(session.current, Unavailable(cause))  # it may be what caused the crash
        budget = self._budgets.setdefault(session_id, RestartBudget(self._policy))
        if budget.spend(self.dispatcher.clock()) is None:
            self._broken[session_id] = f"{cause} too often; it is tried again in {self._policy.window:g} s"
            self.later(self._policy.window, self._mend, session_id)
        waiting = [call for call in calls.all if call.session_id == session_id and not isinstance(call.command, Query)]
        for call in waiting:
            if session_id in self._broken:
                calls.finish(call, Unavailable(self._broken[session_id]))
            else:
                call.parked_in = call.recalled = None
                self._deliver(call)
        self.wake(session_id)

    def _mend(self, session_id: str) -> None:
        del self._broken[session_id]
        self.wake(session_id)

    def kill_actor(self, session_id: str, delivery: bool) -> None:
        if session := self.sessions.get(session_id):
            (session.delivery if delivery else session).kill()

    # The supervised children

    def attach_core(self, core: Core, recover: Callable[[], object]) -> None:
        self._commons.link.attach(core)
        if self._failures.pop("core", None):
            self._note_failures()
            recover()

    def attach_runtime(self, runtime: Runtime) -> None:
        self._commons.runtime = runtime
        self._failures.pop("sidecar", None)
        self._note_failures()

    def child_changed(self, status: ChildStatus) -> None:
        commons = self._commons
        commons.host_feed.publish("child", status)
        if status.state == "running":
            return
        if status.state == "failed":
            self._failures[status.name] = (
                f"the {status.name} has failed ({status.error}); call restart({status.name!r})"
            )
        if status.name == "sidecar":
            self._lose_runtime(f"the sidecar died: {status.error}")
        elif status.state == "failed":
            self._drop_everything(Unavailable(self._failures["core"]))
            self.begin_epoch()
        else:
            commons.link.attach(None)
        self._note_failures()

    def begin_epoch(self) -> None:
        """Disown all unfinished work, so that it is recovered as after a crash."""
        commons = self._commons
        commons.env.epoch = new_id()
        if commons.epoch_changed:
            commons.epoch_changed(commons.env.epoch)

    def fence(self) -> None:
        self._commons.fenced = True
        self._lose_runs("the host lost its lease on the store")

    def unfence(self) -> None:
        self._commons.fenced = False
        for session_id in list(self.sessions):
            self.refresh(session_id)

    def _lose_runtime(self, cause: str) -> None:
        self._commons.runtime = None
        self._lose_runs(cause)

    def _lose_runs(self, cause: str) -> None:
        for session in self.sessions.values():
            session.delivery.invoke(session.delivery.lose, cause)

    def _note_failures(self) -> None:
        self._commons.env.failure = next(iter(self._failures.values()), None)
        for session in self.sessions.values():
            # Through the delivery actor, so that a lost turn is settled first.
            session.delivery.invoke(session.instruct, Tick())

    def _drop_everything(self, error: TurnkeeperError) -> None:
        commons = self._commons
        for session in self.sessions.values():
            session.audience.dismiss(None if isinstance(error, HostClosed) else error)
            session.halt()
        self.sessions.clear()
        for call in list(commons.calls.all):
            commons.calls.abandon(call, type(error)(str(error)))
        commons.link.clear()
        self._admission.clear()

    # Closing

    def drain(self, grace: float, done: Callable[[], None]) -> None:
        """Start nothing new, and call `done` once every turn has ended by itself or been settled as lost."""
        self._commons.env.closing = True

        def give_up_on_turns() -> None:
            self._lose_runtime("the host was closed during the turn")
            self._when_quiet(self.dispatcher.clock() + self._commons.env.limits.call_timeout, done)

        self._when_quiet(self.dispatcher.clock() + grace, give_up_on_turns)

    def _when_quiet(self, deadline: float, then: Callable[[], None]) -> None:
        busy = self._commons.calls.timed or any(session.busy for session in self.sessions.values())
        if busy and self.dispatcher.clock() < deadline:
            self.later(DRAIN_POLL, self._when_quiet, deadline, then)
        else:
            then()

    def on_stop(self) -> None:
        self._drop_everything(HostClosed("the host is closed"))
        self._commons.host_feed.retire()
