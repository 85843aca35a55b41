"""A message whose `take()` no agent heard the answer to still reaches an agent, once."""

import asyncio

import pytest

from tests.support.helpers import PATIENCE, Results, await_hold, hand_off, lines, reply, status, submit, texts
from tests.support.waiting import eventually
from turnkeeper import RetryLater, Snapshot, TurnStopped, Unavailable


@pytest.fixture
def miss(core):
    """Has the agent cancel a `take()` that is stored but not yet answered."""

    def miss(turn):
        stall = core.stall("after", "take")
        taking = turn.begin("take")
        stall.reached()
        turn.cancel(taking)
        stall.release()

    return miss


@pytest.fixture
def turn(chat, puppet, miss):
    """It has received A, and missed the steering S."""
    submit(chat, "A")
    turn = puppet.next_turn()
    turn.take()
    hand_off(chat, "S")
    miss(turn)
    return turn


def test_missed_steering_opens_a_successor_ahead_of_all_else(chat, puppet, turn):
    executed_at = chat.trace("S").executed_at
    submit(chat, "B")
    hand_off(chat, "T")
    with chat.events() as events:
        folded = Snapshot().apply(next(events))
        turn.finish("to A")
        successor = puppet.next_turn()
        assert (successor.get("inputs"), texts(successor.history())) == ([], ["A", "to A"])
        assert chat.message("S").state == "executed"
        assert successor.texts() == ["S", "T"]
        assert texts(successor.history()) == ["A", "to A", "S", "T"]
        shown = chat.snapshot()
        while folded.cursor != shown.cursor:
            folded = folded.apply(next(events))
    assert folded == shown
    puppet.autoplay()
    successor.finish("to S")
    assert (reply(chat, "S"), reply(chat, "B"), texts(chat.wait("A").messages)) == ("to S", "echo: B", ["A"])
    assert puppet.seen == ["A", "S", "T", "B"]
    assert (chat.trace("S").executed_at, chat.message("S").turn_id) == (executed_at, successor.id)
    paged = chat.transcript(limit=1)
    while page := chat.transcript(before=paged[0], limit=1):
        paged[:0] = page
    assert texts(paged) == texts(chat.transcript()) == ["A", "to A", "S", "T", "to S", "B", "echo: B"]


@pytest.mark.parametrize("call", ["take", "history"])
def test_a_turn_that_reads_it_later_keeps_it(chat, puppet, turn, call):
    assert texts(getattr(turn, call)())[-1] == "S"
    turn.finish("to both")
    assert (reply(chat, "S"), len(puppet.starts)) == ("to both", 1)


@pytest.mark.parametrize("end", ["fail", "stop", "abort", "interrupt", "retry_later"])
def test_it_goes_on_however_the_run_ends(chat, puppet, turn, end):
    puppet.autoplay()
    if end == "interrupt":
        chat.submit("I", when_busy="interrupt")
    elif end in ("stop", "abort"):
        getattr(chat, end)()
    if end in ("fail", "stop", "retry_later"):
        turn.fail(RetryLater(0) if end == "retry_later" else RuntimeError())
    assert status(chat, "S") == "completed"
    assert puppet.seen[:2] == ["A", "S"] and puppet.seen.count("S") == lines(chat).count(("user", "S")) == 1


def test_clearing_the_queue_keeps_it_from_running(chat, puppet, turn):
    chat.abort(queue="clear")
    assert (status(chat, "S"), chat.snapshot().turn) == ("aborted", None)


def test_a_stopped_successor_keeps_it_for_a_retry(chat, puppet, turn):
    chat.pause()
    turn.finish()
    status(chat, "A")
    chat.stop()
    result = chat.wait("S", PATIENCE)
    assert (result.turn.status, texts(result.messages)) == ("stopped", ["S"])
    puppet.autoplay()
    chat.retry(result.turn.id)
    chat.resume()
    assert reply(chat, "S") == "echo: S"


def test_it_is_still_owed_after_a_restart(open_host, host, chat, puppet, turn):
    chat.pause()
    turn.finish()
    status(chat, "A")
    host.close()
    puppet.autoplay()
    chat = open_host().session("chat")
    chat.resume()
    assert (reply(chat, "S"), puppet.seen) == ("echo: S", ["A", "S"])


def test_an_aborted_turn_keeps_the_opening_input_that_it_missed(chat, puppet, miss):
    submit(chat, "A")
    miss(puppet.next_turn())
    chat.abort()
    assert (status(chat, "A"), chat.snapshot().turn) == ("aborted", None)


def test_an_agent_that_always_misses_its_input_is_not_started_for_ever(open_host, puppet, miss):
    results = Results()
    chat = open_host(on_result=results).session("chat")
    submit(chat, "A")
    for _ in range(2):
        turn = puppet.next_turn()
        miss(turn)
        turn.finish()
    await_hold(chat, "failing")
    with pytest.raises(Unavailable, match=r"without waiting for the answer to take\(\)"):
        chat.wait("A")
    puppet.autoplay()
    chat.resume()
    assert (reply(chat, "A"), puppet.seen) == ("echo: A", ["A"])
    assert lines(chat) == [("user", "A"), ("assistant", "echo: A")]
    eventually(lambda: len(results) == 3)
    assert [(each.turn.status, texts(each.messages)) for each in results] == [
        *[("failed", [])] * 2,
        ("completed", ["A"]),
    ]


def test_a_take_that_outlives_its_agent_gets_nothing(open_host):
    left = []

    async def agent(turn):
        if left:
            await asyncio.wait(left)
            turn.emit("".join(texts(await turn.take())))
        else:
            left.append(asyncio.create_task(turn.take()))
            await asyncio.sleep(0)

    chat = open_host(agent).session("chat")
    assert reply(chat, chat.submit("A").id) == "A"
    assert isinstance(left[0].exception(), TurnStopped)
