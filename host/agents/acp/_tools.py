"""An ACP tool call as a transcript shows it, and as an approver is asked about it."""

import asyncio
import hashlib
import json
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import schema

from turnkeeper.agents.acp import bounds
from turnkeeper.agents.acp._rpc import dig
from turnkeeper.models.checks import MAX_ID_LENGTH
from turnkeeper.models.errors import storable
from turnkeeper.models.records import Effect

ToolReport = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate

# Every other kind is `execute`: `accept_edits` is no leave to delete, move or reach the network.
_EFFECTS: dict[str, Effect] = {"read": "read", "search": "read", "edit": "edit"}
# These parts of a command's input do not change what it does.
_INCIDENTAL = ("command", "description", "justification", "timeout")
# Where agents that run their own terminal put each new piece of its output.
_OUTPUT_PIECES = ("terminal_output", "terminal_output_delta", "mcp_output_delta")
OUTPUT_CHARACTERS = 1_000_000


class ReportedCall:
    """ACP reports a call piece by piece. This is the sum of the pieces."""

    def __init__(self, id: str) -> None:
        self.id = id
        self.recorded = False
        self.closed = False
        """Its result is recorded."""
        self.approved = False
        self._fields: dict[str, Any] = {}
        self._preview = ""
        """Content that describes the call. ACP puts that in the same field as the output."""
        self._content = ""
        self._printed = ""
        self._has_input = asyncio.Event()

    def update(self, report: ToolReport) -> str:
        """Take a report in, and return the output that is new in it."""
        fields = report.model_dump(exclude_none=True)
        # Claude asks about a plan with an empty input, having reported the real one before.
        self._fields |= {name: value for name, value in fields.items() if value != {} or name not in self._fields}
        if self.input:
            self._has_input.set()
        news = "".join(str(dig(report.field_meta, key, "data") or "") for key in _OUTPUT_PIECES)
        self._printed = storable(self._printed + news, OUTPUT_CHARACTERS) if news else self._printed
        if "content" not in fields:
            return news
        if self._describes(report):
            texts = (block_text(item["content"]) for item in fields["content"] if item["type"] == "content")
            self._preview = "\n".join(texts) or self._preview
            return news
        before, self._content = self._content, "\n".join(filter(None, map(_shown, fields["content"])))
        return news + (self._content.removeprefix(before) if self._content.startswith(before) else f"\n{self._content}")

    async def await_input(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_input.wait(), bounds.INPUT_WAIT)

    @property
    def status(self) -> str:
        return str(self._fields.get("status", "pending"))

    @property
    def ended(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def untouched(self) -> bool:
        """Nothing of it has run, as far as the agent has said."""
        return self.status == "pending" and not (self.approved or self.closed or self._content or self._printed)

    @property
    def kind(self) -> str:
        return str(self._fields.get("kind", "other"))

    @property
    def name(self) -> str:
        return str(self._fields.get("name") or f"{self.kind}: {self._title}")

    @property
    def input(self) -> Any:
        return self._fields.get("raw_input")

    @property
    def output(self) -> str:
        changes = "\n".join(map(_shown, self._diffs)) if self.status == "completed" else ""
        raw = self._fields.get("raw_output", "")
        return self._content or self._printed or changes or (raw if isinstance(raw, str) else _as_json(raw))

    @property
    def plan(self) -> str | None:
        """If the call asks to leave plan mode, the plan that it offers, which may be empty."""
        if self.kind != "switch_mode" and "plan approval" not in self._title:  # Gemini gives it no kind
            return None
        plan = dig(self.input, "plan")
        if isinstance(plan, str) and plan.strip():
            return plan
        return self._preview.strip() if self.kind == "switch_mode" else ""

    def details(self) -> dict[str, Any]:
        """All that an approver should see."""
        details = {
            "title": self._fields.get("title"),
            "input": self.input,
            "content": "\n".join(filter(None, [self._preview, self._content])),
            "paths": self._paths,
            "diffs": [{key: diff.get(key) for key in ("path", "old_text", "new_text")} for diff in self._diffs],
        }
        return {key: value for key, value in details.items() if value}

    def effect(self, folder: str) -> Effect:
        """An agent mostly asks about a read because of where it is, so the kind alone must not approve it."""
        paths = self._paths
        ordinary = paths and all(_is_ordinary(path, folder) for path in paths)
        return _EFFECTS.get(self.kind, "execute") if ordinary else "execute"

    def request_name(self, folder: str) -> str:
        """A remembered approval goes by this. With the effect `execute`, it covers only a call that does the same."""
        if self.effect(folder) != "execute":
            return self.name
        tool, command = self._fields.get("name") or self.kind, dig(self.input, "command")
        if isinstance(command, list):
            command = shlex.join(map(str, command))
        if command and isinstance(command, str):
            subject = command
            rest = {key: value for key, value in self.input.items() if key not in _INCIDENTAL}
            rest = {key: value for key, value in rest.items() if (key, value) != ("cwd", folder)}
        else:
            subject, rest = self._title, {key: value for key, value in self.details().items() if key != "title"}
        digest = hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:32]
        return f"{tool}: {subject} #{digest}" if rest else f"{tool}: {subject}"

    def _describes(self, report: ToolReport) -> bool:
        """Whether the content of `report` came with the call itself, ahead of any output."""
        if not isinstance(report, schema.ToolCallProgress):
            return not self.ended
        return self.status == "pending" and not self.approved and bool(report.title or report.raw_input)

    @property
    def _title(self) -> str:
        return str(self._fields.get("title", self.id))

    @property
    def _diffs(self) -> list[dict[str, Any]]:
        return [item for item in self._fields.get("content", ()) if item["type"] == "diff"]

    @property
    def _paths(self) -> list[str]:
        return list(dict.fromkeys(item["path"] for item in (*self._fields.get("locations", ()), *self._diffs)))


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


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


def as_name(text: str) -> str:
    """`text` if it is a valid id, or else a readable one that no other text shares."""
    if text.isprintable() and 0 < len(text) <= MAX_ID_LENGTH:
        return text
    start = "".join(character if character.isprintable() else " " for character in text[: MAX_ID_LENGTH // 2])
    return f"{start} #{hashlib.sha256(ascii(text).encode()).hexdigest()[:32]}"
