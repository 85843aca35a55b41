"""Keeps a second host out of a file, and has clients give way to the first."""

import errno
import os
import sys
import time
from contextlib import ExitStack, suppress
from typing import Literal

from turnkeeper.models.errors import StoreLocked
from turnkeeper.models.store.sqlite.descriptor import HAS_OWN_LOCKS, POLL, Descriptor
from turnkeeper.models.store.sqlite.layout import CLOSING, HOST, NEXT_VISITOR, VISITOR

if sys.platform == "win32":
    import filelock
else:
    import fcntl

# A server that reloads starts the new worker before it tells the old one to stop.
DEFAULT_WAIT = 15.0
VISITOR_WAIT = 1.0
VISITOR_POLL = 0.002


class _LockFile:
    """Not `filelock`'s where there is `fork`: in all but its latest releases, a child would keep a dead host's lock."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.held: ExitStack | None = None

    def take(self) -> bool:
        with ExitStack() as stack, suppress(BlockingIOError, TimeoutError):
            if sys.platform == "win32":
                stack.enter_context(filelock.FileLock(self.path, timeout=0, thread_local=False))
            else:
                _create(self.path)
                file = stack.enter_context(Descriptor(self.path))
                fcntl.flock(file.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                stack.callback(fcntl.flock, file.fd, fcntl.LOCK_UN)
            self.held = stack.pop_all()
        return self.held is not None

    def release(self, *, remove: bool) -> None:
        held, self.held = self.held, None
        if held:
            with held, suppress(OSError):
                if remove:
                    os.unlink(self.path)


class HostLock:
    """Two locks. The `.lock` file holds the name, even if the database goes, and is the one that every release knows.
    The one on the database holds the file, under any name and even if the `.lock` file goes.
    """

    def __init__(self, path: str, name: str) -> None:
        self._path = path
        self._name = name
        self._beside = _LockFile(f"{path}.lock")
        self._database: Descriptor | None = None

    def acquire(self, timeout: float | None, *, create: bool) -> None:
        """With no `timeout`, wait a while for a live host, and for as long as one is closing."""
        deadline = time.monotonic() + (DEFAULT_WAIT if timeout is None else timeout)
        while not self._try(create):
            if timeout is None and self._holder_is_closing():
                deadline = time.monotonic() + DEFAULT_WAIT
            if (left := deadline - time.monotonic()) <= 0:
                raise locked_out(self._name)
            time.sleep(min(POLL, left))
        self._see_visitor_out(max(DEFAULT_WAIT, timeout or 0))

    def announce_closing(self) -> None:
        if self._database:
            self._database.share(CLOSING)

    def release(self) -> None:
        database, self._database = self._database, None
        if database:
            database.close()
        self._beside.release(remove=not os.path.exists(self._path))

    def is_held(self) -> bool:
        if not HAS_OWN_LOCKS:
            return os.path.exists(f"{self._path}-wal")  # the last connection to close removes it
        with suppress(OSError), Descriptor(self._path) as database:
            return database.is_held_by_another(HOST)
        return False

    def _try(self, create: bool) -> bool:
        try:
            if not self._beside.take():
                return False
        except OSError as error:
            if create or error.errno != errno.EROFS:  # a read-only mount can still be copied from
                raise
        try:
            if create:
                _create(self._path)
            elif not os.path.exists(self._path):
                return True
            give_to_owner(self._beside.path, os.stat(self._path))
            if not HAS_OWN_LOCKS:
                return True
            self._database = Descriptor(self._path)
            if self._database.claim(HOST):
                return True
        except BaseException:
            self.release()
            raise
        self.release()
        return False

    def _see_visitor_out(self, timeout: float) -> None:
        """A client that is writing finishes its commit and leaves, and no other comes in after it."""
        deadline = time.monotonic() + timeout
        while self._database and self._database.is_held_by_another(VISITOR):
            if time.monotonic() > deadline:
                self.release()
                raise StoreLocked(f"a client has hung while it wrote to {self._name!r}; continue or end its process")
            time.sleep(VISITOR_POLL)

    def _holder_is_closing(self) -> bool:
        with suppress(OSError), Descriptor(self._path) as database:
            return database.is_held_by_another(CLOSING)
        return False


class VisitorLock:
    """Lets one client at a time write to a file that has no host.

    A client takes its lock and then looks for a host's, and a host does the reverse, so one always sees the other.
    Where a lock cannot be seen without being taken, a client takes the host's own, for one batch at a time.
    """

    def __init__(self, path: str) -> None:
        self._database = Descriptor(path) if HAS_OWN_LOCKS else None
        self._beside = _LockFile(f"{path}.lock")

    def acquire(self) -> Literal["host", "client"] | None:
        """Who is in the way, if anybody is."""
        if (database := self._database) is None:
            return None if self._beside.take() else "host"
        # Whoever is next holds a lock of its own, so that one who has just left cannot push in.
        for span in (NEXT_VISITOR, VISITOR):
            if self.is_wanted_by_a_host():
                return "host"
            if not database.claim(span, VISITOR_WAIT, VISITOR_POLL):
                return "client"
        database.unlock(NEXT_VISITOR)
        return "host" if self.is_wanted_by_a_host() else None

    def is_wanted_by_a_host(self) -> bool:
        return self._database is None or self._database.is_held_by_another(HOST)

    def is_wanted_by_a_client(self) -> bool:
        return self._database is None or self._database.is_held_by_another(NEXT_VISITOR)

    def release(self) -> None:
        if self._database:
            self._database.close()
        self._beside.release(remove=False)


def has_host(path: str) -> bool | None:
    """`None` where that cannot be told without taking the host's lock."""
    if not HAS_OWN_LOCKS:
        return None
    with Descriptor(path) as database:
        return database.is_held_by_another(HOST)


def _create(path: str) -> None:
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def locked_out(name: str) -> StoreLocked:
    return StoreLocked(
        f"another host has {name!r} open; close it first. "
        "To run several hosts, move to PostgreSQL with `turnkeeper copy`"
    )


def give_to_owner(path: str, store: os.stat_result) -> None:
    """What root makes for somebody else's store must not lock them out of it."""
    if hasattr(os, "geteuid") and os.geteuid() == 0 and store.st_uid != 0:
        with suppress(OSError):
            os.chown(path, store.st_uid, store.st_gid, follow_symlinks=False)
