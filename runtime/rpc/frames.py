"""Frames: one JSON object a line. A message too long for one frame travels as several `part` frames."""

from collections.abc import Iterator

import msgspec

from turnkeeper.models.errors import TooLarge
from turnkeeper.models.limits import MIB

MAX_FRAME = 64 * MIB


class Fragment(msgspec.Struct):
    """A piece of the JSON text of one message."""

    text: str
    last: bool


class FrameParser:
    """Cuts a stream at each LF, and at nothing else. It never holds much more than `limit` bytes."""

    def __init__(self, limit: int = MAX_FRAME) -> None:
        self._limit = limit
        self._unfinished = bytearray()
        self._skipping = False

    def feed(self, data: bytes) -> list[bytes | TooLarge]:
        """The frames that `data` completes. One that is too long is an error in its place, as soon as that shows."""
        *lines, rest = data.split(b"\n")
        if lines:
            if self._skipping:
                del lines[0]
            elif self._unfinished:
                lines[0] = b"".join((self._unfinished, lines[0]))
            self._unfinished, self._skipping = bytearray(), False
        limit = self._limit
        frames = [line if len(line) <= limit else self._too_large() for line in lines]
        if not self._skipping:
            self._unfinished += rest
            if len(self._unfinished) > limit:
                self._unfinished, self._skipping = bytearray(), True
                frames.append(self._too_large())
        return frames

    def _too_large(self) -> TooLarge:
        return TooLarge(f"a frame is larger than the limit of {self._limit} bytes; send it in `part` frames")


def split(message: bytes, limit: int = MAX_FRAME) -> Iterator[Fragment]:
    """Parts that each fit a frame: quoting JSON text at most doubles it."""
    start = 0
    while start < len(message):
        end = start + limit // 4
        while end < len(message) and message[end] & 0xC0 == 0x80:  # not in the middle of a character
            end += 1
        yield Fragment(message[start:end].decode(), end >= len(message))
        start = end
