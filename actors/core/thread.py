"""The core: the only writer of the store, on a thread of its own."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from turnkeeper.actors.core.batcher import Batch
from turnkeeper.actors.mail import Answered
from turnkeeper.models.messages.operations import Operation
from turnkeeper.supervision.actor import Actor, Crash, Killed, Mail, OnCrash
from turnkeeper.supervision.dispatcher import Dispatcher, Timer

if TYPE_CHECKING:
    from turnkeeper.models.store.connection import Connection

REST_AFTER = 1.0


class Store(Protocol):
    """An open store. Each call blocks."""

    def run(self, batch: list[Operation[Any]]) -> list[Any]: ...

    def rest(self) -> bool:
        """Tidy up after a write. `False` asks to be called again."""

    def close(self) -> None: ...


class LocalStore:
    def __init__(self, connection: "Connection", run_batch: Callable[..., list[Any]]) -> None:
        self.run, self.rest, self.close = partial(run_batch, connection), connection.rest, connection.close


class Rest(Mail, frozen=True):
    """With `exiting`, the process may end at any moment, so the store rests after every batch from then on."""

    exiting: bool = False


class CoreActor(Actor[Batch | Rest]):
    def __init__(self, dispatcher: Dispatcher, store: Store, on_crash: OnCrash, rest_after: float) -> None:
        super().__init__(dispatcher, on_crash)
        self._store, self._rest_after = store, rest_after
        self._rest_timer = Timer()
        self._exiting = False

    def on_receive(self, message: Batch | Rest) -> None:
        if isinstance(message, Batch):
            outcomes = self._store.run(message.operations)
            rested = self._exiting and self._store.rest()
            message.reply_to.tell(Answered(message, outcomes))
        else:
            self._exiting |= message.exiting
            rested = self._store.rest()
        if not (rested or self._rest_timer.task):
            self._rest_timer = self.later(self._rest_after, Rest())

    def on_stop(self) -> None:
        self._store.close()


class Core:
    """A `Child`."""

    pid: int | None = None

    def __init__(self, store: Store, dispatcher: Dispatcher, on_crash: OnCrash, rest_after: float = REST_AFTER) -> None:
        try:
            self._dispatcher = dispatcher.start()
        except BaseException:
            store.close()
            raise
        self.ref = CoreActor.start(dispatcher, store, on_crash, rest_after)

    def memory(self) -> int | None:
        return None

    def kill(self) -> None:
        self.ref.tell(Crash(Killed("the core was killed")))

    def close(self) -> None:
        self.ref.stop(block=False)
        self._dispatcher.stop()  # however long it takes: two writers must never be alive at once
