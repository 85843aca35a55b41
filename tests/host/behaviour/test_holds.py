"""Failures, retries, and the holds that say why work is not running."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.helpers import (
    PATIENCE,
    Results,
    await_hold,
    background,
    conflict,
    hold,
    lines,
    queued,
    reply,
    status,
    submit,
    texts,
    together,
)
from tests.support.waiting import eventually
from turnkeeper import Limits, Principal, RetryLater, Unavailable
from turnkeeper.testing import kill_actor


def test_an_agent_that_raises_fails_its_turn_and_the_queue_goes_on(chat, puppet):
    a, turn = puppet.held(chat)
    submit(chat, "B")
    puppet.autoplay()
    turn.emit("half")
    turn.fail(ValueError("bad \0 \ud800 gateway"))
    result = chat.wait(a.id, PATIENCE)
    assert (result.turn.status, result.reply) == ("failed", None)
    assert "ValueError" in result.turn.error and "gateway" in result.turn.error
    assert reply(chat, "B") == "echo: B"
    assert [(entry.text, entry.partial) for entry in chat.transcript()[:2]] == [("A", False), ("half", True)]


@pytest.mark.parametrize("error", [SystemExit(1), asyncio.CancelledError(), ExceptionGroup("g", [OSError()])], ids=type)
def test_no_exception_of_an_agent_reaches_beyond_its_turn(chat, puppet, error):
    a, turn = puppet.held(chat)
    puppet.autoplay()
    turn.fail(error)
    assert status(chat, a.id) == "failed"
    assert reply(chat, chat.submit("B").id) == "echo: B"


def test_an_outage_does_not_burn_the_queue(busy, agent, gate):
    for text in "AB":
        agent.fail(text, ConnectionError("the provider is down"))
    submit(busy, "BCD")
    waiting = background(busy.wait, "D", PATIENCE)
    gate.open()
    await_hold(busy, "failing")
    assert (status(busy, "B"), queued(busy)) == ("failed", ["C", "D"])
    for wait in (lambda: waiting.result(PATIENCE), lambda: busy.wait("C", PATIENCE)):
        with pytest.raises(Unavailable, match="the provider is down"):
            wait()
    busy.resume()
    assert reply(busy, "D") == "echo: D"


def test_a_completed_turn_between_failures_keeps_the_queue_going(busy, agent, gate):
    for text in "ACE":
        agent.fail(text, RuntimeError())
    submit(busy, "BCDEF")
    gate.open()
    assert reply(busy, "F") == "echo: F"


def test_a_stopped_turn_between_failures_does_not(idle, agent):
    gate = agent.hold("B")
    for text in "AC":
        agent.fail(text, RuntimeError())
    submit(idle, "ABCD")
    gate.reached(PATIENCE)
    idle.abort()
    await_hold(idle, "failing")
    assert queued(idle) == ["D"]


@pytest.mark.parametrize("end", ["return", "raise"])
def test_an_agent_that_ends_before_taking_has_seen_nothing(chat, puppet, end):
    submit(chat, "AB")
    turn = puppet.next_turn()
    turn.emit("no input yet")
    turn.finish() if end == "return" else turn.fail(KeyError("API_KEY"))
    await_hold(chat, "failing")
    snapshot = chat.snapshot()
    assert (snapshot.turn.id, snapshot.turn.status, texts(snapshot.sending)) == (turn.id, "pending", ["A"])
    with pytest.raises(Unavailable, match="take" if end == "return" else "API_KEY"):
        chat.wait("A", PATIENCE)
    puppet.autoplay()
    chat.resume()
    result = chat.wait("A", PATIENCE)
    assert (result.turn.id, result.reply) == (turn.id, "echo: A")


def test_a_rate_limit_holds_the_queue_whole_and_then_all_is_answered(open_host, agent):
    chat = open_host(agent).session("chat")
    agent.fail("1", RetryLater(after=3600))
    chat.pause()
    receipts = submit(chat, "12345678")
    earliest = datetime.now(UTC) + timedelta(hours=1)
    chat.resume()
    await_hold(chat, "backoff")
    snapshot = chat.snapshot()
    assert earliest <= snapshot.hold.until <= datetime.now(UTC) + timedelta(hours=1)
    assert (snapshot.turn.status, snapshot.turn.starts, list(snapshot.queue)) == ("pending", 1, receipts[1:])
    chat.resume()
    assert [reply(chat, id) for id in "12345678"] == [f"echo: {id}" for id in "12345678"]
    assert agent.seen == list("12345678")


def test_retry_later_starts_the_same_turn_again_at_its_time(chat, puppet):
    a, turn = puppet.held(chat)
    turn.emit("dropped")
    earliest = datetime.now(UTC) + timedelta(seconds=0.2)
    turn.fail(RetryLater(after=0.2))
    again = puppet.next_turn()
    assert datetime.now(UTC) >= earliest
    assert (again.id, texts(again.get("inputs")), texts(again.history()), again.take()) == (turn.id, ["A"], ["A"], [])
    again.finish("kept")
    assert reply(chat, a.id) == "kept"
    assert lines(chat) == [("user", "A"), ("assistant", "kept")]


def test_a_backoff_outlives_a_restart_and_ends_by_itself(open_host, agent):
    agent.fail("A", RetryLater(after=1))
    with open_host(agent) as host:
        submit(host.session("chat"), "A")
        eventually(lambda: host.session("chat").message("A").state == "executed")
    open_host(agent, on_result=(results := Results()))
    assert eventually(lambda: results)[0].reply == "echo: A"
    assert agent.seen == ["A"]


def test_past_its_retries_retry_later_is_an_ordinary_exception(open_host, agent):
    for _ in range(3):
        agent.fail("A", RetryLater(after=0))
    chat = open_host(agent, limits=Limits(retries=2)).session("chat")
    submit(chat, "AB")
    turn = chat.wait("A", PATIENCE).turn
    assert (turn.status, turn.starts) == ("failed", 3)
    assert "RetryLater" in turn.error
    assert reply(chat, "B") == "echo: B"


def test_retry_answers_the_input_again_without_giving_it_as_new(chat, puppet):
    a, turn = puppet.held(chat)
    turn.fail(RuntimeError())
    assert status(chat, a.id) == "failed"
    opened = together(*[lambda: chat.retry(turn.id)] * 3)
    again = puppet.next_turn()
    assert {info.id for info in opened} == {again.id} != {turn.id}
    assert (texts(again.get("inputs")), texts(again.history()), again.take()) == (["A"], ["A"], [])
    again.finish("second try")
    result = chat.wait(a.id, PATIENCE)
    assert (result.turn.id, result.reply, texts(result.messages)) == (again.id, "second try", ["A"])
    assert chat.retry(turn.id) == result.turn
    assert (len(puppet.starts), lines(chat)) == (2, [("user", "A"), ("assistant", "second try")])


def test_a_retry_can_be_retried(idle, agent):
    for _ in range(2):
        agent.fail("A", RuntimeError())
    submit(idle, "A")
    for _ in range(2):
        idle.retry(idle.wait("A", PATIENCE).turn.id)
    assert (reply(idle, "A"), agent.seen) == ("echo: A", ["A"])


def test_only_the_latest_turn_is_retried_and_only_if_it_did_not_complete(busy, gate, agent):
    first = busy.snapshot().turn.id
    with conflict("running"):
        busy.retry(first)
    busy.abort()
    submit(busy, "B")
    with conflict("completed"):
        busy.retry(busy.wait("B", PATIENCE).turn.id)
    with conflict("not_latest"):
        busy.retry(first)


def test_pause_lets_the_running_turn_finish_and_starts_no_other(busy, gate, agent):
    submit(busy, "B")
    busy.pause()
    gate.open()
    assert reply(busy, "A") == "echo: A"
    assert (hold(busy), queued(busy), busy.snapshot().turn) == ("paused", ["B"], None)


def test_paused_hides_other_holds_and_outlives_a_restart(open_host, agent):
    with open_host(agent) as host:
        chat = host.session("chat")
        chat.pause()
        submit(chat, "B")
        chat.stop(queue="hold")
        assert hold(chat) == "paused"
    chat = open_host(agent, auto_resume=True).session("chat")
    assert (hold(chat), queued(chat)) == ("paused", ["B"])


LIFTS = {
    "resume": lambda chat, viewer: chat.resume(),
    "retry": lambda chat, viewer: together(lambda: chat.retry(chat.message("A").turn_id)),
    "submit": lambda chat, viewer: chat.submit("new"),
    "send_now": lambda chat, viewer: chat.send_now("C"),
    "repeat": lambda chat, viewer: submit(chat, "B"),
    "wait": lambda chat, viewer: together(lambda: chat.wait("B", 0)),
    "viewer's wait": lambda chat, viewer: together(lambda: viewer.wait("B", 0)),
    "tidying": lambda chat, viewer: (chat.move("C", "up"), chat.edit("B", "B2"), chat.cancel("C"), chat.transcript()),
}
LIFTED_BY = {
    "paused": {"resume"},
    "backoff": {"resume"},
    "stopped": {"resume", "retry", "submit", "send_now"},
    "failing": {"resume", "retry", "submit", "send_now"},
    "restart": {"resume", "retry", "submit", "send_now", "repeat", "wait"},
}


@pytest.mark.parametrize("reason", LIFTED_BY)
def test_a_hold_is_lifted_by_these_calls_and_no_others(open_host, agent, reason):
    host = open_host(agent)
    for name in LIFTS:
        chat = host.session(name)
        if reason == "failing":
            agent.fail("first", RuntimeError())
            submit(chat, ["first"])
        gate = agent.hold("A")
        submit(chat, "ABC")
        gate.reached(PATIENCE)
        if reason in ("backoff", "failing"):
            agent.fail("A", RetryLater(after=3600) if reason == "backoff" else RuntimeError())
            gate.open()
        elif reason != "restart":
            chat.pause() if reason == "paused" else chat.stop(queue="hold")
            chat.abort()
        if reason != "restart":
            eventually(lambda chat=chat: (turn := chat.snapshot().turn) is None or turn.status == "pending")
    if reason == "restart":
        host.close(0)
        host = open_host(agent)

    lifted = set()
    for name, lift in LIFTS.items():
        chat = host.session(name)
        await_hold(chat, reason)
        lift(chat, host.session(name, Principal("guest", "viewer")))
        if hold(chat) != reason:
            lifted.add(name)
            assert reply(chat, "B") == "echo: B"
    assert lifted == LIFTED_BY[reason]


def test_free_slots_go_to_sessions_in_arrival_order(open_host, agent, gate):
    host = open_host(agent, limits=Limits(running_turns=1))
    submit(host.session("first"), "AE")
    gate.reached(PATIENCE)
    for id in "DBC":
        submit(host.session(id), id)
        assert hold(host.session(id)) == "capacity"
    gate.open()
    assert reply(host.session("first"), "E") == "echo: E"
    assert agent.seen == ["A", "D", "B", "C", "E"]


@pytest.mark.parametrize("leave", ["cancel", "pause", "delete", "crash"])
def test_a_session_that_leaves_the_line_wastes_no_slot(open_host, agent, gate, leave):
    host = open_host(agent, limits=Limits(running_turns=1))
    for id in "ABC":
        submit(host.session(id), id)
    leaver = host.session("B")
    {
        "cancel": lambda: leaver.cancel("B"),
        "pause": leaver.pause,
        "delete": leaver.delete,
        "crash": lambda: kill_actor(host, "session", "B"),
    }[leave]()
    gate.open()
    assert reply(host.session("C"), "C") == "echo: C"


def test_no_more_turns_run_than_the_limit(open_host):
    running, peak = set(), 0

    async def agent(turn):
        nonlocal peak
        running.add(turn.id)
        peak = max(peak, len(running))
        await turn.take()
        await asyncio.sleep(0.005)
        running.remove(turn.id)

    host = open_host(agent, limits=Limits(running_turns=3))
    chats = [host.session(str(number)) for number in range(12)]
    together(*[lambda chat=chat: submit(chat, "ABC") for chat in chats])
    assert {status(chat, "C") for chat in chats} == {"completed"}
    assert peak <= 3


def test_a_backoff_that_ran_out_while_no_host_was_open_rejects_nothing(open_host, agent):
    agent.fail("A", RetryLater(after=1))
    host = open_host(agent)
    chat = host.session("chat")
    chat.submit("A")
    eventually(lambda: hold(chat) == "backoff" or chat.snapshot().last_turn)
    chat.stop()
    until = (shown := chat.snapshot().hold) and shown.until
    host.close()
    eventually(lambda: until is None or datetime.now(UTC) > until)
    chat = open_host(agent).session("chat")
    assert reply(chat, chat.submit("B", when_busy="reject").id) == "echo: B"


def test_an_error_that_a_task_group_wraps_counts_as_itself(open_host):
    errors = [RetryLater(after=0), ValueError("no such model")]

    async def request():
        raise errors.pop(0)

    async def agent(turn):
        await turn.take()
        async with asyncio.TaskGroup() as group:
            group.create_task(request())

    chat = open_host(agent).session("chat")
    turn = chat.wait(chat.submit("A").id, PATIENCE).turn
    assert (turn.starts, turn.error) == (2, "ValueError: no such model")
