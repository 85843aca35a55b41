"""The ACP adapter against agents that were not written for these tests. Only their model is scripted."""

import os
import signal

import psutil
import pytest

from tests.host.agents.acp.driver import adapted, entries, is_gone, open_request, run
from tests.integrations.acp_agents import KEY, Claude, Codex, Gemini, Opencode
from tests.support.model_server import Gate, ModelServer, Reply, ToolCall
from tests.support.waiting import PATIENCE, eventually

pytestmark = pytest.mark.integration


def with_agents(*kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__.lower())


@pytest.fixture
def kind():
    return Opencode


@pytest.fixture
def model():
    reachable = [name for name, interface in psutil.net_if_stats().items() if interface.isup]
    assert reachable == ["lo"], "run these tests under tests/integrations/loopback-only"
    with ModelServer(lambda request: None if request.tool_names else Reply("A title")) as server:
        yield server


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def real(kind, model, tmp_path):
    (tmp_path / "home").mkdir()
    return kind(tmp_path / "home", model)


@pytest.fixture
def agent(real, project):
    return lambda **options: adapted(real.command, env=real.environment(), cwd=project, **options)


def last_request(model):
    return [request for request in model.requests if request.tool_names][-1]


def told(model):
    return "\n".join(last_request(model).texts("user", "assistant", "tool"))


def answered(chat, approved, **options):
    """Send a message, and answer the request that it leads to."""
    message = chat.submit("do it")
    chat.answer(open_request(chat).id, approved, **options)
    result = chat.wait(message.id, PATIENCE)
    assert (result.turn.status, result.turn.error) == ("completed", None)
    return result


@with_agents(Claude, Codex, Gemini, Opencode)
def test_a_command_waits_for_approval_and_a_denial_does_not_fail_the_turn(open_host, agent, real, model, project):
    chat, made = open_host(agent()).session("chat"), project / "made.txt"
    model.script(Reply(calls=[real.shell("touch made.txt")]), "It is made.")
    message = chat.submit("make it")
    request = open_request(chat)
    assert (request.effect, "touch made.txt" in request.tool, made.exists()) == ("execute", True, False)
    chat.answer(request.id, True, remember=True)
    assert (chat.wait(message.id, PATIENCE).reply, made.exists()) == ("It is made.", True)
    assert "Runs a command" not in str(entries(chat))

    for _ in range(2):
        model.script(Reply(calls=[real.shell("rm made.txt")]))
        answered(chat, False)
    model.script(Reply(calls=[real.shell("rm made.txt")]), "Then it stays.")
    assert answered(chat, False, reason="I still need that file").reply == "Then it stays."
    assert ("I still need that file" in told(model), made.exists(), chat.snapshot().hold) == (True, True, None)

    model.script(Reply(calls=[real.shell(f"sleep 0.5; echo the key is {KEY} | tee key.txt")]), "Printed.")
    answered(chat, True)
    assert "the key is [redacted]" in entries(chat)[-2][1]


@with_agents(Claude, Codex, Gemini, Opencode)
def test_thoughts_usage_a_stop_and_a_rewind(open_host, agent, model):
    chat = open_host(agent()).session("chat")
    model.script(Reply("Noted.", reasoning="Let me think", input_tokens=70, output_tokens=7))
    usage = run(chat, "the first word").turn.usage
    assert (usage.input_tokens, usage.output_tokens) == (70, 7)
    assert "Let me think" in chat.transcript()[-1].reasoning

    model.script(Reply("Never finished", during=Gate()))
    message = chat.submit("the second word")
    eventually(lambda: chat.snapshot().reply)
    chat.stop()
    assert chat.wait(message.id, PATIENCE).turn.status == "stopped"
    assert (chat.transcript()[-1].text, chat.transcript()[-1].partial) == ("Never ", True)

    chat.rewind(message.id)
    model.script("Noted again.")
    assert run(chat, "the third word").reply == "Noted again."
    assert [word in told(model) for word in ("first word", "second word", "third word")] == [True, False, True]


@with_agents(Claude, Codex, Gemini)
def test_an_outage_and_a_refused_history_cost_no_message(open_host, agent, model):
    chat = open_host(agent()).session("chat")
    model.script(Reply("Overloaded", status=503), "Back.")
    assert run(chat, "the first word").texts == ("Back.",)

    def refuse_what_it_said(request):
        if not request.tool_names:
            return Reply("A title")
        return Reply("messages.1: invalid content", status=400) if "Back." in request.texts("assistant") else None

    model.respond = refuse_what_it_said
    model.script("Going on.")
    assert run(chat, "the second word").reply == "Going on."
    assert "the first word" in told(model)


