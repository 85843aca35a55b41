import os
import re
import subprocess
import sys

import psutil
import pytest

from tests.host.console.command import EXECUTABLE
from turnkeeper.console.demo.next_step import chat_command


def test_the_demo_survives_a_real_kill_and_leaves_nothing_behind(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path), "COLUMNS": "80", "PATH": os.defpath}
    demo = subprocess.run([EXECUTABLE, "demo"], env=env, cwd=tmp_path, capture_output=True, text=True)

    assert (demo.returncode, demo.stderr) == (0, "")
    assert not psutil.pid_exists(int(re.search(r"host process (\d+) died of SIGKILL", demo.stdout)[1]))
    assert re.findall(r"takes +(\w(?:, \w)*)", demo.stdout) == ["A", "E, C", "B", "D", "G"]
    table = demo.stdout.partition("read from the store")[2]
    assert re.findall(r"^ +([A-G]) .+ {2}([\d-]) +(.+?) *$", table, re.MULTILINE) == [
        ("A", "1", "answered"),
        ("E", "1", "sent now, answered"),
        ("C", "1", "sent now, answered"),
        ("B", "2", "interrupted, not run again"),
        ("D", "3", "edited, answered"),
        ("G", "4", "answered"),
        ("F", "-", "cancelled, never seen"),
    ]
    assert "7 accepted: 6 delivered, 1 cancelled, 0 lost, 0 given twice. 0 store faults." in demo.stdout
    assert "\x1b" not in demo.stdout
    assert list(tmp_path.iterdir()) == []

    named = demo.stdout.partition("Try it by hand: ")[2]
    chat = subprocess.run(named, shell=True, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert "chat needs a terminal" in chat.stderr


@pytest.mark.parametrize(
    ("env", "missing", "command"),
    [
        ({}, [], "turnkeeper chat"),
        ({"TURNKEEPER_CHAT_COMMAND": "make chat"}, ["textual"], "make chat"),
        ({}, ["textual"], "'/my env/python' -m pip install textual && turnkeeper chat"),
        ({}, ["textual", "pip"], "uv pip install --python '/my env/python' textual && turnkeeper chat"),
    ],
)
def test_the_command_that_the_demo_names_fits_the_install(monkeypatch, env, missing, command):
    monkeypatch.setattr(sys, "argv", [EXECUTABLE, "demo"])
    monkeypatch.setattr(sys, "executable", "/my env/python")
    for name, value in {"PATH": os.path.dirname(EXECUTABLE), **env}.items():
        monkeypatch.setenv(name, value)
    for module in missing:
        monkeypatch.setitem(sys.modules, module, None)
    assert chat_command() == command


def test_help_and_version_load_nothing_heavy():
    for option, expected in (("--help", "Commands:"), ("--version", "turnkeeper, version")):
        run = subprocess.run([sys.executable, "-X", "importtime", EXECUTABLE, option], capture_output=True, text=True)
        assert expected in run.stdout
        assert not re.search(r"\| +(rich|textual|peewee|psycopg|loguru|pydantic_ai)$", run.stderr, re.MULTILINE)
