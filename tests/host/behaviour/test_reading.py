"""Transcripts, lists of sessions, and the records that they are made of."""

import json
import pickle
import re
from datetime import timedelta

import pytest

import turnkeeper
from tests.support.helpers import PATIENCE, await_hold, lines, reply, submit, texts
from tests.support.waiting import eventually
from turnkeeper import (
    OWNER,
    Attachment,
    Conflict,
    Draft,
    Hold,
    Limits,
    NotFound,
    OutcomeUnknown,
    Principal,
    RestartPolicy,
    RetryLater,
    Snapshot,
    TurnkeeperError,
)

ERRORS = """InvalidArgument TooLarge NotFound Conflict Busy QueueFull Forbidden Unsupported Unavailable OutcomeUnknown
    StoreLocked StoreError HostClosed TurnStopped"""
FIELDS = {
    "Draft": "text attachments metadata",
    "Attachment": "uri name media_type",
    "Message": "id session_id draft text state reason promoted revision turn_id principal permission",
    "TurnInfo": "id kind status error",
    "Result": "session_id messages turn reply",
    "Entry": "id role text data call_id turn_id partial message",
    "Snapshot": "queue sending turn last_turn hold entries reply requests cursor",
    "Hold": "reason until",
    "Request": "id kind turn_id expires_at state answered_by",
    "Event": "kind cursor data",
    "Principal": "id role paired ceiling",
    "SessionInfo": "id status hold queue_length",
    "ChildStatus": "state pid restarts error",
}
CALLS = {
    "Host": "session sessions status events restart close",
    "Session": """submit send_now move edit cancel stop abort pause resume retry message wait snapshot transcript events
        answer configure compact delete""",
}


@pytest.mark.parametrize("name", FIELDS)
def test_a_record_has_its_documented_fields(name):
    assert set(FIELDS[name].split()) <= set(getattr(turnkeeper, name).__struct_fields__)


@pytest.mark.parametrize("name", CALLS)
def test_the_plain_and_the_async_class_have_the_same_calls(name):
    plain, other = ({each for each in dir(getattr(turnkeeper, n)) if each[0] != "_"} for n in (name, f"Async{name}"))
    assert set(CALLS[name].split()) <= plain == other


@pytest.mark.parametrize("name", ERRORS.split())
def test_an_error_has_a_stable_code(name):
    error = getattr(turnkeeper, name)
    assert issubclass(error, TurnkeeperError)
    assert error.code == re.sub("(?<=.)([A-Z])", r"_\1", name).lower()


@pytest.mark.parametrize("error", [Conflict("stale", "why"), OutcomeUnknown("why", "id"), RetryLater(3)], ids=type)
def test_an_error_keeps_its_fields_in_another_process(error):
    assert pickle.loads(pickle.dumps(error)).to_dict() == json.loads(json.dumps(error.to_dict()))


def test_the_documented_defaults():
    limits = Limits()
    assert (limits.queue, limits.draft_bytes, limits.running_turns, limits.retries) == (8, 16 * 2**20, None, 5)
    assert (limits.call_timeout, limits.grace, limits.lock_timeout, limits.abort_grace) == (10, 5, None, 2)
    assert RestartPolicy() == RestartPolicy(max_restarts=3, window=120, base_delay=0.5, max_delay=4)
    assert Principal("x") == Principal("x", role="controller", paired=True, ceiling="ask")
    assert (OWNER.role, OWNER.ceiling) == ("owner", "auto")


