"""What the server must know of one provider's API."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal

from turnkeeper.testing.model._script import Reply

Json = dict[str, Any]
Event = Json | Literal["during", "after", "[DONE]"]
"""What a stream sends, or the place of a pause."""


class Api(ABC):
    name: str
    names_events = False

    @abstractmethod
    def messages(self, body: Json) -> list[Json]:
        """The request's conversation in the shape of chat completions."""

    @abstractmethod
    def tool_names(self, body: Json) -> list[str]: ...

    @abstractmethod
    def problems(self, body: Json) -> Iterator[str]:
        """What this provider refuses, beyond what all do."""

    @abstractmethod
    def whole(self, reply: Reply, model: str) -> Json: ...

    @abstractmethod
    def stream(self, reply: Reply, model: str) -> Iterator[Event]: ...

    @abstractmethod
    def overflow(self, size: int, window: int) -> Reply: ...

    def error(self, reply: Reply) -> Json:
        kind = "invalid_request_error" if reply.status < 500 else "server_error"
        return {"error": {"message": reply.text or "a scripted error", "type": kind, "code": reply.code}}

    def error_event(self) -> Json:
        return self.error(Reply("Overloaded", status=529, code="server_is_overloaded"))


def text_of(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def chat_call(id: str, name: str, arguments: Any) -> Json:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def add_said(messages: list[Json], text: str = "", call: Json | None = None) -> None:
    """Add a piece of a response to the assistant message that it belongs to."""
    if not messages or messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": "", "tool_calls": []})
    messages[-1]["content"] += text
    messages[-1]["tool_calls"] += [call] if call else []
