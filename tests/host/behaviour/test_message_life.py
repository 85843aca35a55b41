"""From admission to the transcript: the proofs, `take()` and ids."""

from datetime import UTC, datetime
from functools import partial

import pytest

from tests.support.helpers import (
    PATIENCE,
    await_state,
    conflict,
    hand_off,
    lines,
    queued,
    reply,
    status,
    submit,
    texts,
    together,
)
from turnkeeper import OWNER, Attachment, Draft, Inspector, Limits, NotFound, Principal, QueueFull, TurnStopped

AWKWARD = Draft(
    "  \0 nul, \r\n, \u2028\u2029\x85, \ufeff, e\u0301 😀 '; DROP TABLE message; -- %s ? \\u0000 ",
    [Attachment("data:image/png;base64,AAAA", "a\0.png", "image/png"), Attachment("file:///no/such/file")],
    {"z": [1, 1.0, -0.0, 1e300, 2**80, None, True], "a": {"\0": "", "1": []}},
)


def test_a_message_is_stored_when_submit_returns(busy, store):
    receipt = busy.submit("B")
    with Inspector(store) as inspector:
        assert inspector.trace("chat", receipt.id).message == receipt
    assert (receipt.session_id, receipt.text, receipt.draft) == ("chat", "B", Draft("B"))
    assert (receipt.state, receipt.reason, receipt.turn_id) == ("accepted", None, None)
    assert (receipt.promoted, receipt.revision, receipt.principal, receipt.permission) == (False, 0, OWNER, "ask")


def test_a_submit_to_an_idle_session_opens_the_turn_in_its_own_commit(chat, puppet):
    receipt = chat.submit("A")
    turn = puppet.next_turn()
    assert (receipt.state, receipt.turn_id) == ("handed_off", turn.id)
    snapshot = chat.snapshot()
    assert (snapshot.queue, snapshot.sending, snapshot.entries) == ((), (receipt,), ())
    assert (snapshot.turn.id, snapshot.turn.kind, snapshot.turn.status) == (turn.id, "prompt", "running")
    assert [turn.get(name) for name in ("session_id", "kind", "permission", "inputs")] == ["chat", "prompt", "ask", []]
    assert turn.history() == []


def test_take_gives_new_input_once_and_places_it_in_the_transcript(chat, puppet):
    chat.submit("A", id="A")
    turn = puppet.next_turn()
    (taken,) = turn.take()
    assert (taken.state, taken) == ("executed", chat.message("A"))
    assert turn.take() == []
    assert turn.get("inputs") == [taken]
    (entry,) = chat.transcript()
    assert (entry.id, entry.role, entry.text, entry.turn_id, entry.message) == ("A", "user", "A", turn.id, taken)
    assert turn.history() == [entry]


def test_take_returns_only_after_its_proof_is_stored(chat, puppet, core):
    stall = core.stall("before", "take")
    chat.submit("A")
    turn = puppet.next_turn()
    taking = turn.begin("take")
    stall.reached()
    assert turn.get("inputs") == []
    assert not taking.done()
    stall.release()
    assert texts(taking.result(PATIENCE)) == ["A"]


def test_an_empty_take_writes_nothing(chat, puppet, core):
    _, turn = puppet.held(chat)
    before = len(core.commits("any"))
    assert [turn.take() for _ in range(3)] == [[], [], []]
    assert len(core.commits("any")) == before


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_input_of_a_cancelled_take_comes_from_the_next(chat, puppet, core, when):
    stall = core.stall(when, "take")
    chat.submit("A")
    turn = puppet.next_turn()
    taking = turn.begin("take")
    stall.reached()
    turn.cancel(taking)
    stall.release()
    assert turn.texts() == ["A"]
    assert turn.take() == []
    assert lines(chat) == [("user", "A")]


def test_takes_made_together_share_the_input(chat, puppet):
    chat.submit("A")
    turn = puppet.next_turn()
    takes = [turn.begin("take") for _ in range(4)]
    assert [text for take in takes for text in texts(take.result(PATIENCE))] == ["A"]


def test_a_turn_that_has_ended_is_refused(open_host):
    turns, refused = [], []

    async def agent(turn):
        await turn.take()
        for old in turns:
            old.emit("late")
            for call in (old.take, old.steered, old.history, partial(old.record, "assistant", "late")):
                with pytest.raises(TurnStopped):
                    await call()
                refused.append(call)
        turns.append(turn)

    chat = open_host(agent).session("chat")
    submit(chat, "AB")
    assert status(chat, "B") == "completed"
    assert len(refused) == 4
    assert lines(chat) == [("user", "A"), ("user", "B")]


def test_a_draft_comes_back_exactly_in_every_state(chat, puppet, host, open_host):
    _, turn = puppet.held(chat)
    copies = [chat.submit(AWKWARD, id=id) for id in ("run", "cancelled", "queued")]
    copies += [chat.message("run"), *chat.snapshot().queue, chat.cancel("cancelled"), chat.send_now("run")]
    await_state(chat, "run", "handed_off")
    copies += [chat.message("run"), *turn.take(), chat.transcript()[-1].message, turn.history()[-1].message]
    host.close(0)
    chat = open_host().session("chat")
    copies += [chat.message(id) for id in ("run", "cancelled", "queued")]
    copies += [*chat.snapshot().queue, chat.wait("run", PATIENCE).messages[-1]]
    assert {repr(message.draft) for message in copies} == {repr(AWKWARD)}  # `==` would take 1.0 for 1


