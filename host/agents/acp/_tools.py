"""An ACP tool call as a transcript shows it, and as an approver is asked about it."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from acp import schema

from turnkeeper.models.checks import MAX_ID_LENGTH
from turnkeeper.models.records import Effect

ToolReport = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate

# Every other kind is `execute`: `accept_edits` is no leave to delete, move or reach the network.
_EFFECTS: dict[str, Effect] = {"read": "read", "search": "read", "edit": "edit"}


class ToolCall:
    """ACP reports a call piece by piece. This is the sum of the pieces."""

    def __init__(self, id: str) -> None:
        self.id = _as_id(id)
        self.recorded = False
        self.closed = False
        """Its result is recorded."""
        self._fields: dict[str, Any] = {}

    def update(self, report: ToolReport) -> None:
        self._fields |= report.model_dump(exclude_none=True)

    @property
    def status(self) -> str:
        return str(self._fields.get("status", "pending"))

    @property
    def kind(self) -> str:
        return str(self._fields.get("kind", "other"))

    @property
    def name(self) -> str:
        """A remembered approval goes by this, so without a name from the agent it is as narrow as can be."""
        return _as_id(self._fields.get("name") or f"{self.kind}: {self._fields.get('title', self.id)}")

    @property
    def input(self) -> Any:
        return self._fields.get("raw_input")

    @property
    def output(self) -> str:
        if texts := [text for item in self._content if (text := _shown(item))]:
            return "\n".join(texts)
        raw = self._fields.get("raw_output", "")
        return raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)

    def details(self) -> dict[str, Any]:
        """All that an approver should see."""
        diffs = [{key: diff.get(key) for key in ("path", "old_text", "new_text")} for diff in self._diffs]
        details = {"title": self._fields.get("title"), "input": self.input, "paths": self._paths, "diffs": diffs}
        return {key: value for key, value in details.items() if value}

    def effect(self, folder: str) -> Effect:
        """An agent mostly asks about a read because of where it is, so the kind alone must not approve it."""
        paths = self._paths
        ordinary = paths and all(_is_ordinary(path, folder) for path in paths)
        return _EFFECTS.get(self.kind, "execute") if ordinary else "execute"

    @property
    def _content(self) -> list[dict[str, Any]]:
        return list(self._fields.get("content", ()))

    @property
    def _diffs(self) -> list[dict[str, Any]]:
        return [item for item in self._content if item["type"] == "diff"]

    @property
    def _paths(self) -> list[str]:
        return list(dict.fromkeys(item["path"] for item in (*self._fields.get("locations", ()), *self._diffs)))


def _is_ordinary(path: str, folder: str) -> bool:
    """Inside `folder` and not hidden, which is where secrets, hooks and the agent's own settings are."""
    try:
        relative = Path(os.path.realpath(path)).relative_to(os.path.realpath(folder))
    except ValueError:
        return False
    return os.path.isabs(path) and not any(part.startswith(".") for part in relative.parts)


def _shown(item: dict[str, Any]) -> str:
    if item["type"] == "diff":
        return f"[changed {item['path']}]"
    return block_text(item["content"]) if item["type"] == "content" else ""


def block_text(block: dict[str, Any]) -> str:
    """A content block as text. A transcript holds no media, so those are only named."""
    block = block.get("resource", block)
    if "text" in block:
        return str(block["text"])
    return f"[{block.get('uri') or block.get('mime_type')}]"


def _as_id(text: str) -> str:
    """`text` if it is a valid id, or else a readable one that no other text shares."""
    if text.isprintable() and 0 < len(text) <= MAX_ID_LENGTH:
        return text
    start = "".join(character if character.isprintable() else " " for character in text[: MAX_ID_LENGTH // 2])
    return f"{start} #{hashlib.sha256(ascii(text).encode()).hexdigest()[:32]}"
