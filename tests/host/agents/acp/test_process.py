import asyncio
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.host.agents.acp.driver import ROOT, entries, is_gone, run, script
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import AsyncHost, InvalidArgument, RestartPolicy, Unavailable
from turnkeeper.agents.acp import adapt, bounds
from turnkeeper.testing import kill_actor

QUICK = RestartPolicy(base_delay=0.01)
HOST = """
import sys
from turnkeeper import Host
from turnkeeper.agents.acp import adapt

store, text, project, *command = sys.argv[1:]
chat = Host(store, adapt(command, cwd=project)).session("chat")
chat.wait(chat.submit(text, id="first").id)
"""


def refused(chat, message, why):
    with pytest.raises(Unavailable, match=why):
        chat.wait(message.id, PATIENCE)
    assert chat.message(message.id).state == "handed_off"


def test_a_death_fails_the_turn_with_its_cause_and_the_queue_goes_on(acp, open_host):
    agent = acp.agent(restart=QUICK)
    chat = open_host(agent).session("chat")
    dying = script(["spawn"], ["tool", "make", {"status": "in_progress"}], ["say", "Half"], ["exit", 3])
    first, second = chat.submit(dying), chat.submit("next")

    turn = chat.wait(first.id, PATIENCE).turn
    assert turn.status == "failed"
    assert "exited with code 3" in turn.error
    assert "the last words" in turn.error
    assert is_gone(acp.log("spawned")[0]["child"])
    assert chat.wait(second.id, PATIENCE).reply == "echo: next"
    assert [(e.role, e.partial) for e in chat.transcript()[1:4]] == [
        ("tool_call", False),
        ("tool_result", True),
        ("assistant", True),
    ]
    assert acp.prompts() == [[dying], ["next"]]
    assert (agent.status().restarts, agent.status().pid) == (1, acp.log("start")[1]["pid"])


def test_a_death_before_the_prompt_costs_no_message(acp, open_host):
    chat = open_host(acp.agent(restart=QUICK)).session("chat")
    acp.hold("new")
    message = chat.submit("hello")
    acp.reached("new")
    os.kill(acp.log("start")[0]["pid"], signal.SIGKILL)
    acp.open("new")
    assert chat.wait(message.id, PATIENCE).reply == "echo: hello"


def test_a_spent_budget_holds_the_queue_until_it_is_resumed(acp, open_host):
    agent = acp.agent(restart=QUICK)
    chat = open_host(agent).session("chat")
    (acp.folder / "broken").touch()
    message = chat.submit(script(["wait", "mid"], ["exit", 1]))
    refused(chat, message, "this agent is broken")
    assert len(acp.log("start")) == 1

    (acp.folder / "broken").unlink()
    acp.hold("mid")
    chat.resume()
    acp.reached("mid")
    (acp.folder / "broken").touch()
    message = chat.submit("next")
    acp.open("mid")
    refused(chat, message, "(?s)this agent is broken.*resume the session")
    assert (agent.status().state, len(acp.log("start"))) == ("failed", 2 + QUICK.max_restarts)

    (acp.folder / "broken").unlink()
    chat.resume()
    assert chat.wait(message.id, PATIENCE).reply == "echo: next"


def test_an_agent_that_wants_a_login_holds_the_message_back(acp, chat):
    (acp.folder / "logged-out").touch()
    refused(chat, chat.submit("hello"), "Authentication required; log in")


def test_a_program_that_does_not_speak_this_protocol_is_refused(acp, open_host):
    for agent, why in [
        (adapt(["sleep", "600"], start_timeout=0.1), "does it speak ACP"),
        (acp.agent("future"), "version 99"),
    ]:
        with open_host(agent) as host:
            chat = host.session(why)
            refused(chat, chat.submit("hello"), why)


def test_an_ordinary_close_is_not_diagnosed(acp, open_host):
    diagnosed = []
    with open_host(acp.agent(diagnose=lambda *ending: diagnosed.append(ending))) as host:
        run(host.session("chat"), "hello")
    assert diagnosed == []


def test_a_line_past_the_limit_ends_the_process(acp, chat, monkeypatch):
    monkeypatch.setattr(bounds, "LINE_BYTES", 100_000)
    assert "for a message of more than" in run(chat, script(["say", "x" * 200_000])).turn.error


@pytest.mark.parametrize("gate", ["initialize", "mid"])
def test_closing_leaves_no_process_thread_or_file(acp, open_host, gate):
    threads, files = set(threading.enumerate()), psutil.Process().num_fds()
    host = open_host(acp.agent())
    acp.hold(gate)
    host.session("chat").submit(script(["spawn"], ["ignore_cancel", "mid"]))
    acp.reached(gate)
    host.close(grace=0)
    assert all(map(is_gone, [acp.log("start")[0]["pid"], *(each["child"] for each in acp.log("spawned"))]))
    assert set(threading.enumerate()) <= threads
    assert psutil.Process().num_fds() <= files


@pytest.mark.parametrize("victim", ["host", "sidecar"])
def test_a_kill_during_the_first_prompt_loses_neither_the_session_nor_a_process(acp, open_host, store, victim):
    acp.hold("mid")
    text = script(["spawn"], ["wait", "mid"])
    if victim == "host":
        with subprocess.Popen([sys.executable, "-c", HOST, store, text, acp.project, *acp.command()], cwd=ROOT) as dead:
            try:
                acp.reached("mid")
            finally:
                dead.kill()
        host = open_host(acp.agent())
    else:
        host = open_host(acp.agent(sidecar=True), restart=QUICK)
        host.session("chat").submit(text, id="first")
        acp.reached("mid")
        kill_actor(host, "sidecar")
    eventually(lambda: is_gone(acp.log("start")[0]["pid"]) and is_gone(acp.log("spawned")[0]["child"]))

    chat = host.session("chat")
    assert chat.wait("first", PATIENCE).turn.status == "interrupted"
    run(chat, "next")
    assert acp.prompts() == [[text], ["next"]]
    assert (len(acp.log("new")), entries(chat)) == (1, [("assistant", "echo: next")])


def test_the_process_gets_only_the_basics_and_what_it_is_given(acp, store, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", "the host's secret")
    monkeypatch.setenv("LANG", "C.UTF-8")

    async def main():
        async with AsyncHost(store, acp.agent(env={"AGENT_KEY": "its own"})) as host:
            chat = host.session("chat")
            await chat.wait((await chat.submit("hello")).id, PATIENCE)

    asyncio.run(main())
    env = acp.log("start")[0]["env"]
    assert "PROVIDER_KEY" not in env
    assert (env["AGENT_KEY"], env["LANG"], env["PATH"]) == ("its own", "C.UTF-8", os.environ["PATH"])


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"command": "opencode acp"}, "must be a list"),
        ({"command": ["no-such-acp-agent"]}, "was not found"),
        ({"command": ["sleep"], "cwd": __file__}, "must be a folder"),
        ({"command": ["sleep"], "cancel_timeout": 0}, "cancel_timeout"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, why):
    with pytest.raises(InvalidArgument, match=why):
        adapt(**arguments)


def test_without_the_extra_the_import_says_what_to_install():
    code = "import sys; sys.modules['acp'] = None; import turnkeeper.agents.acp"
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "pip install '.[acp]'" in stderr
