"""What a session's running turn has streamed since the last checkpoint."""

from dataclasses import dataclass, field
from typing import ClassVar

from turnkeeper.models.messages.notices import Streamed
from turnkeeper.models.messages.operations import Loaded
from turnkeeper.models.messages.protocol import Emit
from turnkeeper.models.parts import PartKey
from turnkeeper.models.rules import State


@dataclass(slots=True, eq=False)
class ReplyStream:
    watched_elsewhere: ClassVar[bool] = False
    """Whether subscribers of other hosts may be watching."""
    tail: list[Emit] = field(default_factory=list)

    def add(self, state: State, pieces: list[Emit]) -> None:
        self.tail += pieces

    def consume(self, count: int, parts: frozenset[PartKey], after: State) -> None:
        """A decision has stored or closed these parts, as far as the first `count` pieces have them."""
        tail = self.tail
        if tail and not after.running(tail[0].run):
            tail.clear()
        elif parts:
            tail[:count] = [piece for piece in tail[:count] if (piece.kind, piece.call_id) not in parts]

    def relayed(self, state: State | None, notice: Streamed) -> list[Emit]:
        """Take in a piece from another host, and return what is new."""
        return []

    def caught_up(self, before: State | None, after: State, loaded: Loaded) -> list[Emit]:
        """Follow a state that was read from the store, and return what is new."""
        return []
