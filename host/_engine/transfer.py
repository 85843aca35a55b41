"""Moves whole sessions in and out of a store, a slice at a time, so that other sessions are served meanwhile."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from inspect import iscoroutinefunction
from operator import itemgetter
from typing import Any, Protocol, TypeVar, cast

from msgspec import to_builtins
from msgspec.structs import replace

from turnkeeper._waiting import Caller
from turnkeeper.actors.mail import Call
from turnkeeper.models import spans
from turnkeeper.models.errors import Conflict, InvalidArgument, NotFound, OutcomeUnknown, TurnkeeperError
from turnkeeper.models.ids import new_id
from turnkeeper.models.imports import Imported, ImportedEntries
from turnkeeper.models.messages import T
from turnkeeper.models.messages import operations as ops
from turnkeeper.models.messages.commands import AbandonFill, Fill, Guard, Prune
from turnkeeper.models.records import OWNER, Entry, Principal, SessionInfo, Settings
from turnkeeper.models.rows import DraftRow, MessageRow, RequestRow, SessionRow, TurnRow, moment
from turnkeeper.models.rules import State, views
from turnkeeper.models.rules.permissions import has_role

EXPORT_FORMAT = 1
PRUNE_AT_ONCE = 8  # they share commits, but another session may wait for a slice of each
END_OF_TIME = 1e12
_TURN_DETAILS = ("principal", "permission", "mode", "provider", "model")

R = TypeVar("R", DraftRow, MessageRow, RequestRow, TurnRow)
Progress = Callable[[SessionInfo], object]


class Reader(Protocol):
    def read(self, query: ops.Query[T]) -> Awaitable[T]: ...


async def export(reader: Reader, session_id: str) -> dict[str, Any]:
    session = await reader.read(ops.FindSession(session_id)) or SessionRow(session_id, "")
    exported: dict[str, Any] = {"format": EXPORT_FORMAT, "session": session.info().to_dict()}
    exported["settings"] = session.public_settings().to_dict()
    everything = [range(1, session.entry_count + 1)]
    exported["entries"] = [each.to_dict() async for page in _entries(reader, session, everything) for each in page]

    drafts = {row.id: row.draft async for row in _rows(reader, session, DraftRow)}
    messages = [
        ((row.accepted_at, row.position), row.message(drafts.pop(row.id)).to_dict() | _proofs(row))
        async for row in _rows(reader, session, MessageRow)
        if row.id in drafts
    ]
    exported["messages"] = [message for _, message in sorted(messages, key=itemgetter(0))]
    exported["turns"] = [
        row.info().to_dict()
        | {"inputs": list(row.inputs)}
        | to_builtins({name: getattr(row, name) for name in _TURN_DETAILS})
        async for row in _rows(reader, session, TurnRow)
    ]
    exported["requests"] = [row.request.to_dict() async for row in _rows(reader, session, RequestRow)]
    live = views.snapshot(State.of(await reader.read(ops.Load(session_id)), session))
    await _check_same(reader, session)
    return exported | {"reply": live.reply, "parts": [part.to_dict() for part in live.parts]}


def _proofs(row: MessageRow) -> dict[str, Any]:
    times = {name: getattr(row, name) for name in ("accepted_at", "promoted_at", "handed_off_at")}
    times |= {f"{state}_at": row.finished_at if row.state == state else None for state in ("executed", "cancelled")}
    proofs: dict[str, Any] = to_builtins({name: moment(at) for name, at in times.items()})
    return proofs | {"promoted_by": row.promoted_by and row.promoted_by.id, "steering": row.steering}


async def fork(
    caller: Caller, source_id: str, target_id: str, before: str | None, by: Principal, guard: Guard | None
) -> SessionInfo:
    source = await caller.read(ops.FindSession(source_id)) or SessionRow(source_id, "")
    if guard:
        guard.check(source)
    last = source.entry_count
    if before is not None:
        place = await caller.read(ops.FindPlace(source_id, before))
        if not (place and last):
            raise NotFound(f"session {source_id!r} has no transcript entry {before!r}")
        if spans.contains(source.superseded, place):
            raise Conflict("superseded", f"entry {before!r} is superseded; read the transcript again")
        last = min(last, place - 1)
    settings = source.public_settings()
    if not has_role(by, "owner"):
        settings = replace(settings, user=by.id, allowed_tools=())

    async def pages() -> AsyncIterator[Iterable[Entry]]:
        async for page in _entries(caller, source, spans.outside(source.superseded, 1, last)):
            yield [replace(entry, superseded=False) for entry in page]
        await _check_same(caller, source)

    await fill(caller, target_id, pages(), settings, by)
    try:
        made = await caller.read(ops.FindSession(target_id))
    except TurnkeeperError as error:  # any other error would say that nothing has changed
        raise OutcomeUnknown(f"the fork is stored, but could not be read back: {error}") from None
    return (made or SessionRow(target_id, "")).info()


async def fill(
    caller: Caller, session_id: str, pages: AsyncIterator[Iterable[Entry]], settings: Settings | None, by: Principal
) -> None:
    """Put entries into an empty session, which shows them all at once, or never."""
    token, begins, turns = new_id(), True, ImportedEntries()
    ready: tuple[Imported, ...] = ()
    try:
        async for page in pages:
            if ready:  # one slice behind, so that a small session takes one commit
                await caller.ask(session_id, Fill(by, token, ready, settings, begins, ends=False))
                begins = False
            ready = tuple(turns.add(page))
        await caller.ask(session_id, Fill(by, token, (*ready, *turns.finish()), settings, begins, ends=True))
    except BaseException:
        caller.system.tell(Call(session_id, AbandonFill(token)))
        raise


async def paged(pages: Iterator[list[Entry]]) -> AsyncIterator[list[Entry]]:
    for page in pages:
        yield page


def check_progress(progress: Progress) -> None:
    if not callable(progress) or iscoroutinefunction(progress):
        raise InvalidArgument("progress must be a plain function that takes a SessionInfo")


async def prune(caller: Caller, idle_for: float | None, user: str | None, dry_run: bool, progress: Progress) -> int:
    check_progress(progress)
    idle_since = END_OF_TIME if idle_for is None else caller.system.dispatcher.now() - idle_for
    count, query = 0, ops.ListSessions("", PRUNE_AT_ONCE, user, idle_since, finished_only=True)
    while page := await caller.read(query):
        gone = [True] * len(page)
        if not dry_run:
            gone = await caller.ask_each([(info.id, Prune(OWNER, idle_since, user)) for info in page])
        for info in (info for info, is_gone in zip(page, gone, strict=True) if is_gone):
            count += 1
            progress(info)
        query = replace(query, after=page[-1].id, updated_at=page[-1].updated_at and page[-1].updated_at.timestamp())
    while not dry_run and await caller.read(ops.Shrink()):
        pass
    return count


async def _entries(reader: Reader, session: SessionRow, stretches: Iterable[range]) -> AsyncIterator[list[Entry]]:
    for places in stretches:
        first = places.start
        while first < places.stop:
            page, first = await reader.read(ops.ReadEntries(session.id, first, places.stop - 1))
            yield page


async def _rows(reader: Reader, session: SessionRow, kind: type[R]) -> AsyncIterator[R]:
    after, table = "", kind.__name__.removesuffix("Row").lower()
    # An empty session may be filling by now, and none of that must be seen.
    has_rows = session.last_position or session.turns_opened or session.damage
    while has_rows and (rows := cast(list[R], await reader.read(ops.ReadRows(session.id, table, after)))):
        for row in rows:
            yield row
        after = rows[-1].id


async def _check_same(reader: Reader, session: SessionRow) -> None:
    now = await reader.read(ops.FindSession(session.id))
    if session.version and (now is None or now.key != session.key):
        raise NotFound(f"session {session.id!r} was deleted while it was read")
