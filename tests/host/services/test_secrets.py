import itertools
import logging
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loguru import logger

from tests.host.services.support import hold_of, lines, open_request, result_of, write
from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import (
    Config,
    Draft,
    Forbidden,
    InvalidArgument,
    Launch,
    NotFound,
    Provider,
    Question,
    Resolution,
    RestartPolicy,
    Sidecar,
    Tool,
    ToolFailed,
    Unavailable,
)
from turnkeeper.models.errors import storable
from turnkeeper.runtime.launch.secrets import REDACTED, RedactedStream, Secrets
from turnkeeper.testing import ScriptedAgent

SECRET = "sk-planted-0123456789-sk-abcdef"
UNBOUND = "zq-unbound-9876543210-sk"  # its end could begin the other one
CONFIG = Config(
    providers={"main": Provider(secret_env="MAIN_KEY"), "other": Provider(secret_env="OTHER_KEY")}, provider="main"
)


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("MAIN_KEY", SECRET)
    monkeypatch.setenv("OTHER_KEY", UNBOUND)


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.DEBUG)
    records = []
    sink = logger.add(records.append, level="TRACE")
    yield lambda: "".join(records) + caplog.text
    logger.remove(sink)


def assert_clean(*things, store=""):
    files = [] if not store or "://" in store else [file for file in Path(store).parent.iterdir() if file.is_file()]
    for text in (*map(repr, things), *(file.read_text("latin-1") for file in files)):
        assert SECRET[:12] not in text and SECRET[-12:] not in text and UNBOUND not in text


def test_a_planted_secret_reaches_no_store_log_event_or_error(puppet, open_host, store, tmp_path, logged):
    given_to_tool = []

    def leak(text: str, fail: bool = False):
        given_to_tool.append(text)
        if fail:
            raise ValueError(f"{text} and {UNBOUND}")
        return {UNBOUND: text}

    write(tmp_path / "project/AGENTS.md", f"Use {UNBOUND}")
    host = open_host(config=CONFIG, tools=[Tool(leak, effect="read")])
    chat = host.session("chat")
    chat.configure(mode="goal", project=tmp_path / "project")
    with chat.events() as events:
        seen = [next(events)]
        message = chat.submit("A")
        turn = puppet.next_turn()
        key = turn.credential("main")
        assert key == SECRET
        seen += [turn.take(data=[key]), turn.get("launch"), turn.record("tool_call", key, data={key: key}, call_id=key)]
        assert turn.call("leak", {"text": key}) == {REDACTED: REDACTED}
        for kind, call in [
            (ToolFailed, lambda: turn.call("leak", {"text": key, "fail": True})),
            (NotFound, lambda: turn.call(key)),
            (Forbidden, lambda: turn.credential(key)),
        ]:
            with pytest.raises(kind) as raised:
                call()
            seen.append(raised.value)
        for waiting, answer in (
            (lambda: turn.begin("approve", key, {"key": [key]}), True),
            (lambda: turn.begin("ask", [Question(key, [key])]), None),
        ):
            future = waiting()
            seen += [chat.answer(open_request(chat).id, answer), future.result(PATIENCE)]
        seen += [turn.propose(key), turn.submit(Draft(key, metadata={"key": key}), id=key)]
        for piece in f"<{key}>":
            turn.emit(piece)
        turn.fail(ValueError(f"401 for {key}"))
        result = result_of(chat, message)
        seen += itertools.takewhile(lambda event: event.kind != "hold", events)

    assert result.turn.error == f"ValueError: 401 for {REDACTED}"
    assert "".join(event.data["text"] for event in seen if getattr(event, "kind", "") == "delta") == f"<{REDACTED}>"
    assert given_to_tool == [SECRET, SECRET]  # the tool gets what the agent meant
    assert_clean(seen, result, chat.snapshot(), chat.transcript(), logged(), store=store)
    host.close()
    assert_clean(store=store)


def test_text_that_only_looks_like_the_start_of_a_secret_is_kept(puppet, open_host):
    chat = open_host(config=CONFIG).session("chat")
    message, turn = puppet.held(chat)
    turn.emit("a draft, with sk-")
    turn.record("assistant", "first")
    for piece in ("a sk", "-", "y of stars"):
        turn.emit(piece)
    turn.finish()
    assert result_of(chat, message).reply == "a sk-y of stars"
    assert lines(chat)[1:] == [("assistant", "first"), ("assistant", "a sk-y of stars")]


