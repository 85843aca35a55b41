"""Approvals, dependencies, host tools, plans, and what a turn is launched with."""

import pydantic_ai
import pytest
from pydantic_ai.capabilities import SelectModel

from tests.support.model_server import Gate, ModelServer, Reply, ToolCall
from tests.support.puppet import ROOT
from tests.support.pydantic_agents import MODEL, assistant
from tests.support.talk import ask, hold_of, lines, open_request
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Config, Provider, Sidecar, Skill, Subagent, Tool
from turnkeeper.agents.pydantic_ai import adapt


def lookup(key: str) -> dict:
    """Look a key up."""
    return {"key": key, "found": True}


def deploy() -> str:
    return "deployed"


TOOLS = [Tool(lookup, effect="read"), Tool(deploy)]


def test_each_call_that_needs_approval_is_a_request_of_its_own(model, open_host, tmp_path):
    chat = open_host(adapt(assistant())).session("chat")
    model.script(Reply(calls=[ToolCall("touch", {"path": str(tmp_path / name)}) for name in ("yes", "no")]))
    message = chat.submit("A")
    eventually(lambda: len(chat.snapshot().requests) == 2)
    for request in chat.snapshot().requests:
        assert (request.tool, request.effect) == ("touch", "execute")
        chat.answer(request.id, request.args["path"].endswith("yes"))
    chat.wait(message.id, PATIENCE)
    assert [(tmp_path / name).exists() for name in ("yes", "no")] == [True, False]
    approved, denied = model.requests[1].texts("tool")
    assert (approved, "denied" in denied) == ("touched", True)
    assert [role for role, _ in lines(chat) if role.startswith("tool")] == ["tool_call"] * 2 + ["tool_result"] * 2


def test_a_permission_that_covers_the_effect_needs_no_request(model, open_host, tmp_path):
    chat = open_host(adapt(assistant(), effects={"touch": "edit"})).session("chat")
    chat.configure(permission="accept_edits")
    model.script(Reply(calls=[ToolCall("touch", {"path": str(tmp_path / "file")})]))
    ask(chat, "A")
    assert (tmp_path / "file").exists()


async def session_later(turn):
    return turn.session_id


@pytest.mark.parametrize(
    "options", [{"deps": "chat"}, {"deps_for": lambda turn: turn.session_id}, {"deps_for": session_later}]
)
def test_deps_reach_the_run(model, open_host, options):
    agent = pydantic_ai.Agent(MODEL, deps_type=str)

    @agent.system_prompt
    def place(ctx: pydantic_ai.RunContext[str]) -> str:
        return f"You are in {ctx.deps}."

    ask(open_host(adapt(agent, **options)).session("chat"), "A")
    assert model.requests[0].texts("system") == ["You are in chat."]


def test_deps_that_fail_leave_the_input_pending(model, open_host):
    chat = open_host(adapt(assistant(), deps_for=lambda turn: 1 / 0)).session("chat")
    message = chat.submit("A")
    assert hold_of(chat).reason == "failing"
    assert (chat.message(message.id).state, model.requests) == ("handed_off", [])


def test_usage_limits_end_a_loop(model, open_host):
    model.respond = lambda _: Reply(calls=[ToolCall("add", {"a": 1, "b": 1})])
    chat = open_host(adapt(assistant(), usage_limits=pydantic_ai.UsageLimits(request_limit=2))).session("chat")
    assert "UsageLimitExceeded" in ask(chat, "A").turn.error
    assert len(model.requests) == 2


def test_an_external_tool_that_nothing_runs_fails_the_turn_by_name(model, open_host):
    external = pydantic_ai.ExternalToolset([pydantic_ai.ToolDefinition(name="in_browser")])
    chat = open_host(adapt(assistant(toolsets=[external]))).session("chat")
    model.script(Reply(calls=[ToolCall("in_browser")]))
    assert "'in_browser'" in ask(chat, "A").turn.error
    assert ask(chat, "B").reply == "echo: B"


