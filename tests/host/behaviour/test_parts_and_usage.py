"""What a turn shows while it works, and what it says of itself afterwards."""

import json
import sys

import pytest

from tests.host.services.support import open_request
from tests.support.helpers import PATIENCE, Results, in_process, reply
from tests.support.puppet import ROOT
from tests.support.waiting import eventually
from turnkeeper import (
    Config,
    Forbidden,
    InvalidArgument,
    Limits,
    Part,
    Principal,
    Provider,
    Sidecar,
    Snapshot,
    Tool,
    TooLarge,
    ToolContext,
    Usage,
)


def until_the_end(events):
    seen = [next(events)]
    while not (seen[-1].kind == "turn" and seen[-1].data["ended_at"]):
        seen.append(next(events))
        assert seen[-1].kind != "heartbeat"
    return seen


def test_parts_stay_out_of_the_reply_and_last_until_their_entry(chat, puppet):
    def shows(*parts):
        eventually(lambda: chat.snapshot().parts == parts, f"the parts {parts}")

    with chat.events(heartbeat=PATIENCE) as events:
        next(events)
        _, turn = puppet.held(chat)
        for piece in ("hm", "m"):
            turn.emit(piece, kind="reasoning")
        for id in "12":
            turn.emit("{", kind="tool_input", call_id=id)
        thought, other = Part("reasoning", None, "hmm"), Part("tool_input", "2", "{")
        shows(thought, Part("tool_input", "1", "{"), other)
        turn.record("tool_call", "ls", call_id="1")
        turn.emit("50%", kind="progress", call_id="1")
        shows(thought, other, Part("progress", "1", "50%"))
        turn.record("tool_result", "files", call_id="1")
        shows(thought, other)
        turn.finish("done")
        seen = until_the_end(events)

    assert [event.data["text"] for event in seen if event.kind == "delta"] == ["done"]
    assert [event.data["text"] for event in seen if event.kind == "part"] == ["hm", "m", "{", "{", "50%"]
    assert [entry.reasoning for entry in chat.transcript()] == [None, None, None, "hmm"]
    folded = Snapshot()
    for event in seen:
        folded = folded.apply(event)
    assert (folded.parts, folded.entries) == ((), chat.snapshot().entries)
    assert "50%" not in json.dumps(chat.export())


def test_parts_are_checked_and_bounded(open_host, puppet):
    chat = open_host(limits=Limits(entry_bytes=1000)).session("chat")
    message, turn = puppet.held(chat)
    turn.emit("x" * 900, kind="reasoning")
    for error, options in [
        (TooLarge, {"kind": "progress"}),
        (InvalidArgument, {"kind": "thought"}),
        (InvalidArgument, {"call_id": "1"}),
        (InvalidArgument, {"kind": "progress", "call_id": ""}),
    ]:
        with pytest.raises(error):
            turn.emit("x" * 200, **options)
    turn.record("assistant", "y" * 900)
    turn.emit("x" * 900, kind="reasoning")
    turn.finish("done")
    assert reply(chat, message.id) == "done"
    exported = chat.export()
    chat.delete()
    chat.import_transcript(exported)  # whatever could be stored can be imported
    assert chat.transcript()[1].reasoning == "x" * 900


def test_a_secret_is_redacted_in_parts_that_interleave(open_host, puppet, monkeypatch):
    monkeypatch.setenv("MAIN_KEY", key := "sk-planted-0123456789")
    chat = open_host(config=Config(providers={"main": Provider(secret_env="MAIN_KEY")}, provider="main")).session("a")
    with chat.events(heartbeat=PATIENCE) as events:
        next(events)
        _, turn = puppet.held(chat)
        for piece in ("<" + key[:9], key[9:] + ">"):
            for kind, call_id in (("reasoning", None), ("tool_input", key), ("progress", "1")):
                turn.emit(piece, kind=kind, call_id=call_id)
        turn.finish("done")
        seen = until_the_end(events)
    parts = [event.data for event in seen if event.kind == "part"]
    for kind in ("reasoning", "tool_input", "progress"):
        assert "".join(part["text"] for part in parts if part["kind"] == kind) == "<[redacted]>"
    assert chat.transcript()[-1].reasoning == "<[redacted]>"
    assert key[:9] not in repr((seen, chat.export()))


