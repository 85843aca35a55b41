"""Where a store is."""

import os
import re
from importlib.util import find_spec
from typing import Protocol

from turnkeeper.models.errors import InvalidArgument, Unsupported
from turnkeeper.models.messages.notices import Presence, PresenceListener
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.sqlite import SqliteFile, SqliteMemory


class Location(Protocol):
    name: str
    """Safe to show."""
    address: str
    """What `locate` takes to find the same store from another process. It may hold a password."""

    @property
    def shared(self) -> bool:
        """Whether several hosts may have it open. If so, it is a `SharedLocation`."""

    def acquire(self, timeout: float | None) -> None:
        """Claim the store for one host, for longer than any one connection."""

    def announce_closing(self) -> None:
        """The host has begun to close, so the next one should wait for it."""

    def release(self) -> None: ...

    def connect(self) -> Connection:
        """The writer's connection, to a store that is checked, and created or migrated as needed."""

    def connect_read_only(self) -> Connection: ...


class SharedLocation(Location, Protocol):
    def presence(self, lease: float, listener: PresenceListener) -> Presence: ...


def locate(store: "str | os.PathLike[str]") -> Location:
    address = os.fspath(store) if isinstance(store, str | os.PathLike) else None
    if not isinstance(address, str) or not address or "\0" in address:
        raise InvalidArgument("store must be the path of a SQLite file, ':memory:' or a postgresql:// URL")
    if address == ":memory:":
        return SqliteMemory()
    if address.lower().startswith(("postgresql://", "postgres://")):
        if not find_spec("psycopg"):
            raise Unsupported("a postgresql:// store needs psycopg; run `pip install '.[postgres]'` in a clone")
        from turnkeeper.models.store.postgres import PostgresDatabase

        return PostgresDatabase(address)
    if url := re.match(r"([a-zA-Z][\w+.-]+)://", address):
        raise InvalidArgument(f"store cannot be a {url[1]}:// URL; give a file's path or a postgresql:// URL")
    return SqliteFile(address)
