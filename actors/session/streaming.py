"""Passes what a session's run streams on to its subscribers, and has it checkpointed."""

from turnkeeper.actors.mail import Burst, Call
from turnkeeper.actors.reply_stream import ReplyStream
from turnkeeper.actors.session.subscribers import Subscribers
from turnkeeper.models.messages.commands import Checkpoint
from turnkeeper.models.rules import Decision, State
from turnkeeper.supervision.actor import Actor
from turnkeeper.supervision.dispatcher import Timer

CHECKPOINT_AFTER = 1.5


class Streaming:
    """Part of a session's actor."""

    def __init__(self, actor: Actor[Call], stream: ReplyStream, subscribers: Subscribers) -> None:
        self._later, self._stream, self._subscribers = actor.later, stream, subscribers
        self._unread: Burst | None = None
        self._checkpoint_timer = Timer()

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
            self._checkpoint_timer = self._later(CHECKPOINT_AFTER, Call(state.session.id, Checkpoint()))

    def read(self, state: State | None) -> None:
        """Bring the stream up to date, before a decision or a snapshot uses it."""
        burst, self._unread = self._unread, None
        if burst and (pieces := burst.empty()) and state and state.running(burst.run):
            self._stream.add(state, pieces)
            self._subscribers.show_pieces(pieces)

    def stored(self, decision: Decision, count: int) -> None:
        """A decision that saw the first `count` pieces is committed."""
        self._stream.consume(count, decision.taken_parts, decision.state)
        if self._checkpoint_timer.task and not (self._stream.tail or self._unread):
            self._checkpoint_timer.cancel()

    def stop(self) -> None:
        self._checkpoint_timer.cancel()
