"""Our own descriptors on SQLite's files, and locks that only closing those can drop.

SQLite uses POSIX locks, and a process loses all of its own on a file when it closes any descriptor of that file. A tool
that merely reads the folder does that. So on Linux we add locks that belong to one descriptor (`F_OFD_SETLK`). And so
as not to do the same harm ourselves, a descriptor that we are done with stays open while the file has any lock.
"""

import os
import struct
import sys
import threading
import time
import weakref
from typing import NamedTuple

if sys.platform == "linux":
    import fcntl

HAS_OWN_LOCKS = sys.platform == "linux"
POLL = 0.02

_FLOCK = struct.Struct("hhqqi4x")

Identity = tuple[int, int]


class Span(NamedTuple):
    """Bytes to lock. They need not exist."""

    start: int
    length: int = 1


_EVERYTHING = Span(0, 0)

_mutex = threading.RLock()
_in_use: "weakref.WeakSet[Descriptor]" = weakref.WeakSet()
_idle: list[tuple[Identity, int]] = []


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


class Descriptor:
    """A file, open for reading. Its locks outlive this process in a forked child only if it is `inherited`."""

    def __init__(self, path: str, *, inherited: bool = False) -> None:
        self.inherited = inherited
        self.in_a_child = False
        with _mutex:
            idle = _take_idle(identity(os.stat(path)))
            self.fd = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)) if idle is None else idle
            self.identity = identity(os.fstat(self.fd))
            self._give_back = weakref.finalize(self, _give_back, self.identity, self.fd)
            self._give_back.atexit = False
            _in_use.add(self)

    def __enter__(self) -> "Descriptor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def head(self, size: int) -> bytes:
        if sys.platform == "win32":
            os.lseek(self.fd, 0, os.SEEK_SET)
            return os.read(self.fd, size)
        return os.pread(self.fd, size, 0)

    def share(self, span: Span, timeout: float = 0) -> bool:
        """Keep everybody from locking `span` for writing. False if somebody has, for all of `timeout`."""
        deadline = time.monotonic() + timeout
        while not _set_lock(self.fd, span, held=True):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.001)
        return True

    def claim(self, span: Span, timeout: float = 0, poll: float = POLL) -> bool:
        """Become the only one to hold `span`. False if another does, for all of `timeout`."""
        deadline = time.monotonic() + timeout
        while not self.share(span) or self.is_held_by_another(span):
            self.unlock(span)
            if time.monotonic() >= deadline:
                return False
            time.sleep(poll)
        return True

    def unlock(self, span: Span) -> None:
        _set_lock(self.fd, span, held=False)

    def is_held_by_another(self, span: Span) -> bool:
        return _is_locked(self.fd, span)

    def close(self) -> None:
        with _mutex:
            if self.in_a_child:
                self.discard()  # to unlock it would unlock the child's too
            _in_use.discard(self)
            self._give_back()

    def discard(self) -> None:
        if self._give_back.detach():
            os.close(self.fd)


def close_idle() -> None:
    """Close the descriptors that we are done with, where that costs nobody a lock."""
    with _mutex:
        for entry in list(_idle):
            if entry in _idle and _is_safe_to_close(entry[1]):
                _idle.remove(entry)
                os.close(entry[1])


def _take_idle(wanted: Identity) -> int | None:
    for entry in _idle:
        if entry[0] == wanted:
            _idle.remove(entry)
            return entry[1]
    return None


def _give_back(file: Identity, fd: int) -> None:
    with _mutex:
        _set_lock(fd, _EVERYTHING, held=False)
        _idle.append((file, fd))
        close_idle()


def _is_safe_to_close(fd: int) -> bool:
    if sys.platform == "win32" or not os.fstat(fd).st_nlink:
        return True
    return HAS_OWN_LOCKS and not _is_locked(fd, _EVERYTHING)


def _set_lock(fd: int, span: Span, *, held: bool) -> bool:
    if sys.platform == "linux":
        try:
            fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK if held else fcntl.F_UNLCK, 0, *span, 0))
        except (BlockingIOError, PermissionError):
            return False
    return True


def _is_locked(fd: int, span: Span) -> bool:
    if sys.platform != "linux":
        return False
    answer = fcntl.fcntl(fd, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, *span, 0))
    return bool(_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK)


def _before_fork() -> None:
    _mutex.acquire()
    for descriptor in _in_use:
        descriptor.in_a_child = descriptor.inherited


def _after_fork_in_child() -> None:
    global _mutex
    _mutex = threading.RLock()
    for descriptor in list(_in_use):
        if not descriptor.inherited:
            descriptor.discard()
    while _idle:
        os.close(_idle.pop()[1])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _mutex.release(), after_in_child=_after_fork_in_child
    )