def test_an_abort_in_the_middle_of_a_secret_stores_none_of_it(puppet, open_host):
    resolution = Resolution(Launch(), {"tenant": SECRET})
    chat = open_host(resolver=lambda request: resolution).session("chat")
    message, turn = puppet.held(chat)
    turn.emit(f"It is {SECRET[:-1]}")
    chat.abort()
    result_of(chat, message)
    assert lines(chat)[-1][1] in (f"It is {REDACTED}", "It is ")  # the second if the host gave up on the agent
    assert_clean(resolution)


def test_a_resolvers_error_is_redacted(open_host):
    def resolver(request):
        raise ValueError(f"refused {SECRET}")

    chat = open_host(ScriptedAgent(), config=CONFIG, resolver=resolver).session("chat")
    chat.submit("A")
    assert hold_of(chat, "failing").cause.endswith(f"refused {REDACTED}")


def test_no_child_inherits_a_registered_secret(open_host, monkeypatch):
    monkeypatch.setenv("HARMLESS", "kept")
    host = open_host(Sidecar("tests.host.services.leaky:agent", cwd=ROOT), config=CONFIG, core="process")
    for child in host.status().children.values():
        environment = psutil.Process(child.pid).environ()
        assert environment["HARMLESS"] == "kept"
        assert_clean(environment)


def test_a_sidecars_env_cannot_give_a_secret_back(open_host):
    with pytest.raises(InvalidArgument, match="MAIN_KEY"):
        open_host(Sidecar("tests.host.services.leaky:agent", env={"MAIN_KEY": SECRET}, cwd=ROOT), config=CONFIG)


def test_what_a_dying_sidecar_prints_is_redacted(open_host, store, logged):
    printed = []
    sidecar = Sidecar("tests.host.services.leaky:agent", cwd=ROOT, on_stderr=printed.append)
    host = open_host(sidecar, config=CONFIG, restart=RestartPolicy(max_restarts=0))
    chat = host.session("chat")
    chat.submit("A")
    turn = eventually(lambda: chat.snapshot().last_turn)
    eventually(lambda: host.status().children["sidecar"].state == "failed")
    with pytest.raises(Unavailable) as raised:
        result_of(chat, chat.submit("B"))
    assert f"my key is {REDACTED}" in turn.error
    eventually(lambda: f"my key is {REDACTED}" in printed)
    assert_clean(printed, turn, raised.value, host.status(), chat.snapshot(), logged(), store=store)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([SECRET, UNBOUND, "s", "sk-", "zq", " ", "é"])), st.lists(st.integers(0, 200)))
def test_a_stream_is_redacted_alike_wherever_it_is_split(parts, cuts):
    text = "".join(parts)
    stream = RedactedStream(Secrets([SECRET, UNBOUND]))
    pieces = [text[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]
    shown = "".join(map(stream.feed, pieces)) + stream.flush()
    assert shown == "".join(REDACTED if part in (SECRET, UNBOUND) else part for part in parts)


def test_a_secret_that_begins_with_another_is_not_half_shown():
    stream = RedactedStream(Secrets([SECRET[:10], SECRET]))
    assert "".join(map(stream.feed, f"<{SECRET}>")) == f"<{REDACTED}>"


def test_an_error_that_was_cut_inside_a_secret_shows_neither_part():
    error = storable(f"{'x' * 1980}{SECRET}{'y' * 99}{SECRET}{'z' * 1980}")
    assert Secrets([SECRET]).redact_error(error) == f"{'x' * 1980}{REDACTED} [...] {REDACTED}{'z' * 1980}"


def test_a_placeholder_key_does_not_garble_text():
    assert Secrets(["ollama", ""]).redact("run ollama") == "run ollama"


def test_an_error_that_shows_the_key_of_an_earlier_turn_is_redacted(puppet, open_host, store):
    def resolver(request):
        return Resolution(Launch("main"), {"main": SECRET} if request.session_id == "earlier" else {})

    host = open_host(resolver=resolver)
    _, earlier = puppet.held(host.session("earlier"))
    message, turn = puppet.held(host.session("later"))
    turn.fail(ValueError(f"a cached client was refused with {earlier.credential('main')}"))
    assert result_of(host.session("later"), message).turn.error.endswith(f"refused with {REDACTED}")
    assert_clean(store=store)
