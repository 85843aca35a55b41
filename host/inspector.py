"""Reads a store without a host, and safely beside a live one."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, cast

from msgspec.structs import replace

from turnkeeper._engine import transfer
from turnkeeper._engine.listing import Listing
from turnkeeper._waiting import finish
from turnkeeper.models.checks import check_id
from turnkeeper.models.errors import NotFound, StoreError
from turnkeeper.models.messages import T, operations
from turnkeeper.models.records import Entry, SessionInfo, SessionOrder, Trace
from turnkeeper.models.rules import State, views
from turnkeeper.models.snapshot import PAGE, PAGE_BYTES, Snapshot
from turnkeeper.session import transcript_query


class _Reader:
    def __init__(self, read: Callable[[operations.Query[Any]], Any]) -> None:
        self._read = read

    async def read(self, query: operations.Query[T]) -> T:
        return cast(T, self._read(query))


class Inspector:
    """Reads a store without a host, and safely beside a live one. It is a context manager.

    It shows what is stored, so after a crash a turn still reads as running until a host recovers it.

    Args:
        store: The path of a SQLite file, or a PostgreSQL connection string.

    Raises:
        StoreError: The store is missing or cannot be read. Any call can raise this too.
    """

    def __init__(self, store: "str | os.PathLike[str]") -> None:
        from turnkeeper.models.store.location import locate  # loads peewee, which a sidecar does without

        self._location = location = locate(store)
        self._name = repr(location.name)
        self._connection = location.connect_read_only()
        self._reader, self._listing = _Reader(self._read), Listing()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the store."""
        self._connection.close()

    def sessions(
        self,
        user: str | None = None,
        order: SessionOrder = "id",
        after: str | SessionInfo | None = None,
        limit: int = PAGE,
    ) -> list[SessionInfo]:
        """Return a page of the stored sessions.

        Args:
            user: Only this user's sessions.
            order: `id`, or `recent` for the newest activity first.
            after: The last `SessionInfo` of the page before, or its id.
            limit: The most sessions to return.
        """
        with self._reading():
            return finish(self._listing.page(self._reader, user, order, after, limit))

    def export(self, session_id: str) -> dict[str, Any]:
        """Return all that a session has stored, as it is at one moment. The form is that of `Session.export`.

        Args:
            session_id: The session's id.

        Raises:
            NotFound: The store has no such session.
        """
        with self._reading():
            if self._read(operations.FindSession(check_id("the session's id", session_id))) is None:
                raise NotFound(f"the store has no session {session_id!r}")
            return finish(transfer.export(self._reader, session_id))

    def snapshot(self, session_id: str) -> Snapshot:
        """Return a session's queue, hold, turn and newest entries. Its `reply` goes up to the last checkpoint.

        Args:
            session_id: The session's id.

        Raises:
            NotFound: The store has no such session.
        """
        with self._reading():
            loaded = self._read(operations.Load(check_id("the session's id", session_id)))
            if loaded.session is None or loaded.session.created_at is None:
                raise NotFound(f"the store has no session {session_id!r}")
            entries = self._read(operations.ReadTranscript(session_id, None, PAGE, PAGE_BYTES))
        return replace(views.snapshot(State.of(loaded, loaded.session)), entries=tuple(entries))

    def transcript(
        self, session_id: str, *, before: str | Entry | None = None, limit: int = PAGE, superseded: bool = False
    ) -> list[Entry]:
        """Return a session's newest entries, oldest first.

        Args:
            session_id: The session's id.
            before: The first entry of a page, or its id, to get the page before that one.
            limit: The most entries to return.
            superseded: Whether to include superseded entries.

        Raises:
            NotFound: The transcript has no entry `before`.
        """
        with self._reading():
            return list(
                self._read(transcript_query(check_id("the session's id", session_id), before, limit, superseded))
            )

    def trace(self, session_id: str, message_id: str) -> Trace:
        """Return each step of a message's life, with its time.

        Args:
            session_id: The session's id.
            message_id: The message's id.

        Raises:
            NotFound: The session has no such message.
        """
        with self._reading():
            query = operations.ReadTrace(check_id("the session's id", session_id), check_id("id", message_id))
            return self._read(query)

    def health(self) -> list[str]:
        """A sentence for each session that is stuck, has undelivered results or messages, or has failed."""
        from turnkeeper.models.store.health import problems

        with self._reading():
            return problems(self._connection, time.time(), self._location.has_a_host())

    def check(self) -> list[str]:
        """Read the whole store, and return a line for each fault that it has. A sound store has none."""
        from turnkeeper.models.store.invariants import check

        with self._reading():
            return check(self._connection)

    def backup(self, destination: "str | os.PathLike[str]") -> None:
        """Write the store, as it is at one moment, to a new SQLite file.

        The file is read back before this returns. It keeps the store's schema version.

        Args:
            destination: A path where there is no file yet.

        Raises:
            StoreError: The backup could not be written whole. No file is left.
        """
        from turnkeeper.models.store.transfer import back_up

        with self._snapshot():
            back_up(self._connection, destination)

    def _read(self, query: operations.Query[T]) -> T:
        from turnkeeper.models.store.reads import read

        return read(self._connection, query)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        from turnkeeper.models.store.migrations import require_readable

        with self._snapshot():
            require_readable(self._connection, self._name)
            yield

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        if self._connection.database.is_closed():
            raise StoreError("this Inspector is closed")
        with self._connection.explained(), self._connection.transaction(write=False):
            yield


def copy_store(
    source: "str | os.PathLike[str]",
    destination: "str | os.PathLike[str]",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> int:
    """Copy a whole store into an empty one, all or nothing, and return the number of rows.

    Args:
        source: The path of a SQLite file, or a PostgreSQL connection string.
        destination: The same, for a store that is missing or empty.
        progress: Called with the number of rows copied so far, and the total.

    Raises:
        StoreLocked: A host has one of the SQLite files open.
        StoreError: The source cannot be read, or the destination is not empty or cannot be written.
    """
    from turnkeeper.models.store.location import locate
    from turnkeeper.models.store.transfer import copy

    return copy(locate(source), locate(destination), progress)


def restore_store(
    backup: "str | os.PathLike[str]",
    store: "str | os.PathLike[str]",
    progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    keep: "str | os.PathLike[str] | None" = None,
) -> Path | None:
    """Make a store hold what a backup holds, all or nothing, and return the file that has what it held before.

    Args:
        backup: A SQLite file. It is only read.
        store: The path of a SQLite file, which may be damaged or missing, or a postgresql:// URL.
        progress: Called with the number of rows restored so far, and the total.
        keep: A new file for what is replaced. By default it goes beside a SQLite store, and for PostgreSQL into the
            current folder. If the store held nothing, none is made and `None` is returned.

    Raises:
        StoreLocked: A host has the store open.
        StoreError: The backup is damaged, or the store cannot be written.
    """
    from turnkeeper.models.store.transfer import restore

    return restore(backup, store, keep, progress)
