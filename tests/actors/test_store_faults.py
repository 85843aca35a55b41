"""Commits that fail, hang, or land without an answer."""

import pytest

from tests.support.helpers import (
    NO_RESTARTS,
    PATIENCE,
    QUICK_RESTARTS,
    await_child,
    await_hold,
    background,
    lines,
    queued,
    reply,
    status,
    submit,
    texts,
)
from tests.support.waiting import eventually
from turnkeeper import Limits, NotFound, OutcomeUnknown, RestartPolicy, StoreError, Unavailable
from turnkeeper.testing import kill_actor

IMPATIENT = Limits(call_timeout=1)

COMMANDS = {
    "submit": lambda chat: chat.submit("D"),
    "interrupt": lambda chat: chat.submit("D", when_busy="interrupt"),
    "send_now": lambda chat: chat.send_now("C"),
    "move": lambda chat: chat.move("C", "up"),
    "edit": lambda chat: chat.edit("B", "other"),
    "cancel": lambda chat: chat.cancel("B"),
    "stop": lambda chat: chat.stop(queue="clear"),
    "pause": lambda chat: chat.pause(),
    "configure": lambda chat: chat.configure(permission="auto"),
    "delete": lambda chat: chat.delete(),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_failed_commit_leaves_memory_as_it_was(busy, gate, agent, core, command):
    submit(busy, "BC")
    before = busy.snapshot()
    with busy.events(after=before.cursor) as events:
        core.refuse("any")
        with pytest.raises(StoreError):
            COMMANDS[command](busy)
        fault = next(events)
    assert (fault.kind, fault.data["code"]) == ("fault", "store_error")
    assert busy.snapshot() == before.apply(fault)
    core.mend()
    gate.open()
    assert [reply(busy, id) for id in "ABC"] == ["echo: A", "echo: B", "echo: C"]


def test_an_abort_that_cannot_be_stored_still_cancels_the_agent_and_says_so(chat, puppet, core):
    a, turn = puppet.held(chat)
    core.refuse("any")
    with pytest.raises(OutcomeUnknown):
        chat.abort()
    assert turn.cancelled.wait(PATIENCE)
    core.mend()
    assert status(chat, a.id) in ("aborted", "interrupted")


def test_the_writes_of_a_turn_wait_in_order_for_the_store(chat, puppet, core):
    a, turn = puppet.held(chat)
    core.refuse("any")
    records = [turn.begin("record", "assistant", str(number)) for number in range(5)]
    eventually(lambda: core.refusals >= 2)
    assert not any(record.done() for record in records)
    turn.finish("last")
    core.mend()
    assert reply(chat, a.id) == "last"
    assert texts(chat.transcript()) == ["A", "0", "1", "2", "3", "4", "last"]


@pytest.mark.parametrize("kind", ["take", "end"])
def test_a_turn_goes_no_further_than_its_proofs(busy, gate, agent, core, kind):
    submit(busy, "B")
    core.refuse(kind)
    gate.open()
    eventually(lambda: core.refusals)
    assert (agent.seen, busy.message("B").state) == (["A"], "handed_off" if kind == "take" else "accepted")
    core.mend()
    assert (reply(busy, "A"), reply(busy, "B"), agent.seen) == ("echo: A", "echo: B", ["A", "B"])


def test_the_buffer_of_waiting_writes_is_bounded(open_host, puppet, core):
    chat = open_host(limits=Limits(pending_calls=3)).session("chat")
    _, turn = puppet.held(chat)
    stall = core.stall("before", "record")
    records = [turn.begin("record", "assistant", str(number)) for number in range(6)]
    with pytest.raises(Unavailable, match="pending_calls"):
        records[-1].result(PATIENCE)
    stall.release()
    stored = [record.result().text for record in records if not record.exception(PATIENCE)]
    assert texts(chat.transcript()[1:]) == stored == ["0", "1", "2", "3"]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("kind", ["admission", "take", "record", "end"])
def test_a_commit_without_an_answer_is_applied_once_and_ends_no_turn(open_host, agent, core, when, kind):
    host = open_host(agent, restart=QUICK_RESTARTS)
    chat = host.session("chat")
    agent.on("A", lambda turn: turn.record("assistant", "thinking"))
    core.die(when, kind)
    chat.submit("A")
    assert reply(chat, chat.submit("B").id) == "echo: B"
    assert texts(chat.transcript()) == ["A", "thinking", "echo: A", "B", "echo: B"]
    assert (agent.seen, host.status().children["core"].restarts) == (["A", "B"], 1)


def test_a_hung_store_times_callers_out_and_says_which_outcome_is_unknown(open_host, agent, core):
    host = open_host(agent, limits=IMPATIENT)
    chat = host.session("chat")
    chat.pause()
    stall = core.stall("before", "admission")
    first = background(chat.submit, "sent")
    stall.reached()
    later = [background(call) for call in (lambda: submit(chat, "B"), lambda: submit(host.session("other"), "B"))]
    later += [background(call) for call in (chat.transcript, chat.snapshot, host.sessions)]
    unknown = first.exception(PATIENCE)
    assert isinstance(unknown, OutcomeUnknown)
    assert {type(call.exception(PATIENCE)) for call in later} == {Unavailable}
    assert host.status().children["core"].restarts == 0
    stall.release()
    assert chat.submit("sent", id=unknown.message_id).id == unknown.message_id
    assert queued(chat) == ["sent"]
    with pytest.raises(NotFound):
        host.session("other").message("B")


def test_a_turn_outwaits_the_call_timeout(open_host, puppet, core):
    chat = open_host(limits=IMPATIENT).session("chat")
    _, turn = puppet.held(chat)
    stall = core.stall("before", "record")
    recording, history = turn.begin("record", "assistant", "patient"), turn.begin("history")
    stall.reached()
    with pytest.raises(Unavailable):
        chat.submit("B")
    stall.release()
    assert (recording.result(PATIENCE).text, history.result(PATIENCE)[0].text) == ("patient", "A")


def test_a_wait_keeps_its_own_timeout_while_the_store_hangs(busy, core):
    stall = core.stall("before", "admission")
    background(busy.submit, "B")
    stall.reached()
    with pytest.raises(TimeoutError):
        busy.wait("A", 0.01)


def test_sessions_that_write_together_share_a_commit(spy, open_host, agent, core):
    host = open_host(agent)
    chats = [host.session(str(number)) for number in range(9)]
    for chat in chats:
        chat.pause()
    stall = core.stall("before", "admission")
    submits = [background(chat.submit, "A") for chat in chats]
    stall.reached()
    spy.await_calls(9)
    core.batches.clear()
    stall.release()
    assert {each.result(PATIENCE).state for each in submits} == {"accepted"}
    assert len([batch for batch in core.batches if batch]) <= 3


def test_a_restarting_core_ends_no_turn(open_host, puppet):
    host = open_host(restart=QUICK_RESTARTS)
    chat = host.session("chat")
    a, turn = puppet.held(chat)
    kill_actor(host, "core")
    eventually(lambda: host.status().children["core"].error)
    submit(chat, "S", when_busy="steer")
    assert turn.texts() == ["S"]
    turn.finish("whole")
    assert reply(chat, a.id) == "whole"


def test_a_failed_core_cancels_agents_and_its_return_is_a_restart(open_host, puppet):
    host = open_host(restart=NO_RESTARTS)
    chat = host.session("chat")
    a, turn = puppet.held(chat)
    submit(chat, "B")
    waiting = background(chat.wait, "B", PATIENCE)
    kill_actor(host, "core")
    assert turn.cancelled.wait(PATIENCE)
    for call in (lambda: waiting.result(PATIENCE), lambda: chat.submit("C"), chat.snapshot, host.sessions):
        with pytest.raises(Unavailable, match="restart"):
            call()
    puppet.autoplay()
    assert host.restart("core").state == "running"
    await_hold(chat, "restart")
    assert (status(chat, a.id), reply(chat, "B"), puppet.seen) == ("interrupted", "echo: B", ["A", "B"])


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_submit_that_the_core_failed_on_is_repeated_by_its_id(open_host, agent, core, when):
    host = open_host(agent, restart=NO_RESTARTS)
    chat = host.session("chat")
    core.die(when, "admission")
    with pytest.raises(OutcomeUnknown) as unknown:
        chat.submit("A")
    await_child(host, "core", "failed")
    host.restart("core")
    assert reply(chat, chat.submit("A", id=unknown.value.message_id).id) == "echo: A"
    assert lines(chat) == [("user", "A"), ("assistant", "echo: A")]


def test_a_caller_waits_for_a_restarting_core_no_longer_than_the_timeout(open_host, agent):
    host = open_host(agent, limits=Limits(call_timeout=0.5), restart=RestartPolicy(base_delay=3600, max_delay=3600))
    kill_actor(host, "core")
    await_child(host, "core", "restarting")
    with pytest.raises(Unavailable):
        host.session("chat").submit("A")
