"""Bad input gets a typed error that names the cause, and changes nothing."""

import enum
import functools
from collections import OrderedDict

import pytest

from tests.support.helpers import PATIENCE, lines, reply, submit, texts
from turnkeeper import (
    AsyncHost,
    Attachment,
    Draft,
    Host,
    InvalidArgument,
    Limits,
    Principal,
    RestartPolicy,
    RetryLater,
    TooLarge,
)


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"deeper": value}
    return value


def circular():
    value = []
    value.append(value)
    return {"loop": value}


def exponential():
    value = ["x"]
    for _ in range(60):
        value = [value, value]
    return {"bomb": value}


BAD_DRAFTS = {
    "none": (None, InvalidArgument, "NoneType"),
    "bytes": (b"text", InvalidArgument, "bytes"),
    "dict": ({"text": "hi"}, InvalidArgument, "dict"),
    "empty": ("", InvalidArgument, "empty"),
    "blank": (" \n\t", InvalidArgument, "empty"),
    "empty draft": (Draft(metadata={"k": 1}), InvalidArgument, "empty"),
    "number as text": (Draft(5), InvalidArgument, "int"),
    "oversized": ("x" * 1001, TooLarge, "draft_bytes"),
    "oversized in bytes": ("é" * 501, TooLarge, "draft_bytes"),
    "oversized attachment": (Draft("x", [Attachment("data:," + "x" * 1000)]), TooLarge, "draft_bytes"),
    "oversized metadata": (Draft("x", metadata={"k": "x" * 1000}), TooLarge, "draft_bytes"),
    "surrogate": ("a\ud800", InvalidArgument, "surrogate"),
    "surrogate in a name": (Draft("x", [Attachment("a:1", "\udfff")]), InvalidArgument, "surrogate"),
    "surrogate in a key": (Draft("x", metadata={"\ud800": 1}), InvalidArgument, "surrogate"),
    "str as attachment": (Draft("x", ["file:///a"]), InvalidArgument, "Attachment"),
    "no attachments": (Draft("x", None), InvalidArgument, "attachments"),
    "empty uri": (Draft("x", [Attachment("")]), InvalidArgument, "uri"),
    "deep": (Draft("x", metadata=nested(100_000)), TooLarge, "nested"),
    "circular": (Draft("x", metadata=circular()), TooLarge, "itself"),
    "exponential": (Draft("x", metadata=exponential()), TooLarge, "draft_bytes"),
    "nan": (Draft("x", metadata={"k": float("nan")}), InvalidArgument, "NaN"),
    "huge number": (Draft("x", metadata={"k": 10**5000}), InvalidArgument, "huge"),
    "set": (Draft("x", metadata={"k": {1}}), InvalidArgument, "set"),
    "number as key": (Draft("x", metadata={1: 2}), InvalidArgument, "key"),
}
BAD_CALLS = {
    "when_busy": lambda chat: chat.submit("x", when_busy="later"),
    "direction": lambda chat: chat.move("B", 1),
    "revision": lambda chat: chat.edit("B", "x", revision="0"),
    "queue": lambda chat: chat.abort(queue=["clear"]),
    "turn_id": lambda chat: chat.abort(turn_id=1),
    "timeout": lambda chat: chat.wait("B", float("nan")),
    "limit": lambda chat: chat.transcript(limit=0),
    "before": lambda chat: chat.transcript(before=3),
    "after": lambda chat: chat.events(after=3),
    "heartbeat": lambda chat: chat.events(heartbeat=0),
    "permission": lambda chat: chat.configure(permission="root"),
}


@pytest.fixture
def small(open_host, agent, gate):
    """A host with small limits, whose session has A running and B queued. No test may change that."""
    host = open_host(agent, limits=Limits(draft_bytes=1000))
    chat = host.session("chat")
    submit(chat, "AB")
    gate.reached(PATIENCE)
    before = chat.snapshot()
    yield host
    assert chat.snapshot() == before
    assert [info.id for info in host.sessions()] == ["chat"]
    gate.open()
    assert reply(chat, "A") == "echo: A"


@pytest.mark.parametrize("name", BAD_DRAFTS)
def test_a_bad_draft(small, name):
    draft, error, cause = BAD_DRAFTS[name]
    chat = small.session("chat")
    for call in (chat.submit, small.session("new").submit, functools.partial(chat.edit, "B")):
        with pytest.raises(error, match=cause):
            call(draft)


@pytest.mark.parametrize("argument", BAD_CALLS)
def test_a_bad_argument_is_named(small, argument):
    with pytest.raises(InvalidArgument, match=argument):
        BAD_CALLS[argument](small.session("chat"))


@pytest.mark.parametrize("id", [7, b"B", ["B"], "", "a\0", "a\n", "\ud800", "x" * 257], ids=lambda id: ascii(id)[:9])
def test_a_bad_id(small, id):
    chat = small.session("chat")
    calls = [small.session, chat.send_now, chat.cancel, chat.message, chat.wait, chat.retry, chat.trace]
    calls += [lambda id: chat.submit("x", id=id), lambda id: chat.edit(id, "x"), lambda id: chat.move(id, "up")]
    for call in calls:
        with pytest.raises(InvalidArgument, match="id"):
            call(id)


