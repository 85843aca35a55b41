"""One SIGKILL catches a session at each point of a turn. Each has steering and a queued message waiting."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import Gate, Reply, ToolCall
from tests.support.puppet import ROOT
from tests.support.pydantic_agents import assistant
from tests.support.talk import open_request, steer
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits, Message, Sidecar, Snapshot
from turnkeeper.agents.pydantic_ai import adapt

CUTS = ("before take", "before response", "in response", "after response", "in tool", "in approval")


class RemoteSession:
    """A session of the host in `victim`."""

    def __init__(self, process, id):
        self.id = id
        self._process = process

    def submit(self, text, **options):
        return Message.from_dict(self._call("submit", text, **options))

    def message(self, id):
        return Message.from_dict(self._call("message", id))

    def snapshot(self):
        return Snapshot.from_dict(self._call("snapshot"))

    def _call(self, method, *args, **options):
        print(json.dumps([self.id, method, args, options]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@pytest.fixture
def take_gate(monkeypatch, tmp_path):
    monkeypatch.setenv("TAKE_GATE", str(tmp_path / "take"))
    return tmp_path / "take"


def bring_to_cut(chat, model, folder):
    cut, gate, file = chat.id, Gate(), str(folder / "file")
    replies = {
        "before response": Reply("Never sent.", before=gate),
        "in response": Reply("Half sent.", during=gate),
        "after response": Reply("All sent.", [ToolCall("add", {"a": 1, "b": 2})], after=gate),
        "in tool": Reply(calls=[ToolCall("await_file", {"path": file})]),
        "in approval": Reply(calls=[ToolCall("touch", {"path": file})]),
    }
    if cut in replies:
        model.script(replies[cut])
    chat.submit(f"{cut}: first", id="first")
    if cut == "in tool":
        eventually(Path(f"{file}.awaited").exists)
    elif cut == "in approval":
        open_request(chat)
    elif cut != "before take":
        gate.wait()
    steer(chat, f"{cut}: steering")
    chat.submit(f"{cut}: queued", id="queued")


def check_recovery(host, model):
    for cut in CUTS:
        chat = host.session(cut)
        first, steering, queued = (f"{cut}: {text}" for text in ("first", "steering", "queued"))
        if cut == "in approval":
            chat.answer(open_request(chat).id, False)
        assert chat.wait("queued", PATIENCE).reply == f"echo: {queued}"
        sent = [request.user_texts for request in model.requests if first in request.user_texts]
        expected = [[first], [first, steering], [first, steering, queued]]
        assert sent == (expected[1:] if cut == "before take" else expected)
        goes_on = cut in ("before take", "in approval")
        assert chat.wait("first", PATIENCE).turn.status == ("completed" if goes_on else "interrupted")
    assert model.problems == []


def test_a_killed_sidecar_repeats_no_input_and_leaves_valid_histories(model, open_host, take_gate, tmp_path):
    host = open_host(Sidecar("tests.host.agents.pydantic_ai.victim:agent", cwd=ROOT, heartbeat_timeout=None))
    for cut in CUTS:
        bring_to_cut(host.session(cut), model, tmp_path)
    os.kill(host.status().children["sidecar"].pid, signal.SIGKILL)
    take_gate.touch()
    check_recovery(host, model)
    assert not (tmp_path / "file").exists()


def test_a_killed_host_repeats_no_input_and_leaves_valid_histories(model, open_host, store, take_gate, tmp_path):
    command = [sys.executable, "-m", "tests.host.agents.pydantic_ai.victim", store]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as victim:
        try:
            for cut in CUTS:
                bring_to_cut(RemoteSession(victim, cut), model, tmp_path)
        finally:
            victim.kill()
    check_recovery(open_host(adapt(assistant()), auto_resume=True, limits=Limits(lock_timeout=PATIENCE)), model)
    assert not (tmp_path / "file").exists()
