"""The reply text that a session's running turn has streamed."""

from collections import deque

from turnkeeper.models.messages.notices import Streamed
from turnkeeper.models.rules import State

MAX_EARLY = 1024


def segment_of(state: State) -> str | None:
    """Names the stretch of streamed text between two entries that replace it."""
    turn = state.running()
    return f"{turn.run}.{turn.reply_place}.{state.session.history_from}" if turn else None


class Stream:
    """`tail` is what follows the state's checkpoints, and `length` counts both, in characters.

    A host that does not run the turn gets the same text twice: relayed at once, and in checkpoints.
    Either may come first, and a relay may be lost, so each piece is placed by its offset.
    """

    def __init__(self) -> None:
        self.tail: list[str] = []
        self.length = 0
        self._early: deque[Streamed] | None = None

    def add(self, text: str) -> None:
        self.tail.append(text)
        self.length += len(text)

    def consume(self, count: int, before: State, after: State) -> None:
        """A decision has stored or dropped the first `count` parts."""
        del self.tail[:count]
        if not after.session.running or segment_of(before) != segment_of(after):
            self.tail.clear()
            self.length = 0

    def relayed(self, state: State | None, delta: Streamed) -> str:
        """Take in a piece from another host, and return the text that is new."""
        if state is None or delta.segment != segment_of(state) or delta.offset > self.length:
            self._early = self._early or deque(maxlen=MAX_EARLY)
            self._early.append(delta)
            return ""
        if text := delta.text[self.length - delta.offset :]:
            self.add(text)
        return text

    def caught_up(self, before: State | None, after: State) -> str:
        """Follow a state that was read from the store, and return the text that is new."""
        same = before is not None and segment_of(before) == segment_of(after)
        known = "".join((*before.chunks, *self.tail)) if before and same else ""
        saved = "".join(after.chunks)
        self.tail[:] = [known[len(saved) :]] if len(known) > len(saved) else []
        self.length = max(len(known), len(saved))
        early, self._early = self._early or (), None
        return saved[len(known) :] + "".join([self.relayed(after, delta) for delta in early])