def test_a_draft_does_not_follow_later_changes_to_its_parts(busy):
    metadata, attachments = {"tags": ["a"]}, [Attachment("file:///a")]
    busy.submit(Draft("B", attachments, metadata))
    metadata["tags"].append("b")
    attachments.clear()
    assert busy.snapshot().queue[0].draft == Draft("B", [Attachment("file:///a")], {"tags": ["a"]})


def test_an_attachment_needs_no_text(idle):
    draft = Draft(attachments=[Attachment("data:,hello")])
    assert idle.wait(idle.submit(draft).id, PATIENCE).messages[0].draft == draft


def test_the_trace_has_each_proof_in_order(busy, gate):
    began = datetime.now(UTC)
    hand_off(busy, "S")
    gate.open()
    result = busy.wait("S", PATIENCE)
    trace = busy.trace("S")
    times = [began, trace.accepted_at, trace.promoted_at, trace.handed_off_at, trace.executed_at, trace.turn_ended_at]
    assert times == sorted(times)
    assert (trace.steering, trace.promoted_by, trace.cancelled_at, trace.turn) == (True, "owner", None, result.turn)


def test_an_id_submitted_again_gives_the_message_as_it_stands(busy, gate, agent):
    submit(busy, "XC")
    busy.cancel("C")
    assert [message.state for message in submit(busy, "AXC")] == ["executed", "accepted", "cancelled"]
    gate.open()
    assert reply(busy, "X") == "echo: X"
    assert submit(busy, "AXC") == [busy.message(id) for id in "AXC"]
    assert busy.snapshot().turn is None
    assert agent.seen == ["A", "X"]


def test_ids_are_remembered_after_a_restart(open_host, agent):
    with open_host(agent) as host:
        chat = host.session("chat")
        reply(chat, chat.submit("D", id="D").id)
        chat.pause()
        submit(chat, "QC")
        chat.cancel("C")
    chat = open_host(agent).session("chat")
    assert [message.state for message in submit(chat, "DQC")] == ["executed", "accepted", "cancelled"]
    for id in "DQC":
        with conflict("id_reused"):
            chat.submit("other text", id=id)
    chat.resume()
    assert reply(chat, "Q") == "echo: Q"
    assert agent.seen == ["D", "Q"]


def test_an_id_is_not_for_other_text_attachments_or_principals(open_host, agent):
    host = open_host(agent)
    chat = host.session("chat")
    chat.pause()
    chat.submit(Draft("X", [Attachment("a:1")]), id="X")
    for draft in ("X", Draft("Y", [Attachment("a:1")]), Draft("X", [Attachment("a:1", "name")])):
        with conflict("id_reused"):
            chat.submit(draft, id="X")
    with conflict("id_reused"):
        host.session("chat", Principal("guest")).submit(Draft("X", [Attachment("a:1")]), id="X")
    assert chat.submit(Draft("X", [Attachment("a:1")], {"attempt": 2}), id="X").draft.metadata == {}
    assert reply(host.session("other"), host.session("other").submit("Y", id="X").id) == "echo: Y"


def test_an_id_is_matched_against_the_text_before_any_edit(busy):
    busy.submit("first", id="X")
    busy.edit("X", "second")
    assert busy.submit("first", id="X").text == "second"
    with conflict("id_reused"):
        busy.submit("second", id="X")


@pytest.mark.parametrize("when_busy", ["steer", "interrupt", "reject"])
def test_a_repeated_submit_does_not_act_again(busy, when_busy):
    receipt = busy.submit("X", id="X")
    assert busy.submit("X", id="X", when_busy=when_busy) == receipt
    assert not busy.snapshot().turn.stopping


def test_the_id_is_checked_before_the_bound(open_host, agent):
    chat = open_host(agent, limits=Limits(queue=1)).session("chat")
    chat.pause()
    assert submit(chat, "X") == submit(chat, "X")
    with conflict("id_reused"):
        chat.submit("other", id="X")
    with pytest.raises(QueueFull):
        submit(chat, "Y")


def test_one_id_from_many_threads_is_one_message(busy):
    receipts = together(*[partial(busy.submit, "X", id="X")] * 8)
    assert receipts == [busy.message("X")] * 8
    assert queued(busy) == ["X"]


@pytest.mark.parametrize("call", ["message", "trace", "wait", "send_now", "cancel", "retry"])
def test_an_unknown_id_is_not_found(open_host, agent, call):
    host = open_host(agent)
    host.session("used").pause()
    for session in (host.session("used"), host.session("new")):
        with pytest.raises(NotFound, match="nothing"):
            getattr(session, call)("nothing")
    assert [info.id for info in host.sessions()] == ["used"]


def test_a_wait_that_runs_out_changes_nothing(busy, gate):
    for timeout in (0, 0.02):
        with pytest.raises(TimeoutError):
            busy.wait("A", timeout)
    gate.open()
    result = busy.wait("A", PATIENCE)
    assert (result.session_id, texts(result.messages), result.reply) == ("chat", ["A"], "echo: A")
    assert busy.wait("A", 0) == result


def test_an_old_result_is_read_back_the_same(idle):
    first = idle.wait(idle.submit("first").id, PATIENCE)
    for number in range(40):
        reply(idle, idle.submit(str(number)).id)
    assert idle.wait(first.messages[0].id, PATIENCE) == first


def test_a_message_can_be_kept_in_a_set(open_host, agent):
    chat = open_host(agent).session("chat")
    chat.pause()
    message = chat.submit(Draft("A", metadata={"tags": ["x", {"y": None}]}))
    assert {message, chat.message(message.id), *chat.snapshot().queue} == {message}
