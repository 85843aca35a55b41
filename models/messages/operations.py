"""What can be asked of the store. Operations are plain data, so they can cross to another process."""

from typing import Any

import msgspec

from turnkeeper.models.messages import Command, T
from turnkeeper.models.records import Entry, Message, Result, SessionInfo, Trace
from turnkeeper.models.rows import DraftRow, MessageRow, RequestRow, Row, SessionRow, TurnRow
from turnkeeper.models.snapshot import PAGE_BYTES


class Operation(Command[T], frozen=True, tag=True):
    """Its outcome is its answer, or a `TurnkeeperError`."""


class Change(Operation[bool], frozen=True):
    """One session's step, stored whole or not at all. Sending it again never applies it twice.

    The outcome is `False` if the session's last commit is no longer `base`: another wrote first.
    """

    session: SessionRow
    base: str
    rows: list[Row]
    drop_chunks: bool = False
    erase: bool = False
    size: int = 0
    """Roughly the bytes of text in it."""


class Query(Operation[T], frozen=True):
    pass


class SessionQuery(Query[T], frozen=True):
    session_id: str


class Known(msgspec.Struct, frozen=True):
    """How far a host has followed a session that others write to."""

    key: str
    commit_id: str
    places: int
    turns_ended: int
    messages: tuple[str, ...]
    requests: tuple[str, ...]


class Loaded(msgspec.Struct):
    """`rows` are all that is live in a session, or `None` if it is as known. `session` is `None` if not stored.

    `past` has the other rows that changed since what was known. It is not `whole` if they were too many.
    """

    session: SessionRow | None
    rows: list[Row] | None = []
    owner_alive: bool = False
    past: list[Row] = []
    whole: bool = False


class Load(SessionQuery[Loaded], frozen=True):
    known: Known | None = None


class FindMessages(SessionQuery[list[tuple[MessageRow, DraftRow]]], frozen=True):
    ids: tuple[str, ...]


class FindTurn(SessionQuery[TurnRow | None], frozen=True):
    id: str


class FindRequest(SessionQuery[RequestRow | None], frozen=True):
    id: str


class ReadMessage(SessionQuery[Message], frozen=True):
    id: str


class ReadTrace(SessionQuery[Trace], frozen=True):
    id: str


class ReadMessageResult(SessionQuery[Result | None], frozen=True):
    """The outcome is `None` while the message is unfinished."""

    id: str


class ReadTurnResult(SessionQuery[Result], frozen=True):
    id: str


class ReadTranscript(SessionQuery[list[Entry]], frozen=True):
    """The last `limit` entries before an entry's id, or before a place.

    With `max_bytes`, only the newest of them whose stored size fits, and at least one.
    """

    before: str | int | None
    limit: int
    max_bytes: int | None = None


class ReadHistory(SessionQuery[list[Entry]], frozen=True):
    """The first `limit` entries after an entry's id, or from the last summary: those that fit, and at least one."""

    after: str | None
    limit: int = 500
    max_bytes: int = PAGE_BYTES


class ListSessions(Query[list[SessionInfo]], frozen=True):
    after: str
    limit: int


class ListOrphans(Query[list[str]], frozen=True):
    """The sessions whose unfinished work no living host answers for."""


class Barrier(Query[None], frozen=True):
    """Answered once all that was asked of the store before it has been."""


class ListCommits(Query[dict[str, str]], frozen=True):
    """The last commit of each of these sessions that is stored."""

    ids: tuple[str, ...]


OPERATIONS: tuple[type[Operation[Any]], ...] = (
    *(Change, Load, FindMessages, FindTurn, FindRequest, ReadMessage, ReadTrace, ReadMessageResult),
    *(ReadTurnResult, ReadTranscript, ReadHistory, ListSessions, ListOrphans, ListCommits, Barrier),
)
