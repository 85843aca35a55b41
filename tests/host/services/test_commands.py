"""`ToolContext.run`: a command's whole process tree ends with its tool call."""

import json
import sys

import psutil
import pytest

from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Config, Provider, Tool, ToolContext, ToolFailed

# Leaves a daemon behind, in a session of its own, and then exits or stays.
DAEMONIZE = """
import pathlib, subprocess, sys, time
daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
pathlib.Path(sys.argv[1] + ".new").write_text(str(daemon.pid))
pathlib.Path(sys.argv[1] + ".new").rename(sys.argv[1])
time.sleep(float(sys.argv[2]))
"""


def plain(command: list[str], context: ToolContext, input: str = "") -> list:
    """Run it."""
    ended = context.run(command, input=input)
    return [ended.returncode, ended.stdout, ended.stderr]


async def awaited(command: list[str], context: ToolContext, input: str = "") -> list:
    """Run it."""
    ended = await context.arun(command, input=input)
    return [ended.returncode, ended.stdout, ended.stderr]


async def caller(turn):
    (message,) = await turn.take()
    try:
        turn.emit(json.dumps(await turn.call("run", json.loads(message.text))))
    except ToolFailed as error:
        turn.emit(json.dumps(str(error)))


@pytest.fixture(params=[plain, awaited], ids=lambda function: function.__name__)
def chat(request, open_host, monkeypatch):
    monkeypatch.setenv("PLANTED_KEY", "planted-secret-value")
    config = Config(providers={"only": Provider(secret_env="PLANTED_KEY")})
    return open_host(caller, tools=[Tool(request.param, name="run", effect="read")], config=config).session("chat")


def begin(chat, *command, **more):
    return chat.submit(json.dumps({"command": list(map(str, command)), **more})).id


def outcome(chat, id):
    return json.loads(chat.wait(id, PATIENCE).reply)


def is_gone(path):
    pid = int(path.read_text())
    return not psutil.pid_exists(pid)


def test_it_gives_the_code_and_output_in_the_project_without_the_hosts_secrets(chat, tmp_path):
    chat.configure(project=tmp_path)
    script = 'cat; pwd; echo "key=$PLANTED_KEY" >&2; exit 3'
    assert outcome(chat, begin(chat, "sh", "-c", script, input="é\n")) == [3, f"é\n{tmp_path}\n", "key=\n"]
    assert "was not found" in outcome(chat, begin(chat, "no-such-program"))
    code, out, _ = outcome(chat, begin(chat, "sh", "-c", "seq 1 1000000"))
    assert (code, out[:4], out[-8:], "bytes left out" in out, len(out) < 1_100_000) == (
        0,
        "1\n2\n",
        "1000000\n",
        True,
        True,
    )


def test_nothing_outlives_a_command_that_exits(chat, tmp_path):
    assert outcome(chat, begin(chat, sys.executable, "-c", DAEMONIZE, tmp_path / "pid", 0))[0] == 0
    assert is_gone(tmp_path / "pid")


def test_nothing_outlives_an_aborted_call(chat, tmp_path):
    begin(chat, sys.executable, "-c", DAEMONIZE, tmp_path / "pid", 600)
    eventually((tmp_path / "pid").exists)
    chat.abort()
    eventually(lambda: is_gone(tmp_path / "pid"))
