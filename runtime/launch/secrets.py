"""Keeps known secrets out of text. It guards against accidents: an agent that encodes one gets past it."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

T = TypeVar("T")

REDACTED = "[redacted]"
SHORTEST = 8
"""Shorter values are placeholders such as `EMPTY` or `ollama`, and to replace them would garble honest text."""

_CUT = " [...] "  # where `storable` has shortened an error


class Secrets:
    """A fixed set of secrets. It is false if there are none."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        # Longest first, so that one which contains another goes whole.
        self._values = sorted({value for value in values if len(value) >= SHORTEST}, key=len, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._values)

    def redact(self, value: T) -> T:
        """Text, JSON or a record, with every secret in it replaced."""
        return self._redact(value) if self._values else value

    def redact_error(self, text: str) -> str:
        """Like `redact`, for text that may have been cut in the middle of a secret."""
        head, cut, tail = self.redact(text).partition(_CUT)
        if cut:
            if (size := _overlap(head, self._values)) >= SHORTEST:
                head = head[:-size] + REDACTED
            if (size := _overlap(tail[::-1], [value[::-1] for value in self._values])) >= SHORTEST:
                tail = REDACTED + tail[size:]
        return head + cut + tail

    def settled(self, text: str) -> int:
        """How much of `text` can be redacted now, whatever follows it."""
        end = len(text) - _overlap(text, self._values)
        for value in self._values:
            # What looks like the start of one secret may be the end of a whole one.
            if (at := text.find(value, max(0, end - len(value) + 1), end + len(value) - 1)) != -1:
                return at + len(value) + self.settled(text[at + len(value) :])
        return end

    def _redact(self, value: Any) -> Any:
        if isinstance(value, str):
            for secret in self._values:
                value = value.replace(secret, REDACTED)
            return value
        if isinstance(value, dict):
            return type(value)({self._redact(key): self._redact(item) for key, item in value.items()})
        if isinstance(value, list | tuple):
            return type(value)(map(self._redact, value))
        if isinstance(value, msgspec.Struct):
            return replace(value, **{name: self._redact(getattr(value, name)) for name in value.__struct_fields__})
        return value


class RedactedStream:
    """Redacts text that comes in pieces, by holding back an end that could be the start of a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""

    def feed(self, text: str) -> str:
        """The text that is now safe to show."""
        text = self._held + text
        settled = self._secrets.settled(text)
        self._held = text[settled:]
        return self._secrets.redact(text[:settled])

    def flush(self) -> str:
        """The rest, once no more will come. Much of a secret is as bad as all of it."""
        held, self._held = self._held, ""
        return REDACTED if len(held) >= SHORTEST else held


def _overlap(text: str, values: list[str]) -> int:
    """How many characters at the end of `text` could be the beginning of one of `values`."""
    longest = 0
    for value in values:
        at = text.find(value[0], max(0, len(text) - len(value) + 1))
        while at != -1 and not value.startswith(text[at:]):
            at = text.find(value[0], at + 1)
        if at != -1:
            longest = max(longest, len(text) - at)
    return longest