@with_agents(Claude, Codex)
def test_a_plan_that_the_agent_hands_over_is_proposed_and_then_carried_out(open_host, agent, real, model, project):
    chat = open_host(agent()).session("chat")
    chat.configure(mode="plan")
    plans = {
        Claude: Reply("Here it is.", calls=[ToolCall("ExitPlanMode", {"plan": "1. Make a file"})]),
        Codex: Reply("Here it is.\n<proposed_plan>\n1. Make a file\n</proposed_plan>"),
    }
    model.script(Reply(calls=[real.shell("touch early.txt")]), plans[type(real)])
    assert run(chat, "plan it").turn.status == "completed"
    request = open_request(chat)
    assert request.plan.strip() == "1. Make a file"

    model.script(Reply(calls=[real.shell("touch made.txt")]), "Done.")
    chat.answer(request.id, True)
    chat.answer(open_request(chat).id, True)
    eventually(lambda: chat.snapshot().last_turn.kind == "plan")
    assert [path.name for path in project.glob("*.txt")] == ["made.txt"]


@pytest.mark.parametrize("sidecar", [False, True], ids=["in_process", "sidecar"])
def test_a_prompt_an_approval_a_cancel_and_a_restart(open_host, agent, real, model, project, sidecar):
    host = open_host(agent(sidecar=sidecar))
    chat = host.session("chat")
    assert run(chat, "hello").reply == "echo: hello"

    model.script(Reply("Let me do that.", calls=[real.shell("echo made | tee made.txt")]), "It is made.")
    message = chat.submit("make it")
    request = open_request(chat)
    assert (request.effect, request.args["input"]["command"]) == ("execute", "echo made | tee made.txt")
    assert not (project / "made.txt").exists()
    chat.answer(request.id, True)
    assert chat.wait(message.id, PATIENCE).reply == "It is made."
    assert (project / "made.txt").read_text() == "made\n"

    model.script(Reply("Never finished", during=Gate()))
    message = chat.submit("go on and on")
    eventually(lambda: chat.snapshot().reply == "Never ")
    chat.abort()
    assert chat.wait(message.id, PATIENCE).turn.status == "aborted"
    model.script("Still here.")
    assert run(chat, "there?").reply == "Still here."
    host.close()

    chat = open_host(agent(sidecar=sidecar)).session("chat")
    assert run(chat, "back").reply == "echo: back"
    assert last_request(model).user_texts == ["hello", "make it", "go on and on", "there?", "back"]
    assert entries(chat) == [
        ("assistant", "echo: hello"),
        ("assistant", "Let me do that."),
        ("tool_call", "execute: echo made | tee made.txt"),
        ("tool_result", "made\n"),
        ("assistant", "It is made."),
        ("assistant", "Never "),
        ("assistant", "Still here."),
        ("assistant", "echo: back"),
    ]


def test_a_kill_in_a_tool_leaves_no_process_and_a_valid_history(open_host, agent, real, model):
    adapter = agent()
    chat = open_host(adapter).session("chat")
    chat.configure(permission="auto")
    model.script(Reply(calls=[real.shell("sleep 600")]), "Back again.")
    first, second = chat.submit("take a nap"), chat.submit("awake?")
    process = psutil.Process(eventually(lambda: adapter.status() and adapter.status().pid))
    nap = eventually(lambda: [child for child in process.children(recursive=True) if child.name() == "sleep"])[0]
    os.kill(process.pid, signal.SIGKILL)

    assert "SIGKILL" in chat.wait(first.id, PATIENCE).turn.error
    assert is_gone(nap.pid)
    assert chat.wait(second.id, PATIENCE).reply == "Back again."
    assert last_request(model).user_texts == ["take a nap", "awake?"]


def test_accept_edits_covers_the_project_and_nothing_outside_it(open_host, agent, model, project):
    chat = open_host(agent()).session("chat")
    chat.configure(permission="accept_edits")
    inside, outside = project / "inside.txt", project.parent / "outside.txt"
    model.script(
        *(Reply(calls=[ToolCall("write", {"filePath": str(path), "content": "x"})]) for path in (inside, outside))
    )
    message = chat.submit("write both")
    request = open_request(chat)
    assert (inside.exists(), request.effect) == (True, "execute")
    chat.answer(request.id, False)
    chat.wait(message.id, PATIENCE)
    assert not outside.exists()


def test_a_plan_and_a_compaction(open_host, agent, model, project):
    chat = open_host(agent()).session("chat")
    chat.configure(mode="plan")
    model.script("1. Write it", Reply(calls=[ToolCall("write", {"filePath": str(project / "a.txt"), "content": "x"})]))
    model.script("Written.", "The gist.", "Going on.")
    run(chat, "plan it")
    chat.answer(open_request(chat).id, True, permission="accept_edits")
    eventually(lambda: chat.snapshot().last_turn.kind == "plan")
    assert (project / "a.txt").exists()

    chat.configure(mode="default")
    chat.compact()
    assert run(chat, "next").reply == "Going on."
    (text,) = last_request(model).user_texts
    assert "The gist." in text
    assert "plan it" not in text
