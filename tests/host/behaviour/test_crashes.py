"""A real process, killed with SIGKILL at each moment that matters."""

import contextlib

import pytest

from tests.support.helpers import (
    PATIENCE,
    Results,
    await_hold,
    hand_off,
    hold,
    in_process,
    lines,
    queued,
    reply,
    status,
    submit,
    texts,
)
from tests.support.victim import Killed
from tests.support.waiting import eventually
from turnkeeper import Inspector, NotFound, RetryLater, Unavailable


@pytest.fixture
def victim(open_victim):
    return open_victim()


@pytest.fixture
def doomed(victim):
    """A session of the victim."""
    return victim.session("chat")


@pytest.fixture
def reopen(victim, puppet, open_host):
    """Once the victim is dead, gives its session on a new host, whose agent answers by itself."""

    def reopen(**options):
        victim.await_death()
        puppet.autoplay()
        return open_host(**options).session("chat")

    return reopen


@in_process
@pytest.mark.parametrize("when", ["before", "after"])
def test_an_admission_without_a_receipt_is_safe_to_repeat(victim, doomed, reopen, puppet, when):
    victim.cut(when, "admission")
    with pytest.raises(Killed):
        submit(doomed, "A")
    chat = reopen()
    if when == "before":
        with pytest.raises(NotFound):
            chat.message("A")
    else:
        assert chat.message("A").text == "A"
    submit(chat, "A")
    assert (reply(chat, "A"), puppet.seen) == ("echo: A", ["A"])


@pytest.mark.parametrize("end", ["kill", "close"])
def test_a_full_queue_survives_and_the_cut_turn_is_not_run_again(open_victim, open_host, puppet, end):
    first = open_victim() if end == "kill" else open_host()
    a, _ = puppet.held(first.session("chat"))
    receipts = submit(first.session("chat"), "12345678")
    first.kill() if end == "kill" else first.close(0)
    puppet.autoplay()
    chat = open_host().session("chat")
    assert status(chat, a.id) == "interrupted"
    await_hold(chat, "restart")
    assert (list(chat.snapshot().queue), puppet.seen) == (receipts, ["A"])
    chat.resume()
    assert [reply(chat, id) for id in "12345678"] == [f"echo: {id}" for id in "12345678"]
    assert puppet.seen == list("A12345678")


@in_process
def test_order_edits_promotions_and_cancellations_survive(victim, doomed, reopen, puppet):
    _, turn = puppet.held(doomed)
    turn.set("steerable", False)
    submit(doomed, "BCDEFG")
    doomed.send_now("G")
    doomed.send_now("F")
    doomed.move("E", "up")
    doomed.edit("B", "B2")
    doomed.cancel("C")
    before = doomed.snapshot().queue
    victim.kill()
    chat = reopen()
    await_hold(chat, "restart")
    assert chat.snapshot().queue == before
    assert reply(chat, "D") == "echo: D"
    assert puppet.seen == ["A", "G", "F", "B2", "E", "D"]


@in_process
def test_with_auto_resume_the_queue_goes_on_by_itself(victim, doomed, reopen, puppet):
    puppet.held(doomed)
    submit(doomed, "BC")
    victim.kill()
    reopen(auto_resume=True, on_result=(results := Results()))
    eventually(lambda: results and results[-1].reply == "echo: C")
    assert puppet.seen == ["A", "B", "C"]


@pytest.mark.parametrize("cut", [("after", "handoff"), ("before", "take")], ids=" ".join)
def test_a_turn_that_took_nothing_starts_again_with_no_call(victim, doomed, reopen, puppet, store, cut):
    doomed.pause()
    submit(doomed, "AB")
    victim.cut(*cut)
    puppet.autoplay()
    with contextlib.suppress(Killed):
        doomed.resume()
    victim.await_death()
    with Inspector(store) as inspector:
        first = inspector.snapshot("chat").turn
    assert puppet.seen == []
    chat = reopen()
    eventually(lambda: puppet.seen)
    result = chat.wait("A", PATIENCE)
    assert (result.turn.id, result.turn.starts, result.reply) == (first.id, 2, "echo: A")
    assert (hold(chat), queued(chat), puppet.seen) == ("restart", ["B"], ["A"])


def test_input_whose_proof_is_stored_is_never_given_again(victim, doomed, reopen, puppet):
    submit(doomed, "A")
    victim.cut("after", "take")
    puppet.next_turn().begin("take")
    chat = reopen()
    result = chat.wait("A", PATIENCE)
    assert (result.turn.status, result.messages[0].state, puppet.seen) == ("interrupted", "executed", [])
    chat.retry(result.turn.id)
    assert (reply(chat, "A"), puppet.seen) == ("echo: A", [])


