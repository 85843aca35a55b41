"""The Unix socket beside a SQLite file, through which its owner reaches its host."""

import os
import socket
import stat
import struct
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from turnkeeper.models.ids import new_id

AVAILABLE = hasattr(socket, "AF_UNIX")
LONGEST_ADDRESS = 100
_LOCAL_PEERCRED = 1

_ours: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


class Listener:
    """Make one only while holding the file's lock, since it replaces the socket of a host that was killed."""

    def __init__(self, store_path: str) -> None:
        from turnkeeper.models.store.sqlite.lock import give_to_owner  # loads peewee, which a sidecar does without

        self.path = path_beside(store_path)
        with suppress(FileNotFoundError):
            if not stat.S_ISSOCK(os.lstat(self.path).st_mode):
                raise FileExistsError(f"{self.path!r} is in the way, and is no socket")
        folder, name = os.path.dirname(self.path), f".{new_id()}"
        staged = os.path.join(folder, name)
        with ExitStack() as undo:
            self.socket = undo.enter_context(keep_from_children(socket.socket(socket.AF_UNIX)))
            if sys.platform == "linux":
                os.fchmod(self.socket.fileno(), 0o600)  # which `bind` gives to the file
            with _short_name_of(folder, room=len(name) + 1) as short:
                self.socket.bind(os.path.join(short, name))
            undo.callback(os.unlink, staged)
            if sys.platform != "linux":
                os.chmod(staged, 0o600)
            give_to_owner(staged, os.stat(store_path))
            self.socket.listen(socket.SOMAXCONN)
            self.socket.setblocking(False)
            self._status = os.lstat(staged)
            os.replace(staged, self.path)
            undo.pop_all()

    def is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.lstat(self.path), self._status)
        except OSError:
            return False

    def close(self) -> None:
        with self.socket, suppress(OSError):
            if self.is_in_place():
                os.unlink(self.path)


def path_beside(store_path: str) -> str:
    return f"{store_path}.sock"


def connect(store_path: str, timeout: float) -> socket.socket:
    """Raises `OSError` if nobody listens, and `PermissionError` if this user may not connect."""
    path = path_beside(store_path)
    os.lstat(path)
    with ExitStack() as undo, _short_name_of(path) as short:
        connection = undo.enter_context(keep_from_children(socket.socket(socket.AF_UNIX)))
        connection.settimeout(timeout)
        connection.connect(short)
        connection.settimeout(None)
        undo.pop_all()
        return connection


def peer_owns(connection: socket.socket, store_path: str) -> bool:
    """Whether the other end runs as the file's owner, or as root, who can read and write any file."""
    if sys.platform == "linux":
        _, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    else:
        _, uid = struct.unpack_from("II", connection.getsockopt(0, _LOCAL_PEERCRED, 256))
    return uid in (0, os.stat(store_path).st_uid)


def keep_from_children(connection: socket.socket) -> socket.socket:
    """A forked child that kept it open would hide its parent's death from the other end."""
    _ours.add(connection)
    return connection


@contextmanager
def _short_name_of(path: str, room: int = 0) -> Iterator[str]:
    """A socket's address holds only about 100 bytes, so a longer path is reached through a link."""
    if len(os.fsencode(path)) + room <= LONGEST_ADDRESS:
        yield path
        return
    with tempfile.TemporaryDirectory(dir=None if len(tempfile.gettempdir()) < 40 else "/tmp") as folder:
        os.symlink(path, link := os.path.join(folder, "to"))
        yield link


def _close_in_child() -> None:
    for connection in list(_ours):
        connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)
