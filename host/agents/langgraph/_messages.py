"""The toolkit's items as LangChain's messages, and back. A message's id comes from its entry, or from its call."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from turnkeeper.agents.toolkit import File, Item, Prompt, Response, ToolCall, as_json
from turnkeeper.agents.toolkit.mending import arguments
from turnkeeper.models.records import Usage

_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call")
_CUT_SHORT = ("length", "max_tokens", "content_filter", "refusal", "safety", "incomplete")


def to_messages(item: Item) -> list[BaseMessage]:
    if isinstance(item, Prompt):
        only_text = len(item.parts) == 1 and isinstance(item.parts[0], str)
        content: Any = item.parts[0] if only_text else list(map(_block, item.parts))
        return [HumanMessage(content, id=item.id)]
    native = as_json(item.native or {"content": item.text})
    calls = [{"name": c.name, "args": as_json(c.args), "id": c.id, "type": "tool_call"} for c in item.calls]
    mended = native.pop("tool_calls", []) != calls
    if isinstance(native["content"], list):  # a provider's package rebuilds the blocks of calls from `tool_calls`
        native["content"] = [each for each in native["content"] if _is_sent(each, _CALL_BLOCKS if mended else ())]
    elif not item.text:
        native["content"] = ""
    message = AIMessage(**native | {"id": item.id, "tool_calls": calls, "invalid_tool_calls": []})
    return [message, *(to_result(call) for call in item.calls if call.result)]


def to_result(call: ToolCall) -> ToolMessage:
    assert call.result
    content = as_json(call.result.native) if isinstance(call.result.native, list | tuple) else call.result.text
    status = "success" if call.result.outcome == "success" else "error"
    return ToolMessage(content, id=f"{call.id}/result", tool_call_id=call.id, name=call.name, status=status)


def copied(message: BaseMessage) -> Any:
    """Several times as fast as `copy.copy`, which shows in a long history."""
    copy, assign = object.__new__(type(message)), object.__setattr__
    assign(copy, "__dict__", message.__dict__.copy())
    assign(copy, "__pydantic_fields_set__", message.__pydantic_fields_set__.copy())
    assign(copy, "__pydantic_extra__", dict(message.__pydantic_extra__ or ()))
    assign(copy, "__pydantic_private__", None)
    return copy


def stored(message: AIMessage, response: Response) -> dict[str, Any]:
    native = {key: value for key, value in message if value and key not in ("id", "type", "tool_call_chunks")}
    blank = any(isinstance(block, dict) and block.get("arguments") == "" for block in message.content)
    if blank or any(arguments(call.args)[1] for call in response.calls):
        native.pop("tool_calls", None)  # so they count as mended
    extras = {k: v for k, v in message.additional_kwargs.items() if k not in ("tool_calls", "parsed")}
    return native | {"content": message.content, "additional_kwargs": extras}


def to_response(message: AIMessage, broken: Mapping[str | None, str], usage: Usage | None) -> Response:
    """`broken` has the arguments that streamed as invalid JSON, which LangChain completes by guessing."""
    given: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    calls = [ToolCall(each["id"], each["name"], broken.get(each["id"], each["args"])) for each in given]
    return Response(str(message.text), calls, usage, partial=finish_reason(message) in _CUT_SHORT)


def finish_reason(message: BaseMessage) -> str:
    keys = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
    reason = next(filter(None, map(message.response_metadata.get, keys)), "")
    return "" if reason == "in_progress" else str(reason).lower()


def usage_of(message: AIMessage) -> Usage | None:
    if not (spent := message.usage_metadata):
        return None
    cached = spent.get("input_token_details", {}).get("cache_read")
    return Usage(spent["input_tokens"], spent["output_tokens"], cached or 0)


def _is_sent(block: Any, dropped: tuple[str, ...]) -> bool:
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    return block.get("type") not in dropped and (block.get("type") != "text" or bool(block["text"].strip()))


def _block(part: Any) -> Any:
    if not isinstance(part, File):
        return {"type": "text", "text": part} if isinstance(part, str) else part
    kind = part.media_type.partition("/")[0]
    block = {"type": kind, "base64": part.uri.rpartition(",")[2], "mime_type": part.media_type}
    named = {"type": "file", "extras": {"filename": part.attachment.name or "unnamed"}}
    return block if kind in ("image", "audio", "video") else block | named
