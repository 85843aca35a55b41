"""A client's use of a file that no host has open. Reading needs no lock, and writing borrows the file for a moment."""

import time
from contextlib import ExitStack, closing
from typing import Any

from turnkeeper.models.errors import HostPresent, StoreAway, StoreBusy, TurnkeeperError
from turnkeeper.models.messages.operations import Change, Operation, Shrink
from turnkeeper.models.store.batch import run_batch
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.migrations import require_readable
from turnkeeper.models.store.sqlite.connection import opening
from turnkeeper.models.store.sqlite.file import SqliteFile
from turnkeeper.models.store.sqlite.lock import VisitorLock

LINGER = 0.05
"""How long the file stays borrowed after a write, since opening it costs more than writing does."""
SECOND_TRY = 0.5
"""How long it is kept for a change that another client overtook, which might otherwise lose every time."""


class Visitor:
    """A `Store`. It has no failure that lasts, because each batch may open the file anew."""

    def __init__(self, file: SqliteFile) -> None:
        self._file = file
        self._lock: VisitorLock | None = None
        self._connection: Connection | None = None
        self._wrote_at = self._borrowed_at = 0.0
        self._overtaken = False

    def run(self, batch: list[Operation[Any]]) -> list[Any]:
        self.rest()
        writes = [each for each in batch if isinstance(each, Change | Shrink)]
        try:
            if writes and not self._lock:
                self._borrow()
        except TurnkeeperError as refusal:
            answers = iter(self._read([each for each in batch if not isinstance(each, Change | Shrink)]))
            return [refusal if isinstance(each, Change | Shrink) else next(answers) for each in batch]
        if not (self._lock and self._connection):
            return self._read(batch)
        try:
            outcomes = run_batch(self._connection, batch)
        except Exception as error:  # any change may have landed, which a new connection can tell
            self.close()
            return [StoreAway(str(error))] * len(batch)
        if writes:
            self._wrote_at = time.monotonic()
            self._overtaken = any(
                isinstance(op, Change) and outcome is False for op, outcome in zip(batch, outcomes, strict=True)
            )
        return outcomes

    def rest(self) -> bool:
        """Give the file back if it is idle or wanted. Other clients wait for a while, so that each gets work done."""
        if lock := self._lock:
            now = time.monotonic()
            had_its_turn = not self._overtaken and now - self._borrowed_at > LINGER and lock.is_wanted_by_a_client()
            idle = now - self._wrote_at >= (SECOND_TRY if self._overtaken else LINGER)
            if idle or had_its_turn or lock.is_wanted_by_a_host():
                self.close()
        return self._lock is None

    def close(self) -> None:
        connection, lock, self._connection, self._lock = self._connection, self._lock, None, None
        try:
            if connection:
                connection.close()
        finally:
            if lock:
                lock.release()

    def _read(self, queries: list[Operation[Any]]) -> list[Any]:
        if not queries:
            return []
        had_one = self._connection is not None
        try:
            reader = self._connection = self._connection or self._file.connect_read_only()
            with reader.explained(), reader.transaction(write=False):
                return run_batch(reader, queries)
        except TurnkeeperError as error:
            self.close()  # its files may have been replaced, as by a restore
            return self._read(queries) if had_one else [error] * len(queries)

    def _borrow(self) -> None:
        file = self._file
        with opening(file.name), ExitStack() as on_failure:
            lock = VisitorLock(file.path)
            on_failure.callback(lock.release)
            if (holder := lock.acquire()) == "host":
                raise HostPresent(f"a host has {file.name!r} open")
            if holder:
                raise StoreBusy("another client is writing to the file")
            self.close()
            with closing(file.connect_read_only()) as reader:
                require_readable(reader, repr(file.name))  # or `connect` would create or migrate it
            self._connection = file.connect()
            on_failure.pop_all()
        self._lock, self._connection.interleaved = lock, True
        self._borrowed_at = time.monotonic()
