"""A test's side of the scripted ACP agent."""

import json
import os
import sys
from pathlib import Path

import psutil

from tests.support import ROOT
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Sidecar
from turnkeeper.agents.acp import adapt


def script(*steps):
    return json.dumps(steps)


def run(chat, draft):
    return chat.wait(chat.submit(draft).id, PATIENCE)


def entries(chat):
    """The agent's side of the transcript."""
    return [(entry.role, entry.text) for entry in chat.transcript() if entry.role != "user"]


def open_request(chat):
    return eventually(lambda: chat.snapshot().requests, "a request")[0]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def adapted(command, *, sidecar=False, **options):
    if not sidecar:
        return adapt(command, **options)
    env = {"ADAPT": json.dumps({"command": command, **options}, default=os.fspath)}
    return Sidecar("tests.host.agents.acp.in_sidecar:agent", env=env, cwd=ROOT)


class Driver:
    def __init__(self, folder):
        self.folder = folder
        self.project = folder / "project"
        self.project.mkdir(parents=True)

    def command(self, *features):
        return [sys.executable, str(Path(__file__).with_name("scripted_agent.py")), str(self.folder), *features]

    def agent(self, *features, **options):
        return adapted(self.command(*features), cwd=self.project, **options)

    def log(self, event):
        path = self.folder / "log"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [record for record in map(json.loads, lines) if record["event"] == event]

    def awaited(self, event, count=1):
        eventually(lambda: len(self.log(event)) >= count, f"the agent's {event} number {count}")
        return self.log(event)[count - 1]

    def prompts(self):
        return [prompt["texts"] for prompt in self.log("prompt")]

    def give(self, name, value):
        (self.folder / name).write_text(json.dumps(value))

    def hold(self, *names):
        for name in names:
            (self.folder / f"hold-{name}").touch()

    def reached(self, name):
        eventually(lambda: any(gate["name"] == name for gate in self.log("gate")), f"the gate {name}")

    def open(self, name):
        (self.folder / f"hold-{name}").unlink()
