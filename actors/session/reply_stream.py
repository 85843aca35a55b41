"""The reply text that a session's running turn has streamed."""

from turnkeeper.models.messages.notices import Streamed
from turnkeeper.models.rules import State


def segment_of(state: State) -> str | None:
    """Names the stretch of streamed text between two entries that replace it."""
    turn = state.running()
    return f"{turn.run}.{turn.reply_place}.{state.session.history_from}" if turn else None


class ReplyStream:
    """`tail` is what follows the state's checkpoints, and `length` counts both, in characters."""

    def __init__(self) -> None:
        self.tail: list[str] = []
        self.length = 0

    def add(self, state: State, text: str) -> None:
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
        return ""

    def caught_up(self, before: State | None, after: State) -> str:
        """Follow a state that was read from the store, and return the text that is new."""
        return ""
