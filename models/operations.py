"""What can be asked of the store. Operations are plain data, so they can cross to another process."""

from typing import Any, ClassVar

import msgspec

from turnkeeper.models.records import Entry, Message, Result, SessionInfo, Trace
from turnkeeper.models.rows import DraftRow, MessageRow, RequestRow, Row, SessionRow, TurnRow


class Operation(msgspec.Struct, frozen=True, tag=True, gc=False):
    """Its outcome is a value of the type that it `returns`, or a `TurnkeeperError`."""

    returns: ClassVar[Any]


class Change(Operation, frozen=True):
    """One session's step, stored whole or not at all. Sending it again never applies it twice.

    The outcome is `False` if the session's last commit is no longer `base`: another wrote first.
    """

    returns = bool
    session: SessionRow
    base: str
    rows: list[Row]
    drop_chunks: bool = False
    erase: bool = False
    size: int = 0
    """Roughly the bytes of text in it."""


class Query(Operation, frozen=True):
    pass


class SessionQuery(Query, frozen=True):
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


class Load(SessionQuery, frozen=True):
    returns = Loaded
    known: Known | None = None


class FindMessages(SessionQuery, frozen=True):
    returns = list[tuple[MessageRow, DraftRow]]
    ids: tuple[str, ...]


class FindTurn(SessionQuery, frozen=True):
    returns = TurnRow | None
    id: str


class FindRequest(SessionQuery, frozen=True):
    returns = RequestRow | None
    id: str


class ReadMessage(SessionQuery, frozen=True):
    returns = Message
    id: str


class ReadTrace(SessionQuery, frozen=True):
    returns = Trace
    id: str


class ReadMessageResult(SessionQuery, frozen=True):
    """The outcome is `None` while the message is unfinished."""

    returns = Result | None
    id: str


class ReadTurnResult(SessionQuery, frozen=True):
    returns = Result
    id: str


class ReadTranscript(SessionQuery, frozen=True):
    """The last `limit` entries before an entry's id, or before a place."""

    returns = list[Entry]
    before: str | int | None
    limit: int


class ReadHistory(SessionQuery, frozen=True):
    """The first `limit` entries after an entry's id, or from the last summary."""

    returns = list[Entry]
    after: str | None
    limit: int = 500


class ListSessions(Query, frozen=True):
    returns = list[SessionInfo]
    after: str
    limit: int


class ListOrphans(Query, frozen=True):
    """The sessions whose unfinished work no living host answers for."""

    returns = list[str]


class ListCommits(Query, frozen=True):
    """The last commit of each of these sessions that is stored."""

    returns = dict[str, str]
    ids: tuple[str, ...]


OPERATIONS: tuple[type[Operation], ...] = (
    *(Change, Load, FindMessages, FindTurn, FindRequest, ReadMessage, ReadTrace, ReadMessageResult),
    *(ReadTurnResult, ReadTranscript, ReadHistory, ListSessions, ListOrphans, ListCommits),
)
