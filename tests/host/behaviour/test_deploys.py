"""A resumable turn gives way to a close between two steps, and the next host goes on with it."""

import pytest

from tests.support.deploys import resumable
from tests.support.helpers import (
    PATIENCE,
    Results,
    await_hold,
    hand_off,
    hold,
    in_process,
    lines,
    reply,
    status,
    submit,
)
from tests.support.waiting import eventually
from turnkeeper import TurnStopped


@pytest.fixture
def give_way(grace):
    def give_way(host, turn):
        grace.begin(host)
        grace.pass_half()
        with pytest.raises(TurnStopped, match="next one goes on") as raised:
            turn.take()
        turn.fail(raised.value)
        grace.await_close()

    return give_way


def test_the_next_host_goes_on_with_the_turn_and_it_is_reported_once(grace, open_host, puppet):
    results = Results()
    host = open_host(on_result=results)
    first = resumable(puppet, host.session("chat"))
    hand_off(host.session("chat"), "S")
    grace.begin(host)
    assert first.texts() == ["S"]
    grace.pass_half()
    first.record("assistant", "step 1")
    with pytest.raises(TurnStopped) as raised:
        first.take()
    first.fail(raised.value)
    grace.await_close()
    assert results == []

    chat = open_host(on_result=results, auto_resume=True).session("chat")
    second = puppet.next_turn()
    assert (second.id, second.get("starts"), second.texts()) == (first.id, 2, [])
    assert [entry.text for entry in second.history()] == ["A", "S", "step 1"]
    second.finish("step 2")
    result = chat.wait("A", PATIENCE)
    assert (result.turn.status, result.texts) == ("completed", ("step 1", "step 2"))
    assert eventually(lambda: results) == [result]


@in_process
@pytest.mark.parametrize("lift", ["resume", "wait", "submit"])
def test_it_waits_under_the_restart_hold(give_way, host, chat, open_host, puppet, lift):
    give_way(host, resumable(puppet, chat))
    chat = open_host().session("chat")
    await_hold(chat, "restart")
    assert (chat.snapshot().turn.status, len(puppet.starts)) == ("pending", 1)
    puppet.autoplay()
    {"resume": chat.resume, "wait": lambda: reply(chat, "A"), "submit": lambda: chat.submit("B")}[lift]()
    eventually(lambda: ("assistant", "echo: A") in lines(chat))


@in_process
def test_it_keeps_its_streamed_text_and_its_untaken_steering(give_way, host, chat, open_host, puppet):
    turn = resumable(puppet, chat)
    turn.emit("step 1")
    hand_off(chat, "S")
    submit(chat, "B")
    give_way(host, turn)
    puppet.autoplay()
    chat = open_host(auto_resume=True).session("chat")
    assert reply(chat, "B") == "echo: B"
    assert chat.wait("S").texts == ("step 1", "echo: A + S")
    assert puppet.seen == ["A", "S", "B"]


@in_process
def test_it_can_give_way_before_it_took_anything_any_number_of_times(give_way, open_host, puppet):
    for _ in range(4):
        host = open_host(auto_resume=True)
        submit(host.session("chat"), "A")
        turn = puppet.next_turn()
        turn.set("resumable", True)
        give_way(host, turn)
    puppet.autoplay()
    assert reply(open_host(auto_resume=True).session("chat"), "A") == "echo: A"


@in_process
def test_a_turn_that_gave_way_can_be_stopped(give_way, host, chat, open_host, puppet):
    give_way(host, resumable(puppet, chat))
    chat = open_host().session("chat")
    chat.stop()
    assert (status(chat, "A"), len(puppet.starts)) == ("stopped", 1)


def test_an_agent_that_is_not_resumable_has_the_whole_grace(grace, host, chat, open_host, puppet):
    message, turn = puppet.held(chat)
    turn.set("resumable", True)  # too late
    grace.begin(host)
    grace.pass_half()
    assert turn.take() == []
    turn.finish("in time")
    grace.await_close()
    assert reply(open_host().session("chat"), message.id) == "in time"


@in_process
def test_a_step_that_outlasts_the_grace_is_interrupted_but_no_failure(open_host, puppet):
    for id in "ABC":
        host = open_host()
        resumable(puppet, host.session("chat"), id)
        host.close(0)
    chat = open_host().session("chat")
    assert ([status(chat, id) for id in "ABC"], hold(chat)) == (["interrupted"] * 3, None)
