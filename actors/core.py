"""The only writer of the store, on a thread of its own."""

from collections.abc import Callable
from typing import Any

from turnkeeper.models.messages.operations import Operation
from turnkeeper.models.store.batch import run_batch
from turnkeeper.models.store.location import Location
from turnkeeper.supervision.actor import Actor, OnCrash
from turnkeeper.supervision.dispatcher import Dispatcher


class HostCoreActor(Actor):
    pid = None
    _will_rest = False

    def __init__(self, location: Location, on_crash: OnCrash) -> None:
        self._connection = location.connect()
        super().__init__(Dispatcher("core").start(), on_crash)

    def run(self, batch: list[Operation[Any]], done: Callable[[list[Any]], None]) -> None:
        self.tell((batch, done))

    def on_receive(self, message: tuple[list[Operation[Any]], Callable[[list[Any]], None]]) -> None:
        batch, done = message
        done(run_batch(self._connection, batch))
        if not self._will_rest:
            self._will_rest = True
            self.later(1.0, self._rest)

    def _rest(self) -> None:
        self._will_rest = not self._connection.rest()
        if self._will_rest:
            self.later(1.0, self._rest)

    def on_stop(self) -> None:
        self._connection.close()

    def memory(self) -> None:
        return None

    def close(self) -> None:
        self.invoke(self.halt)
        self.dispatcher.stop()  # however long it takes: two writers must never be alive at once
