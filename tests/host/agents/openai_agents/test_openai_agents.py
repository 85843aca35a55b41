"""What is particular to the OpenAI Agents SDK. The conformance suite has all that adapters share."""

import json

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    RunConfig,
    RunContextWrapper,
    function_tool,
    handoff,
    input_guardrail,
    output_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from pydantic import BaseModel

from tests.support.adapters import openai_model
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import InvalidArgument, Unsupported
from turnkeeper.agents.openai_agents import adapt
from turnkeeper.testing.model import Reply, ToolCall


def ask(session, text):
    return session.wait(session.submit(text).id, PATIENCE)


def sent(model):
    return json.dumps(model.requests[-1].body)


@pytest.fixture(params=["responses", "chat"])
def make(request, model):
    def make(name="Assistant", **options):
        return Agent(name, instructions=f"You are {name}.", model=openai_model(model, request.param), **options)

    return make


def test_the_agent_that_was_handed_the_session_keeps_it_through_a_restart_until_a_rewind(open_host, model, make):
    triage = make("Triage", handoffs=[handoff(make("Billing"))])
    host = open_host(adapt(triage))
    model.script(
        Reply(calls=[ToolCall("transfer_to_billing")]), Reply("Billing here."), Reply("Still me."), Reply("Hello.")
    )
    first = ask(host.session("chat"), "My invoice is wrong")
    assert first.reply == "Billing here."
    host.close()
    chat = open_host(adapt(triage)).session("chat")
    assert (ask(chat, "And?").reply, "You are Billing." in sent(model)) == ("Still me.", True)
    chat.rewind(first.messages[0].id)
    assert (ask(chat, "Hi").reply, "You are Triage." in sent(model)) == ("Hello.", True)


@pytest.mark.parametrize("approved", [True, False])
def test_an_own_tool_waits_for_its_approval_through_a_restart(open_host, model, make, approved):
    ran = []

    @function_tool(needs_approval=True)
    def refund(amount: int) -> str:
        ran.append(amount)
        return "refunded"

    @function_tool
    def look() -> str:
        ran.append("look")
        return "looked"

    agent = make(tools=[refund, look])
    host = open_host(adapt(agent))
    model.script(Reply(calls=[ToolCall("look"), ToolCall("refund", {"amount": 5})]), Reply("Done."))
    message = host.session("chat").submit("Refund me")
    (request,) = eventually(lambda: host.session("chat").snapshot().requests)
    host.close(grace=0)
    chat = open_host(adapt(agent)).session("chat")
    chat.answer(request.id, approved, reason=None if approved else "Too late")
    assert (chat.wait(message.id, PATIENCE).reply, ran) == ("Done.", ["look", 5] if approved else ["look"])
    assert ("refunded" if approved else "Too late") in sent(model) and "looked" in sent(model)


def test_no_model_ever_sees_what_an_input_guardrail_refuses(open_host, model, make):
    @input_guardrail
    def no_homework(context, agent, text):
        return GuardrailFunctionOutput(None, "algebra" in text)

    chat = open_host(adapt(make(input_guardrails=[no_homework]))).session("chat")
    for _ in range(3):
        assert "'no_homework' refused a message" in ask(chat, "Do my algebra").reply
    model.script(Reply("Hello."))
    assert (ask(chat, "Hi").reply, len(model.requests), "algebra" in sent(model)) == ("Hello.", 1, False)


def test_what_an_output_guardrail_refuses_is_neither_streamed_nor_stored(open_host, model, make):
    @output_guardrail
    def no_secrets(context, agent, output):
        return GuardrailFunctionOutput(None, "hunter2" in output)

    chat = open_host(adapt(make(output_guardrails=[no_secrets]))).session("chat")
    model.script(Reply("It is hunter2"), Reply("I cannot say."))
    with chat.events() as events:
        next(iter(events))
        assert "'no_secrets' withheld" in ask(chat, "The password?").reply
        assert ask(chat, "Please").reply == "I cannot say."
        for event in events:
            assert "hunter2" not in repr(event)
            if event.kind == "entry" and event.data["text"] == "I cannot say.":
                break
    assert "hunter2" not in repr(chat.transcript()) + sent(model)


def test_structured_output_is_the_reply_and_a_bad_one_ends_nothing(open_host, model, make):
    class City(BaseModel):
        name: str

    chat = open_host(adapt(make(output_type=City))).session("chat")
    model.script(Reply("no JSON"), Reply('{"name": "Oslo"}'))
    assert ask(chat, "Where?").turn.status == "failed"
    assert json.loads(ask(chat, "Where?").reply) == {"name": "Oslo"}


def test_tools_get_the_context_and_an_agent_run_as_a_tool_stays_out_of_the_history(open_host, model, make):
    @function_tool
    def whoami(context: RunContextWrapper[str]) -> str:
        return context.context

    agent = make(tools=[whoami, make("Poet").as_tool("poet", "Writes verse.")])
    chat = open_host(adapt(agent, context_for=lambda turn: f"in {turn.session_id}")).session("chat")
    model.script(
        Reply(calls=[ToolCall("whoami"), ToolCall("poet", {"input": "rain"})]), Reply("It pours."), Reply("There.")
    )
    assert ask(chat, "A poem, please").reply == "There."
    assert "A poem, please" not in json.dumps(model.requests[1].body)
    assert {entry.text for entry in chat.transcript() if entry.role == "tool_result"} == {"in chat", "It pours."}


def test_what_cannot_work_is_refused_at_once():
    with pytest.raises(InvalidArgument, match=r"agents\.Agent"):
        adapt("agent")
    with pytest.raises(Unsupported, match="filter of 'transfer_to_b'"):
        adapt(Agent("a", handoffs=[handoff(Agent("b"), input_filter=remove_all_tools)]))
    with pytest.raises(Unsupported, match="nest_handoff_history"):
        adapt(Agent("a"), run_config=RunConfig(nest_handoff_history=True))
    with pytest.raises(Unsupported, match="two agents are named 'a'"):
        adapt(Agent("a", handoffs=[Agent("a")]))
