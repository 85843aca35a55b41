"""Pydantic AI's messages as transcript entries, and back.

Entries have the roles and texts that any agent gives them. Ours also carry the exact messages in
`data["pydantic_ai"]`, so that reasoning, signatures and other provider-specific parts survive. User
input is never copied there: its one entry is the only source, so it cannot be sent twice.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.messages import repair_messages

from turnkeeper.agents.pydantic_ai._attachments import OpenAttachment, user_prompt
from turnkeeper.models.checks import check_id
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.records import Entry

MESSAGES = "pydantic_ai"
REFUSED = "refused_attachments"
"""Lists the messages whose attachments made a request fail, and would fail every later one."""


def stored(*messages: ModelMessage) -> dict[str, Any]:
    """An entry's `data`. Instructions are left out: each run has its own, and viewers can read entries."""
    bare = [replace(each, instructions=None) if isinstance(each, ModelRequest) else each for each in messages]
    return {MESSAGES: ModelMessagesTypeAdapter.dump_python(bare, mode="json", fallback=repr)}


def entry_call_id(tool_call_id: str) -> str:
    """Some gateways pack a whole reasoning signature into a call's id, which is then too long for an entry."""
    try:
        return check_id("call_id", tool_call_id)
    except InvalidArgument:
        return hashlib.sha256(tool_call_id.encode()).hexdigest()[:32]


def is_ours(entry: Entry) -> bool:
    return isinstance(entry.data, dict) and MESSAGES in entry.data


async def to_messages(entries: Sequence[Entry], open_attachment: OpenAttachment | None) -> list[ModelMessage]:
    """A history that a provider accepts, whoever wrote the entries and wherever they were cut short."""
    refused = {id for entry in entries if is_ours(entry) for id in entry.data.get(REFUSED, ())}
    history = _History()
    for entry in entries:
        if entry.message:
            prompt = await user_prompt(entry.message.draft, open_attachment, refused=entry.id in refused)
            history.messages.append(ModelRequest([prompt]))
        else:
            history.add(entry)
    return repair_messages([message for message in history.messages if message.parts])


class _History:
    def __init__(self) -> None:
        self.messages: list[ModelMessage] = []
        self._our_turn: str | None = None
        self._open_calls: dict[str | None, tuple[ToolCallPart, ModelRequest]] = {}

    def add(self, entry: Entry) -> None:
        if entry.role == "tool_result":
            self._add_result(entry)
        elif is_ours(entry):
            self._our_turn = entry.turn_id
            for message in _loaded(entry):
                self._append(message)
        elif entry.role == "summary":
            self._append(ModelRequest([UserPromptPart(f"A summary of the conversation so far:\n\n{entry.text}")]))
        elif entry.role == "assistant" and entry.text:
            self._append(ModelResponse([TextPart(entry.text)]))
        # In our turns the response holds the model's calls. Any other was made by a tool or a delegate.
        elif entry.role == "tool_call" and entry.turn_id != self._our_turn:
            name = re.sub(r"[^\w-]", "_", entry.text, flags=re.ASCII)[:64] or "tool"
            args = entry.to_dict()["data"] if isinstance(entry.data, dict) else {}
            self._append(ModelResponse([ToolCallPart(name, args, entry.call_id or entry.id)]), entry)

    def _append(self, message: ModelMessage, call_entry: Entry | None = None) -> None:
        self.messages.append(message)
        if isinstance(message, ModelResponse) and message.tool_calls:
            # Results follow their calls at once and in the calls' order, however they were recorded.
            for call in message.tool_calls:
                result = ModelRequest([])
                self.messages.append(result)
                self._open_calls[call_entry.call_id if call_entry else entry_call_id(call.tool_call_id)] = call, result

    def _add_result(self, entry: Entry) -> None:
        if entry.call_id not in self._open_calls:
            return
        call, result = self._open_calls.pop(entry.call_id)
        if is_ours(entry):
            (request,) = _loaded(entry)
            assert isinstance(request, ModelRequest)
            result.parts = request.parts
        else:
            part = ToolReturnPart(call.tool_name, entry.text, call.tool_call_id)
            if entry.partial:
                part.outcome = "interrupted"
            elif isinstance(entry.data, dict) and "error" in entry.data:
                part.outcome = "failed"
            result.parts = [part]


def _loaded(entry: Entry) -> list[ModelMessage]:
    return ModelMessagesTypeAdapter.validate_python(entry.to_dict()["data"][MESSAGES])
