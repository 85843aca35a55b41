"""The base of every actor: a Pykka actor whose loop is a shared dispatcher.

It differs from `pykka.ThreadingActor` where an embedded library must:

- It costs no thread, and stays out of Pykka's registry, a global list that the application may stop.
- Any exception, `BaseException` included, ends this actor alone, and is reported to `on_crash`.
- Mail to a dead actor is dropped. Whoever owns a reply watches for the death instead.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import pykka

from turnkeeper.supervision.dispatcher import Dispatcher, Timer
from turnkeeper.supervision.log import log_failure

if TYPE_CHECKING:
    from pykka._envelope import Envelope

OnCrash = Callable[[BaseException], None]


class Killed(Exception):
    """The cause of a crash that a test asked for."""


class _Inbox:
    """Hands what an `ActorRef` sends to the dispatcher, which is the real queue."""

    __slots__ = ("_actor",)

    def __init__(self, actor: "Actor") -> None:
        self._actor = actor

    def put(self, envelope: "Envelope[Any]") -> None:
        self._actor.dispatcher.post((self._actor._open, envelope))


class Actor(pykka.Actor):
    """Handles one message at a time on its dispatcher's thread."""

    def __init__(self, dispatcher: Dispatcher, on_crash: OnCrash | None = None) -> None:
        self.dispatcher = dispatcher
        self._on_crash = on_crash
        self._alive = True
        # Bound once, or each message that waits would hold a new object for the collector to visit.
        self._receiver, self._invoker = self._receive, self._invoke
        super().__init__()

    @classmethod
    def start(cls, *args: Any, **kwargs: Any) -> "pykka.ActorRef[Self]":
        return cls(*args, **kwargs).spawn().actor_ref

    def spawn(self) -> Self:
        """Start this actor: `on_start` is its first message."""
        self._start_actor_loop()
        return self

    def tell(self, message: object) -> None:
        """As `actor_ref.tell`, from any thread, but silent if the actor is dead."""
        self.dispatcher.post((self._receiver, message))

    def invoke(self, method: Callable[..., object], *args: Any) -> None:
        """Have the actor run one of its methods as a message, from any thread."""
        self.dispatcher.post((self._invoker, (method, args)))

    def later(self, delay: float, method: Callable[..., object], *args: Any) -> Timer:
        """Have the actor run one of its methods in `delay` seconds."""
        return self.dispatcher.later(delay, (self._invoker, (method, args)))

    def kill(self) -> None:
        """Crash the actor once it has handled its present mail."""
        self.invoke(self._crash, Killed(f"{type(self).__name__} was killed"))

    def halt(self) -> None:
        """End the actor at once, dropping its mail. Call this only on its dispatcher's thread."""
        if self._alive:
            self._alive = False
            self.actor_stopped.set()
            try:
                self.on_stop()
            except BaseException as error:
                log_failure(f"{type(self).__name__} failed to stop", error)

    def on_stop(self) -> None:
        """Release what the actor holds. Unlike in Pykka, this runs after a crash too."""

    def _receive(self, message: object) -> None:
        if self._alive:
            try:
                self.on_receive(message)
            except BaseException as error:
                self._crash(error)

    def _invoke(self, call: tuple[Callable[..., object], tuple[Any, ...]]) -> None:
        if self._alive:
            try:
                call[0](*call[1])
            except BaseException as error:
                self._crash(error)

    def _open(self, envelope: "Envelope[Any]") -> None:
        reply_to = envelope.reply_to
        if reply_to is None:
            self._invoke((self._handle_receive, (envelope.message,)))
            return
        try:
            if not self._alive:
                raise pykka.ActorDeadError(f"{self} stopped before handling the message")
            reply_to.set(self._handle_receive(envelope.message))
        except BaseException:
            reply_to.set_exception()

    def _crash(self, error: BaseException) -> None:
        log_failure(f"{type(self).__name__} crashed", error)
        self.halt()
        if self._on_crash:
            self._on_crash(error)

    # Pykka's hooks for other runtimes.

    def _create_actor_inbox(self) -> Any:  # type: ignore[override]
        return _Inbox(self)

    @staticmethod
    def _create_future() -> "pykka.Future[Any]":
        return pykka.ThreadingFuture()

    def _start_actor_loop(self) -> None:
        self.invoke(self.on_start)

    def _stop(self) -> None:
        self.halt()
