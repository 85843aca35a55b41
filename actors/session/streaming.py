"""Passes what a session's run streams on to its subscribers, and has it checkpointed."""

from dataclasses import dataclass, field

from turnkeeper.actors.mail import Burst, Call
from turnkeeper.actors.reply_stream import ReplyStream
from turnkeeper.actors.session.subscribers import Subscribers
from turnkeeper.models.messages.commands import Checkpoint
from turnkeeper.models.rules import Decision, State
from turnkeeper.supervision.actor import Actor
from turnkeeper.supervision.dispatcher import Timer

CHECKPOINT_AFTER = 1.5


@dataclass(slots=True, eq=False)
class Streaming:
    """Part of a session's actor."""

    _actor: Actor[Call]
    _stream: ReplyStream
    _subscribers: Subscribers
    _unread: Burst | None = None
    _checkpoint_timer: Timer = field(default_factory=Timer)

    def take(self, state: State | None, burst: Burst) -> None:
        """While nobody could see its pieces, a burst is left to fill, which spares a message for each."""
        if self._unread is not burst:
            self.read(state)
        if not (state and state.running(burst.run)):
            burst.empty()
            return
        self._unread = burst
        if self._subscribers.ever_present or self._stream.watched_elsewhere:
            self.read(state)
        if not self._checkpoint_timer.task:
            self._checkpoint_timer = self._actor.later(CHECKPOINT_AFTER, Call(state.session.id, Checkpoint()))

    def read(self, state: State | None) -> None:
        """Bring the stream up to date, before a decision or a snapshot uses it."""
        if (burst := self._unread) is None:
            return
        self._unread = None
        if (pieces := burst.empty()) and state and state.running(burst.run):
            self._stream.add(state, pieces)
            self._subscribers.show_pieces(pieces)

    def stored(self, decision: Decision, count: int) -> None:
        """A decision that saw the first `count` pieces is committed."""
        if self._stream.tail or decision.state.chunks is not decision.before.chunks:
            self._stream.consume(count, decision.taken_parts, decision.state)
        if self._checkpoint_timer.task and not (self._stream.tail or self._unread):
            self._checkpoint_timer.cancel()

    def stop(self) -> None:
        self._checkpoint_timer.cancel()