def test_a_cut_turn_keeps_its_partial_reply_and_its_steering_goes_on(victim, doomed, reopen, puppet):
    a, turn = puppet.held(doomed)
    submit(doomed, "B")
    hand_off(doomed, "S")
    turn.record("tool_call", "deploy", call_id="1")
    victim.cut("after", "checkpoint")
    turn.begin("emit", "half a")
    chat = reopen()
    assert (status(chat, a.id), reply(chat, "S")) == ("interrupted", "echo: S")
    assert [(entry.role, entry.partial) for entry in chat.transcript()[:4]] == [
        ("user", False),
        ("tool_call", False),
        ("tool_result", True),
        ("assistant", True),
    ]
    assert texts(chat.transcript()[3:]) == ["half a", "S", "echo: S"]
    assert (hold(chat), queued(chat), puppet.seen) == ("restart", ["B"], ["A", "S"])


@pytest.mark.parametrize(("when", "ended"), [("before", "interrupted"), ("after", "completed")])
def test_a_cut_during_the_end_settles_the_turn_once(victim, doomed, reopen, puppet, when, ended):
    a, turn = puppet.held(doomed)
    hand_off(doomed, "S")
    turn.record("tool_call", "deploy", call_id="1")
    turn.record("assistant", "done")
    victim.cut(when, "end")
    turn.finish()
    chat = reopen()
    assert (status(chat, a.id), reply(chat, "S")) == (ended, "echo: S")
    assert [role for role, _ in lines(chat)] == ["user", "tool_call", "assistant", "tool_result", "user", "assistant"]
    assert puppet.seen == ["A", "S"]


@in_process
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_cut_during_recovery_settles_to_the_same_result(victim, doomed, reopen, open_victim, puppet, when):
    a, turn = puppet.held(doomed)
    turn.record("tool_call", "deploy", call_id="1")
    submit(doomed, "B")
    victim.kill()
    with contextlib.suppress(Killed):
        open_victim(cut=(when, "end")).await_death()
    chat = reopen()
    assert (status(chat, a.id), reply(chat, "B")) == ("interrupted", "echo: B")
    assert [role for role, _ in lines(chat)] == ["user", "tool_call", "tool_result", "user", "assistant"]


@in_process
@pytest.mark.parametrize(("halt", "ended"), [("stop", "stopped"), ("abort", "aborted")])
def test_a_stored_wish_to_end_outlives_the_crash(victim, doomed, reopen, puppet, halt, ended):
    a, turn = puppet.held(doomed)
    turn.ignore_abort()
    submit(doomed, "B")
    getattr(doomed, halt)(queue="hold")
    victim.kill()
    chat = reopen(auto_resume=True)
    assert (status(chat, a.id), hold(chat), queued(chat)) == (ended, "stopped", ["B"])


@in_process
def test_an_interrupt_just_before_the_crash_still_goes_first(victim, doomed, reopen, puppet):
    a, _ = puppet.held(doomed)
    submit(doomed, "B")
    submit(doomed, "C", when_busy="interrupt")
    victim.kill()
    chat = reopen()
    assert (status(chat, a.id), reply(chat, "B")) == ("aborted", "echo: B")
    assert puppet.seen == ["A", "C", "B"]


@in_process
def test_a_restarted_turn_that_reached_the_model_is_not_replayed(victim, doomed, reopen, puppet):
    a, turn = puppet.held(doomed)
    turn.fail(RetryLater(after=0))
    assert puppet.next_turn().take() == []
    victim.kill()
    turn = reopen().wait(a.id, PATIENCE).turn
    assert (turn.status, turn.starts) == ("interrupted", 2)


@in_process
def test_a_turn_that_kills_its_host_is_started_twice_and_then_held(victim, open_victim, puppet):
    victim.session("healthy").pause()
    submit(victim.session("healthy"), "AB")
    submit(victim.session("poison"), "X")
    for reopens in range(5):
        if reopens < 2:
            assert puppet.next_turn().session_id == "poison"
        victim.kill()
        victim = open_victim(auto_resume=True)
        if reopens > 0:
            await_hold(victim.session("poison"), "failing")
    puppet.autoplay()
    victim.session("healthy").resume()
    assert reply(victim.session("healthy"), "B") == "echo: B"
    with pytest.raises(Unavailable, match="failing"):
        victim.session("poison").wait("X", PATIENCE)
    assert [turn.session_id for turn in puppet.starts] == ["poison", "poison", "healthy", "healthy"]


@in_process
def test_a_result_that_was_not_reported_before_the_crash_is_reported_after(open_victim, open_host, puppet):
    victim = open_victim(on_result=Results())
    _, turn = puppet.held(victim.session("chat"))
    victim.cut("after", "end")
    turn.finish("done")
    victim.await_death()
    open_host(on_result=(results := Results()))
    assert eventually(lambda: results)[0].reply == "done"
