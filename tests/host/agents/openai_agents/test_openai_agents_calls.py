"""The OpenAI Agents SDK's own tools and handoffs, beside plans, stops, subagents and the host's model."""

import asyncio
import json
import sys
import threading
from pathlib import Path

import psutil
import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    ModelSettings,
    OpenAIResponsesModel,
    function_tool,
    input_guardrail,
    tool_namespace,
)
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI

from tests.support.adapters import openai_model
from tests.support.talk import ask, open_request
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Config, Provider, Subagent, Tool
from turnkeeper.agents.openai_agents import adapt
from turnkeeper.testing.model import ModelServer, Reply, ToolCall


@pytest.fixture
def make(model):
    served = openai_model(model, "responses")
    return lambda name="A", **options: Agent(name, instructions=f"You are {name}.", **{"model": served} | options)


def sent(model):
    return json.dumps(model.requests[-1].body)


def noting(ran, name, note=None, **options):
    return function_tool(lambda: ran.append(note or name) or "done", name_override=name, **options)


def test_a_refused_message_is_not_held_against_the_next(open_host, model, make):
    @input_guardrail
    def on_topic(context, agent, text):
        return GuardrailFunctionOutput(None, "invoice" not in text)

    chat = open_host(adapt(make(input_guardrails=[on_topic]))).session("chat")
    assert "refused" in ask(chat, "A poem, please").reply
    model.script("It is paid.")
    assert ask(chat, "My invoice?").reply == "It is paid."


def test_the_first_handoff_among_other_calls_outlasts_an_outage(open_host, model, make):
    triage = make("Triage", tools=[noting([], "look")], handoffs=[make("Billing"), make("Sales")])
    calls = [ToolCall("look"), ToolCall("transfer_to_billing"), ToolCall("transfer_to_sales")]
    model.script(Reply(calls=calls), Reply(status=429, retry_after=0), "Hello.")
    assert ask(open_host(adapt(triage)).session("chat"), "Hi").reply == "Hello."
    assert "You are Billing." in sent(model)


def test_an_approved_call_does_not_start_after_a_stop(open_host, model, make):
    ran = []
    agent = make(tools=[noting(ran, name, needs_approval=True) for name in ("one", "two")])
    chat = open_host(adapt(agent)).session("chat")
    model.script(Reply(calls=[ToolCall("one"), ToolCall("two")]))
    message = chat.submit("Both")
    eventually(lambda: len(chat.snapshot().requests) == 2)
    chat.answer(chat.snapshot().requests[0].id, True)
    chat.stop()
    chat.wait(message.id, PATIENCE)
    assert ran == []


def test_a_stop_lets_an_own_tool_finish(open_host, model, make):
    began, go_on = threading.Event(), threading.Event()

    @function_tool
    async def slow() -> str:
        began.set()
        await asyncio.to_thread(go_on.wait, PATIENCE)
        return "finished"

    chat = open_host(adapt(make(tools=[slow]))).session("chat")
    model.script(Reply(calls=[ToolCall("slow")]))
    message = chat.submit("Go")
    assert began.wait(PATIENCE)
    chat.stop()
    go_on.set()
    chat.wait(message.id, PATIENCE)
    assert (chat.transcript()[-1].text, len(model.requests)) == ("finished", 1)


def test_a_tool_that_raises_fails_only_its_turn(open_host, model, make):
    broken = function_tool(lambda: 1 / 0, name_override="broken", failure_error_function=None)
    chat = open_host(adapt(make(tools=[broken]))).session("chat")
    model.script(Reply(calls=[ToolCall("broken")]), "Hello.")
    assert (ask(chat, "Go").turn.status, ask(chat, "Hi").reply) == ("failed", "Hello.")


def test_plan_mode_neither_offers_nor_forces_nor_runs_a_tool_that_writes(open_host, model, make):
    ran = []
    agent = make(tools=[noting(ran, "look"), noting(ran, "write")], model_settings=ModelSettings(tool_choice="write"))
    chat = open_host(adapt(agent, effects={"look": "read"})).session("chat")
    chat.configure(mode="plan")
    model.script(Reply(calls=[ToolCall("look"), ToolCall("write")]), "I looked.")
    assert (ask(chat, "Plan").reply, ran) == ("I looked.", ["look"])
    assert '"write"' not in json.dumps(model.requests[0].body)


