"""The base of every actor: a Pykka actor whose loop is a shared dispatcher.

It differs from `pykka.ThreadingActor` where an embedded library must:

- It costs no thread, and stays out of Pykka's registry, a global list that the application may stop.
- Any exception, `BaseException` included, ends this actor alone, and is reported to `on_crash`.
- Telling a dead actor is no error, since any actor may die at any moment. The message becomes a dead letter.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec
import pykka

from turnkeeper.models.log import log_failure
from turnkeeper.supervision.dispatcher import Dispatcher, Timer

if TYPE_CHECKING:
    from pykka._envelope import Envelope

M = TypeVar("M", contravariant=True)
OnCrash = Callable[[BaseException], None]
_ALWAYS = {answer: answer.__bool__ for answer in (True, False)}


class Mail(msgspec.Struct, frozen=True):
    """The base of the messages between actors."""


class Crash(Mail, frozen=True):
    """Makes any actor die of `error`, once it has handled its earlier mail."""

    error: BaseException


class Killed(Exception):
    """The cause of a crash that a test asked for."""


class Ref(pykka.ActorRef[Any], Generic[M]):
    """All that others know of an actor: where to send messages of the type `M`, from any thread."""

    __slots__ = ("actor_inbox", "is_alive")  # what each message needs, in the object itself
    actor_inbox: Any

    def __init__(self, actor: "Actor[Any]") -> None:
        super().__init__(actor)
        self.note_life(True)

    def note_life(self, alive: bool) -> None:
        # Pykka asks this for every message, and a builtin takes no Python frame.
        self.is_alive = _ALWAYS[alive]  # type: ignore[method-assign]

    def tell(self, message: M | Crash) -> None:
        try:
            pykka.ActorRef.tell(self, message)
        except pykka.ActorDeadError:
            self.actor_inbox.post((self.actor_inbox.handle, message))


class _Inbox:
    """Hands mail to the dispatcher, which is the real queue."""

    __slots__ = ("handle", "open", "post")

    def __init__(self, actor: "Actor[Any]") -> None:
        self.post, self.handle, self.open = actor.dispatcher.post, actor._handle, actor._open

    def put(self, envelope: "Envelope[Any]") -> None:
        self.post((self.handle, envelope.message) if envelope.reply_to is None else (self.open, envelope))


class Actor(pykka.Actor, Generic[M]):
    """Handles one message of the type `M` at a time, on its dispatcher's thread. Make one with `start`."""

    session_id: str | None = None
    """The session that it works for, which the log names."""

    def __init__(self, dispatcher: Dispatcher, on_crash: OnCrash | None = None) -> None:
        self.dispatcher = dispatcher
        self._on_crash = on_crash
        self._alive = True
        super().__init__()
        self.ref: Ref[M] = Ref(self)
        self._actor_ref = self.ref

    @classmethod
    def start(cls, *args: Any, **kwargs: Any) -> Ref[M]:
        return cls(*args, **kwargs).ref

    def later(self, delay: float, message: M) -> Timer:
        """Get `message` in `delay` seconds."""
        return self.dispatcher.later(delay, (self._handle, message))

    def stop(self) -> None:
        """End at once. Unlike in Pykka, `on_stop` runs after a crash too."""
        if self._alive:
            self._alive = False
            self.ref.note_life(False)
            self.actor_stopped.set()
            try:
                self.on_stop()
            except BaseException as error:
                log_failure(f"{type(self).__name__} failed to stop", error)

    def on_crash(self, error: BaseException) -> None:
        if self._on_crash:
            self._on_crash(error)

    def on_dead_letter(self, message: M) -> None:
        """A message came too late. Whoever waits for its answer must be told."""

    def _handle(self, message: Any) -> None:
        if not self._alive:
            return self.on_dead_letter(message)
        try:
            if type(message) is Crash:
                raise message.error
            self.on_receive(message)
        except BaseException as error:
            log_failure(f"{type(self).__name__} crashed", error, session_id=self.session_id)
            self.stop()
            self.on_crash(error)

    def _open(self, envelope: "Envelope[Any]") -> None:
        assert envelope.reply_to
        try:
            if not self._alive:
                raise pykka.ActorDeadError(f"{self} stopped before handling the message")
            envelope.reply_to.set(self._handle_receive(envelope.message))
        except BaseException:
            envelope.reply_to.set_exception()

    # Pykka's hooks for other runtimes.

    def _create_actor_inbox(self) -> Any:  # type: ignore[override]
        return _Inbox(self)

    @staticmethod
    def _create_future() -> "pykka.Future[Any]":
        return pykka.ThreadingFuture()

    def _start_actor_loop(self) -> None:
        """The dispatcher's loop is already running."""

    def _stop(self) -> None:
        self.stop()
