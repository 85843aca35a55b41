"""What an agent streams while it works. A further kind needs a name and a line in `CLOSED_BY`."""

from typing import Literal

import msgspec

from turnkeeper.models.errors import TooLarge

PartKind = Literal["text", "reasoning", "tool_input", "progress"]
PartKey = tuple[PartKind, str | None]
"""A kind and a `call_id`. All that is streamed under one key is one open part, until an entry closes it."""

CLOSED_BY: dict[PartKind, tuple[str, ...]] = {
    "text": ("assistant", "summary"),
    "reasoning": ("assistant", "summary"),
    "tool_input": ("tool_call", "tool_result"),
    "progress": ("tool_result",),
}
"""The roles of the entries that close each kind. The end of a run closes every part."""

# What each open part counts as, apart from its text, so that their number is bounded too.
OVERHEAD_BYTES = 4096


def closes(role: str, call_id: str | None, part: PartKey) -> bool:
    """Whether an entry closes a part. A tool's entry leaves the parts of other calls open."""
    return role in CLOSED_BY[part[0]] and (part[1] in (None, call_id) or not role.startswith("tool_"))


class OpenBytes(msgspec.Struct, gc=False):
    """Bounds what one run has open: the reply's text by `limit`, and all other parts together by the same."""

    limit: int
    _sizes: dict[PartKey, int] = {}
    _others: int = 0

    def add(self, part: PartKey, size: int) -> None:
        known = self._sizes.get(part, 0)
        if part[0] == "text":
            what, total = "the streamed reply is", known + size
        else:
            size += 0 if known else min(OVERHEAD_BYTES, self.limit // 64)
            what, total = "the open parts are", self._others + size
        if total > self.limit:
            raise TooLarge(f"{what} larger than {self.limit} bytes; shorten it, or raise Limits.entry_bytes")
        self._sizes[part] = known + size
        if part[0] != "text":
            self._others = total

    def close(self, role: str, call_id: str | None) -> dict[PartKey, int]:
        """Forget the parts that an entry closes, and return their sizes."""
        closed = {part: self._sizes.pop(part) for part in list(self._sizes) if closes(role, call_id, part)}
        self._others -= sum(size for part, size in closed.items() if part[0] != "text")
        return closed
