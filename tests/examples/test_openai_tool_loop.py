"""examples/openai_tool_loop.py, as a script and as an agent."""

import runpy
import subprocess
import sys
from functools import partial

import pytest

from tests.support.model_server import Gate, Reply, ToolCall
from tests.support.pydantic_agents import assistant
from tests.support.serving import EXAMPLES
from tests.support.talk import ask, hold_of, steer
from tests.support.waiting import PATIENCE, eventually
from turnkeeper.agents.pydantic_ai import adapt

SCRIPT = EXAMPLES / "openai_tool_loop.py"
UTC_TIME = {"zone": "UTC"}


@pytest.fixture
def open_chat(model, open_host):
    example = runpy.run_path(SCRIPT)
    return lambda: open_host(partial(example["agent"], model="scripted"), tools=example["TOOLS"]).session("chat")


def test_a_second_run_goes_on_with_the_conversation(model, tmp_path):
    model.script(Reply("Checking.", [ToolCall("current_time", UTC_TIME)]), "It is late.")
    replies = [
        subprocess.check_output([sys.executable, SCRIPT, "scripted", text], cwd=tmp_path, text=True) for text in "AB"
    ]
    assert replies == ["It is late.\n", "echo: B\n"]
    assert model.requests[2].user_texts == ["A", "B"]
    assert model.requests[2].texts("tool")[0].endswith("+00:00")


def test_without_a_key_it_stores_no_message_for_a_later_run_to_send(model, monkeypatch, tmp_path):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), "scripted", "A"])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="OPENAI_API_KEY"):
        runpy.run_path(SCRIPT, run_name="__main__")
    assert not (tmp_path / "tool-loop.db").exists()


def test_steering_joins_the_next_request_and_bad_calls_are_answered(model, open_chat):
    calls = [ToolCall("current_time", "{malformed"), ToolCall("current_time", {"zone": "Nowhere"}), ToolCall("missing")]
    model.script(Reply("Let me see.", calls, during=(gate := Gate())))
    chat = open_chat()
    message = chat.submit("A")
    eventually(lambda: chat.snapshot().reply == "Let ")
    steer(chat, "B")
    gate.open()
    assert chat.wait(message.id, PATIENCE).reply == "echo: B"
    assert [request.user_texts for request in model.requests] == [["A"], ["A", "B"]]
    assert len(model.requests[1].texts("tool")) == 3


def test_a_rate_limit_is_a_backoff(model, open_chat):
    model.script(Reply(status=429, retry_after=600))
    chat = open_chat()
    message = chat.submit("A")
    assert "600 s" in hold_of(chat).cause
    chat.resume()
    assert chat.wait(message.id, PATIENCE).reply == "echo: A"


def test_it_can_take_over_a_session_from_pydantic_ai(model, open_host, open_chat):
    model.script(Reply(calls=[ToolCall("add", {"a": a, "b": 0}) for a in (1, 2)]), "Added.")
    with open_host(adapt(assistant())) as host:
        ask(host.session("chat"), "A")
    assert ask(open_chat(), "B").reply == "echo: B"
    assert sorted(model.requests[-1].texts("tool")) == ["1", "2"]
