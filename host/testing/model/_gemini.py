"""Google's Gemini."""

import json
from collections.abc import Iterator

from turnkeeper.testing.model._api import Api, Event, Json, add_said, chat_call
from turnkeeper.testing.model._script import Reply

_ERRORS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


class Gemini(Api):
    name = "gemini"

    def messages(self, body: Json) -> list[Json]:
        system = body.get("systemInstruction")
        messages = [{"role": "system", "content": system["parts"]}] if system else []
        for content in body["contents"]:
            calls = results = 0  # ids are optional here, and a result goes by its place
            for part in content.get("parts") or ():
                if call := part.get("functionCall"):
                    add_said(messages, call=chat_call(str(calls := calls + 1), call["name"], call.get("args", {})))
                elif result := part.get("functionResponse"):
                    said = json.dumps(result["response"])
                    messages.append({"role": "tool", "tool_call_id": str(results := results + 1), "content": said})
                elif content.get("role") != "model":
                    messages.append({"role": "user", "content": [part]})
                elif part.get("text") and not part.get("thought"):
                    add_said(messages, part["text"])
        return messages

    def tool_names(self, body: Json) -> list[str]:
        return [each["name"] for tool in body.get("tools") or () for each in tool.get("functionDeclarations", ())]

    def problems(self, body: Json) -> Iterator[str]:
        previous, unsigned = "model", False
        for content in body["contents"]:
            parts = content.get("parts") or ()
            if not parts:
                yield "contents.parts must not be empty"
            if calls := [part for part in parts if "functionCall" in part]:
                if previous == "model":
                    yield "Please ensure that function call turn comes immediately after a user turn"
                unsigned |= not calls[0].get("thoughtSignature")
            previous = content.get("role", "user")
            if previous == "user" and any("text" in part for part in parts):
                unsigned = False  # only the calls since the user last spoke are checked
        if unsigned:
            yield "Function call is missing a thought_signature in functionCall parts"

    def overflow(self, size: int, window: int) -> Reply:
        text = f"The input token count ({size}) exceeds the maximum number of tokens allowed ({window})."
        return Reply(text, status=400)

    def error(self, reply: Reply) -> Json:
        status = reply.code or _ERRORS.get(reply.status, "INTERNAL")
        return {"error": {"code": reply.status, "message": reply.text or "a scripted error", "status": status}}

    def error_event(self) -> Json:
        return self.error(Reply("The model is overloaded.", status=503))

    def whole(self, reply: Reply, model: str) -> Json:
        parts = [*_thoughts(reply), *([{"text": reply.text}] if reply.text else []), *_calls(reply)]
        finish = {"length": "MAX_TOKENS", "filter": "SAFETY"}.get(reply.end, "STOP")
        usage = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": reply.output_tokens}
        return _chunk(model, parts or [{"text": ""}], finishReason=finish) | {"usageMetadata": usage}

    def stream(self, reply: Reply, model: str) -> Iterator[Event]:
        if reply.reasoning:
            yield _chunk(model, _thoughts(reply))
        for word in reply.words:
            yield _chunk(model, [{"text": word}])
            yield "during"
        if reply.calls:
            yield _chunk(model, _calls(reply))
        yield "after"
        yield self.whole(
            Reply(end=reply.end, input_tokens=reply.input_tokens, output_tokens=reply.output_tokens), model
        )


def _chunk(model: str, parts: list[Json], **more: str) -> Json:
    candidate = {"content": {"role": "model", "parts": parts}, **more}
    return {"candidates": [candidate], "modelVersion": model, "responseId": "scripted"}


def _thoughts(reply: Reply) -> list[Json]:
    return [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []


def _calls(reply: Reply) -> list[Json]:
    parts: list[Json] = [{"functionCall": {"name": call.name, "args": call.as_object}} for call in reply.calls]
    return [part | {"thoughtSignature": "c2lnbmVk"} for part in parts[:1]] + parts[1:]
