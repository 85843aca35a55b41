"""Puts a graph's interrupts to a person, and gives the answers in the form that the graph expects."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from langgraph.types import Interrupt

from turnkeeper.agents.toolkit import Conversation, ToolCall, as_json, as_text
from turnkeeper.models.records import Question


class _Answer(str):
    """Graphs often say `if interrupt("Go ahead?"):`, which nothing but a clear yes may pass."""

    def __bool__(self) -> bool:
        return self.strip(" .!").lower() in ("y", "yes", "true", "ok", "okay", "approve", "approved")


async def answers(chat: Conversation, interrupts: list[Interrupt]) -> dict[str, Any]:
    """What `Command(resume=...)` takes."""
    unasked = chat.tools.open

    async def decide(action: dict[str, Any]) -> dict[str, str]:
        same = (call for call in unasked if (call.name, call.args) == (action["name"], action["args"]))
        call: ToolCall | None = next((c for c in same if action.get("tool_call_id", c.id) == c.id), None)
        if call is None:  # an agent within a tool asks
            denial = await chat.tools.denial_within(action["name"], action["args"])
        else:
            unasked.remove(call)
            denial = None if await chat.tools.approve(call.id) else "It was denied."  # the model gets the full reason
        return {"type": "approve"} if denial is None else {"type": "reject", "message": denial}

    async def answer(interrupt: Interrupt) -> Any:
        match interrupt.value:
            case {"action_requests": list(actions), "review_configs": _}:
                return {"decisions": await asyncio.gather(*map(decide, actions))}
            case {"type": "tool_approval", "name": _, "args": _}:
                return await decide(interrupt.value)
        return await _ask(chat, interrupt)

    given = await asyncio.gather(*map(answer, interrupts))
    return {interrupt.id: each for interrupt, each in zip(interrupts, given, strict=True)}


async def _ask(chat: Conversation, interrupt: Interrupt) -> Any:
    value, schema = interrupt.value, interrupt.response_schema
    text = as_text(value) if isinstance(value, str) else json.dumps(as_json(value), ensure_ascii=False)
    kind = schema.get("type") if isinstance(schema, dict) else "string"
    question = Question(text.strip() or "Go on?", ("yes", "no") if kind == "boolean" else ())
    # A request outlasts a restart only if it has a call's id.
    (given,) = await chat.turn.ask([question], call_id=next((call.id for call in chat.tools.open), "interrupt"))
    if kind == "boolean":
        return given == "yes"
    if isinstance(given, str) and kind != "string":
        with suppress(ValueError):
            return json.loads(given)
    return given and _Answer(given)
