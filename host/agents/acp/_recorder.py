"""Writes what an ACP agent reports into a turn's transcript, without the keys that it was given."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from turnkeeper.agents.acp._session import AgentSession
from turnkeeper.agents.acp._tools import ReportedCall, ToolReport, as_name
from turnkeeper.agents.toolkit import mending
from turnkeeper.agents.toolkit.history import Marks
from turnkeeper.models.errors import TooLarge
from turnkeeper.models.parts import PartKey, PartKind
from turnkeeper.models.records import NO_USAGE, UNKNOWN_RESULT, Entry, Usage
from turnkeeper.runtime.launch.secrets import RedactedStream, Secrets
from turnkeeper.runtime.turn import Turn

T = TypeVar("T")

SHORTEST_EXCERPT = 100


class Recorder:
    """Its methods are awaited one at a time."""

    def __init__(self, turn: Turn, session: AgentSession, history: Sequence[Entry], secrets: Secrets) -> None:
        self.reply = ""
        """The last text that was recorded."""
        self.heard = False
        """The agent has streamed something or reported a call."""
        self._turn = turn
        self._session = session
        self._secrets = secrets
        self._streams: dict[PartKey, RedactedStream] = {}
        self._text: list[str] = []
        self._message_id: str | None = None
        self._usage = NO_USAGE
        self._calls: dict[str, ReportedCall] = {}
        self._used_ids = {entry.call_id for entry in history if entry.call_id}

    # Text

    async def stream(self, kind: PartKind, text: str, message_id: str | None) -> None:
        # Some agents number their replies but not their thoughts.
        if message_id != self._message_id and (message_id or kind == "text"):
            self._message_id = message_id
            await self.record_text()
        self.heard = True
        self._emit((kind, None), text)
        if kind == "text":
            self._text.append(text)

    def pop_text(self) -> str:
        """What was streamed since the last entry."""
        for part in (("reasoning", None), ("text", None)):
            if stream := self._streams.pop(part, None):
                self._show(part, stream.flush())
        text, self._text = "".join(self._text), []
        return self.safe(text)

    async def record_text(self, *, partial: bool = False) -> None:
        """Make an entry of what was streamed, if anything was."""
        if self._text:
            await self._record_reply(self.pop_text(), partial=partial)

    async def finish(self, *, partial: bool = False, always: bool = False, notice: str = "") -> None:
        """Record the end of the reply, after `notice`. It may be empty, so that the usage has an entry to be on."""
        text = self.pop_text()
        if notice:
            await self._turn.record("assistant", notice, data=Marks(output=True).data())
        if text or always or notice or self._usage != NO_USAGE:
            await self._record_reply(text, partial=partial)

    async def fail(self, error: str) -> None:
        """Record how far the reply got. It names no session, so a replacement that did no better is not followed."""
        if (text := self.pop_text()) or self._usage != NO_USAGE:
            said = "" if text.strip() in error else text  # Claude streams its error as well
            await self._record_reply(said, partial=True, linked=False)

    async def _record_reply(self, text: str, *, partial: bool, linked: bool = True) -> None:
        data, usage = self._session.link.as_data() if linked else None, self.pop_usage()
        self.reply = text or self.reply
        await self.fitted(
            text,
            lambda fit: self._turn.record("assistant", fit, data=data, usage=usage, partial=partial or fit != text),
        )

    # Usage

    def note_usage(self, usage: Usage | None) -> None:
        self._usage += usage or NO_USAGE

    def note_cost(self, total: float | None) -> None:
        """`total` is for the whole session, though some agents count from zero again in a new process."""
        if total is not None and total != (known := self._session.link.cost):
            self.note_usage(Usage(cost=total - known if total > known else total))
            self._session.link = replace(self._session.link, cost=total)

    def pop_usage(self) -> Usage | None:
        usage, self._usage = self._usage, NO_USAGE
        return None if usage == NO_USAGE else usage

    # Tools

    @property
    def called_tools(self) -> bool:
        return bool(self._calls)

    def open_calls(self) -> set[ReportedCall]:
        return {call for call in self._calls.values() if not call.closed}

    async def note(self, report: ToolReport) -> ReportedCall:
        self.heard = True
        call = self._calls.get(report.tool_call_id)
        if call is None or (call.closed and getattr(report, "session_update", None) == "tool_call"):
            call = self._calls[report.tool_call_id] = ReportedCall(mending.call_id(report.tool_call_id, self._used_ids))
            self._used_ids.add(call.id)
        progress = call.update(report)
        if call.status != "pending" or progress:
            await self.record_call(call)
        if call.ended:
            await self.close_call(call, call.output, call.status)
        elif not call.closed:
            self._emit(("progress", call.id), progress)
        return call

    async def record_call(self, call: ReportedCall) -> None:
        if not call.recorded:
            call.recorded = True
            await self.record_text()
            name = as_name(self.safe(call.name))
            await self.fitted(call.input, lambda fit: self._turn.record("tool_call", name, data=fit, call_id=call.id))

    async def record_calls(self) -> None:
        """Record those that were announced and never started."""
        for call in self._calls.values():
            await self.record_call(call)

    async def close_call(self, call: ReportedCall, text: str, status: str) -> None:
        if not call.closed:
            call.closed = True
            self._streams.pop(("progress", call.id), None)
            data = {"status": status}
            await self.fitted(text, lambda fit: self._turn.record("tool_result", fit, data=data, call_id=call.id))

    async def abandon_calls(self) -> None:
        """Close the calls that the agent has left open, as the host would at the end of the turn."""
        for call in self._calls.values():
            if not call.closed:
                call.closed = True
                await self._turn.record("tool_result", UNKNOWN_RESULT, call_id=call.id, partial=True)

    # What may be stored

    def safe(self, value: T) -> T:
        """Text or JSON that every store accepts, and that holds no key."""
        mended: T = self._secrets.redact(mending.as_json(value))
        return mended

    async def fitted(self, value: Any, store: Callable[[Any], Awaitable[T]]) -> T:
        """Store `value`, or as much as fits. The agent has all of it, so an excerpt beats failing its turn."""
        value = self.safe(value)
        with suppress(TooLarge):
            return await store(value)
        limit = len(str(value))
        while (limit := limit // 2) > SHORTEST_EXCERPT:
            with suppress(TooLarge):
                return await store(_excerpt(value, limit))
        return await store(mending.clipped(str(value), SHORTEST_EXCERPT))

    def _emit(self, part: PartKey, text: str) -> None:
        if text:
            self._show(part, self._streams.setdefault(part, RedactedStream(self._secrets)).feed(text))

    def _show(self, part: PartKey, text: str) -> None:
        with suppress(TooLarge):
            self._turn.emit(mending.as_text(text), kind=part[0], call_id=part[1])


def _excerpt(value: Any, limit: int) -> Any:
    """An object keeps its short fields, such as the path beside a file's content."""
    if isinstance(value, dict):
        return {key: _excerpt(each, limit) for key, each in value.items()}
    return value if len(str(value)) <= limit else mending.clipped(str(value), limit)
