"""The host's slots for running turns, given out in the order that sessions asked."""

from collections import OrderedDict

from turnkeeper.actors.mail import Answered, Call
from turnkeeper.models.messages.commands import Tick
from turnkeeper.supervision.actor import Actor, Mail, OnCrash, Ref
from turnkeeper.supervision.dispatcher import Dispatcher

SessionRef = Ref[Answered | Call]


class AskForSlot(Mail, frozen=True):
    """Answered with whether the session now has one. One that just ended a turn goes behind those that wait."""

    session: SessionRef


class SlotUse(Mail, frozen=True):
    """A session that is `waiting` gets a `Tick` when a slot is kept for it."""

    session: SessionRef
    running: bool = False
    waiting: bool = False


class CapacityActor(Actor[AskForSlot | SlotUse]):
    def __init__(self, dispatcher: Dispatcher, limit: int, on_crash: OnCrash) -> None:
        super().__init__(dispatcher, on_crash)
        self._limit = limit
        self._running: set[SessionRef] = set()
        self._promised: set[SessionRef] = set()
        self._line: OrderedDict[SessionRef, None] = OrderedDict()

    def on_receive(self, message: AskForSlot | SlotUse) -> None:
        if isinstance(message, SlotUse):
            return self._note(message)
        session = message.session
        others = len(self._running) - (session in self._running) + len(self._promised)
        if granted := session in self._promised or (not self._line and others < self._limit):
            self._note(SlotUse(session, running=True))
        return session.tell(Answered(message, granted))

    def _note(self, use: SlotUse) -> None:
        session = use.session
        (self._running.add if use.running else self._running.discard)(session)
        if not use.waiting:
            self._promised.discard(session)
            self._line.pop(session, None)
        elif session not in self._promised:
            self._line[session] = None
        while self._line and len(self._running) + len(self._promised) < self._limit:
            first, _ = self._line.popitem(last=False)
            self._promised.add(first)
            first.tell(Call(None, Tick()))
