"""The ACP adapter against an agent that was not written for these tests. Only its model is scripted."""

import os
import signal

import psutil
import pytest

from tests.host.agents.acp.driver import adapted, entries, is_gone, open_request, run
from tests.integrations import opencode
from tests.support.model_server import Call, Gate, ModelServer, Reply
from tests.support.waiting import PATIENCE, eventually

pytestmark = pytest.mark.integration


@pytest.fixture
def model():
    with ModelServer(lambda request: Reply("A title") if request.body["model"] == "titles" else None) as server:
        yield server


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def agent(model, project, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    return lambda **options: adapted(
        opencode.COMMAND, env=opencode.environment(home, model.url), cwd=project, **options
    )


def last_request(model):
    return [request for request in model.requests if request.body["model"] == "model"][-1]


def bash(command):
    return Call("bash", {"command": command, "description": "Runs a command"})


@pytest.mark.parametrize("sidecar", [False, True], ids=["in_process", "sidecar"])
def test_a_prompt_an_approval_a_cancel_and_a_restart(open_host, agent, model, project, sidecar):
    host = open_host(agent(sidecar=sidecar))
    chat = host.session("chat")
    assert run(chat, "hello").reply == "echo: hello"

    model.script(Reply("Let me do that.", calls=[bash("echo made | tee made.txt")]), "It is made.")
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


def test_a_kill_in_a_tool_leaves_no_process_and_a_valid_history(open_host, agent, model):
    adapter = agent()
    chat = open_host(adapter).session("chat")
    chat.configure(permission="auto")
    model.script(Reply(calls=[bash("sleep 600")]), "Back again.")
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
    model.script(*(Reply(calls=[Call("write", {"filePath": str(path), "content": "x"})]) for path in (inside, outside)))
    message = chat.submit("write both")
    request = open_request(chat)
    assert (inside.exists(), request.effect) == (True, "execute")
    chat.answer(request.id, False)
    chat.wait(message.id, PATIENCE)
    assert not outside.exists()


def test_a_plan_and_a_compaction(open_host, agent, model, project):
    chat = open_host(agent()).session("chat")
    chat.configure(mode="plan")
    model.script("1. Write it", Reply(calls=[Call("write", {"filePath": str(project / "a.txt"), "content": "x"})]))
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
