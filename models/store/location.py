"""Where a store is."""

import os
import re
from importlib.util import find_spec
from typing import Protocol

from turnkeeper.models.errors import InvalidArgument, Unsupported
from turnkeeper.models.messages.notices import Presence, PresenceListener
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.sqlite import SqliteFile, SqliteMemory

POSTGRES_URL = re.compile(r"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
# `pathlib` leaves one slash of the two.
_URL_ANYWHERE = re.compile(r"\w\w://|\bpostgres(ql)?(\+\w+)?:/|^jdbc:|\w\w:/[^/]*:[^/]*@", re.IGNORECASE)
_CREDENTIALS = re.compile(r"^\W*(\w+:?/+)?[^/]*:.*@|(password|pwd)\W*[=:]|^postgres(ql)?:", re.IGNORECASE)
_KEYWORD = re.compile(r"(^\W*|[\s;])(host|hostaddr|port|dbname|service|server)\s*=|^user\s*=[^/]*$", re.IGNORECASE)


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

    def has_a_host(self) -> bool:
        """Whether a host has claimed it with `acquire`. Asking never keeps one out."""

    def release(self) -> None: ...

    def connect(self) -> Connection:
        """The writer's connection, to a store that is checked, and created or migrated as needed."""

    def connect_read_only(self) -> Connection: ...


class SharedLocation(Location, Protocol):
    def presence(self, lease: float, listener: PresenceListener) -> Presence: ...

    def connect_as_client(self) -> Connection:
        """A writer's connection, to a store that a host has made and brought to the present schema."""

    def observer(self, lease: float, listener: PresenceListener) -> Presence:
        """For a client: it hears all that a host does, and holds no lease."""


def locate(store: "str | os.PathLike[str]") -> Location:
    address = os.fspath(store) if isinstance(store, str | os.PathLike) else None
    if not isinstance(address, str) or not address or "\0" in address:
        raise InvalidArgument("store must be the path of a SQLite file, ':memory:' or a postgresql:// URL")
    if address == ":memory:":
        return SqliteMemory()
    if not is_connection_string(address):
        return SqliteFile(address)
    text = _unwrapped(address)
    if POSTGRES_URL.match(text) or (re.match(r"\w+\s*=", text) and not re.match(r"\w+\s*=\W*[\w+:]+://", text)):
        if not find_spec("psycopg"):
            raise Unsupported("a postgresql:// store needs psycopg; run `pip install '.[postgres]'` in a clone")
        from turnkeeper.models.store.postgres.database import PostgresDatabase

        return PostgresDatabase(text)
    if url := re.match(r"([a-zA-Z][\w+.-]+)://", text):
        raise InvalidArgument(f"store cannot be a {url[1]}:// URL; give a file's path or a postgresql:// URL")
    raise InvalidArgument(
        "store looks like a damaged connection string; give a URL that starts with postgresql://, "
        "or start a file's path with ./"
    )


def is_connection_string(text: str) -> bool:
    """Whether `text` is meant for a database server, however badly. If so, it must never be shown or name a file."""
    text = _unwrapped(text)
    if _URL_ANYWHERE.search(text):
        return True
    if re.match(r"\.{0,2}[/\\](?!/)|[a-zA-Z]:[/\\]", text):  # plainly a path
        return bool(re.search(r"\spassword\s*=", text, re.IGNORECASE))
    if _CREDENTIALS.search(text):
        return True
    return bool(_KEYWORD.search(text)) and not re.fullmatch(r"\S+\.(db|sqlite3?)", text)


def _unwrapped(text: str) -> str:
    """Without the spaces and quotes that a shell, an editor or an env file leaves around it."""
    text = re.sub(r"^[\s\ufeff\u200b]+", "", text).rstrip()
    if len(text) > 1 and text[0] + text[-1] in ('""', "''", "``", "<>", "\u201c\u201d", "\u2018\u2019"):
        return _unwrapped(text[1:-1])
    return text