def test_a_turn_adds_up_its_usage_and_keeps_every_text(open_host, puppet):
    chat = open_host(on_result=(results := Results())).session("chat")
    message, turn = puppet.held(chat)
    first = turn.record("assistant", "one", usage=Usage(10, 2))
    with pytest.raises(InvalidArgument):
        turn.record("assistant", "never", usage=Usage(-1))
    assert first.usage == chat.snapshot().turn.usage == Usage(10, 2)
    turn.record("assistant", "tw", usage=Usage(20, 3, cached_tokens=10, cost=0.5), partial=True)
    turn.finish()
    result = chat.wait(message.id, PATIENCE)
    assert (result.reply, result.texts, result.partial) == ("tw", ("one", "tw"), True)
    assert (result.turn.status, result.turn.usage) == ("completed", Usage(30, 5, 10, 0.5))
    assert result.turn.started_at <= first.created_at <= result.turn.ended_at
    assert eventually(lambda: results) == [result]


def test_a_turn_and_its_tools_know_who_asks_and_hear_why_they_are_denied(open_host, puppet):
    def whose(context: ToolContext):
        return context.principal.id

    host = open_host(tools=[Tool(whose, effect="read"), Tool(lambda: None, name="rm")])
    chat = host.session("chat")
    chat.configure(metadata={"plan": "pro"})
    host.session("chat", Principal("ann")).submit("A")
    turn = puppet.next_turn()
    assert (turn.get("principal"), turn.get("metadata")) == (Principal("ann"), {"plan": "pro"})
    turn.take()
    assert turn.call("whose") == "ann"

    calling = turn.begin("call", "rm", call_id="7")
    denied = chat.answer(open_request(chat).id, False, reason="use the bin")
    assert (denied.call_id, denied.reason) == ("7", "use the bin")
    with pytest.raises(Forbidden, match="use the bin"):
        calling.result(PATIENCE)
    assert "use the bin" in chat.transcript()[-1].text

    asking = turn.begin("ask", ["Which?"], call_id="8")
    assert chat.answer(open_request(chat).id, ["this"]).call_id == "8"
    assert asking.result(PATIENCE) == ["this"]


@in_process
def test_reasoning_that_was_checkpointed_outlives_a_kill(open_victim, open_host, puppet):
    victim = open_victim()
    _, turn = puppet.held(victim.session("chat"))
    victim.cut("after", "checkpoint")
    turn.emit("hmm", kind="reasoning")
    turn.emit("half")
    victim.await_death()
    chat = open_host().session("chat")
    chat.wait(puppet.takes[0][0].id, PATIENCE)
    last = chat.transcript()[-1]
    assert (last.text, last.reasoning, last.partial, chat.snapshot().parts) == ("half", "hmm", True, ())


def test_a_sidecar_that_speaks_the_released_protocol_takes_part(open_host):
    chat = open_host(Sidecar(command=[sys.executable, ROOT / "tests/host/services/raw_sidecar.py"])).session("chat")
    calls = [("history", {}), ("record", {"role": "assistant", "text": "one"}), ("approve", {"tool": "rm"})]
    chat.submit(json.dumps(calls), id="A")
    for regenerate in (True, False):
        chat.answer(open_request(chat).id, False, reason="not now")
        result = chat.wait("A", PATIENCE)
        history, _, approved = json.loads(result.reply)
        assert ([entry["id"] for entry in history], approved, result.turn.usage) == (["A"], False, Usage())
        if regenerate:
            chat.regenerate(result.turn.id)
