"""Chooses the moment at which a dispatcher's answers wake the threads that wait for them."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from turnkeeper.supervision.dispatcher import Dispatcher, Task, Timer

# Enough for the next commit to be on its way: sessions hand their changes to the batcher, which then sends them.
ROUNDS_OF_MAIL = 3
LONGEST_DELAY = 0.005


class Wakeups:
    """A woken thread competes for the interpreter's lock, so it is best woken when the others have no use for that.

    That is after the dispatcher's mail, and if that mail starts a commit, once the commit waits for the disk.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._due: deque[Task] = deque()
        self._will_release = False
        self._deferral = Timer()

    def add(self, wake: Callable[[Any], object], argument: Any) -> None:
        """On any thread but the dispatcher's, this calls `wake` at once."""
        if self._dispatcher.thread_id != self._dispatcher.calling_thread():
            wake(argument)
            return
        self._due.append((wake, argument))
        if not self._will_release:
            self._will_release = True
            self._dispatcher.post((self._after_mail, ROUNDS_OF_MAIL))

    def defer(self) -> None:
        """Keep back those that are due until `release`, or for `LONGEST_DELAY`. Only the dispatcher calls this."""
        if self._due and not self._deferral.task:
            self._deferral = self._dispatcher.later(LONGEST_DELAY, (Wakeups.release, self))

    def release(self) -> None:
        """Wake all that are due. Call this on any thread."""
        self._deferral.cancel()
        self._will_release = False  # first, so that one that is added meanwhile is not left behind
        with suppress(IndexError):  # another thread may take the last
            while self._due:
                wake, argument = self._due.popleft()
                wake(argument)

    def _after_mail(self, rounds: int) -> None:
        if self._deferral.task:
            return
        if rounds > 1 and self._dispatcher.has_mail():
            self._dispatcher.post((self._after_mail, rounds - 1))
        else:
            self.release()
