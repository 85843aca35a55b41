"""`stop` and `abort`, and who says when a turn is over."""

import pytest

from tests.support.helpers import (
    PATIENCE,
    await_hold,
    background,
    hand_off,
    hold,
    lines,
    queued,
    reply,
    status,
    submit,
    texts,
)
from tests.support.waiting import eventually
from turnkeeper import Attachment, Draft, Limits, RetryLater, TurnStopped
from turnkeeper.actors.delivery import Run
from turnkeeper.models.messages.protocol import End

halts = pytest.mark.parametrize(("halt", "ended"), [("stop", "stopped"), ("abort", "aborted")])


def test_stop_lets_the_current_step_finish(chat, puppet):
    a, turn = puppet.held(chat)
    turn.record("tool_call", "make", call_id="1")
    steered, approval = turn.begin("steered"), turn.begin("approve", "rm")
    eventually(lambda: chat.snapshot().requests)
    assert chat.stop() == []
    assert approval.result(PATIENCE) is False
    assert isinstance(steered.exception(PATIENCE), TurnStopped)
    for call in (turn.take, turn.steered):
        with pytest.raises(TurnStopped):
            call()
    turn.record("tool_result", "built", call_id="1")
    assert chat.snapshot().turn.status == "running"
    turn.finish("so far")
    result = chat.wait(a.id, PATIENCE)
    assert (result.turn.status, result.reply, turn.cancelled.is_set()) == ("stopped", None, False)
    assert [(entry.text, entry.partial) for entry in chat.transcript()[2:]] == [("built", False), ("so far", True)]


def test_abort_cancels_the_agent_and_keeps_what_it_streamed(chat, puppet):
    a, turn = puppet.held(chat)
    turn.emit("half")
    eventually(lambda: chat.snapshot().reply)
    assert chat.abort() == []
    assert turn.cancelled.wait(PATIENCE)
    result = chat.wait(a.id, PATIENCE)
    assert (result.turn.status, result.reply, result.messages[0].state) == ("aborted", None, "executed")
    assert [(entry.text, entry.partial) for entry in chat.transcript()] == [("A", False), ("half", True)]


@pytest.mark.parametrize("error", [TurnStopped("stop"), RuntimeError("late"), RetryLater(after=0)], ids=type)
def test_a_stop_beats_whatever_the_agent_then_raises(busy, agent, gate, error):
    agent.fail("A", error)
    busy.stop()
    gate.open()
    assert status(busy, "A") == "stopped"
    assert hold(busy) is None


def test_an_abort_beats_a_late_completion(open_host, puppet):
    chat = open_host(limits=Limits(abort_grace=PATIENCE)).session("chat")
    a, turn = puppet.held(chat)
    turn.ignore_abort()
    chat.abort()
    assert turn.cancelled.wait(PATIENCE)
    turn.finish("done anyway")
    assert status(chat, a.id) == "aborted"


def test_an_abort_after_a_stop_cancels_the_agent_but_the_first_cause_stands(chat, puppet):
    a, turn = puppet.held(chat)
    chat.stop()
    chat.abort()
    assert turn.cancelled.wait(PATIENCE)
    assert status(chat, a.id) == "stopped"


def test_an_agent_that_ignores_abort_is_given_up_and_cannot_touch_the_next_turn(open_host, puppet):
    chat = open_host(limits=Limits(abort_grace=0.05)).session("chat")
    a, stubborn = puppet.held(chat)
    stubborn.ignore_abort()
    submit(chat, "B")
    chat.abort()
    turn = puppet.next_turn()
    assert status(chat, a.id) == "aborted"
    for call in (stubborn.take, lambda: stubborn.record("assistant", "late")):
        with pytest.raises(TurnStopped):
            call()
    stubborn.finish("late")
    assert turn.texts() == ["B"]
    turn.finish("mine")
    assert reply(chat, "B") == "mine"
    assert texts(chat.transcript()) == ["A", "B", "mine"]


def test_abort_reaches_the_agent_while_the_store_is_slow(chat, puppet, core):
    a, turn = puppet.held(chat)
    stall = core.stall("before", "record")
    turn.begin("record", "assistant", "slow")
    stall.reached()
    aborting = background(chat.abort)
    assert turn.cancelled.wait(PATIENCE)
    assert not aborting.done()
    stall.release()
    assert (aborting.result(PATIENCE), status(chat, a.id)) == ([], "aborted")


@halts
def test_an_opening_input_that_was_not_taken_is_cancelled(chat, puppet, halt, ended):
    submit(chat, "AB")
    turn = puppet.next_turn()
    (cancelled,) = getattr(chat, halt)()
    assert (cancelled.id, cancelled.state, cancelled.reason) == ("A", "cancelled", "stopped")
    puppet.autoplay()
    turn.finish()
    assert reply(chat, "B") == "echo: B"
    result = chat.wait("A")
    assert (result.messages, result.turn.status, result.reply) == ((cancelled,), ended, None)
    assert puppet.seen == ["B"]


