"""How a state, and a step from one state to the next, look to a subscriber."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turnkeeper.models.json_values import same_json
from turnkeeper.models.messages.operations import Loaded
from turnkeeper.models.messages.protocol import Emit
from turnkeeper.models.parts import PartKey
from turnkeeper.models.records import NO_USAGE, Draft, Message, Part
from turnkeeper.models.rows import ChunkRow, DraftRow, EntryRow, MessageRow, RequestRow, Row, TurnRow
from turnkeeper.models.rules.state import State
from turnkeeper.models.snapshot import EventKind, Snapshot


def joined(pieces: Iterable[Emit | ChunkRow]) -> dict[PartKey, str]:
    """The text of each part, in the order in which the parts began."""
    texts: dict[PartKey, list[str]] = {}
    for piece in pieces:
        texts.setdefault((piece.kind, piece.call_id), []).append(piece.text)
    return {part: "".join(each) for part, each in texts.items()}


def snapshot(state: State, streamed: Iterable[Emit] = (), cursor: str = "") -> Snapshot:
    """All but the `entries`, which are read from the store up to `state.session.entry_count`."""
    parts = joined((*state.chunks, *streamed))
    return Snapshot(
        queue=tuple(map(state.message, state.queue.values())),
        sending=tuple(map(state.message, state.sending.values())),
        turn=state.turn.info() if state.turn else None,
        last_turn=state.last_turn.info() if state.last_turn and not state.session.hidden else None,
        hold=state.session.shown_hold(),
        reply=parts.pop(("text", None), ""),
        parts=tuple(Part(*part, text) for part, text in parts.items()),
        requests=tuple(row.request for row in state.requests.values() if row.request.state == "open"),
        settings=state.session.public_settings(),
        cursor=cursor,
        scheduled=tuple(map(state.message, state.in_order_of_time())),
    )


def changed_rows(before: State, loaded: Loaded) -> list[Row]:
    """What other hosts wrote since `before`, in an order that `events` can show."""
    # The entry among the live rows is the turn's reply, which is also in the past if it is new.
    live = [row for row in loaded.rows or () if not isinstance(row, EntryRow)]
    return [row for row in loaded.past + live if not (isinstance(row, MessageRow) and before.live(row.id) == row)]


def events(before: State, after: State, rows: list[Row]) -> Iterator[tuple[EventKind, object]]:
    """The events that take the snapshot of `before` to that of `after`, given the rows written between."""
    # First, so that whoever watches for one user can leave before anything of another's comes.
    if changes_hands := after.session.user != before.session.user:
        yield "settings", after.session.public_settings()
    drafts: dict[str, Draft] = before.drafts | {row.id: row.draft for row in rows if isinstance(row, DraftRow)}
    messages: dict[str, Message] = {row.id: row.message(drafts[row.id]) for row in rows if isinstance(row, MessageRow)}
    for id, message in messages.items():
        taken = before.inputs.get(id) or before.missed.get(id)
        if taken is None or before.message(taken) != message:
            yield "message", message
    order = {"queue": list(after.queue), "sending": list(after.sending)}
    # A client that knows nothing of scheduled messages has just put one in its queue, and this takes it out.
    if order != {"queue": list(before.queue), "sending": list(before.sending)} or messages.keys() & after.scheduled:
        yield "queue", order
    for row in rows:
        if isinstance(row, EntryRow):
            yield "entry", row.entry(after.session, messages[row.id] if row.role == "user" else None)
        elif isinstance(row, RequestRow):
            known = before.requests.get(row.id)
            if known is None or known.request != row.request:
                yield "request", row.request
    # A `turn` event empties the reply, so usage alone makes none: a client adds it up from the entries.
    shown = [replace(turn.info(), usage=NO_USAGE) for turn in (before.turn, before.last_turn) if turn]
    for row in rows:
        # A turn from long ago is written again when it is regenerated.
        news = isinstance(row, TurnRow) and not (before.last_turn and row.id < before.last_turn.id and row.retried_by)
        if news and isinstance(row, TurnRow) and replace(info := row.info(), usage=NO_USAGE) not in shown:
            yield "turn", info
    if (hold := after.session.shown_hold()) != before.session.shown_hold():
        yield "hold", hold
    if not (changes_hands or same_json(after.session.settings, before.session.settings)):
        yield "settings", after.session.public_settings()
