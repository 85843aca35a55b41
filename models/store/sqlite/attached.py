"""A connection to a store's files that holds on to them, whatever else its process does."""

import os
import weakref
from pathlib import Path

from turnkeeper.models.errors import StoreError
from turnkeeper.models.store.sqlite.connection import BUSY_TIMEOUT, SqliteConnection
from turnkeeper.models.store.sqlite.descriptor import Descriptor, Identity, close_idle
from turnkeeper.models.store.sqlite.layout import ATTACHED, HEADER_BYTES, IN_USE, INDEX_REGION, Header

_open: "weakref.WeakSet[AttachedConnection]" = weakref.WeakSet()


class AttachedConnection(SqliteConnection):
    """`address` is the path that was given, which may lead through links. `path` is where it led."""

    def __init__(self, address: str, path: str, name: str, options: str) -> None:
        self.address, self.path, self.name = address, path, name
        self.log_path, self.index_path = f"{path}-wal", f"{path}-shm"
        self.file = Descriptor(path, inherited=True)
        self.index_file: Descriptor | None = None
        try:
            super().__init__(f"{Path(path).as_uri()}?{options}")
        except BaseException:
            self.file.close()
            raise
        _open.add(self)

    def attach(self) -> Descriptor:
        """Double the locks that SQLite holds for as long as it has the log open. Returns the index."""
        self.pragma("schema_version")  # the first read opens the log
        try:
            self.index_file = Descriptor(self.index_path, inherited=True)
        except FileNotFoundError:
            raise StoreError(
                f"{self.index_path!r} was removed while another connection in this process had it open; close that one"
            ) from None
        if not (self.file.share(IN_USE, BUSY_TIMEOUT) and self.index_file.share(ATTACHED, BUSY_TIMEOUT)):
            raise StoreError(f"cannot open {self.name!r}: another program has locked it")
        return self.index_file

    def header(self) -> Header | None:
        return Header.parse(self.file.head(HEADER_BYTES))

    def index_is_in_place(self) -> bool:
        """SQLite maps the index into memory, so to use one that was cut short would kill the process."""
        assert self.index_file
        status = status_if(self.index_path, self.index_file.identity)
        return status is not None and status.st_size > 0 and status.st_size % INDEX_REGION == 0

    def close(self) -> None:
        """If it is the last connection, SQLite copies the log into the database and removes it."""
        self._let_go()
        self.database.close()
        close_idle()

    def close_without_tidying(self) -> None:
        self.database.close()
        self._let_go()

    def _let_go(self) -> None:
        _open.discard(self)
        self.file.close()
        if self.index_file:
            self.index_file.close()


def status_if(path: str, expected: Identity) -> os.stat_result | None:
    """The status of `path`, if it still leads to the file that is expected."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status if (status.st_dev, status.st_ino) == expected else None


def _never_close_in_this_child() -> None:
    """A child that closed its parent's connection, as at its exit, would undo and tidy up by an old view of the log."""
    for connection in list(_open):
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_close_in_this_child)
