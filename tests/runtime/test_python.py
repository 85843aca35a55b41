"""`Sidecar("module:function")`. The behaviour of the queue through it is tested with the queue."""

import json
import os
import sys
import threading

import pytest

from tests.runtime.common import AWKWARD, QUICK, child, restarted, run, sidecar
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Config, InvalidArgument, Provider, Sidecar
from turnkeeper.models.limits import MIB
from turnkeeper.runtime.sidecar import program_of


def test_nothing_that_an_agent_prints_or_reads_touches_the_stream(open_host):
    lines = []
    chat = open_host(sidecar(on_stderr=lines.append)).session("chat")
    assert run(chat, "chatter").reply == "stdin: ''"
    eventually(lambda: len(lines) == 3)
    assert "forged" in lines[0]
    assert lines[1:] == ["\ufffd raw bytes", "from a subprocess"]


def test_a_banner_and_a_flood_of_stderr_before_the_handshake_do_no_harm(open_host, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys; os.write(1, b'banner\\n\\n42\\nno newline'); sys.stderr.write('e' * 2**20)"
    )
    lines = []
    host = open_host(sidecar(env={"PYTHONPATH": str(tmp_path)}, on_stderr=lines.append))
    assert run(host.session("chat"), "echo hello").reply == "hello"
    host.close()
    assert [line for line in lines if line[0] == "["] == ["[stdout] banner", "[stdout] 42", "[stdout] no newline"]
    assert sum(len(line) for line in lines if line[0] == "e") == MIB


def test_a_failing_or_stuck_on_stderr_holds_up_neither_turns_nor_the_close(open_host):
    release, calls = threading.Event(), []

    def on_stderr(line):
        calls.append(line)
        if len(calls) == 1:
            raise RuntimeError("a bug in the callback")
        release.wait()

    host = open_host(sidecar(on_stderr=on_stderr))
    assert run(host.session("chat"), "chatter").turn.status == "completed"
    eventually(lambda: len(calls) == 2)
    host.close()
    release.set()


def test_the_environment_is_laid_over_the_hosts_and_the_store_is_not_imported(open_host, monkeypatch, tmp_path):
    monkeypatch.setenv("KEPT", "1")
    monkeypatch.setenv("DROPPED", "1")
    host = open_host(sidecar(env={"ADDED": "é", "DROPPED": None}, cwd=tmp_path))
    seen = json.loads(run(host.session("chat"), "environment").reply)
    assert [seen["env"].get(name) for name in ("KEPT", "ADDED", "DROPPED")] == ["1", "é", None]
    assert seen["cwd"] == str(tmp_path)
    assert not {"peewee", "psycopg"} & set(seen["modules"])


def test_hidden_variables_are_left_out_and_cannot_be_given_back(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "secret")
    hidden = frozenset({"MODEL_KEY"})
    assert "MODEL_KEY" not in program_of(sidecar(), hidden).env
    with pytest.raises(InvalidArgument, match=r"MODEL_KEY.*turn\.credential") as raised:
        program_of(sidecar(env=dict(os.environ)), hidden)
    assert "secret" not in str(raised.value)


def test_a_secret_that_an_agent_prints_is_redacted(open_host, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "sk-planted-0123456789")
    config, lines = Config(providers={"main": Provider(secret_env="MODEL_KEY")}, provider="main"), []
    host = open_host(sidecar(on_stderr=lines.append), config=config, restart=QUICK)
    assert run(host.session("chat"), "blurt").turn.error.endswith("key: [redacted]")
    assert lines == ["key: [redacted]"]


def test_an_agent_is_found_in_cwd_and_on_the_hosts_import_path(open_host, tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "greeting.py").write_text("TEXT = 'found'")
    (tmp_path / "local.py").write_text("import greeting\nasync def f(t): await t.take(); t.emit(greeting.TEXT)")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    assert run(open_host(Sidecar("local:f", cwd=tmp_path)).session("chat"), "x").reply == "found"


@pytest.mark.parametrize("core", ["thread", "process"])
def test_large_and_awkward_text_crosses_both_ways(open_host, core):
    chat = open_host(sidecar(), core=core).session("chat")
    for text in (AWKWARD, "é" * (65 * 512), "x" * (10 * MIB)):
        assert run(chat, f"echo {text}").reply == text


def test_legal_data_that_outgrows_a_frame_as_json_still_crosses(open_host):
    host = open_host(sidecar(), core="process")
    chat, text = host.session("chat"), "size " + "\0" * (6 * MIB)
    assert run(chat, text).reply == f"[{len(text)}]"
    assert [status.restarts for status in host.status().children.values()] == [0, 0]


def test_a_death_is_seen_while_a_descendant_holds_the_pipes(open_host):
    host = open_host(sidecar(), restart=QUICK)
    chat = host.session("chat")
    run(chat, "breed")
    chat.pause()
    a, b = chat.submit("die out of cheese"), chat.submit("echo B")
    chat.resume()
    turn = chat.wait(a.id, PATIENCE).turn
    assert turn.status == "interrupted"
    assert "exited with code 3" in turn.error and "out of cheese" in turn.error
    assert chat.wait(b.id, PATIENCE).reply == "B"
    assert "out of cheese" in child(host).error


def test_a_crash_in_native_code_names_the_signal_and_the_place(open_host):
    host = open_host(sidecar(), restart=QUICK)
    run(host.session("chat"), "crash")
    error = restarted(host).error
    assert "SIGSEGV" in error and "in crash" in error


def test_an_agents_aclose_runs_when_the_host_closes(open_host, tmp_path):
    open_host(sidecar("tidy", env={"FAREWELL": str(tmp_path / "farewell")})).close()
    assert (tmp_path / "farewell").read_text() == "closed"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "either"),
        ({"target": "a:b", "command": ["c"]}, "either"),
        ({"target": "agent.py"}, "module:function"),
        ({"target": "app/agent.py:run"}, "module:function"),
        ({"target": print}, "module:function"),
        ({"target": "__main__:agent"}, "cannot import __main__"),
        ({"command": "node agent.js"}, "must be a list"),
        ({"command": []}, "must be a list"),
        ({"command": [sys.executable, 3]}, "must be a str"),
        ({"command": ["a\0b"]}, "NUL"),
        ({"target": "a:b", "env": {"PORT": 80}}, "PORT"),
        ({"target": "a:b", "env": {"A=B": "c"}}, "each name"),
        ({"target": "a:b", "env": ["A"]}, "env"),
        ({"target": "a:b", "cwd": 3}, "cwd"),
        ({"target": "a:b", "on_stderr": []}, "on_stderr"),
        ({"target": "a:b", "diagnose": lambda only_one: None}, "exit_code, stderr_tail"),
        ({"target": "a:b", "memory_limit": 0}, "memory_limit"),
        ({"target": "a:b", "heartbeat_timeout": 0}, "heartbeat_timeout"),
    ],
)
def test_a_wrong_argument_is_named(arguments, complaint):
    with pytest.raises(InvalidArgument, match=complaint):
        Sidecar(**arguments)
