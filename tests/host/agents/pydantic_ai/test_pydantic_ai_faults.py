"""What the conformance suite cannot reach: the agent's own tools, subagents, instructions and older transcripts."""

import hashlib
import json

import pydantic_ai
import pytest
from pydantic import BaseModel

from tests.support.model_server import Gate, Reply, ToolCall
from tests.support.pydantic_agents import MODEL, assistant
from tests.support.talk import ask, hold_of, lines, open_request
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Config, Limits, Subagent
from turnkeeper.agents.pydantic_ai import adapt

ADD = {"a": 1, "b": 2}


@pytest.mark.parametrize(
    "value",
    ["caf\udce9", {"caf\udce9": ["\udce9"]}, float("nan"), b"\xff", " ", "x" * 50_000],
    ids=lambda value: ascii(value)[:12],
)
def test_whatever_an_own_tool_returns_is_stored_and_replayed_as_it_was_sent(model, open_host, value):
    agent = pydantic_ai.Agent(MODEL, tools=[pydantic_ai.Tool(lambda: value, name="odd")])
    chat = open_host(adapt(agent), limits=Limits(entry_bytes=20_000)).session("chat")
    model.script(Reply(calls=[ToolCall("odd")]), "done")
    assert ask(chat, "A").reply == "done"
    ask(chat, "B")
    assert model.requests[2].messages[:3] == model.requests[1].messages


def test_calls_that_share_an_id_each_run_and_a_signed_id_is_sent_back(model, open_host):
    signed = "c__thought__sig"
    model.script(Reply(calls=[ToolCall("add", {"a": a, "b": 0}, id) for a, id in enumerate(["same", "same", signed])]))
    chat = open_host(adapt(assistant())).session("chat")
    ask(chat, "A")
    ask(chat, "B")
    assert model.requests[-1].texts("tool") == ["0", "1", "2"]
    assert model.requests[-1].messages[1]["tool_calls"][2]["id"] == signed


def test_a_tool_that_raises_fails_the_turn_once_its_siblings_have_finished(model, open_host, tmp_path):
    agent = assistant()
    agent.tool_plain(name="divide")(lambda: 1 / 0)
    chat = open_host(adapt(agent)).session("chat")
    model.script(Reply(calls=[ToolCall("divide"), ToolCall("await_file", {"path": str(tmp_path / "go")})]))
    message = chat.submit("A")
    eventually(lambda: "ZeroDivisionError" in str(lines(chat)))
    (tmp_path / "go").touch()
    assert "ZeroDivisionError" in chat.wait(message.id, PATIENCE).turn.error
    ask(chat, "B")
    assert model.requests[-1].texts("tool")[1] == "it is there"


def test_a_subagent_that_fails_does_not_cost_its_siblings_report(model, open_host):
    replies = {"good": Reply("the report", before=(gate := Gate()), input_tokens=100), "bad": Reply(status=400)}
    model.respond = lambda request: replies.get(request.user_texts[-1])
    model.script(Reply(calls=[ToolCall("delegate", {"subagent": "scout", "task": task}) for task in replies]), "done")
    chat = open_host(adapt(assistant()), config=Config(subagents=[Subagent("scout", "Finds", "Find.")])).session("chat")
    message = chat.submit("A")
    eventually(lambda: "delegate failed" in str(lines(chat)))
    gate.open()
    result = chat.wait(message.id, PATIENCE)
    assert (result.reply, result.turn.usage.input_tokens) == ("done", 102)
    assert model.requests[-1].texts("tool")[0] == "the report"


def test_instructions_that_are_appended_stay_out_of_the_transcript(model, open_host):
    agent = assistant()
    agent.instructions(name="account", on_change="append")(lambda: f"PRIVATE {len(model.requests)}")
    chat = open_host(adapt(agent)).session("chat")
    model.script(Reply(calls=[ToolCall("add", ADD)]))
    ask(chat, "A")
    assert "PRIVATE 1" in str(model.requests[1].messages)
    assert "PRIVATE" not in json.dumps(chat.export())


@pytest.mark.parametrize("end", ["length", "filter"])
def test_a_reply_that_ends_before_its_first_word_is_partial_and_no_failure(model, open_host, end):
    model.script(Reply(reasoning="Hmm", end=end))
    result = ask(open_host(adapt(assistant())).session("chat"), "A")
    assert (result.turn.status, result.partial) == ("completed", True)


@pytest.mark.parametrize("approved", [True, False])
def test_an_own_tools_approval_outlasts_a_restart(model, open_host, tmp_path, approved):
    model.script(Reply(calls=[ToolCall("add", ADD), ToolCall("touch", {"path": str(tmp_path / "file")})]), "done")
    host = open_host(adapt(assistant()))
    message = (chat := host.session("chat")).submit("A")
    request = open_request(chat)
    host.close(grace=0)
    chat = open_host(adapt(assistant())).session("chat")
    chat.answer(request.id, approved, reason=None if approved else "Not there")
    assert chat.wait(message.id, PATIENCE).reply == "done"
    added, touched = model.requests[1].texts("tool")
    assert (added, (tmp_path / "file").exists()) == ("3", approved)
    assert ("touched" if approved else "Not there") in touched
    assert [role for role, _ in lines(chat) if role.startswith("tool")] == ["tool_call"] * 2 + ["tool_result"] * 2


def test_a_rejected_answer_is_not_the_reply_after_a_backoff(model, open_host):
    agent = assistant()

    @agent.output_validator
    def insist(text: str) -> str:
        if text == "no":
            raise pydantic_ai.ModelRetry("try harder")
        return text

    chat = open_host(adapt(agent)).session("chat")
    model.script("no", Reply(status=529, retry_after=600), "yes")
    message = chat.submit("A")
    hold_of(chat)
    chat.resume()
    assert chat.wait(message.id, PATIENCE).reply == "yes"
    assert model.requests[2].messages == model.requests[1].messages


def test_plan_mode_lets_an_output_tool_through(model, open_host):
    class City(BaseModel):
        name: str

    chat = open_host(adapt(pydantic_ai.Agent(MODEL, output_type=City))).session("chat")
    chat.configure(mode="plan")
    model.script(Reply(calls=[ToolCall("final_result", {"name": "Oslo"})]))
    assert ask(chat, "A").reply == '{"name":"Oslo"}'


def test_a_transcript_of_the_first_release_is_still_a_history(model, open_host):
    """It listed no calls, hashed long ids, recorded host tools late, and could hold one id twice."""
    long = "x" * 300
    ids = {"host": "host", long: hashlib.sha256(long.encode()).hexdigest()[:32], "twice": "twice"}
    parts = [pydantic_ai.ToolCallPart("add", ADD, id) for id in (*ids, "twice")]
    response = pydantic_ai.ModelResponse([pydantic_ai.TextPart("\n"), *parts])
    data = {"pydantic_ai": pydantic_ai.ModelMessagesTypeAdapter.dump_python([response], mode="json")}
    entries = [
        {"id": "first", "role": "user", "text": "A"},
        {"role": "assistant", "text": "\n", "data": data},
    ]
    for id in (long, "twice", "host"):
        entries.append({"role": "tool_call", "text": "add", "data": ADD, "call_id": ids[id]})
        entries.append({"role": "tool_result", "text": id[:5], "call_id": ids[id]})
    entries.append({"role": "assistant", "text": "an output", "data": {"pydantic_ai": []}})
    chat = open_host(adapt(assistant())).session("chat")
    chat.import_transcript(entries)
    ask(chat, "B")
    assert model.requests[0].texts("assistant", "tool") == ["", "host", "xxxxx", "twice"]
