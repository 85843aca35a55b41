"""Whether a session may trust its state in memory, or must read it first."""

from dataclasses import dataclass
from typing import ClassVar

from turnkeeper.actors.mail import Call


@dataclass(slots=True, eq=False)
class Freshness:
    """For a host that has its store to itself, where a state that was read stays true."""

    hears_every_change: ClassVar[bool] = True
    stale: bool = True
    """The session must be read before the next decision."""
    _read_for: Call | None = None

    def note_read(self, call: Call) -> None:
        """The session was read after `call` arrived."""
        self.stale, self._read_for = False, call

    def refresh_for(self, call: Call) -> None:
        self.stale |= call is not self._read_for

    def note_recall(self) -> None:
        """The rules were given some stored rows beside the state."""

    def note_no_commit(self, call: Call) -> None:
        """`call` is about to be answered from the state alone."""


class SharedFreshness(Freshness):
    """Other hosts write too. A commit proves that the state was current, and any other answer needs a read."""

    hears_every_change = False

    def note_recall(self) -> None:
        self.stale = True  # those rows may be newer than the state

    def note_no_commit(self, call: Call) -> None:
        if call.reply:
            self.refresh_for(call)
