"""Writes a run into the transcript. Whatever it is given can be stored."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from turnkeeper.agents.toolkit import mending
from turnkeeper.agents.toolkit.history import Declared, Marks, result_of
from turnkeeper.agents.toolkit.items import Outcome, Response, ToolCall, ToolResult
from turnkeeper.models.errors import TooLarge
from turnkeeper.models.parts import PartKind
from turnkeeper.models.records import Entry, Usage
from turnkeeper.runtime.turn import Turn


class Recorder:
    def __init__(self, turn: Turn, name: str) -> None:
        self._turn = turn
        self._name = name
        self.wrote = True
        """Whether the transcript may have entries that the history has not read."""

    def emit(self, text: str, kind: PartKind, call_id: str | None) -> None:
        with suppress(TooLarge):  # the entry will have as much as fits
            self._turn.emit(mending.as_text(text), kind=kind, call_id=call_id)

    async def response(
        self, response: Response, native: Any, used_ids: set[str], *, more: bool, state: Any
    ) -> list[tuple[ToolCall, str | None]]:
        """Its calls as they are stored, each with what keeps it from running."""
        calls, used = [], set(used_ids) if response.calls else used_ids
        for given in response.calls:
            used.add(id := mending.call_id(given.id, used))
            args, problem = mending.arguments(given.args)
            if response.partial and given is response.calls[-1] and not args:
                problem = "the response was cut short before its arguments were complete"
            calls.append((ToolCall(id, mending.tool_name(given.name), args, recorded_id=id), problem))

        async def record() -> None:
            marks = Marks([Declared(call.id, call.name, call.args) for call, _ in calls], more=more)
            marks.state = {} if state is None else {self._name: state}
            await self.entry("assistant", response.text, marks, native, usage=response.usage, partial=response.partial)

        try:
            await record()
        except TooLarge:
            calls = [(replace(call, args={}), "its arguments are too large to store") for call, _ in calls]
            await record()
        return calls

    async def call(self, call: ToolCall) -> None:
        self.wrote = True
        await self._turn.record("tool_call", call.name, data=call.args, call_id=call.id)

    async def result(self, call: ToolCall, text: str, outcome: Outcome, native: Any, usage: Usage | None) -> ToolResult:
        entry = await self.entry("tool_result", text, Marks(outcome=outcome), native, call_id=call.id, usage=usage)
        return result_of(entry.text, outcome, (entry.data or {}).get(self._name))

    async def entry(
        self, role: Literal["assistant", "tool_result"], text: str, marks: Marks, native: Any = None, **more: Any
    ) -> Entry:
        """What passes `Limits.entry_bytes` loses its native form first, and then the middle of its text."""
        whole = text = mending.as_text(text)
        limit = len(text)
        while True:
            try:
                return await self._turn.record(role, text, data=marks.data(self._name, native), **more)
            except TooLarge:
                if native is None:
                    if (limit := limit // 2) < 50:
                        raise
                    text = mending.clipped(whole, limit)
                    more |= {"partial": True} if role == "assistant" else {}
                native = None
            finally:
                self.wrote = True
