"""The scripted model refuses what each provider refuses, or the suite that rests on it would prove little."""

import httpx
import pytest

from turnkeeper.testing.model import ModelServer

USER = {"role": "user", "content": "A"}
ASKED = {"role": "user", "parts": [{"text": "A"}]}
CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": "{}"}}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "add", "input": {}}]}
USED = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "3"}]}
UNSIGNED = [
    {"role": "model", "parts": [{"functionCall": {"name": "add"}}]},
    {"role": "user", "parts": [{"functionResponse": {"name": "add", "response": {}}}]},
]
GEMINI = "models/scripted:generateContent"


@pytest.fixture(scope="module")
def post():
    server = ModelServer(window=500)
    with httpx.Client(trust_env=False) as client:
        yield lambda path, body: client.post(f"{server.url}/{path}", json=body)
    server.close()


@pytest.mark.parametrize(
    ("path", "body", "why"),
    [
        ("chat/completions", {"messages": [USER, {"role": "assistant", "tool_calls": [CALL]}, USER]}, "the results"),
        ("chat/completions", {"messages": [USER, {"role": "assistant", "tool_calls": [CALL] * 2}]}, "id of its own"),
        ("chat/completions", {"messages": [USER] * 20}, "context_length_exceeded"),
        ("responses", {"input": [USER, {"type": "reasoning", "id": "r"}, USER]}, "required following item"),
        ("responses", {"input": [USER] * 20}, "context window"),
        ("messages", {"messages": [{"role": "user", "content": "\n"}]}, "non-whitespace"),
        ("messages", {"messages": [USER, USE, USED, USE, USED]}, "must be unique"),
        ("messages", {"messages": [USER] * 20}, "prompt is too long"),
        (GEMINI, {"contents": [ASKED, *UNSIGNED]}, "thought_signature"),
        (GEMINI, {"contents": [ASKED] * 20}, "input token count"),
    ],
)
def test_it_refuses_in_that_providers_words(post, path, body, why):
    response = post(path, body)
    assert (response.status_code, why in response.text) == (400, True), response.text
