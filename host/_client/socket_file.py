"""The Unix socket through which the owner of a SQLite file reaches its host, and the file that tells where it is.

The socket is not beside the store, because programs that read or copy every file of a folder fail on one.
"""

import os
import re
import socket
import struct
import sys
import weakref
from contextlib import ExitStack, suppress

AVAILABLE = hasattr(socket, "AF_UNIX")
_ABSTRACT = sys.platform == "linux"  # such a socket has no file, so a kill leaves none and no cleaner removes it
_TOKEN = re.compile(rb"[0-9a-f]{32}")
_LOCAL_PEERCRED = 1

_ours: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


class ListeningSocket:
    """Make one only while holding the file's lock, since it replaces the address of a host that was killed."""

    def __init__(self, store_path: str) -> None:
        from turnkeeper.models.store.sqlite.lock import give_to_owner  # loads peewee, which a sidecar does without

        self._path, store = _address_file(store_path), os.stat(store_path)
        token = os.urandom(16).hex()  # so that nobody else can take the address first
        with ExitStack() as undo:
            self.socket = undo.enter_context(keep_from_children(socket.socket(socket.AF_UNIX)))
            self.socket.bind(address := _address(store, token))
            if not _ABSTRACT:
                undo.callback(_remove, address)
                os.chmod(address, 0o600)
                give_to_owner(address, store)
            self.socket.listen(socket.SOMAXCONN)
            self.socket.setblocking(False)
            _write_token(self._path, token)
            give_to_owner(self._path, store)
            self._written = _fingerprint(self._path)
            self._address, self._undo = address, undo.pop_all()

    def is_in_place(self) -> bool:
        return self._has_its_file() and (_ABSTRACT or os.path.exists(self._address))

    def close(self) -> None:
        with self._undo:
            if self._has_its_file():
                _remove(self._path)

    def _has_its_file(self) -> bool:
        try:
            return _fingerprint(self._path) == self._written
        except OSError:
            return False


def connect(store_path: str, timeout: float) -> socket.socket:
    """Raises `OSError` if nobody listens, and `PermissionError` if this user may not connect."""
    address = _address(os.stat(store_path), _read_token(_address_file(store_path)))
    with ExitStack() as undo:
        connection = undo.enter_context(keep_from_children(socket.socket(socket.AF_UNIX)))
        connection.settimeout(timeout)
        connection.connect(address)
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


def _address_file(store_path: str) -> str:
    return f"{store_path}-address"


def _address(store: os.stat_result, token: str) -> str:
    """It names the very file, so that a copy of the folder does not lead to the host of the original."""
    name = f"turnkeeper-{store.st_dev:x}-{store.st_ino:x}-{token}"
    return f"\0{name}" if _ABSTRACT else f"/tmp/{name}"


def _read_token(path: str) -> str:
    """It is empty if a host was cut short while writing it."""
    with open(path, "rb") as file:
        token = file.read(64)
    if token and not _TOKEN.fullmatch(token):
        raise FileExistsError(f"{path!r} is in the way, and holds no address")
    return token.decode()


def _write_token(path: str, token: str) -> None:
    with suppress(FileNotFoundError):
        _read_token(path)
        os.unlink(path)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(token)


def _fingerprint(path: str) -> tuple[int, int]:
    status = os.lstat(path)
    return status.st_ino, status.st_mtime_ns


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _close_in_child() -> None:
    for connection in list(_ours):
        connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)
