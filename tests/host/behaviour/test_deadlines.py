"""Turns that stall or work for too long, and an `on_result` that hangs."""

import asyncio
import threading

import pytest

from tests.support.clock import limits
from tests.support.helpers import PATIENCE, hand_off, hold, in_process, problems, reply, status, submit
from tests.support.waiting import eventually
from turnkeeper import Limits, Tool
from turnkeeper.testing import Gate


def still_runs(chat):
    turn = chat.snapshot().turn
    return turn is not None and not turn.stopping


def overdue(chat, id):
    turn = chat.wait(id, PATIENCE).turn
    assert turn.status == "failed"
    return turn.error


def test_a_silent_turn_is_cancelled_after_an_hour_and_the_queue_goes_on(clock, open_host, puppet):
    chat = open_host(limits=limits()).session("chat")
    message, turn = puppet.held(chat)
    turn.emit("half")
    submit(chat, "B")
    clock.advance(3500, steps=35)
    assert still_runs(chat)
    clock.advance(800, steps=8)
    assert "stall_timeout" in overdue(chat, message.id)
    assert turn.cancelled.wait(PATIENCE)
    assert (chat.transcript()[1].text, puppet.next_turn().texts()) == ("half", ["B"])


@in_process
@pytest.mark.parametrize("sign", [("emit", "."), ("take",), ("history",), ("record", "assistant", ".")])
def test_any_call_is_a_sign_of_life(clock, open_host, puppet, sign):
    chat = open_host(limits=limits(stall_timeout=160)).session("chat")
    _, turn = puppet.held(chat)
    for _ in range(4):
        clock.advance(100, steps=10)
        turn.begin(*sign).result(PATIENCE)
    assert still_runs(chat)


@in_process
def test_steering_a_hung_agent_is_no_sign_of_life(clock, open_host, puppet):
    chat = open_host(limits=limits(stall_timeout=160)).session("chat")
    message, _ = puppet.held(chat)
    clock.advance(120, steps=12)
    hand_off(chat, "S")
    clock.advance(80, steps=8)
    assert "stall_timeout" in overdue(chat, message.id)


def test_a_turn_that_works_for_too_long_fails_however_busy_it_is(clock, open_host, puppet):
    chat = open_host(limits=limits(turn_timeout=160)).session("chat")
    message, turn = puppet.held(chat)
    for _ in range(30):
        clock.advance(5)
        turn.record("assistant", ".")
    clock.advance(30, steps=6)
    assert "turn_timeout" in overdue(chat, message.id)


@in_process
def test_each_turn_has_its_own_time(clock, open_host, puppet):
    chat = open_host(limits=limits(turn_timeout=160)).session("chat")
    for _ in range(3):
        message, turn = puppet.held(chat)
        clock.advance(100, steps=10)
        turn.finish("done")
        assert reply(chat, message.id) == "done"


@in_process
def test_waiting_for_a_person_counts_toward_neither(clock, open_host, puppet):
    chat = open_host(limits=limits(stall_timeout=160, turn_timeout=160)).session("chat")
    message, turn = puppet.held(chat)
    clock.advance(100, steps=10)
    asking = turn.begin("approve", "rm")
    (request,) = eventually(lambda: chat.snapshot().requests)
    clock.advance(600, steps=60)
    chat.answer(request.id, True)
    assert asking.result(PATIENCE)
    clock.advance(100, steps=10)
    assert "turn_timeout" in overdue(chat, message.id)


@in_process
def test_a_sleeping_machine_or_a_frozen_process_is_no_stall(clock, open_host, puppet):
    chat = open_host(limits=limits(stall_timeout=160, turn_timeout=320)).session("chat")
    puppet.held(chat)
    clock.advance(30, steps=3)
    clock.suspend(86_400)
    clock.advance(86_400)
    clock.advance(30, steps=3)
    assert still_runs(chat)


def test_a_host_tool_within_its_own_timeout_is_no_stall(clock, open_host, puppet):
    gate = Gate()

    async def build() -> str:
        """Build."""
        await gate.wait()
        return "built"

    chat = open_host(limits=limits(stall_timeout=160), tools=[Tool(build, effect="read")]).session("chat")
    _, turn = puppet.held(chat)
    building = turn.begin("call", "build", {})
    gate.reached(PATIENCE)
    clock.advance(400, steps=40)
    gate.open()
    assert (building.result(PATIENCE), still_runs(chat)) == ("built", True)


@in_process
def test_an_agent_that_ignores_a_stop_and_its_cancellation_is_given_up(clock, open_host, puppet):
    chat = open_host(limits=limits(stall_timeout=160)).session("chat")
    message, turn = puppet.held(chat)
    turn.ignore_abort()
    chat.stop()
    clock.run_until(lambda: chat.snapshot().last_turn, step=10)
    assert status(chat, message.id) == "stopped"
    turn.finish()


@in_process
def test_an_agent_that_hangs_before_it_takes_loses_no_message(clock, open_host, puppet):
    chat = open_host(limits=limits(stall_timeout=160)).session("chat")
    submit(chat, "A")
    clock.run_until(lambda: hold(chat) == "failing", step=10)
    puppet.autoplay()
    chat.resume()
    assert reply(chat, "A") == "echo: A"


def test_an_on_result_that_hangs_is_tried_again_with_twice_the_time(open_host, agent):
    posted, mended = [], threading.Event()

    async def post(result):
        if not mended.is_set():
            await asyncio.Event().wait()
        posted.append(result.reply)

    host = open_host(agent, on_result=post, limits=Limits(result_timeout=0.05))
    submit(host.session("chat"), "AB")
    doubled = [f"on_result took over {0.05 * 2**times:g} s for session 'chat'" for times in range(1, 10)]
    eventually(lambda: any(problem.startswith(tuple(doubled)) for problem in host.status().problems))
    mended.set()
    eventually(lambda: posted == ["echo: A", "echo: B"] and not problems(host))