@halts
def test_run_goes_on_with_steering_and_the_queue(busy, gate, agent, halt, ended):
    submit(busy, "BC")
    hand_off(busy, "S")
    assert getattr(busy, halt)(queue="run") == []
    gate.open()
    assert (status(busy, "A"), reply(busy, "C")) == (ended, "echo: C")
    assert agent.seen == ["A", "S", "B", "C"]


@halts
def test_clear_gives_back_steering_and_the_queue_with_their_drafts(busy, gate, agent, halt, ended):
    draft = Draft("B", [Attachment("file:///b")], {"k": 1})
    busy.submit(draft, id="B")
    submit(busy, "C")
    hand_off(busy, "S")
    waiting = background(busy.wait, "C", PATIENCE)
    cancelled = getattr(busy, halt)(queue="clear")
    assert [message.draft for message in cancelled] == [Draft("S"), draft, Draft("C")]
    assert {(message.state, message.reason) for message in cancelled} == {("cancelled", "stopped")}
    assert waiting.result(PATIENCE).messages == (cancelled[2],)
    gate.open()
    assert status(busy, "A") == ended
    assert (busy.snapshot().turn, hold(busy), agent.seen) == (None, None, ["A"])


@halts
def test_hold_keeps_steering_and_the_queue_across_a_restart(open_host, agent, gate, halt, ended):
    with open_host(agent) as host:
        chat = host.session("chat")
        submit(chat, "ABC")
        gate.reached(PATIENCE)
        hand_off(chat, "S")
        assert getattr(chat, halt)(queue="hold") == []
        gate.open()
        assert status(chat, "A") == ended
    chat = open_host(agent, auto_resume=True).session("chat")
    snapshot = chat.snapshot()
    assert (snapshot.hold.reason, texts(snapshot.sending), texts(snapshot.queue)) == ("stopped", ["S"], ["B", "C"])
    chat.cancel("B")
    assert (hold(chat), agent.seen) == ("stopped", ["A"])
    chat.resume()
    reply(chat, "C")
    assert agent.seen == ["A", "S", "C"]


@pytest.mark.parametrize("halt", ["stop", "abort"])
def test_a_click_meant_for_an_earlier_turn_does_nothing(chat, puppet, halt):
    _, first = puppet.held(chat)
    submit(chat, "BC")
    first.finish()
    second = puppet.next_turn()
    assert getattr(chat, halt)(queue="clear", turn_id=first.id) == []
    assert (second.texts(), queued(chat)) == (["B"], ["C"])
    assert texts(getattr(chat, halt)(queue="clear", turn_id=second.id)) == ["C"]


def test_stopping_an_idle_session_does_not_stop_its_next_turn(idle):
    assert idle.stop() == idle.abort() == []
    assert reply(idle, idle.submit("B").id) == "echo: B"


def test_stop_ends_a_turn_that_waits_to_be_started_again(idle, agent):
    agent.fail("A", RetryLater(after=3600))
    submit(idle, "A")
    await_hold(idle, "backoff")
    idle.stop()
    assert status(idle, "A") == "stopped"
    idle.resume()
    assert (idle.snapshot().turn, lines(idle)) == (None, [("user", "A")])


def test_a_submit_during_the_commit_of_an_end_starts_once_that_is_durable(chat, puppet, core):
    a, turn = puppet.held(chat)
    stall = core.stall("before", "end")
    turn.finish("done")
    stall.reached()
    submitting = background(chat.submit, "B")
    assert len(puppet.starts) == 1
    puppet.autoplay()
    stall.release()
    assert (reply(chat, a.id), reply(chat, submitting.result(PATIENCE).id)) == ("done", "echo: B")
    assert len(puppet.starts) == 2


def test_an_end_that_is_sent_twice_ends_one_turn(open_host, gate, monkeypatch):
    serve = Run.serve

    def stutter(run, call, reply):
        for _ in range(2 if isinstance(call, End) else 1):
            serve(run, call, reply)

    monkeypatch.setattr(Run, "serve", stutter)

    async def agent(turn):
        (message,) = await turn.take()
        if message.text == "A":
            await gate.wait()
        else:
            turn.emit("B ran")

    chat = open_host(agent).session("chat")
    submit(chat, "AB")
    gate.open()
    result = chat.wait("B", PATIENCE)
    assert (status(chat, "A"), result.reply, result.turn.starts) == ("completed", "B ran", 1)


@pytest.mark.parametrize("end", ["return", "raise", "retry later", "abort"])
def test_every_tool_call_has_a_result_once_its_run_is_over(chat, puppet, end):
    _, turn = puppet.held(chat)
    for call_id in "123":
        turn.record("tool_call", "ls", call_id=call_id)
    turn.record("tool_result", "ok", call_id="2")
    {
        "return": turn.finish,
        "raise": lambda: turn.fail(RuntimeError()),
        "retry later": lambda: turn.fail(RetryLater(after=3600)),
        "abort": chat.abort,
    }[end]()
    results = eventually(lambda: chat.transcript()[5:])
    assert [(entry.role, entry.call_id, entry.partial) for entry in results] == [
        ("tool_result", "1", True),
        ("tool_result", "3", True),
    ]
    assert "unknown" in results[0].text
