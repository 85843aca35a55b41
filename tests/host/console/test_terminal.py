"""`turnkeeper chat` as a process: in a real terminal, and refusing to start."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.host.console.command import EXECUTABLE, turnkeeper
from tests.support.model_server import ModelServer
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Host, Inspector
from turnkeeper.testing import ScriptedAgent

ACP_AGENT = Path(__file__).parents[1] / "agents" / "acp" / "scripted_agent.py"
AGENT = """
import asyncio, logging, os, subprocess
from loguru import logger

async def agent(turn):
    for message in await turn.take():
        print("noise from print", flush=True)
        os.write(2, b"\\x1b[2Jnoise from a descriptor\\n")
        logging.warning("noise from logging")
        logger.warning("noise from loguru")
        subprocess.run("echo noise from a child; echo noise >&2", shell=True)
        turn.emit(f"echo: {message.text}")
        if message.text == "busy":
            await asyncio.Event().wait()
        if message.text == "die":
            os._exit(3)
"""
PLACES = pytest.mark.parametrize("place", [[], ["--sidecar"]], ids=["in_process", "sidecar"])


class Terminal:
    """A tmux on a socket of its own."""

    def __init__(self, socket, folder):
        self._socket, self._folder = socket, folder
        self._count = 0

    def tmux(self, *args):
        command = ["tmux", "-u", "-S", self._socket, "-f", os.devnull, *args]
        return subprocess.check_output(command, encoding="utf-8")

    def chat(self, *args, env=None, size=(80, 24), until="core ok"):
        """Start the console, and return the pid of its shell."""
        self._count += 1
        self._name = f"chat{self._count}"
        command = ["env", *(f"{name}={value}" for name, value in (env or {}).items()), EXECUTABLE, "chat", *args]
        window = ["-s", self._name, "-x", str(size[0]), "-y", str(size[1]), "-c", self._folder]
        shell = ["sh", "-c", '"$@"; echo "exit code $?."; read line', "sh"]
        pid = int(self.tmux("new-session", "-d", "-P", "-F", "#{pane_pid}", *window, *shell, *command))
        self.shows(until)
        return pid

    @property
    def text(self):
        return self.tmux("capture-pane", "-p", "-t", self._name)

    def shows(self, *texts):
        try:
            eventually(lambda: all(map(self.text.__contains__, texts)), every=0.05)  # each look starts a process
        except AssertionError:
            pytest.fail(f"{texts} not in\n{self.text}")

    def press(self, *keys):
        self.tmux("send-keys", "-t", self._name, *keys)

    def close(self):
        if self._count:
            self.tmux("kill-server")


@pytest.fixture
def terminal(tmp_path):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    (tmp_path / "mine.py").write_text(AGENT)
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        terminal = Terminal(os.path.join(folder, "tmux"), tmp_path)
        yield terminal
        terminal.close()


def test_queued_rows_survive_kill_9_are_held_and_resume(terminal, tmp_path):
    pid = psutil.Process(terminal.chat("--agent", "mine:agent")).children()[0].pid
    terminal.press("busy", "Enter", "one", "Enter", "two", "Enter")
    terminal.shows("echo: busy", "Queue: 2")
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not psutil.pid_exists(pid))

    terminal.chat("--agent", "mine:agent")
    terminal.shows("The last turn was interrupted", "Held: The queue outlived a restart.", "│ one ", "│ two ")
    terminal.press("C-r")
    terminal.shows("echo: one", "echo: two", "idle")
    terminal.press("half a thought", "C-q")
    terminal.shows("Not sent:\nhalf a thought", "exit code 0.")
    with Inspector(tmp_path / "turnkeeper.db") as inspector:
        assert [entry.text for entry in inspector.transcript("chat") if entry.message] == ["busy", "one", "two"]


@PLACES
def test_what_an_agent_prints_goes_to_the_log_and_not_to_the_screen(terminal, tmp_path, place):
    terminal.chat("--agent", "mine:agent", "--log", "chat.log", *place)
    (tmp_path / "drawn").touch()
    terminal.tmux("pipe-pane", f"cat > {shlex.quote(str(tmp_path / 'drawn'))}")
    terminal.press("hello", "Enter")
    terminal.shows("echo: hello")
    for source in ("print", "a descriptor", "logging", "loguru", "a child"):
        eventually(lambda source=source: f"noise from {source}" in (tmp_path / "chat.log").read_text(), source)
    eventually(lambda: b"echo" in (tmp_path / "drawn").read_bytes())
    assert b"noise" not in (tmp_path / "drawn").read_bytes()


def test_every_typed_character_is_stored(terminal, tmp_path):
    text = "a\u200cb\u200dc\u00a0d\u3000e\u202ff\u200fg\u00adh\ue000i\U000e0067j\U0001fae8k"
    terminal.chat("--agent", "mine:agent")
    terminal.press("-l", text)
    terminal.press("Enter")
    terminal.shows("echo: a", "idle")
    with Inspector(tmp_path / "turnkeeper.db") as inspector:
        assert inspector.transcript("chat")[0].text == text


def test_the_screen_follows_the_terminal_and_not_an_inherited_size(terminal):
    terminal.chat(size=(40, 14), env={"COLUMNS": 80, "LINES": 24})
    terminal.press("hello")
    terminal.shows("\n while the agent works.", f"│ {'hello':37}│")
    terminal.tmux("resize-window", "-x", "30", "-y", "8")
    terminal.shows(f"│ {'hello':27}│")


def test_quitting_prints_the_draft_of_each_session(terminal):
    terminal.chat()
    terminal.press("first", "C-o", "other", "Enter", "second", "C-q")
    terminal.shows("Not sent in chat:\nfirst\nNot sent:\nsecond", "exit code 0.")


def test_an_attached_chat_follows_hosts_as_they_come_and_go(terminal, tmp_path):
    store, agent = tmp_path / "turnkeeper.db", ScriptedAgent()
    gate = agent.hold("slow")
    with Host(store, agent):
        terminal.chat("--attach")
        terminal.press("one", "Enter")
        terminal.shows("echo: one")
    terminal.shows("No host has the store open")
    terminal.press("two", "Enter")
    terminal.shows("Held:", "two")
    with Host(store, agent, auto_resume=True) as host:
        terminal.shows("echo: one", "echo: two", "core ok")
        terminal.press("slow", "Enter")
        gate.reached(PATIENCE)
        terminal.press("C-q")
        terminal.shows("exit code 0.")
        assert host.session("chat").snapshot().turn.status == "running"
        gate.open()


def test_a_store_that_is_in_use_is_refused(terminal, tmp_path):
    with Host(tmp_path / "turnkeeper.db", ScriptedAgent()):
        terminal.chat(until="exit code 1.")
    terminal.shows("another host", "--attach")


@pytest.mark.parametrize("session", ["", "a\tb", "x" * 1000], ids=["empty", "control", "long"])
def test_a_bad_session_id_is_refused_before_any_file_is_made(terminal, tmp_path, session):
    terminal.chat("new.db", "--log", "chat.log", "--session", session, until="exit code 1.")
    terminal.shows("Error: --session must")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


def test_an_agent_that_has_not_run_yet_is_starting(terminal):
    never_answers = shlex.join([sys.executable, "-c", "import sys; sys.stdin.read()"])
    terminal.chat("--acp", never_answers)
    terminal.press("hello", "Enter")
    terminal.shows("ACP agent starting")
    terminal.press("C-q")
    terminal.shows("exit code 0.")


def test_a_sidecar_that_dies_takes_only_its_turn_along(terminal):
    terminal.chat("--agent", "mine:agent", "--sidecar")
    terminal.press("die", "Enter")
    terminal.shows("The last turn was interrupted", "sidecar ok (1 restart)")
    terminal.press("again", "Enter")
    terminal.shows("echo: again")


def test_the_scripted_agent_runs_in_a_sidecar(terminal):
    terminal.chat("--sidecar")
    terminal.press("question", "Enter")
    terminal.shows("Which store should we use?", "sidecar ok")


@PLACES
def test_a_model_sees_referenced_files_under_the_working_directory(terminal, tmp_path, tmp_path_factory, place):
    (tmp_path / "notes.md").write_text("what the notes say")
    (outside := tmp_path_factory.mktemp("outside") / "private.md").write_text("kept back")
    (tmp_path / "link.md").symlink_to(outside)
    with ModelServer() as model:
        terminal.chat("--model", "openai-chat:scripted", *place, env=model.env)
        terminal.press("read @notes.md @link.md", "Enter")
        terminal.shows("echo: read", "idle")
        (sent,) = model.requests[0].user_texts
    assert "what the notes say" in sent and "kept back" not in sent


@PLACES
def test_an_acp_agent_answers(terminal, tmp_path, place):
    terminal.chat("--acp", shlex.join([sys.executable, str(ACP_AGENT), str(tmp_path)]), *place)
    terminal.press("hello", "Enter")
    terminal.shows("echo: hello", "sidecar ok" if place else "ACP agent ok")
    terminal.press("C-q")
    terminal.shows("exit code 0.")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--agent no_such_module:agent", "No module named 'no_such_module'"),
        ("--agent json", "MODULE:FUNCTION"),
        ("--agent json:loads", "async"),
        ("--acp no-such-program", "was not found"),
        ("--model no-such-provider:x --sidecar", "cannot use --model"),
        ("--agent a:b --model c", "only one of"),
        ("--attach --sidecar", "runs no agent"),
        ("", "needs a terminal"),
    ],
)
def test_a_chat_that_cannot_start_says_why_and_creates_no_file(arguments, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    refused = turnkeeper("chat", *arguments.split())
    assert refused.exit_code and complaint in refused.stderr.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []


def test_chat_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "textual", None)
    assert "pip install '.[console]'" in turnkeeper("chat").stderr