def test_host_tools_are_offered_run_and_recorded_once(model, open_host):
    chat = open_host(adapt(assistant()), tools=TOOLS).session("chat")
    calls = [
        ToolCall("lookup", {"key": "k"}),
        ToolCall("lookup", {"key": 1}),
        ToolCall("lookup", "{malformed"),
        ToolCall("deploy"),
    ]
    model.script(Reply(calls=calls), "done")
    message = chat.submit("A")
    chat.answer(open_request(chat).id, False)
    chat.wait(message.id, PATIENCE)
    ask(chat, "B")

    first, second, later = model.requests
    offered = next(tool["function"] for tool in first.body["tools"] if tool["function"]["name"] == "lookup")
    assert (offered["description"], offered["parameters"]["required"]) == ("Look a key up.", ["key"])
    found, mistyped, malformed, denied = second.texts("tool")
    assert found == '{"key":"k","found":true}'
    assert ("key" in mistyped, "JSON" in malformed, "not approved" in denied) == (True, True, True)
    assert later.messages[: len(second.messages)] == second.messages
    for role in ("tool_call", "tool_result"):
        assert sorted(entry.call_id for entry in chat.transcript() if entry.role == role) == sorted(c.id for c in calls)


def test_abort_in_a_host_tools_approval_leaves_a_valid_history(model, open_host):
    chat = open_host(adapt(assistant()), tools=TOOLS).session("chat")
    model.script(Reply(calls=[ToolCall("deploy")]))
    chat.submit("A")
    open_request(chat)
    chat.abort()
    assert ask(chat, "B").reply == "echo: B"
    assert "did not run" in model.requests[1].texts("tool")[0]


def test_a_plan_is_proposed_with_read_tools_and_carried_out_with_all(model, open_host):
    chat = open_host(adapt(assistant(), effects={"add": "read"}), tools=TOOLS).session("chat")
    chat.configure(mode="plan")
    model.script(Reply(calls=[ToolCall("propose_plan", {"plan": "1. Deploy."})]), "Proposed.")
    model.script(Reply(calls=[ToolCall("add", {"a": 1, "b": 2})]), Reply(status=429, retry_after=0), "Done.")
    ask(chat, "A")
    chat.answer(open_request(chat).id, True)
    eventually(lambda: ("assistant", "Done.") in lines(chat))
    ask(chat, "B")

    planning, _, acting, *_, later = model.requests
    assert {"touch", "await_file"}.isdisjoint(planning.tool_names)
    assert {"add", "lookup", "propose_plan"} <= set(planning.tool_names)
    assert "touch" in acting.tool_names
    assert acting.new_texts[0].endswith("1. Deploy.")
    assert later.user_texts == ["A", acting.new_texts[0], "B"]


def test_the_launch_chooses_server_model_key_and_context(model, open_host, monkeypatch, tmp_path):
    monkeypatch.setenv("ACME_KEY", "acme-secret-key")
    (tmp_path / "AGENTS.md").write_text("Use tabs.")
    (tmp_path / "MEMORY.md").write_text("The cat is Tom.")
    with ModelServer() as acme:
        providers = {"acme": Provider(secret_env="ACME_KEY", base_url=acme.url, model="large")}
        config = Config(providers=providers, project=tmp_path, skills=[Skill("release", "How to ship", "Tag it.")])
        acme.script(Reply(calls=[ToolCall("read_skill", {"name": "release"})]))
        ask(open_host(adapt(assistant(instructions="Be brief.")), config=config).session("chat"), "A")

    first, second = acme.requests
    assert (first.body["model"], first.headers["authorization"]) == ("large", "Bearer acme-secret-key")
    instructions = "\n".join(first.texts("system"))
    assert all(text in instructions for text in ("Be brief.", "Use tabs.", "The cat is Tom.", "release: How to ship"))
    assert (second.texts("tool"), model.requests) == (["Tag it."], [])


