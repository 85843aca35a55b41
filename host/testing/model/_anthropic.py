"""Anthropic's Messages."""

import re
import zlib
from collections.abc import Iterator

from turnkeeper.testing.model._api import Api, Event, Json, add_said, chat_call
from turnkeeper.testing.model._script import Reply, new_id

_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Anthropic(Api):
    name = "anthropic"
    names_events = True

    def messages(self, body: Json) -> list[Json]:
        messages = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        for message in body["messages"]:
            for block in _blocks(message):
                if block["type"] == "tool_use":
                    add_said(messages, call=chat_call(block["id"], block["name"], block["input"]))
                elif block["type"] == "tool_result":
                    result = {"tool_call_id": block["tool_use_id"], "content": block.get("content")}
                    messages.append({"role": "tool"} | result)
                elif message["role"] != "assistant":
                    messages.append({"role": message["role"], "content": [block]})
                elif block["type"] == "text":
                    add_said(messages, block["text"])
        return messages

    def tool_names(self, body: Json) -> list[str]:
        return [tool["name"] for tool in body.get("tools") or ()]

    def problems(self, body: Json) -> Iterator[str]:
        if not all(map(_blocks, body["messages"])):
            yield "messages: all messages must have non-empty content"
        ids = set()
        for block in (block for message in body["messages"] for block in _blocks(message)):
            inner = _blocks(block) if block["type"] == "tool_result" and block.get("content") else []
            if any(each["type"] == "text" and not each["text"].strip() for each in (block, *inner)):
                yield "messages: text content blocks must contain non-whitespace text"
            if block["type"] == "thinking" and block.get("signature") != _signature(block["thinking"]):
                yield "messages: Invalid `signature` in `thinking` block"
            if block.get("is_error") and not block.get("content"):
                yield "messages: tool_result content cannot be empty if is_error is true"
            if block["type"] == "tool_use":
                if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                    yield "messages: tool_use.id should match pattern '^[a-zA-Z0-9_-]+$'"
                if block["id"] in ids:
                    yield "messages: `tool_use` ids must be unique"
                ids.add(block["id"])

    def overflow(self, size: int, window: int) -> Reply:
        return Reply(f"prompt is too long: {size} tokens > {window} maximum", status=400)

    def error(self, reply: Reply) -> Json:
        kind = _ERRORS.get(reply.status, "invalid_request_error" if reply.status < 500 else "api_error")
        return {"type": "error", "error": {"type": reply.code or kind, "message": reply.text or "a scripted error"}}

    def error_event(self) -> Json:
        return self.error(Reply("Overloaded", status=529))

    def whole(self, reply: Reply, model: str) -> Json:
        content: list[Json] = []
        if reply.reasoning:
            content.append({"type": "thinking", "thinking": reply.reasoning, "signature": _signature(reply.reasoning)})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.as_object} for c in reply.calls]
        stop = {"length": "max_tokens", "filter": "refusal"}.get(reply.end, "tool_use" if reply.calls else "end_turn")
        return {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
        }

    def stream(self, reply: Reply, model: str) -> Iterator[Event]:
        message, calls = self.whole(reply, model), iter(reply.calls)
        usage = message["usage"]
        begun = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
        yield {"type": "message_start", "message": message | begun}
        for index, block in enumerate(message["content"]):
            empty = {name: type(block[name])() for name in ("thinking", "signature", "text", "input") if name in block}
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            at: Json = {"type": "content_block_delta", "index": index}
            if block["type"] == "thinking":
                yield at | {"delta": {"type": "thinking_delta", "thinking": block["thinking"]}}
                yield at | {"delta": {"type": "signature_delta", "signature": block["signature"]}}
            elif block["type"] == "text":
                for word in reply.words:
                    yield at | {"delta": {"type": "text_delta", "text": word}}
                    yield "during"
            else:
                yield at | {"delta": {"type": "input_json_delta", "partial_json": next(calls).arguments}}
            yield {"type": "content_block_stop", "index": index}
        yield "after"
        yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}


def _blocks(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signature(thinking: str) -> str:
    return f"signed{zlib.crc32(thinking.encode(errors='replace'))}"