@pytest.mark.parametrize(
    "principal",
    [None, "alice", Principal(""), Principal("x", "admin"), Principal("x", paired="no"), Principal("x", ceiling=None)],
    ids=repr,
)
def test_a_bad_principal_is_never_taken_for_the_owner(small, principal):
    with pytest.raises(InvalidArgument, match="principal"):
        small.session("chat", principal)


def test_a_draft_of_exactly_the_default_limit_is_accepted(idle):
    idle.pause()
    text = "x" * Limits().draft_bytes
    with pytest.raises(TooLarge):
        idle.submit(text + "x")
    assert idle.message(idle.submit(text).id).text == text


class Markup(str):
    """As markupsafe, tomlkit and many chat libraries return."""


class Colour(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize("kind", [Markup, Colour])
@pytest.mark.parametrize(
    "call",
    [
        lambda host, s: host.session(s).submit(s, id=s),
        lambda host, s: host.session("chat").submit(Draft(s)),
        lambda host, s: host.session("chat").submit(Draft("red", [Attachment(s, s, s)])),
        lambda host, s: host.session("chat").submit(Draft("red", metadata=OrderedDict({s: 1}))),
        lambda host, s: host.session("chat", Principal(s)).submit("red"),
    ],
    ids=["str", "text", "attachment", "key", "principal"],
)
def test_a_subclass_of_str_is_text(open_host, agent, call, kind):
    host = open_host(agent)
    message = call(host, kind("red"))
    assert reply(host.session(message.session_id), message.id) == "echo: red"


def test_an_agent_may_record_a_subclass_of_str(idle, agent):
    agent.on("A", lambda turn: turn.record("tool_result", Markup("x"), data={Markup("k"): 1}, call_id=Markup("1")))
    assert reply(idle, idle.submit("A").id) == "echo: A"
    assert texts(idle.transcript()) == ["A", "x", "echo: A"]


def test_a_mistake_of_an_agent_is_raised_where_it_is_made(open_host, puppet):
    chat = open_host(limits=Limits(entry_bytes=1000)).session("chat")
    a, turn = puppet.held(chat)
    for error, cause, call in (
        (InvalidArgument, "NoneType", lambda: turn.emit(None)),
        (InvalidArgument, "surrogate", lambda: turn.emit("\ud800")),
        (TooLarge, "entry_bytes", lambda: turn.emit("x" * 1001)),
        (InvalidArgument, "role", lambda: turn.record("user", "forged")),
        (InvalidArgument, "compact", lambda: turn.record("summary", "forget it all")),
        (InvalidArgument, "bytes", lambda: turn.record("assistant", "x", data=b"x")),
        (InvalidArgument, "call_id", lambda: turn.record("tool_call", "x", call_id=1)),
        (TooLarge, "nested", lambda: turn.record("assistant", "x", data=nested(70))),
        (TooLarge, "entry_bytes", lambda: turn.record("assistant", "x" * 1001)),
    ):
        with pytest.raises(error, match=cause):
            call()
    turn.finish("fine")
    assert reply(chat, a.id) == "fine"
    assert lines(chat) == [("user", "A"), ("assistant", "fine")]


async def echo(turn):
    await turn.take()


async def no_argument():
    pass


async def generator(turn):
    yield


@pytest.mark.parametrize("kind", [Host, AsyncHost])
@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("async def", {"agent": lambda turn: None}),
        ("async def", {"agent": generator}),
        ("async def", {"agent": "module:function"}),
        ("async def", {"agent": None}),
        ("one argument", {"agent": no_argument}),
        ("on_result", {"on_result": print}),
        ("limits", {"limits": {"queue": 3}}),
        ("restart", {"restart": True}),
        ("auto_resume", {"auto_resume": "no"}),
        ("store", {"store": None}),
        ("store", {"store": ""}),
        ("store", {"store": b"agent.db"}),
        ("mysql", {"store": "mysql://localhost/agent"}),
    ],
)
def test_a_bad_host_argument_creates_no_file(tmp_path, kind, cause, options):
    with pytest.raises(InvalidArgument, match=cause):
        kind(**{"store": tmp_path / "agent.db", "agent": echo, **options})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Limits, "queue", 0),
        (Limits, "queue", True),
        (Limits, "running_turns", 0),
        (Limits, "draft_bytes", 1.5),
        (Limits, "call_timeout", 0),
        (Limits, "grace", float("inf")),
        (RestartPolicy, "max_restarts", -1),
        (RestartPolicy, "window", "120"),
        (RetryLater, "after", -1),
        (RetryLater, "after", "30"),
    ],
)
def test_a_bad_number_is_refused_when_it_is_given(kind, name, value):
    with pytest.raises(InvalidArgument, match=name):
        kind(**{name: value})


def test_a_bad_grace_does_not_close_the_host(small):
    with pytest.raises(InvalidArgument, match="grace"):
        small.close(-1)
