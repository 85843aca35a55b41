"""A request as a test reads it, and the rules that every provider has for one."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, takewhile

from turnkeeper.testing.model._api import Api, Json, text_of


class ModelRequest:
    """`body` is what was sent, and `headers` has its names in lower case. The rest reads alike for every API."""

    def __init__(self, api: Api, body: Json, headers: dict[str, str]) -> None:
        self._api = api
        self.api = api.name
        """`chat`, `responses`, `anthropic` or `gemini`."""
        self.body = body
        self.headers = headers

    def __repr__(self) -> str:
        return f"<ModelRequest {self.api} {self.messages!r:.2000}>"

    @cached_property
    def messages(self) -> list[Json]:
        """The conversation in the shape of chat completions."""
        return self._api.messages(self.body)

    @property
    def size(self) -> int:
        """What counts against the window: the characters of `messages` as JSON."""
        return len(json.dumps(self.messages))

    @property
    def tool_names(self) -> list[str]:
        return self._api.tool_names(self.body)

    @property
    def user_texts(self) -> list[str]:
        return self.texts("user")

    @property
    def new_texts(self) -> list[str]:
        """The user messages after the last assistant message."""
        tail = takewhile(lambda message: message["role"] != "assistant", reversed(self.messages))
        return [text_of(message["content"]) for message in reversed(list(tail)) if message["role"] == "user"]

    def texts(self, *roles: str) -> list[str]:
        """The text of each `system`, `user`, `assistant` or `tool` message."""
        return [text_of(message.get("content")) for message in self.messages if message["role"] in roles]

    def problem(self) -> str | None:
        """Why the provider would refuse this request, if it would."""
        return next(chain(self._api.problems(self.body), self._common_problems()), None)

    def _common_problems(self) -> Iterator[str]:
        try:
            json.dumps(self.body, allow_nan=False, ensure_ascii=False).encode()
        except ValueError:
            yield "the messages are not valid JSON: they have a lone surrogate or a number that is not finite"
        unanswered: list[str] = []
        for number, message in enumerate(self.messages):
            if message["role"] == "tool":
                if message.get("tool_call_id") in unanswered:
                    unanswered.remove(message["tool_call_id"])
                else:
                    yield f"message {number} answers no open tool call"
                continue
            if unanswered:
                yield f"message {number} comes before the results of {unanswered}"
            calls = message.get("tool_calls") or ()
            unanswered = [call["id"] for call in calls]
            if len(set(unanswered)) < len(unanswered) or not all(unanswered):
                yield f"each tool call of message {number} needs an id of its own"
            if not all(_is_sound(call["function"]) for call in calls):
                yield f"a tool call of message {number} has a bad name, or arguments that are not a JSON object"
            if message["role"] == "assistant" and not (calls or text_of(message.get("content")).strip()):
                yield f"message {number} has neither content nor tool calls"
        if unanswered:
            yield f"the tool calls {unanswered} have no results"
        if not self.messages or self.messages[-1]["role"] == "assistant":
            yield "the messages leave nothing to answer"


def _is_sound(function: Json) -> bool:
    try:
        return bool(re.fullmatch(r"[\w-]{1,128}", function["name"])) and type(json.loads(function["arguments"])) is dict
    except (ValueError, RecursionError):
        return False