def test_in_a_sidecar_the_key_and_the_tools_come_from_the_host(model, open_host):
    config = Config(providers={"openai": Provider(secret_env="OPENAI_API_KEY", base_url=model.url, model="large")})
    sidecar = Sidecar("tests.host.agents.pydantic_ai.modelless:agent", cwd=ROOT, heartbeat_timeout=None)
    model.script(Reply(calls=[ToolCall("lookup", {"key": "k"})]), "Found.")
    assert ask(open_host(sidecar, config=config, tools=TOOLS).session("chat"), "A").reply == "Found."
    assert model.requests[1].headers["authorization"] == f"Bearer {model.env['OPENAI_API_KEY']}"
    assert model.requests[1].texts("tool") == ['{"key":"k","found":true}']


def test_a_server_without_a_key_is_not_sent_the_one_in_the_environment(model, open_host):
    config = Config(providers={"local": Provider(base_url=model.url, model="small")})
    ask(open_host(adapt(pydantic_ai.Agent()), config=config).session("chat"), "A")
    assert model.env["OPENAI_API_KEY"] not in model.requests[0].headers["authorization"]


@pytest.mark.parametrize("choice", [{"model": "openai-chat:other"}, {"provider": "openai-chat", "model": "other"}])
def test_a_session_may_choose_its_model_with_no_configuration(model, open_host, choice):
    chat = open_host(adapt(assistant())).session("chat")
    chat.configure(**choice)
    ask(chat, "A")
    assert model.requests[0].body["model"] == "other"


@pytest.mark.parametrize("choice", [{"provider": "nobody", "model": "m"}, {"provider": "openai"}, {"model": "bare"}])
def test_a_choice_that_cannot_be_honoured_never_falls_back(model, open_host, choice):
    chat = open_host(adapt(assistant())).session("chat")
    chat.configure(**choice)
    message = chat.submit("A")
    assert next(iter(choice.values())) in hold_of(chat).cause
    assert (chat.message(message.id).state, model.requests) == ("handed_off", [])


def test_with_no_model_from_anyone_the_message_stays_unsent(model, open_host):
    chat = open_host(adapt(pydantic_ai.Agent())).session("chat")
    message = chat.submit("A")
    assert "no model is chosen" in hold_of(chat).cause
    assert chat.message(message.id).state == "handed_off"


def test_a_capability_may_choose_the_model(model, open_host):
    agent = pydantic_ai.Agent(capabilities=[SelectModel(lambda _: MODEL)])
    assert ask(open_host(adapt(agent)).session("chat"), "A").reply == "echo: A"


@pytest.fixture
def delegating(model, open_host):
    scout = Subagent("scout", "Finds things", "You find things.", model="small", tools=("lookup",))
    config = Config(providers={"local": Provider(base_url=model.url, model="large")}, subagents=[scout])
    model.script(Reply(calls=[ToolCall("delegate", {"subagent": "scout", "task": "Find k"})]))
    return open_host(adapt(assistant()), tools=TOOLS, config=config).session("chat")


def test_a_subagent_has_its_own_model_and_tools_and_only_its_report_is_kept(model, delegating):
    model.script(Reply(calls=[ToolCall("lookup", {"key": "k"})]), "Found it.", "Good.")
    ask(delegating, "A")
    ask(delegating, "B")
    scout = model.requests[1]
    assert (scout.body["model"], scout.tool_names) == ("small", ["lookup"])
    assert scout.texts("system", "user") == ["You find things.", "Find k"]
    assert model.requests[-1].texts("tool") == ["Found it."]


def test_stop_reaches_a_subagent(model, delegating):
    model.script(Reply(calls=[ToolCall("lookup", {"key": "k"})], before=(gate := Gate())))
    message = delegating.submit("A")
    gate.wait()
    delegating.stop()
    gate.open()
    assert delegating.wait(message.id, PATIENCE).turn.status == "stopped"
    assert len(model.requests) == 2


def test_a_subagents_rate_limit_holds_the_turn(model, delegating):
    model.script(Reply(status=429, retry_after=600))
    message = delegating.submit("A")
    assert hold_of(delegating).reason == "backoff"
    delegating.resume()
    assert delegating.wait(message.id, PATIENCE).turn.status == "completed"
    assert "429" in model.requests[2].texts("tool")[0]
