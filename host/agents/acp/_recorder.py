"""Writes what an ACP agent reports into a turn's transcript."""

from typing import Any

from turnkeeper.agents.acp._session import Link
from turnkeeper.agents.acp._tools import ToolCall, ToolReport
from turnkeeper.models.errors import InvalidArgument, TooLarge, storable
from turnkeeper.models.messages.protocol import RecordRole
from turnkeeper.runtime.turn import Turn

DENIED = "The call was not approved."


class Recorder:
    """Its methods are awaited one at a time."""

    def __init__(self, turn: Turn, link: Link) -> None:
        self.reply = ""
        """The last text that was recorded."""
        self._turn = turn
        self._link = link
        self._streamed: list[str] = []
        self._message_id: str | None = None
        self._calls: dict[str, ToolCall] = {}

    async def stream(self, text: str, message_id: str | None) -> None:
        if message_id != self._message_id:
            self._message_id = message_id
            await self.record_text()
        text = _encodable(text)
        self._turn.emit(text)
        self._streamed.append(text)

    async def record_text(self, role: RecordRole = "assistant") -> str:
        """Make an entry of what was streamed, and return it."""
        text, self._streamed = "".join(self._streamed), []
        if text:
            self.reply = text
            await self._turn.record(role, text, data=self._link.as_data() if role == "assistant" else None)
        return text

    async def note(self, report: ToolReport) -> ToolCall:
        call = self._calls.get(report.tool_call_id)
        if call is None or (call.closed and getattr(report, "session_update", None) == "tool_call"):
            call = self._calls[report.tool_call_id] = ToolCall(report.tool_call_id)
        call.update(report)
        if call.status != "pending":
            await self.record_call(call)
        if call.status in ("completed", "failed"):
            await self._close(call, call.output, call.status)
        return call

    async def record_call(self, call: ToolCall) -> None:
        if not call.recorded:
            call.recorded = True
            await self.record_text()
            await self._record_tool("tool_call", call, call.name, call.input)

    async def record_calls(self) -> None:
        """Record those that were announced and never started."""
        for call in self._calls.values():
            await self.record_call(call)

    async def deny(self, call: ToolCall) -> None:
        await self._close(call, DENIED, "denied")

    def open_calls(self) -> set[ToolCall]:
        return {call for call in self._calls.values() if not call.closed}

    async def _close(self, call: ToolCall, text: str, status: str) -> None:
        if not call.closed:
            call.closed = True
            await self._record_tool("tool_result", call, _encodable(text), {"status": status})

    async def _record_tool(self, role: RecordRole, call: ToolCall, text: str, data: Any) -> None:
        try:
            await self._turn.record(role, text, data=data, call_id=call.id)
        except (TooLarge, InvalidArgument):  # the agent has all of it, so an excerpt beats failing its turn
            excerpt = data if role == "tool_result" else storable(ascii(data))
            await self._turn.record(role, storable(text), data=excerpt, call_id=call.id)


def _encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which no store accepts."""
    return text.encode(errors="replace").decode()
