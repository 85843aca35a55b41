"""Moves whole sessions in and out of a store, a slice at a time, so that other sessions are served meanwhile."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any, Protocol, cast

from msgspec.structs import replace

from turnkeeper._engine.waiting import Caller
from turnkeeper.actors.mail import Call
from turnkeeper.models import spans
from turnkeeper.models.errors import Conflict, NotFound
from turnkeeper.models.ids import new_id
from turnkeeper.models.imports import ImportedEntries
from turnkeeper.models.messages import T
from turnkeeper.models.messages import operations as ops
from turnkeeper.models.messages.commands import AbandonFill, Fill, Prune
from turnkeeper.models.records import OWNER, Entry, Principal, SessionInfo, Settings
from turnkeeper.models.rows import DraftRow, MessageRow, RequestRow, SessionRow, TurnRow, moment
from turnkeeper.models.rules import State, views
from turnkeeper.models.rules.permissions import has_role

EXPORT_FORMAT = 1
PRUNE_AT_ONCE = 64

Progress = Callable[[SessionInfo], object]


class Reader(Protocol):
    def read(self, query: ops.Query[T]) -> Awaitable[T]: ...


async def export(reader: Reader, session_id: str) -> dict[str, Any]:
    session = await reader.read(ops.FindSession(session_id)) or SessionRow(session_id, "")
    exported: dict[str, Any] = {"format": EXPORT_FORMAT, "session": session.info().to_dict()}
    exported["settings"] = session.public_settings().to_dict()
    everything = [range(1, session.entry_count + 1)]
    exported["entries"] = [each.to_dict() async for page in _entries(reader, session, everything) for each in page]

    messages = [cast(MessageRow, row) async for row in _rows(reader, session, "message")]
    drafts = {row.id: row.draft async for row in _rows(reader, session, "draft") if isinstance(row, DraftRow)}
    exported["messages"] = []
    for number, row in enumerate(sorted(messages, key=lambda row: row.accepted_at), 1):
        times = {"accepted_at": row.accepted_at, "handed_off_at": row.handed_off_at, "promoted_at": row.promoted_at}
        times["cancelled_at" if row.state == "cancelled" else "executed_at"] = row.finished_at
        proofs = {name: at and moment(at).isoformat() for name, at in times.items()}
        if row.id in drafts:
            exported["messages"].append(row.message(drafts[row.id]).to_dict() | proofs)
        if number % 1000 == 0:
            await reader.read(ops.Barrier())  # lets an event loop breathe
    exported["turns"] = [
        row.info().to_dict() | {name: getattr(row, name) for name in ("permission", "mode", "provider", "model")}
        async for row in _rows(reader, session, "turn")
        if isinstance(row, TurnRow)
    ]
    exported["requests"] = [
        row.request.to_dict() async for row in _rows(reader, session, "request") if isinstance(row, RequestRow)
    ]
    live = views.snapshot(State.of(await reader.read(ops.Load(session_id)), session))
    await _check_same(reader, session)
    return exported | {"reply": live.reply}


async def fork(caller: Caller, source_id: str, target_id: str, before: str | None, by: Principal) -> SessionInfo:
    source = await caller.read(ops.FindSession(source_id)) or SessionRow(source_id, "")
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
    made = await caller.read(ops.FindSession(target_id))
    return (made or SessionRow(target_id, "")).info()


async def fill(
    caller: Caller, session_id: str, pages: AsyncIterator[Iterable[Entry]], settings: Settings | None, by: Principal
) -> None:
    """Put entries into an empty session, which shows them all at once, or never."""
    token, begins, turns = new_id(), True, ImportedEntries()
    ready: tuple[tuple[Entry, bool], ...] = ()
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


async def prune(caller: Caller, idle_for: float | None, user: str | None, dry_run: bool, progress: Progress) -> int:
    idle_since = (now := caller.system.dispatcher.now()) + 1 if idle_for is None else now - idle_for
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


async def _entries(reader: Reader, session: SessionRow, stretches: list[range]) -> AsyncIterator[list[Entry]]:
    for places in stretches:
        first = places.start
        while first < places.stop:
            page, first = await reader.read(ops.ReadEntries(session.id, first, places.stop - 1))
            yield page


async def _rows(reader: Reader, session: SessionRow, table: str) -> AsyncIterator[object]:
    after = ""
    while session.version and (rows := await reader.read(ops.ReadRows(session.id, table, after))):
        for row in rows:
            yield row
        after = cast(DraftRow, rows[-1]).id


async def _check_same(reader: Reader, session: SessionRow) -> None:
    now = await reader.read(ops.FindSession(session.id))
    if session.version and (now is None or now.key != session.key):
        raise NotFound(f"session {session.id!r} was deleted while it was read")
