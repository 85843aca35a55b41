"""Wakes sessions when their stored deadlines pass, by the wall clock, whether they are in memory or not."""

from math import inf

from turnkeeper.actors.load_throttle import SESSIONS_PER_ROUND
from turnkeeper.actors.mail import Answered, Call, Job
from turnkeeper.models.messages.commands import Refresh
from turnkeeper.models.messages.operations import ListDeadlines
from turnkeeper.supervision.actor import Actor, Mail, OnCrash, Ref
from turnkeeper.supervision.dispatcher import Dispatcher, Timer

# The timers' clock stands still while a machine sleeps, so the wall clock is looked at this often.
LOOK_EVERY = 1.0
# A session in memory has its own timer, which gets this long to be first.
LAG = 0.25
# A deadline that is still there after it was rung for has met trouble.
RING_AGAIN_AFTER = 3.0
# Fewer than the router loads in one trip to the store, so that callers never queue behind a crowd that falls due.
PAGE = SESSIONS_PER_ROUND // 2


class RingThrough(Mail, frozen=True):
    router: Ref[Call]


class WakeAt(Mail, frozen=True):
    """A session has stored this deadline."""

    at: float


class _Look(Mail, frozen=True): ...


_Deadlines = list[tuple[float, str]]


class AlarmActor(Actor[RingThrough | WakeAt | Answered[_Deadlines] | _Look]):
    """It remembers only the earliest deadline. On a `shared` store others store them too, so it asks at every look."""

    def __init__(self, dispatcher: Dispatcher, batcher: Ref[Job], shared: bool, on_crash: OnCrash) -> None:
        super().__init__(dispatcher, on_crash)
        self._batcher, self._shared = batcher, shared
        self._earliest = -inf
        self._asking = False
        self._timer = Timer()
        self._rung: dict[str, tuple[float, float]] = {}  # by session: for which deadline, and when

    def on_receive(self, message: RingThrough | WakeAt | Answered[_Deadlines] | _Look) -> None:
        now = self.dispatcher.now()
        match message:
            case RingThrough(router):
                self._router = router
            case WakeAt(at):
                self._earliest = min(self._earliest, at)
            case Answered(_, list(deadlines)):
                self._ring(deadlines, now)
            case Answered():
                self._asking, self._earliest = False, min(self._earliest, now + LOOK_EVERY)
        if self._asking:
            return
        self._timer.cancel()
        if self._earliest + LAG <= now or (self._shared and type(message) is _Look):
            self._earliest = inf
            self._rung = {id: rung for id, rung in self._rung.items() if abs(now - rung[1]) < RING_AGAIN_AFTER}
            self._ask(ListDeadlines(0, "", 1))
        elif self._shared or self._earliest < inf:
            self._timer = self.later(min(LOOK_EVERY, self._earliest + LAG - now), _Look())

    def _ask(self, query: ListDeadlines) -> None:
        self._asking = True
        self._batcher.tell(Job(query, self.ref))

    def _ring(self, deadlines: _Deadlines, now: float) -> None:
        self._asking = False
        for at, id in deadlines:
            if at + LAG > now:
                self._earliest = min(self._earliest, at)
                return
            self._earliest = min(self._earliest, now + RING_AGAIN_AFTER)
            if self._rung.get(id, (None,))[0] != at:
                self._rung[id] = at, now
                self._router.tell(Call(id, Refresh()))
        if deadlines:
            self._ask(ListDeadlines(*deadlines[-1], PAGE))
