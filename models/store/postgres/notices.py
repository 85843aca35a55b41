"""Packs notices into notifications."""

from collections import deque
from collections.abc import Iterable, Iterator
from math import inf

import msgspec
import psycopg

from turnkeeper.models.json_values import encode
from turnkeeper.models.messages.notices import Streamed
from turnkeeper.models.store.postgres.driver import Driver
from turnkeeper.models.store.postgres.pipeline import Sql

MAX_PAYLOAD = 7900
# Characters, at up to 6 bytes each. The rest of a payload holds the longest ids of a session and a call, at 1 KiB each.
PIECE = 900
# Text shares a connection with the lease. What passes these bounds reaches other hosts with the next checkpoint.
RELAY_DELTAS = 10_000
RELAY_CHARACTERS = 16_000  # of one reply, at a time
RELAY_BYTES = 256 * 1024  # of all replies, at a time

# Any role may listen on any channel, so its name is a secret that only the tables hold.
CHANNEL = "SELECT 'turnkeeper_' || value FROM meta WHERE name = 'channel'"


def notify(driver: Driver, channel: str, notices: Iterable[msgspec.Struct], room: float = inf) -> None:
    if statement := notification(channel, notices, room):
        psycopg.RawCursor(driver).execute(*statement)


def notification(channel: str, notices: Iterable[msgspec.Struct], room: float = inf) -> Sql | None:
    """What sends every host as many `notices` as fit in `room` bytes, packed into few JSON arrays."""
    packs: list[list[bytes]] = []
    size = MAX_PAYLOAD
    for notice in map(encode, notices):
        if (room := room - len(notice)) < 0:
            break
        if (size := size + len(notice) + 1) > MAX_PAYLOAD:
            packs.append([])
            size = len(notice) + 1
        packs[-1].append(notice)
    if not packs:
        return None
    # A parameter each, because psycopg escapes the text of an array in Python, slowly.
    calls = ", ".join(f"pg_notify($1, ${number + 2})" for number in range(len(packs)))
    return f"SELECT {calls}", [channel, *(f"[{b','.join(pack).decode()}]" for pack in packs)]


def pieces(outbox: deque[Streamed]) -> Iterator[Streamed]:
    """Empty `outbox`, and give the start of each reply's new text. The shortest go first, so none is crowded out."""
    joined: dict[tuple[str, str], tuple[int, str]] = {}
    for _ in range(len(outbox)):
        delta = outbox.popleft()
        key = delta.session_id, delta.segment
        offset, text = joined.get(key, (delta.offset, ""))
        if offset + len(text) == delta.offset:
            joined[key] = offset, text + delta.text[: RELAY_CHARACTERS - len(text)]
    for (session_id, segment), (offset, text) in sorted(joined.items(), key=lambda item: len(item[1][1])):
        for at in range(0, len(text), PIECE):
            yield Streamed(session_id, segment, offset + at, text[at : at + PIECE])
