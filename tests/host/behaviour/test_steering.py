"""Promoted rows that join a running turn, and those that must not."""

import asyncio
import time
from functools import partial
from itertools import pairwise

import pytest

from tests.support.helpers import (
    PATIENCE,
    await_hold,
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
from tests.support.waiting import eventually
from turnkeeper import Limits, Principal, RetryLater


def test_steering_joins_the_turn_and_shares_its_result(chat, puppet):
    a, turn = puppet.held(chat)
    submit(chat, "BCD")
    chat.send_now("D")
    chat.send_now("C")
    assert turn.texts() == ["D", "C"]
    assert queued(chat) == ["B"]
    turn.finish("done")
    result = chat.wait("C", PATIENCE)
    assert (texts(result.messages), result.reply) == (["A", "D", "C"], "done")
    assert result == chat.wait(a.id) == chat.wait("D")
    assert chat.message("C").turn_id == turn.id


def test_clicks_from_many_threads_are_delivered_in_click_order(chat, puppet):
    _, turn = puppet.held(chat)
    submit(chat, "12345678")
    together(*[partial(chat.send_now, id) for id in "12345678"])
    assert turn.texts() == sorted("12345678", key=lambda id: chat.trace(id).promoted_at)


def test_handed_off_steering_is_out_of_the_queue_and_out_of_reach(chat, puppet):
    puppet.held(chat)
    hand_off(chat, "S")
    snapshot = chat.snapshot()
    assert (snapshot.queue, texts(snapshot.sending), texts(snapshot.entries)) == ((), ["S"], ["A"])
    with conflict("delivered"):
        chat.cancel("S")
    with conflict("delivered"):
        chat.edit("S", "other")
    with conflict("already_promoted"):
        chat.send_now("S")


def test_steering_that_comes_after_the_last_take_runs_next(chat, puppet):
    a, turn = puppet.held(chat)
    submit(chat, "F")
    hand_off(chat, "S")
    hand_off(chat, "T")
    with chat.events() as events:
        turn.finish("first")
        successor = puppet.next_turn()
        assert [message.turn_id for message in chat.snapshot().sending] == [successor.id] * 2
        assert [message.id for message in successor.take()] == ["S", "T"]
        puppet.autoplay()
        successor.finish("second")
        assert [reply(chat, id) for id in (a.id, "S", "T", "F")] == ["first", "second", "second", "echo: F"]
        for event in events:
            if event.kind == "queue":
                assert event.data["queue"] in (["F"], [])
                if not event.data["queue"]:
                    break
    assert puppet.seen == ["A", "S", "T", "F"]


def test_a_successor_is_opened_in_the_commit_that_ends_the_turn(chat, puppet, core):
    _, turn = puppet.held(chat)
    hand_off(chat, "S")
    turn.fail(RuntimeError("the provider is down"))
    assert puppet.next_turn().texts() == ["S"]
    assert core.commits("end") == core.commits("handoff")[-1:]


def test_steered_wakes_a_wait_on_a_delegate_and_leaves_the_delegate_running(open_host, gate):
    async def agent(turn):
        await turn.take()
        await turn.record("tool_call", "delegate", call_id="1")
        delegate = asyncio.create_task(gate.wait())
        await asyncio.wait([delegate, asyncio.create_task(turn.steered())], return_when="FIRST_COMPLETED")
        await turn.record("tool_result", "still working", call_id="1")
        await turn.take()
        await delegate
        turn.emit("done")

    chat = open_host(agent).session("chat")
    submit(chat, "AS")
    gate.reached(PATIENCE)
    chat.send_now("S")
    await_state(chat, "S", "executed")
    gate.open()
    assert reply(chat, "S") == "done"
    assert texts(chat.transcript()) == ["A", "delegate", "still working", "S", "done"]


def test_steered_waits_only_while_no_steering_does(chat, puppet):
    _, turn = puppet.held(chat)
    for id in "ST":
        steered = turn.begin("steered")
        submit(chat, [f"plain {id}"])
        assert turn.take() == []
        assert not steered.done()
        submit(chat, id, when_busy="steer")
        steered.result(PATIENCE)
        turn.steered()
        turn.record("assistant", f"before {id}")
        assert turn.texts() == [id]
    assert texts(chat.transcript()) == ["A", "before S", "S", "before T", "T"]


def test_a_refused_row_is_released_and_waits_for_the_boundary(chat, puppet):
    _, turn = puppet.held(chat)
    turn.set("steerable", False)
    submit(chat, "B")
    submit(chat, "S", when_busy="steer")
    assert turn.take() == []
    assert queued(chat) == ["S", "B"]
    puppet.autoplay()
    turn.finish()
    assert [reply(chat, id) for id in "SB"] == ["echo: S", "echo: B"]
    assert puppet.seen == ["A", "S", "B"]


def test_a_refused_row_is_offered_again(chat, puppet):
    _, turn = puppet.held(chat)
    turn.set("steerable", False)
    submit(chat, "S", when_busy="steer")
    turn.take()
    turn.set("steerable", True)
    turn.steered()
    assert turn.texts() == ["S"]


def test_a_row_is_offered_eight_times_until_steered_renews_the_offers(open_host, gate):
    offers = []

    class Refusal:
        def __bool__(self):
            offers.append(time.monotonic())
            return False

    async def agent(turn):
        await turn.take()
        turn.steerable = Refusal()
        await gate.wait()
        turn.steerable = True
        await turn.steered()
        turn.emit("".join(texts(await turn.take())))

    chat = open_host(agent, limits=Limits(offer_timeout=PATIENCE)).session("chat")
    submit(chat, "A")
    gate.reached(PATIENCE)
    submit(chat, "S", when_busy="steer")
    eventually(lambda: len(offers) == 8)
    with pytest.raises(TimeoutError):
        chat.wait("S", 0.5)
    assert len(offers) == 8
    assert min(later - earlier for earlier, later in pairwise(offers)) > 0.14
    gate.open()
    assert reply(chat, "A") == "S"


def test_while_a_row_is_reserved_the_others_stay_free(open_host, puppet):
    chat = open_host(limits=Limits(offer_timeout=PATIENCE)).session("chat")
    _, turn = puppet.held(chat)
    submit(chat, "STBC")
    with turn.frozen():
        chat.send_now("S")
        chat.send_now("T")
        with conflict("reserved"):
            chat.cancel("S")
        chat.cancel("T")
        chat.edit("B", "B2")
        chat.move("C", "up")
        assert queued(chat) == ["S", "C", "B2"]
    assert turn.texts() == ["S"]


def test_silence_releases_a_row_and_a_late_acceptance_does_not_revive_it(open_host, puppet):
    chat = open_host(limits=Limits(offer_timeout=0.02)).session("chat")
    _, turn = puppet.held(chat)
    with turn.frozen():
        submit(chat, "S", when_busy="steer")
        eventually(lambda: not isinstance(together(partial(chat.cancel, "S"))[0], Exception))
    assert turn.take() == []
    assert chat.message("S").state == "cancelled"


def test_stop_with_clear_cancels_a_reserved_row(open_host, puppet):
    chat = open_host(limits=Limits(offer_timeout=PATIENCE)).session("chat")
    a, turn = puppet.held(chat)
    with turn.frozen():
        submit(chat, "S", when_busy="steer")
        assert texts(chat.stop(queue="clear")) == ["S"]
    turn.finish()
    assert status(chat, a.id) == "stopped"
    assert (chat.message("S").state, chat.snapshot().turn) == ("cancelled", None)


@pytest.mark.parametrize(
    ("author", "clicker"),
    [
        (Principal("bot", paired=False), Principal("bot", paired=False)),
        (Principal("guest"), Principal("another")),
    ],
    ids=["unpaired", "not the author"],
)
def test_an_ineligible_head_waits_for_the_boundary_with_all_behind_it(open_host, agent, gate, author, clicker):
    host = open_host(agent)
    chat = host.session("chat")
    submit(chat, "AB")
    gate.reached(PATIENCE)
    submit(host.session("chat", author), "X")
    host.session("chat", clicker).send_now("X")
    submit(chat, "S", when_busy="steer")
    gate.open()
    assert [reply(chat, id) for id in "AXB"] == ["echo: A", "echo: X + S", "echo: B"]


def test_cancelling_an_ineligible_head_lets_the_next_row_steer(open_host, agent, gate):
    host = open_host(agent)
    chat = host.session("chat")
    submit(chat, "A")
    gate.reached(PATIENCE)
    submit(host.session("chat", Principal("bot", paired=False)), "X", when_busy="steer")
    submit(chat, "S", when_busy="steer")
    chat.cancel("X")
    await_state(chat, "S", "handed_off")


def test_with_no_open_turn_the_block_opens_one_up_to_its_first_ineligible_row(open_host, agent):
    host = open_host(agent)
    chat = host.session("chat")
    chat.pause()
    submit(chat, "B")
    submit(chat, "ST", when_busy="steer")
    submit(host.session("chat", Principal("bot", paired=False)), "X", when_busy="steer")
    submit(chat, "U", when_busy="steer")
    chat.resume()
    reply(chat, "B")
    assert [text for role, text in lines(chat) if role == "assistant"] == ["echo: S + T", "echo: X + U", "echo: B"]


def test_a_stopping_turn_is_not_steered(chat, puppet):
    a, turn = puppet.held(chat)
    chat.stop()
    submit(chat, "S", when_busy="steer")
    turn.record("assistant", "winding down")
    assert queued(chat) == ["S"]
    puppet.autoplay()
    turn.finish()
    assert (status(chat, a.id), reply(chat, "S")) == ("stopped", "echo: S")


def test_an_agent_that_refuses_steering_at_once_is_not_steered_by_an_offer_that_came_with_its_start(open_host):
    takes = []

    async def agent(turn):
        turn.steerable = False
        await asyncio.sleep(0)
        takes.append(texts(await turn.take()) + texts(await turn.take()))
        if len(takes) == 1:
            raise RetryLater(after=3600)

    chat = open_host(agent).session("chat")
    chat.submit("A")
    await_hold(chat, "backoff")
    chat.submit("S", id="S", when_busy="steer")
    chat.resume()
    chat.wait("S", PATIENCE)
    assert takes == [["A"], [], ["S"]]
