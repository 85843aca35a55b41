"""The few bytes of SQLite's files that we read or lock. See sqlite.org/fileformat2.html and walformat.html."""

import os
import secrets
import struct
from typing import NamedTuple

from turnkeeper.models.store.sqlite.descriptor import Span

# In the database.
IN_USE = Span(0x40000002, 510)
"""While it is held, a connection that closes neither copies the log nor removes it."""
HOST, CLOSING, WRITER, VISITOR, NEXT_VISITOR = (Span(0x40001000 + 2 * number) for number in range(5))
"""Ours, clear of SQLite's. They lock the file itself, under any name."""

# In the index.
ATTACHED = Span(128)
"""While it is held, a connection that opens does not empty the index."""
READING_DATABASE = Span(123)
"""While it is held, nothing is copied from the log into the database."""

HEADER_BYTES = INDEX_HEADER_BYTES = 100
INDEX_REGION = 32768

_HEADER = struct.Struct(">16sHB9xI28xI4xI")
_INDEX = struct.Struct("=I4xI2xHI4xII8s")
_INDEX_VERSION = 3007000
_MARK = 0x7FFF


class Header(NamedTuple):
    """The start of the database, as the file has it, whatever the log says."""

    size: int
    logged: bool
    stamp: int
    application: int

    @classmethod
    def parse(cls, raw: bytes) -> "Header | None":
        if len(raw) < HEADER_BYTES or not raw.startswith(b"SQLite format 3\0"):
            return None
        _, page, mode, pages, stamp, application = _HEADER.unpack_from(raw)
        return cls(_page_bytes(page) * pages, mode == 2, stamp, application)


class Index(NamedTuple):
    """What the index says of the log."""

    commits: int
    frames: int
    copied: bool
    """Whether the database has all that the log has."""
    frame_bytes: int
    seal: bytes
    """The salt and checksum in the log's last frame."""

    @classmethod
    def parse(cls, raw: bytes) -> "Index | None":
        if len(raw) < INDEX_HEADER_BYTES or raw[:48] != raw[48:96]:
            return None
        version, commits, page, frames, first, second, salt = _INDEX.unpack_from(raw)
        if version != _INDEX_VERSION:
            return None
        copied = struct.unpack_from("=I", raw, 96)[0] >= frames
        return cls(commits, frames, copied, 24 + _page_bytes(page), salt + struct.pack(">II", first, second))

    def describes(self, log: int) -> bool:
        if not self.frames:
            return True
        frame = os.pread(log, self.frame_bytes, 32 + (self.frames - 1) * self.frame_bytes)
        return len(frame) == self.frame_bytes and frame[8:24] == self.seal


def next_stamp(stamp: int = 0) -> int:
    """SQLite applies any log that it finds to any database. The stamp, kept as `user_version`, ties the two together.

    Its low half is a random mark, and its high half is the mark before. A new stamp is committed only when the
    database has all of the log. So the file always bears one of the two marks that are read through its own log.
    """
    mark = stamp & _MARK
    return mark << 16 | (mark + secrets.randbelow(_MARK - 1)) % _MARK + 1


def log_fits(header: Header, stamp_in_log: int) -> bool:
    return header.stamp & _MARK in (stamp_in_log & _MARK, stamp_in_log >> 16)


def _page_bytes(stored: int) -> int:
    return 65536 if stored == 1 else stored
