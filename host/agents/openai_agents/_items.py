"""The toolkit's items as the Responses API's, and back. A step's native data is its agent's name and exact output."""

import json
from collections.abc import Sequence
from typing import Any

import agents
from agents import FunctionTool
from openai.types.responses import Response as ApiResponse
from openai.types.responses import ResponseOutputMessage, ResponseOutputText

from turnkeeper.agents.toolkit import File, Item, Prompt, Response, Step, ToolCall, as_json
from turnkeeper.models.launch import ToolSpec
from turnkeeper.models.records import Usage


def to_response(response: ApiResponse, partial: bool) -> Response:
    parts = [part for item in response.output if item.type == "message" for part in item.content]
    text = "".join(part.refusal if part.type == "refusal" else part.text for part in parts)
    calls = [
        ToolCall(item.call_id, item.name, item.arguments) for item in response.output if item.type == "function_call"
    ]
    return Response(text, calls, to_usage(response.usage) if response.usage else None, partial)


def to_usage(spent: Any) -> Usage:
    return Usage(spent.input_tokens, spent.output_tokens, getattr(spent.input_tokens_details, "cached_tokens", 0) or 0)


def sdk_usage(usage: Usage | None) -> agents.Usage:
    read, written = (usage.input_tokens, usage.output_tokens) if usage else (0, 0)
    return agents.Usage(1, input_tokens=read, output_tokens=written, total_tokens=read + written)


def reply_item(text: str) -> ResponseOutputMessage:
    content = ResponseOutputText(text=text, annotations=[], type="output_text")
    return ResponseOutputMessage(id="", content=[content], role="assistant", status="completed", type="message")


def to_input(item: Item) -> list[dict[str, Any]]:
    if isinstance(item, Prompt):
        alone = item.parts[0] if len(item.parts) == 1 and isinstance(item.parts[0], str) else None
        return [{"role": "user", "content": alone or list(map(_content, item.parts))}]
    if item.native is None:
        said = [{"role": "assistant", "content": item.text}] if item.text else []
        return [*said, *map(call_item, item.calls), *_results(item.calls)]
    output, calls = [], iter(item.calls)
    for each in as_json(item.native["output"]):
        if each["type"] == "function_call":
            output.append(each | call_item(next(calls)))
        elif each["type"] != "message" or any(p.get("text", p.get("refusal")).strip() for p in each["content"]):
            output.append(each)
    while output and output[-1]["type"] == "reasoning":  # providers refuse reasoning that led to nothing
        output.pop()
    return [*output, *map(call_item, calls), *_results(item.calls)]


def call_item(call: ToolCall) -> dict[str, Any]:
    arguments = json.dumps(call.args, ensure_ascii=False)
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def as_tool(spec: ToolSpec, run: Any = None) -> FunctionTool:
    return FunctionTool(spec.name, spec.description, as_json(spec.parameters), run, strict_json_schema=False)


def agent_name(items: Sequence[Item]) -> str | None:
    """Who answered last, or was handed the conversation."""
    for step in (item for item in reversed(items) if isinstance(item, Step)):
        author = _agent_in(step.native)
        after = (_agent_in(call.result.native) for call in step.calls if call.result)
        if name := next((each for each in after if each not in (None, author)), author):
            return name
    return None


def has_called(items: Sequence[Item], name: str, turn_id: str) -> bool:
    """Whether this agent has called a tool in this turn."""
    steps = (item for item in items if isinstance(item, Step) and item.turn_id == turn_id)
    return any(step.calls and _agent_in(step.native) == name for step in steps)


def namespaces(items: Sequence[Item]) -> dict[str, str]:
    """Those of the last step's calls, by id."""
    step = next((item for item in reversed(items) if isinstance(item, Step)), None)
    return {each["call_id"]: each["namespace"] for each in (to_input(step) if step else ()) if each.get("namespace")}


def _agent_in(native: Any) -> str | None:
    return native["agent"] if isinstance(native, dict) and isinstance(native.get("agent"), str) else None


def _results(calls: Sequence[ToolCall]) -> list[dict[str, Any]]:
    outputs = {c.id: as_json((c.result.native or {}).get("output")) or c.result.text for c in calls if c.result}
    return [{"type": "function_call_output", "call_id": id, "output": output} for id, output in outputs.items()]


def _content(part: Any) -> Any:
    if isinstance(part, File) and part.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": part.uri, "detail": "auto"}
    if isinstance(part, File):
        return {"type": "input_file", "file_data": part.uri, "filename": part.attachment.name or "attachment"}
    return {"type": "input_text", "text": part} if isinstance(part, str) else part
