"""The host's slots for running turns. Freed ones go round the waiting users, and to each user's sessions in order."""

from collections import Counter, OrderedDict
from math import inf

from turnkeeper.actors.mail import Answered, Call, Inquiry
from turnkeeper.models.limits import Limits
from turnkeeper.models.messages.commands import Tick
from turnkeeper.supervision.actor import Actor, Mail, OnCrash, Ref
from turnkeeper.supervision.dispatcher import Dispatcher

SessionRef = Ref[Answered[bool] | Call]
User = str | SessionRef
"""A session that is nobody's counts as a user by itself."""


class AskForSlot(Inquiry[bool], frozen=True):
    """Answered with whether the session now has one. One that just ended a turn goes behind those that wait."""

    session: SessionRef
    user: str | None


class SlotUse(Mail, frozen=True):
    """A session that is `waiting` gets a `Tick` when a slot is kept for it."""

    session: SessionRef
    user: str | None = None
    running: bool = False
    waiting: bool = False


class CapacityActor(Actor[AskForSlot | SlotUse]):
    def __init__(self, dispatcher: Dispatcher, limits: Limits, on_crash: OnCrash) -> None:
        super().__init__(dispatcher, on_crash)
        self._in_all, self._per_user = limits.running_turns or inf, limits.running_per_user or inf
        self._holders: dict[SessionRef, User] = {}  # running, or with a slot kept
        self._kept: set[SessionRef] = set()
        self._held: Counter[User] = Counter()
        self._waiting: dict[SessionRef, User] = {}
        self._lines: dict[User, OrderedDict[SessionRef, None]] = {}
        self._next_users: OrderedDict[User, None] = OrderedDict()  # those who wait, and are below their own bound

    def on_receive(self, message: AskForSlot | SlotUse) -> None:
        session, user = message.session, message.user or message.session
        if isinstance(message, AskForSlot):
            if session not in self._kept:
                self._release(session)
                free = len(self._holders) < self._in_all and self._held[user] < self._per_user
                if free and not self._next_users:
                    self._hold(session, user)
            self._kept.discard(session)
            session.tell(Answered(message, session in self._holders))
        elif message.running:
            self._hold(session, user)
        elif not message.waiting:
            self._leave_line(session)
            self._release(session)
        elif session not in self._kept and self._waiting.get(session) != user:
            self._leave_line(session)
            self._release(session)
            self._waiting[session] = user
            self._lines.setdefault(user, OrderedDict())[session] = None
            self._review(user)
        while self._next_users and len(self._holders) < self._in_all:
            user, _ = self._next_users.popitem(last=False)
            session = next(iter(self._lines[user]))
            self._hold(session, user)
            self._kept.add(session)
            session.tell(Call(None, Tick()))

    def _hold(self, session: SessionRef, user: User) -> None:
        if self._holders.get(session) != user:
            self._release(session)
            self._holders[session] = user
            self._held[user] += 1
            self._leave_line(session)
            self._review(user)

    def _release(self, session: SessionRef) -> None:
        self._kept.discard(session)
        if (user := self._holders.pop(session, None)) is not None:
            self._held[user] -= 1
            if not self._held[user]:
                del self._held[user]
            self._review(user)

    def _leave_line(self, session: SessionRef) -> None:
        if (user := self._waiting.pop(session, None)) is not None:
            del self._lines[user][session]
            if not self._lines[user]:
                del self._lines[user]
            self._review(user)

    def _review(self, user: User) -> None:
        if user in self._lines and self._held[user] < self._per_user:
            self._next_users.setdefault(user)
        else:
            self._next_users.pop(user, None)
