"""Every answer that is still owed, so that none is lost with an actor or waits for ever."""

from collections.abc import Iterator

from turnkeeper.actors.mail import Call
from turnkeeper.actors.status import StatusBoard
from turnkeeper.models.errors import Unavailable
from turnkeeper.supervision.actor import Actor, Mail
from turnkeeper.supervision.dispatcher import Timer

# A `wait` with a tiny timeout should still see a result that is already there.
FIRST_LOOK = 1.0
LOOK_AGAIN_AFTER = 0.005


class ExpireCalls(Mail, frozen=True): ...


class TimeOut(Mail, frozen=True):
    call: Call
    at_the_latest: float


class PendingCalls:
    """Owned by the router, which gets its timers' messages."""

    def __init__(self, router: Actor[ExpireCalls | TimeOut], board: StatusBoard, call_timeout: float) -> None:
        self._later, self._clock = router.later, router.dispatcher.clock
        self._board = board
        self._call_timeout = call_timeout
        self._timers: dict[Call, Timer | None] = {}
        self._deadlines: dict[Call, float] = {}  # in their order
        self._expiry = Timer()

    def __iter__(self) -> Iterator[Call]:
        return iter(list(self._timers))

    @property
    def wait_for_store(self) -> bool:
        return not all(call.parked for call in self._deadlines)

    def add(self, call: Call) -> None:
        now, timeout = self._clock(), call.timeout
        self._timers[call] = (
            None if timeout is None else self._later(timeout, TimeOut(call, now + timeout + FIRST_LOOK))
        )
        call.on_done = self._remove
        if call.expires:
            self._deadlines[call] = now + self._call_timeout
            if not self._expiry.task:
                self._expiry = self._later(self._call_timeout, ExpireCalls())

    def expire(self) -> None:
        now = self._clock()
        for call, deadline in list(self._deadlines.items()):
            if deadline > now:
                self._expiry = self._later(deadline - now, ExpireCalls())
                return
            del self._deadlines[call]
            if not call.parked:
                cause = f" ({away})" if (away := self._board.problem("store")) else ""
                call.abandon(Unavailable(f"the store did not answer within {self._call_timeout:g} s{cause}"))

    def time_out(self, message: TimeOut) -> None:
        call = message.call
        if call.parked or self._clock() >= message.at_the_latest:
            call.answer(TimeoutError(f"no result within {call.timeout:g} s"))
        else:
            self._timers[call] = self._later(LOOK_AGAIN_AFTER, message)

    def _remove(self, call: Call) -> None:
        self._deadlines.pop(call, None)
        if timer := self._timers.pop(call):
            timer.cancel()