def test_a_host_tool_satisfies_a_required_tool_choice(open_host, model, make):
    agent = make(model_settings=ModelSettings(tool_choice="required"))
    chat = open_host(adapt(agent), tools=[Tool(lambda: "noon", name="clock", effect="read")]).session("chat")
    model.script(Reply(calls=[ToolCall("clock")]), "Noon.", "Still noon.")
    ask(chat, "When?")
    ask(chat, "And now?")
    assert [request.body.get("tool_choice") for request in model.requests] == ["required", None, "required"]


class Namespacing(OpenAIResponsesModel):
    """The scripted model knows no namespaces, so it calls `namespace-name`."""

    async def stream_response(self, **asked):
        async for event in super().stream_response(**asked | {"tools": []}):
            for item in event.response.output if event.type == "response.completed" else ():
                if item.type == "function_call":
                    item.namespace, item.name = item.name.split("-")
            yield event


@pytest.mark.parametrize("restart", [False, True])
def test_a_call_keeps_its_namespace(open_host, model, make, restart):
    ran = []
    tools = [
        *tool_namespace(name="crm", description="CRM", tools=[noting(ran, "drop", "crm", needs_approval=restart)]),
        *tool_namespace(name="shop", description="Shop", tools=[noting(ran, "drop", "shop")]),
    ]
    agent = make(tools=tools, model=Namespacing("gpt-6.1-sol", AsyncOpenAI(api_key="none", base_url=model.url)))
    host = open_host(adapt(agent))
    chat = host.session("chat")
    model.script(
        Reply(calls=[ToolCall("crm-drop"), *([] if restart else [ToolCall("shop-drop"), ToolCall("no-drop")])]), "Done."
    )
    message = chat.submit("Drop")
    if restart:
        request = open_request(chat)
        host.close(grace=0)
        chat = open_host(adapt(agent)).session("chat")
        chat.answer(request.id, True)
    assert (chat.wait(message.id, PATIENCE).reply, sorted(ran)) == ("Done.", ["crm"] if restart else ["crm", "shop"])


@pytest.mark.parametrize("own_model", [None, "small"])
def test_a_subagent_is_served_by_the_hosts_provider_and_a_cut_report_says_so(
    open_host, model, make, monkeypatch, own_model
):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    with ModelServer() as local:
        scout = Subagent("scout", "Looks.", "Look.", model=own_model)
        config = Config(providers={"local": Provider(base_url=local.url, model="large")}, subagents=[scout])
        local.script(
            Reply(calls=[ToolCall("delegate", {"subagent": "scout", "task": "Look"})]),
            Reply("It is safe to delete", end="length"),
            "Done.",
        )
        assert ask(open_host(adapt(make(model=None)), config=config).session("chat"), "Go").turn.status == "completed"
    assert [request.body["model"] for request in local.requests] == ["large", own_model or "large", "large"]
    assert not any({"reasoning_effort", "verbosity"} & request.body.keys() for request in local.requests)
    assert "cut short" in sent(local)


def test_a_message_that_was_never_checked_is_refused_at_no_cost_to_the_next(open_host, model, make):
    troubles = [RuntimeError("the checker is down")]

    @input_guardrail
    def no_homework(context, agent, text):
        if troubles:
            raise troubles.pop()
        return GuardrailFunctionOutput(None, "algebra" in text)

    chat = open_host(adapt(make(input_guardrails=[no_homework]))).session("chat")
    assert ask(chat, "Do my algebra").turn.status == "failed"
    model.script("Hello.")
    assert (ask(chat, "Hi").reply, "algebra" in sent(model)) == ("Hello.", False)


@pytest.mark.integration
def test_turns_share_an_mcp_server_that_nobody_connected_and_the_last_one_closes_it(open_host, model, make):
    command = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}
    server = MCPServerStdio(command, require_approval="always", client_session_timeout_seconds=PATIENCE)
    host = open_host(adapt(make(mcp_servers=[server])))
    for names in ("ab", "c"):
        waiting = []
        for chat in map(host.session, names):
            model.script(Reply(calls=[ToolCall("pid")]))
            waiting.append((chat, chat.submit("Which?"), open_request(chat)))
        pids = set()
        for chat, message, request in waiting:
            model.script("That one.")
            chat.answer(request.id, True)
            assert chat.wait(message.id, PATIENCE).reply == "That one."
            pids |= {int(entry.text) for entry in chat.transcript() if entry.role == "tool_result"}
        (pid,) = pids
        assert not psutil.pid_exists(pid)
