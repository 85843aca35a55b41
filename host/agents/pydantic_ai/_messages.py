"""The toolkit's items as Pydantic AI's messages, and back.

Our entries carry the exact messages in `data["pydantic_ai"]`, so that reasoning, signatures and other
provider-specific parts survive. User input is never copied there: its one entry is the only source.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from pydantic_ai import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from turnkeeper.agents.toolkit import File, Item, Prompt, Response, ToolCall, as_json, as_text
from turnkeeper.agents.toolkit.mending import arguments
from turnkeeper.models.json_values import encode
from turnkeeper.models.records import Usage

T = TypeVar("T")

_SIGNED_ID = "__thought__"  # some gateways pack a reasoning signature into a call's id, and need it back


def stored(*messages: ModelMessage) -> Any:
    """An entry's native data, or `None` if there can be none."""
    try:
        return ModelMessagesTypeAdapter.dump_python(list(messages), mode="json", fallback=repr)
    except ValueError:
        return None


def loaded(native: Any) -> list[ModelMessage]:
    return ModelMessagesTypeAdapter.validate_python(msgspec.json.decode(encode(native)))


def to_response(response: ModelResponse) -> Response:
    spent = response.usage
    return Response(
        response.text or "",
        [ToolCall(call.tool_call_id, call.tool_name, call.args) for call in response.tool_calls],
        Usage(spent.input_tokens, spent.output_tokens, spent.cache_read_tokens, float(spent.cost or 0) or None),
        partial=response.finish_reason in ("length", "content_filter", "error"),
    )


def result_text(part: ToolReturnPart) -> str:
    try:
        return part.model_response_str(wrap_if_error=False)
    except ValueError:
        return encode(as_json(part.content)).decode()


def replays_as(native: Any, text: str) -> bool:
    """Whether a stored result still reads as `text`, which bytes or a NaN do not."""
    part = loaded(native)[0].parts[0]
    return isinstance(part, ToolReturnPart) and result_text(part) == text


def to_messages(item: Item) -> list[ModelMessage]:
    if isinstance(item, Prompt):
        return [ModelRequest([_prompt(item)])] if item.native is None else loaded(item.native)
    if item.native == []:  # the release before the toolkit stored a run's output so
        return []
    if item.native is None:
        before: list[ModelMessage] = []
        said = [TextPart(item.text)] if item.text else []
        response = ModelResponse([*said, *(ToolCallPart(c.name, dict(c.args), c.id) for c in item.calls)])
    else:
        *before, last = loaded(item.native)
        if not isinstance(last, ModelResponse):
            raise ValueError("a step's native data must end with its response")
        response = last
    answers = ModelRequest(results(mend(response, item.calls)))
    return [each for each in (*before, response, answers) if each.parts]


def mend(response: ModelResponse, calls: Sequence[ToolCall]) -> dict[str, ToolCall]:
    """Make a response fit to be sent back, in place. Returns `calls` by the id that each now has in it."""
    partners, by_id = iter(_partners(response.tool_calls, calls)), dict[str, ToolCall]()
    parts: list[ModelResponsePart] = []
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            if call := next(partners):
                signed = _SIGNED_ID in part.tool_call_id and part.tool_call_id not in by_id
                by_id[id := part.tool_call_id if signed else call.id] = call
                args = part.args if arguments(part.args) == (call.args, None) else dict(call.args)
                parts.append(_copy(part, tool_name=call.name, args=args, tool_call_id=id))
        elif isinstance(part, TextPart) and not part.content.strip():
            if parts and isinstance(previous := parts[-1], TextPart):
                parts[-1] = replace(previous, content=previous.content + part.content)
        elif isinstance(part, TextPart | ThinkingPart):
            parts.append(replace(part, content=as_text(part.content)))
        else:
            parts.append(part)
    while parts and isinstance(parts[-1], ThinkingPart):  # providers refuse reasoning that led to nothing
        parts.pop()
    response.parts = parts
    return by_id


def _partners(parts: Sequence[ToolCallPart], calls: Sequence[ToolCall]) -> Sequence[ToolCall | None]:
    """By place, unless the release before the toolkit recorded them, in any order and with long ids hashed."""
    recorded = {call.recorded_id: call for call in calls}
    hashes = (hashlib.sha256(as_text(part.tool_call_id).encode()).hexdigest()[:32] for part in parts)
    found = [recorded.pop(p.tool_call_id, None) or recorded.pop(h, None) for p, h in zip(parts, hashes, strict=True)]
    return calls if len(parts) == len(calls) and not all(found) else found


def results(calls: Mapping[str, ToolCall]) -> list[ModelRequestPart]:
    """The parts that answer what `mend` returned. What tools add in the user's voice comes last."""
    parts = [part for id, call in calls.items() for part in _result_parts(call, id)]
    return sorted(parts, key=lambda part: not isinstance(part, ToolReturnPart))


def _result_parts(call: ToolCall, id: str) -> list[ModelRequestPart]:
    if call.result is None:
        return []
    if call.result.native is None:
        return [ToolReturnPart(call.name, call.result.text, id, outcome=call.result.outcome)]
    (request,) = loaded(call.result.native)
    if not (isinstance(request, ModelRequest) and isinstance(returned := request.parts[0], ToolReturnPart)):
        raise ValueError("a result's native data must begin with what the tool returned")
    return [_copy(returned, tool_name=call.name, tool_call_id=id), *request.parts[1:]]


def _prompt(prompt: Prompt) -> UserPromptPart:
    if len(prompt.parts) == 1 and isinstance(prompt.parts[0], str):
        return UserPromptPart(prompt.parts[0])
    content: list[Any] = [
        BinaryContent.narrow_type(BinaryContent(part.data, media_type=part.media_type))
        if isinstance(part, File)
        else part
        for part in prompt.parts
    ]
    return UserPromptPart(content)


def copies(messages: Sequence[ModelMessage]) -> list[ModelMessage]:
    """A run and its history processors may change messages and parts in place, and ours are kept for later turns."""
    return [_copy(message, parts=list(map(_copy, message.parts))) for message in messages]


def _copy(value: T, **changes: Any) -> T:
    """Several times as fast as `copy.copy`, which shows in a long history."""
    copy = object.__new__(type(value))
    copy.__dict__.update(value.__dict__, **changes)
    return copy