def test_records_are_immutable_and_go_through_json(open_host, agent):
    host = open_host(agent)
    chat = host.session("chat")
    result = chat.wait(chat.submit(Draft("A", [Attachment("a:1")], {"tags": ["x"]})).id, PATIENCE)
    agent.fail("B", RetryLater(after=3600))
    submit(chat, "BC")
    await_hold(chat, "backoff")
    snapshot = chat.snapshot()
    assert snapshot.hold.until.utcoffset() == timedelta(0)
    for record in (result, snapshot, chat.trace("B"), host.status(), *host.sessions(), Limits(), OWNER):
        assert type(record).from_dict(json.loads(json.dumps(record.to_dict(), allow_nan=False))) == record
        with pytest.raises(AttributeError):
            setattr(record, record.__struct_fields__[0], None)
    with pytest.raises(TypeError):
        result.messages[0].draft.metadata["tags"].append("y")
    result.to_dict()["messages"][0]["draft"]["metadata"]["tags"].append("y")
    assert chat.wait(result.messages[0].id).messages[0].draft.metadata == {"tags": ["x"]}


def test_an_assistant_entry_replaces_the_text_streamed_so_far(chat, puppet):
    a, turn = puppet.held(chat)
    turn.emit("draft")
    turn.begin("record", "assistant", "first")
    turn.emit("sec")
    eventually(lambda: chat.snapshot().reply == "sec")
    turn.finish("ond")
    assert reply(chat, a.id) == "second"
    assert lines(chat) == [("user", "A"), ("assistant", "first"), ("assistant", "second")]


def test_an_entry_is_stored_as_it_was_recorded(chat, puppet):
    a, turn = puppet.held(chat)
    entry = turn.record("tool_call", "\0\u2028😀", data={"args": [1, None]}, call_id="call")
    assert (entry.text, entry.data, entry.call_id, entry.turn_id) == (
        "\0\u2028😀",
        {"args": [1, None]},
        "call",
        turn.id,
    )
    assert entry == chat.transcript()[-1] == turn.history()[-1]
    turn.finish()
    result = chat.wait(a.id, PATIENCE)
    assert (result.turn.status, result.reply) == ("completed", None)


def test_a_long_transcript_is_paged_backwards_and_history_has_all_of_it(chat, puppet):
    _, turn = puppet.held(chat)
    submit(chat, ["never taken"])
    for record in [turn.begin("record", "assistant", str(number)) for number in range(249)]:
        record.result(PATIENCE)
    everything = turn.history()
    assert texts(everything) == ["A", *map(str, range(249))]
    assert chat.transcript() == list(chat.snapshot().entries) == everything[-100:]
    assert chat.transcript(before=everything[150].id) == everything[50:150]
    assert chat.transcript(before=everything[50], limit=7) == everything[43:50]
    assert chat.transcript(before=everything[50]) == everything[:50]
    assert chat.transcript(before=everything[0].id) == []
    assert chat.transcript(limit=2**63 - 1) == everything
    for id in ("never taken", "unknown-e3"):
        with pytest.raises(NotFound):
            chat.transcript(before=id)


def test_reading_a_session_does_not_store_it(open_host, agent):
    host = open_host(agent)
    chat = host.session("chat")
    snapshot = chat.snapshot()
    assert (snapshot, chat.transcript(), chat.move("X", "up")) == (Snapshot(cursor=snapshot.cursor), [], False)
    assert host.sessions() == []


def test_sessions_are_listed_with_their_status(open_host, agent, gate):
    host = open_host(agent)
    reply(host.session("idle"), host.session("idle").submit("X").id)
    submit(host.session("running"), "AB")
    host.session("held").pause()
    submit(host.session("held"), "CD")
    assert [(info.id, info.status, info.hold, info.queue_length) for info in host.sessions()] == [
        ("held", "held", Hold("paused"), 2),
        ("idle", "idle", None, 0),
        ("running", "running", None, 1),
    ]


def test_paging_gives_each_session_once(open_host, agent):
    host = open_host(agent)
    ids = ["a", "A", "a ", "a/b", "../x", "%", "_", "'; --", "é", "😀", "x" * 256]
    for id in ids:
        host.session(id).pause()
    listed = []
    while page := host.sessions(after=listed[-1] if listed else None, limit=3):
        assert len(page) <= 3
        listed += [info.id for info in page]
    assert sorted(listed) == sorted(ids)
    assert listed == [info.id for info in host.sessions()]
