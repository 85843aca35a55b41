"""The host's side of a sidecar: orders go out, and only valid calls for its own runs come in."""

import threading
from collections import deque
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from msgspec import Raw

from turnkeeper.models.checks import text_size
from turnkeeper.models.errors import InvalidArgument, TurnkeeperError, Unavailable, describe, turn_over
from turnkeeper.models.limits import Limits
from turnkeeper.models.messages import Respond
from turnkeeper.models.messages.protocol import (
    TURN_CALLS,
    Abort,
    Append,
    Approve,
    CallTool,
    Emit,
    End,
    HistoryAfter,
    HistorySince,
    Offer,
    Offered,
    Order,
    Renew,
    Serve,
    TurnCall,
    TurnNotice,
)
from turnkeeper.models.messages.turn_checks import check_turn_call
from turnkeeper.models.parts import OpenBytes, PartKey
from turnkeeper.models.records import Approval
from turnkeeper.runtime.rpc.child import Ping
from turnkeeper.runtime.rpc.connection import PROTOCOL, Handler, decode
from turnkeeper.runtime.rpc.frames import MAX_FRAME
from turnkeeper.runtime.rpc.parent import EXIT_PATIENCE, ChildConnection
from turnkeeper.runtime.runner import StartRun
from turnkeeper.runtime.sidecar import Sidecar
from turnkeeper.runtime.sidecar_main import SidecarHello
from turnkeeper.supervision.actor import Actor, Mail, OnCrash
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.process import Program

# The child's output is read at most two windows ahead of the sessions that handle it.
WINDOW_BYTES = 256 * 1024


class _Run:
    """What keeps a run from filling the host's memory."""

    offer: str | None = None
    """The message whose offer it has yet to answer."""
    renewable = False
    """Whether there was an offer since its last `renew`."""
    reading = False
    """Whether a page of history is on its way to it."""

    def __init__(self, serve: Serve, limits: Limits) -> None:
        self.serve = serve
        self.open = OpenBytes(limits.entry_bytes)
        self.reopened: list[dict[PartKey, int]] = []
        """What refused entries did not close after all. Kept apart, because another thread finds that out."""

    @cached_property
    def reads(self) -> deque[tuple[HistoryAfter | HistorySince, Respond]]:
        return deque()


class _GiveUp(Mail, frozen=True):
    run: str


class _CatchUp(Mail, frozen=True):
    """Sets `reached` once the sessions' thread has got this far."""

    reached: threading.Event


class SidecarActor(Actor[StartRun | Order | _GiveUp | _CatchUp]):
    """A `Runtime`, on the sessions' dispatcher."""

    def __init__(
        self, dispatcher: Dispatcher, connection: "SidecarConnection", grace: float, on_crash: OnCrash
    ) -> None:
        super().__init__(dispatcher, on_crash)
        self._connection, self._abort_grace = connection, grace

    def on_receive(self, message: StartRun | Order | _GiveUp | _CatchUp) -> None:
        if isinstance(message, _CatchUp):
            message.reached.set()
        elif isinstance(message, _GiveUp):
            self._connection.give_up(message.run)
        else:
            self._connection.send(message)
            if type(message) is Abort:
                self.later(self._abort_grace, _GiveUp(message.run))


