"""What can be asked of the store. Operations are plain data, so they can cross to another process."""

from typing import Any

import msgspec

from turnkeeper.models.hosts import Hosts
from turnkeeper.models.messages import Command, T
from turnkeeper.models.messages.protocol import HistoryPage
from turnkeeper.models.records import Entry, Message, Result, SessionInfo, Trace
from turnkeeper.models.rows import DraftRow, MessageRow, RequestRow, Row, SessionRow, TurnRow
from turnkeeper.models.snapshot import PAGE_BYTES
from turnkeeper.models.spans import Spans


class Operation(Command[T], frozen=True, tag=True):
    """Its outcome is its answer, or a `TurnkeeperError`."""


class Drop(msgspec.Struct, frozen=True, array_like=True):
    """A session's rows of one table, from one key to another."""

    table: str
    first: int | str
    last: int | str


class Change(Operation[bool], frozen=True):
    """One session's step, stored whole or not at all. Sending it again never applies it twice.

    The outcome is `False` if the session's last commit is no longer `base`: another wrote first.
    """

    session: SessionRow
    base: str
    rows: list[Row]
    drops: tuple[Drop, ...] = ()
    erase: bool = False
    """Delete the session's row, and all that is left of it."""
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
    entry_count: int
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
    superseded: bool = False
    """Whether to show superseded entries too."""


class ReadHistory(SessionQuery[list[Entry]], frozen=True):
    """The first `limit` entries after an entry's id, or from the last summary: those that fit, and at least one."""

    after: str | None
    limit: int = 500
    max_bytes: int = PAGE_BYTES


class ReadHistorySince(SessionQuery[HistoryPage], frozen=True):
    version: str
    place: int


class FindSession(SessionQuery[SessionRow | None], frozen=True):
    """`None` if it is not stored, or is only partly there."""


class FindPlace(SessionQuery[int | None], frozen=True):
    entry_id: str


class FindAuthors(SessionQuery[list[str]], frozen=True):
    """The ids of those who wrote the messages at these places."""

    places: Spans


class FindSummaries(SessionQuery[list[int]], frozen=True):
    """The place of each summary."""


class FindReplyStart(SessionQuery[int], frozen=True):
    """The first place of the assistant entries that this turn has left at the end of the transcript."""

    turn_id: str


class FindRowsToErase(SessionQuery[tuple[list[Drop], bool]], frozen=True):
    """As many rows as one commit should delete, and whether they are the last."""


class ReadEntries(SessionQuery[tuple[list[Entry], int]], frozen=True):
    """A slice of all entries from the place `first` up to `last`, and the place after that slice."""

    first: int
    last: int


class ReadRows(SessionQuery[list[Row]], frozen=True):
    """A slice of one table's rows, in the order of their ids."""

    table: str
    after: str


class Shrink(Query[bool], frozen=True):
    """Give some of the store's free space back to the disk. The answer says whether more is left."""


class ListSessions(Query[list[SessionInfo]], frozen=True):
    """The sessions after the id `after`. With `updated_at`, those before that time and id, newest first."""

    after: str
    limit: int
    user: str | None = None
    updated_at: float | None = None
    finished_only: bool = False


class ListOrphans(Query[list[str]], frozen=True):
    """The sessions whose unfinished work no living host answers for."""


class ListDeadlines(Query[list[tuple[float, str]]], frozen=True):
    """Each session's earliest stored deadline, with its id, in their order."""

    after: float
    after_id: str
    limit: int


class Barrier(Query[None], frozen=True):
    """Answered once all that was asked of the store before it has been."""


class ListCommits(Query[dict[str, str]], frozen=True):
    """The last commit of each of these sessions that is stored."""

    ids: tuple[str, ...]


class ListActive(Query[dict[str, tuple[str, float, bool]]], frozen=True):
    """Up to `limit` sessions that have unfinished work, as many that were updated `since` then, and `also` these.

    Each comes with its last commit, its `updated_at`, and whether it is one of the former.
    """

    since: float
    limit: int
    also: tuple[str, ...]


class ReadHosts(Query[Hosts], frozen=True):
    pass


def _kinds(base: Any) -> list[type[Operation[Any]]]:
    return [kind for each in base.__subclasses__() for kind in _kinds(each)] or [base]


OPERATIONS = _kinds(Operation)
