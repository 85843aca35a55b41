"""Streams a turn's open parts to the hosts that do not run it."""

from collections import deque

import msgspec

from turnkeeper.actors.reply_stream import ReplyStream
from turnkeeper.models.messages.notices import Streamed
from turnkeeper.models.messages.operations import Loaded
from turnkeeper.models.messages.protocol import Emit
from turnkeeper.models.parts import PartKey, PartKind, closes
from turnkeeper.models.rows import ChunkRow, EntryRow
from turnkeeper.models.rules import State, views
from turnkeeper.supervision.actor import Ref

MAX_EARLY = 1024
MAX_CLOSINGS = 64

# The run, the length of the transcript when the piece was emitted, and its part.
_read_segment = msgspec.json.Decoder(tuple[str, int, PartKind, str | None]).decode


class SharedReplyStream(ReplyStream):
    """A host that does not run the turn gets the same text twice: relayed at once, and in checkpoints.

    Either may come first, and a relay may be lost or late. So each piece is placed by its offset in its part,
    and is dropped if an entry has closed that part since it was emitted.
    """

    watched_elsewhere = True

    def __init__(self, cluster: Ref[Streamed]) -> None:
        super().__init__()
        self._cluster = cluster
        self._lengths: dict[PartKey, int] = {}
        self._early: deque[Streamed] = deque(maxlen=MAX_EARLY)
        self._latest: list[tuple[str, str | None]] = []  # the role and call of the last few entries

    def add(self, state: State, pieces: list[Emit]) -> None:
        for piece in pieces:
            segment = msgspec.json.encode((piece.run, state.session.entry_count, piece.kind, piece.call_id)).decode()
            self._cluster.tell(Streamed(state.session.id, segment, self._keep(piece), piece.text))

    def consume(self, count: int, parts: frozenset[PartKey], after: State) -> None:
        super().consume(count, parts, after)
        if parts or not self.tail:
            self._measure(after)

    def relayed(self, state: State | None, notice: Streamed) -> list[Emit]:
        run, emitted_at, kind, call_id = _read_segment(notice.segment)
        length = self._lengths.get((kind, call_id), 0)
        behind = state.session.entry_count - emitted_at if state and state.running(run) else -1
        since = self._latest[-behind:] if behind > 0 else []
        if behind > len(since) or any(closes(*entry, (kind, call_id)) for entry in since):
            return []
        if behind < 0 or notice.offset > length:
            self._early.append(notice)
        elif text := notice.text[length - notice.offset :]:
            self._keep(piece := Emit(run, text, kind, call_id))
            return [piece]
        return []

    def caught_up(self, before: State | None, after: State, loaded: Loaded) -> list[Emit]:
        run = turn.run if (turn := after.running()) else ""
        known: dict[PartKey, str] = {}
        if before and before.running(run) and loaded.whole:
            entries = [(row.role, row.call_id) for row in loaded.past if isinstance(row, EntryRow)]
            known = views.joined((*before.chunks, *self.tail))
            known = {part: text for part, text in known.items() if not any(closes(*each, part) for each in entries)}
            self._latest = (self._latest + entries)[-MAX_CLOSINGS:]
        else:
            self._latest = []
        saved = views.joined(after.chunks)
        self.tail[:], new = _beyond(run, known, saved), _beyond(run, saved, known)
        self._measure(after)
        early, self._early = self._early, deque(maxlen=MAX_EARLY)
        return new + [piece for notice in early for piece in self.relayed(after, notice)]

    def _keep(self, piece: Emit) -> int:
        """Add a piece, and return its offset."""
        self.tail.append(piece)
        offset = self._lengths.get(part := (piece.kind, piece.call_id), 0)
        self._lengths[part] = offset + len(piece.text)
        return offset

    def _measure(self, state: State) -> None:
        pieces: tuple[ChunkRow | Emit, ...] = (*state.chunks, *self.tail)
        self._lengths = {}
        for each in pieces:
            self._lengths[each.kind, each.call_id] = self._lengths.get((each.kind, each.call_id), 0) + len(each.text)


def _beyond(run: str, longer: dict[PartKey, str], shorter: dict[PartKey, str]) -> list[Emit]:
    return [Emit(run, rest, *part) for part, text in longer.items() if (rest := text[len(shorter.get(part, "")) :])]