class SidecarConnection(ChildConnection):
    """A `Child`. What the sidecar sends is checked on the thread that reads it."""

    def __init__(
        self,
        sidecar: Sidecar,
        program: Program,
        dispatcher: Dispatcher,
        limits: Limits,
        closing: Callable[[], bool],
        on_crash: OnCrash,
    ) -> None:
        self.ref = SidecarActor.start(dispatcher, self, limits.abort_grace, self._crashed)
        self._limits = limits
        self._runs: dict[str, _Run] = {}
        self._hang_timeout = sidecar.hang_timeout
        self._probing = False
        self._blocked_for = 0.0
        self._window = 0
        self._caught_up = threading.Event()
        self._caught_up.set()
        max_message = max(MAX_FRAME, 8 * limits.entry_bytes, 8 * limits.draft_bytes)  # a NUL takes six bytes
        hello = SidecarHello(protocol=PROTOCOL, limits=limits, max_message=max_message, target=sidecar.target)
        handlers: dict[str, Handler] = {
            kind.method: partial(self._notice if issubclass(kind, TurnNotice) else self._call, kind)
            for kind in TURN_CALLS
        }
        handlers["approve"] = self._approve
        super().__init__(
            program,
            hello,
            handlers,
            on_crash,
            start_timeout=sidecar.start_timeout,
            grace=limits.abort_grace + EXIT_PATIENCE,
            max_incoming=max_message,
            give_up=closing,
        )

    def send(self, order: StartRun | Order) -> None:
        if isinstance(order, StartRun):
            self._runs[order.start.run] = _Run(order.serve, self._limits)
            order = order.start
        elif type(order) is Offer and (run := self._runs.get(order.run)):
            run.offer, run.renewable = order.message_id, True
        self.notify(order.method, order)
        if type(order) is Abort:
            self._probe()

    def give_up(self, run: str) -> None:
        if self._runs.pop(run, None):
            self._probe()  # the agent may have begun to block only when it was cancelled

    def on_unsent(self, params: Any, error: TurnkeeperError) -> None:
        self._fail(params.run, error)

    def on_unreadable(self, params: Any, error: TurnkeeperError) -> None:
        if isinstance(params, dict):
            self._fail(str(params.get("run")), error)

    def on_read(self, size: int) -> None:
        super().on_read(size)
        self._window += size
        if self._window >= WINDOW_BYTES:
            self._window = 0
            while not (self._caught_up.wait(0.05) or self._failure):
                super().on_read(0)  # the child is silent because of the host
            self._caught_up.clear()
            self.ref.tell(_CatchUp(self._caught_up))

    def _ping(self) -> None:
        """A busy loop is left alone, unless it keeps an abort waiting: only a restart would free it."""
        super()._ping()
        if self._probing and self._hang_timeout is not None:
            self._blocked_for += self._process.watchdog.interval
            if self._blocked_for > self._hang_timeout:
                self._process.kill(
                    f"was hung: its event loop was still blocked {self._hang_timeout:g} s after an abort"
                )

    def _probe(self) -> None:
        if self._process.watchdog.ping and not self._probing:
            self._blocked_for, self._probing = 0.0, True
            self.call("ping", Ping(deep=True), Any, self._unblocked)

    def _unblocked(self, _: object) -> None:
        self._probing = False

    def _call(self, kind: type[TurnCall[Any]], params: Raw, reply: Respond | None) -> None:
        if reply is None:
            raise InvalidArgument("it has an answer, so it needs an id")
        call = check_turn_call(decode(params, kind), self._limits)
        run = self._runs.get(call.run)
        if run is None:
            raise turn_over()
        if isinstance(call, HistoryAfter | HistorySince):
            if len(run.reads) >= self._limits.pending_calls:
                raise Unavailable("too many history calls wait in this turn; slow down, or see Limits.pending_calls")
            run.reads.append((call, reply))
            self.after_writing(self._read_page, run)
            return
        if type(call) is Append and (closed := run.open.close(call.role, call.call_id)):
            reply = partial(self._recorded, run, closed, reply)
        elif type(call) is CallTool:
            run.open.close("tool_result", call.call_id)
        run.serve(call, reply)

    def _approve(self, params: Raw, reply: Respond | None) -> None:
        """`approval`, answered with a plain boolean."""

        def answer(outcome: object) -> None:
            if reply:
                reply(outcome.approved if isinstance(outcome, Approval) else outcome)

        self._call(Approve, params, reply and answer)

    def _read_page(self, run: _Run) -> None:
        """A small call has a large answer, so a run's next page is read only once the last has been written."""
        if run.reads and not run.reading:
            run.reading = True
            call, reply = run.reads.popleft()
            run.serve(call, partial(self._send_page, run, reply))

    def _send_page(self, run: _Run, reply: Respond, page: object) -> None:
        reply(page)
        self.after_writing(self._read_next_page, run)

    def _read_next_page(self, run: _Run) -> None:
        run.reading = False
        self._read_page(run)

    def _recorded(self, run: _Run, closed: dict[PartKey, int], reply: Respond, outcome: object) -> None:
        if isinstance(outcome, Exception):
            run.reopened.append(closed)
        reply(outcome)

    def _notice(self, kind: type[TurnCall[Any]], params: Raw, reply: Respond | None) -> None:
        try:
            notice = decode(params, kind)
            if run := self._runs.get(notice.run):
                self._pass_on(notice, run)
        except TurnkeeperError as error:
            # Nobody waits for an answer, and to go on would leave a reply with a hole or a turn without an end.
            self._fail(decode(params, TurnCall).run, error)
            raise
        if reply:
            reply(None)

    def _pass_on(self, notice: TurnCall[Any], run: _Run) -> None:
        if type(notice) is Emit:
            if notice.kind != "text" or notice.call_id:
                check_turn_call(notice, self._limits)
            while run.reopened:
                for part, size in run.reopened.pop().items():
                    run.open.add(part, size)
            run.open.add((notice.kind, notice.call_id), text_size("emitted text", notice.text))
            if notice.text:
                run.serve(notice, None)
            return
        notice = check_turn_call(notice, self._limits)
        if type(notice) is End:
            self._runs.pop(notice.run, None)
        elif type(notice) is Offered:  # these two can matter once for each offer, and more would only pile up
            if run.offer != notice.message_id:
                return
            run.offer = None
        elif type(notice) is Renew:
            if not run.renewable:
                return
            run.renewable = False
        run.serve(notice, None)

    def _fail(self, run: str, error: TurnkeeperError) -> None:
        if failed := self._runs.pop(run, None):
            self.ref.tell(Abort(run))
            failed.serve(End(run, "failed", describe(error)), None)
