"""OpenAI's chat completions and Responses."""

from collections.abc import Iterator

from turnkeeper.testing.model._api import Api, Event, Json, add_said, chat_call, text_of
from turnkeeper.testing.model._script import Reply, new_id


class ChatCompletions(Api):
    name = "chat"

    def messages(self, body: Json) -> list[Json]:
        return list(body["messages"])

    def tool_names(self, body: Json) -> list[str]:
        return [tool["function"]["name"] for tool in body.get("tools") or ()]

    def problems(self, body: Json) -> Iterator[str]:
        for number, message in enumerate(body["messages"]):
            if message.get("tool_calls") == []:
                yield f"messages[{number}].tool_calls is an empty array"
            if any(len(call["id"]) > 40 for call in message.get("tool_calls") or ()):
                yield f"messages[{number}].tool_calls has an id of more than 40 characters"

    def overflow(self, size: int, window: int) -> Reply:
        text = f"This model's maximum context length is {window} tokens. However, your messages resulted in {size}."
        return Reply(text, status=400, code="context_length_exceeded")

    def whole(self, reply: Reply, model: str) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or None}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [chat_call(call.id, call.name, call.arguments) for call in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": self._finish(reply)}
        head = {"id": new_id("chatcmpl"), "created": 1, "model": model, "object": "chat.completion"}
        return head | {"choices": [choice], "usage": self._usage(reply)}

    def stream(self, reply: Reply, model: str) -> Iterator[Event]:
        head = {"id": new_id("chatcmpl"), "created": 1, "model": model, "object": "chat.completion.chunk"}

        def chunk(delta: Json, finish: str | None = None) -> Json:
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk({"role": "assistant"})
        if reply.reasoning:
            yield chunk({"reasoning_content": reply.reasoning})
        for word in reply.words:
            yield chunk({"content": word})
            yield "during"
        for index, call in enumerate(reply.calls):
            yield chunk({"tool_calls": [{"index": index, **chat_call(call.id, call.name, call.arguments)}]})
        yield "after"
        yield chunk({}, self._finish(reply)) | {"usage": self._usage(reply)}
        yield "[DONE]"

    def _finish(self, reply: Reply) -> str:
        return {"length": "length", "filter": "content_filter"}.get(reply.end, "tool_calls" if reply.calls else "stop")

    def _usage(self, reply: Reply) -> Json:
        given, made = reply.input_tokens, reply.output_tokens
        return {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}


class Responses(Api):
    name = "responses"
    names_events = True

    def messages(self, body: Json) -> list[Json]:
        messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        for item in _items(body):
            if item.get("type") == "function_call":
                add_said(messages, call=chat_call(item["call_id"], item["name"], item["arguments"]))
            elif item.get("type") == "function_call_output":
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
            elif item.get("role") == "assistant":
                add_said(messages, text_of(item["content"]))
            elif "role" in item and "content" in item:
                messages.append({"role": "user" if item["role"] == "user" else "system", "content": item["content"]})
        return messages

    def tool_names(self, body: Json) -> list[str]:
        return [tool.get("name", tool["type"]) for tool in body.get("tools") or ()]

    def problems(self, body: Json) -> Iterator[str]:
        items = _items(body)
        ids = [item["id"] for item in items if item.get("id")]
        if len(set(ids)) < len(ids):
            yield "Duplicate item found in the input"
        for item, following in zip(items, [*items[1:], {}], strict=False):
            goes_on = following.get("type") in ("function_call", "reasoning") or following.get("role") == "assistant"
            if item.get("type") == "reasoning" and not goes_on:
                yield f"Item {item.get('id')!r} of type 'reasoning' was provided without its required following item."
            if len(item.get("call_id", "")) > 64:
                yield "input.call_id: string too long"

    def overflow(self, size: int, window: int) -> Reply:
        return Reply("Your input exceeds the context window of this model.", status=400, code="context_length_exceeded")

    def error_event(self) -> Json:
        return {"type": "error", "code": "server_is_overloaded", "message": "Overloaded"} | super().error_event()

    def whole(self, reply: Reply, model: str) -> Json:
        output: list[Json] = []
        if reply.reasoning:
            summary = [{"type": "summary_text", "text": reply.reasoning}]
            output.append({"type": "reasoning", "id": new_id("rs"), "summary": summary, "encrypted_content": "sealed"})
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            message: Json = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
            output.append(message | {"status": "completed"})
        for call in reply.calls:
            called = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            output.append({"type": "function_call", "id": new_id("fc"), "status": "completed"} | called)
        reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(reply.end)
        return {
            "id": new_id("resp"),
            "object": "response",
            "created_at": 1,
            "model": model,
            "output": output,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": reply.input_tokens,
                "output_tokens": reply.output_tokens,
                "total_tokens": reply.input_tokens + reply.output_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    def stream(self, reply: Reply, model: str) -> Iterator[Event]:
        for number, event in enumerate(self._events(reply, self.whole(reply, model))):
            yield event if isinstance(event, str) else event | {"sequence_number": number}

    def _events(self, reply: Reply, response: Json) -> Iterator[Event]:
        begun: Json = {"output": [], "status": "in_progress", "usage": None, "incomplete_details": None}
        yield {"type": "response.created", "response": response | begun}
        for index, item in enumerate(response["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            empty: Json = {name: type(item[name])() for name in ("summary", "content", "arguments") if name in item}
            yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
            if item["type"] == "reasoning":
                at |= {"summary_index": 0}
                yield at | {"type": "response.reasoning_summary_part.added", "part": item["summary"][0] | {"text": ""}}
                yield at | {"type": "response.reasoning_summary_text.delta", "delta": reply.reasoning}
            elif item["type"] == "message":
                at |= {"content_index": 0}
                yield at | {"type": "response.content_part.added", "part": item["content"][0] | {"text": ""}}
                for word in reply.words:
                    yield at | {"type": "response.output_text.delta", "delta": word, "logprobs": []}
                    yield "during"
                yield at | {"type": "response.output_text.done", "text": reply.text, "logprobs": []}
            else:
                yield at | {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield "after"
        yield {"type": f"response.{response['status']}", "response": response}


def _items(body: Json) -> list[Json]:
    given = body["input"]
    return [{"role": "user", "content": given}] if isinstance(given, str) else given
