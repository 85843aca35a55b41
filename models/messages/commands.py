"""What a session can be told to do. Commands are plain data, and already checked."""

from hashlib import blake2b
from typing import Any, ClassVar, Literal

from turnkeeper.models.errors import NotFound
from turnkeeper.models.ids import new_id
from turnkeeper.models.imports import Imported
from turnkeeper.models.json_values import encode
from turnkeeper.models.messages import Command, T
from turnkeeper.models.records import (
    Draft,
    Message,
    Permission,
    Principal,
    QueueAction,
    Record,
    Request,
    Result,
    Role,
    Settings,
    TurnInfo,
    WhenBusy,
)
from turnkeeper.models.rows import SessionRow, TurnRow

Direction = Literal["up", "down"]


class Guard(Record, frozen=True):
    """Confines a command to a session that is this user's, or is not stored yet."""

    user: str | None

    def admits(self, session: SessionRow) -> bool:
        return session.created_at is None or session.user == self.user

    def check(self, session: SessionRow) -> None:
        if not self.admits(session):
            raise NotFound(f"there is no session {session.id!r}")


class _Guarded(Command[T], frozen=True, kw_only=True):
    guard: Guard | None = None


class CallerCommand(_Guarded[T], frozen=True):
    """A command from a principal, who must have the role that it `needs`."""

    needs: ClassVar[Role] = "controller"
    principal: Principal


class Submit(CallerCommand[Message], frozen=True):
    """`digest` stands for the text and attachments. A `fresh` id was just made, so no store has it.

    A follow-up from an agent names its session as `sender`, and is `hops` turns away from a caller.
    """

    id: str
    draft: Draft
    digest: str
    when_busy: WhenBusy = "queue"
    fresh: bool = False
    sender: str | None = None
    hops: int = 0
    run: str | None = None
    """The run that must still be going, for a follow-up to its own session."""
    replacing: str | None = None
    delay: float | None = None
    at: float | None = None
    debounce: float | None = None
    traceparent: str | None = None


class SendNow(CallerCommand[Message], frozen=True):
    id: str


class Move(CallerCommand[bool], frozen=True):
    id: str
    direction: Direction


class Edit(CallerCommand[Message], frozen=True):
    id: str
    draft: str | Draft
    revision: int | None = None


class Cancel(CallerCommand[Message], frozen=True):
    id: str


class StopTurn(CallerCommand[list[Message]], frozen=True):
    """`stop`, or `abort`."""

    abort: bool
    queue: QueueAction = "run"
    turn_id: str | None = None


class PauseSession(CallerCommand[None], frozen=True):
    pass


class ResumeSession(CallerCommand[None], frozen=True):
    pass


class Retry(CallerCommand[TurnInfo], frozen=True):
    turn_id: str


class Regenerate(CallerCommand[TurnInfo], frozen=True):
    turn_id: str


class Rewind(CallerCommand[None], frozen=True):
    entry_id: str


class Compact(CallerCommand[TurnInfo], frozen=True):
    pass


class Wait(CallerCommand[Result | None], frozen=True):
    """Answered with a `Result`, or with `None` if that must be read from the store."""

    needs = "viewer"
    id: str


class Watch(CallerCommand[Any], frozen=True):
    """Answered with the session as it stands, and its feed of events, or just the feed if that has the cursor."""

    needs = "viewer"
    after: str | None = None


class AnswerRequest(CallerCommand[Request], frozen=True):
    needs = "approver"
    request_id: str
    answer: Any
    permission: Permission | None = None
    remember: bool = False
    reason: str | None = None


class Configure(CallerCommand[Settings], frozen=True):
    needs = "owner"
    changes: dict[str, Any]


class Delete(CallerCommand[None], frozen=True):
    needs = "owner"


class Prune(CallerCommand[bool], frozen=True):
    """`Delete`, if the session still has no unfinished work, has been idle since then, and is this user's."""

    needs = "owner"
    idle_since: float
    user: str | None


class Fill(CallerCommand[None], frozen=True):
    """One slice of a fork, which has `settings`, or of an import."""

    token: str
    entries: tuple[Imported, ...]
    settings: Settings | None
    begins: bool
    ends: bool


class AbandonFill(Command[None], frozen=True):
    token: str


class Erase(Command[None], frozen=True):
    """Erase the next slice of a session that is being erased."""


class Tick(Command[None], frozen=True):
    """Time has passed or the host has changed: do whatever has become possible."""


class Refresh(Tick, frozen=True):
    """A `Tick`, after reading what other hosts have written."""


class Checkpoint(Command[None], frozen=True):
    """Store the text that was streamed since the last checkpoint."""


class Overdue(Command[None], frozen=True):
    """Cancel the run, and fail its turn with this cause."""

    run: str
    cause: str


class Inspect(Command[tuple[SessionRow, TurnRow]], frozen=True):
    """Answered with the `SessionRow` and `TurnRow`, or with `TurnStopped` if the run is stopping or over."""

    run: str


class Reported(Command[str | None], frozen=True):
    """`on_result` has returned for `turn_id`, if given. Answered with the next turn id that it is owed."""

    turn_id: str | None = None


def submit(principal: Principal, draft: Draft, id: str | None, when_busy: WhenBusy = "queue", **origin: Any) -> Submit:
    """A `Submit` with its digest, and with a new id if the caller gave none."""
    return Submit(principal, id or new_id(), draft, digest_of(draft), when_busy, id is None, **origin)


def digest_of(draft: Draft) -> str:
    return blake2b(encode((draft.text, draft.attachments)), digest_size=16).hexdigest()
