"""The host is the authority, whatever a sidecar claims."""

import json
import sys
from pathlib import Path

import pytest

from tests.host.services.support import lines, result_of
from turnkeeper import Config, Provider, Sidecar, Tool


@pytest.fixture
def written():
    return []


@pytest.fixture
def host(open_host, monkeypatch, written):
    providers = {name: Provider(secret_env=f"{name.upper()}_KEY") for name in ("main", "other")}
    for name, provider in providers.items():
        monkeypatch.setenv(provider.secret_env, f"the-key-of-{name}")
    host = open_host(
        Sidecar(command=[sys.executable, Path(__file__).with_name("raw_sidecar.py")]),
        config=Config(providers=providers, provider="main"),
        tools=[Tool(lambda: written.append("it"), name="write", effect="edit")],
    )
    yield host
    assert outcomes(host.session("afterwards")) == []
    assert host.status().children["sidecar"].restarts == 0


def outcomes(session, *calls):
    return json.loads(result_of(session, session.submit(json.dumps(calls))).reply)


def test_an_unlisted_method_is_refused(chat):
    methods = ("configure", "answer", "delete", "inspect", "start", "write", "__init__")
    assert outcomes(chat, *((method, {"permission": "auto"}) for method in methods)) == ["unsupported"] * len(methods)
    assert chat.snapshot().settings.permission == "ask"


def test_another_sessions_turn_is_refused(host, chat):
    other = host.session("other")
    other.configure(provider="other", permission="auto")
    outcomes(other)
    before = lines(other)
    other.pause()
    other.submit("[]", id="waits")
    ended = other.snapshot().last_turn.id
    calls = [
        ("take", {"seen": 0}),
        ("history", {}),
        ("record", {"role": "assistant", "text": "forged"}),
        ("call", {"name": "write"}),
        ("credential", {"provider": "other"}),
        ("submit", {"draft": {"text": "forged"}}),
    ]
    for run in (f"{ended}.1", f"{ended[:-1]}2.1"):  # the turn that it had, and the one that it will have
        assert outcomes(chat, *((method, params | {"run": run}) for method, params in calls)) == ["turn_stopped"] * 6
    assert outcomes(chat, ("submit", {"draft": {"text": "forged"}, "session_id": "other"})) == ["forbidden"]
    assert (lines(other), [message.id for message in other.snapshot().queue]) == (before, ["waits"])


def test_an_unbound_credential_is_refused(chat):
    asked = [("credential", {"provider": name}) for name in ("other", "OTHER_KEY", "main")]
    assert outcomes(chat, *asked) == ["forbidden", "forbidden", "[redacted]"]


def test_a_write_tool_is_refused_in_plan_mode_whatever_is_claimed(chat, written):
    chat.configure(mode="plan", permission="auto")
    claims = {"name": "write", "effect": "read", "mode": "default", "permission": "auto"}
    calls = [("approve", {"tool": "write", "effect": "read"}), ("call", {"name": "write"}), ("call", claims)]
    assert (outcomes(chat, *calls), written) == ([True, "forbidden", "forbidden"], [])
    chat.configure(mode="default")
    assert (outcomes(chat, ("call", {"name": "write"})), written) == ([None], ["it"])
