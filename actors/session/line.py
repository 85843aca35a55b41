"""The calls that wait for one session, which takes them one at a time."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from turnkeeper.actors.mail import Burst, Call
from turnkeeper.models.errors import StoreError
from turnkeeper.models.messages.commands import Refresh, StopTurn, Wait
from turnkeeper.models.messages.protocol import Append, Renew


@dataclass(slots=True, eq=False)
class Line:
    _limit: int
    _client: bool
    current: Call | None = None
    waiting: deque[Call] = field(default_factory=deque)
    stalled: list[Call] = field(default_factory=list)
    """Calls that never expire wait here, in order, for the store to work again."""
    _stalled_by: StoreError = field(init=False)

    def __iter__(self) -> Iterator[Call]:
        return chain((self.current,) if self.current else (), self.stalled, self.waiting)

    @property
    def busy(self) -> bool:
        """A client does not stay for its stalled calls, since the next host does their work."""
        return bool(self.current or (self.stalled and not self._client))

    def join(self, call: Call) -> bool:
        """Whether there was room for it."""
        waiting, command = self.waiting, call.command
        if len(waiting) + len(self.stalled) >= self._limit and self._is_full_for(call):
            return False
        if type(command) is not Refresh or call.reply or not any(each.command == command for each in waiting):
            waiting.append(call)
        return True

    def next(self) -> Call | None:
        while self.waiting:
            call = self.waiting.popleft()
            if not self.stalled:
                return call
            if not call.expires:
                self.stalled.append(call)
            elif self._client and getattr(call.command, "needs", "viewer") != "viewer":
                # It would be refused by what the client has not been able to undo, such as its own half of a fill.
                call.answer(type(self._stalled_by)(str(self._stalled_by)))
            else:
                return call
        return None

    def stall(self, call: Call, cause: StoreError) -> None:
        self.stalled.append(call)
        self._stalled_by = cause

    def retry_stalled(self) -> None:
        self.waiting.extendleft(reversed(self.stalled))
        self.stalled.clear()

    def has_a_record(self) -> bool:
        """An entry closes the parts before it, so streamed text must not overtake one."""
        return bool(self.current or self.stalled) and any(type(call.command) in (Append, Burst) for call in self)

    def _is_full_for(self, call: Call) -> bool:
        if call.reply is None or type(call.command) in (Wait, StopTurn):
            return type(call.command) is Renew  # the one notice that can be repeated without end, and dropped
        live = [each for each in self.waiting if not each.done]
        self.waiting.clear()
        self.waiting += live
        counted = sum(each.reply is not None and type(each.command) is not Wait for each in live)
        return counted + len(self.stalled) >= self._limit
