"""`on_result`: every ended turn, in order, at least once."""

import asyncio

import pytest

from tests.support.helpers import NO_RESTARTS, PATIENCE, Results, await_child, reply, status, submit, texts
from tests.support.waiting import eventually
from turnkeeper import Limits, Unsupported
from turnkeeper.testing import Gate, kill_actor


def inputs(results):
    return ["".join(texts(result.messages)) for result in list(results)]


class Outage(Results):
    """Raises for each result that it is given while `error` is set."""

    def __init__(self, error):
        self.error = error
        self.refused = []

    async def __call__(self, result):
        if error := self.error:
            self.refused.append(result)
            raise error
        self.append(result)


def test_every_kind_of_end_is_reported_in_order(open_host, puppet):
    host = open_host(on_result=(results := Results()))
    chat = host.session("chat")
    submit(chat, "ABCDEX")
    chat.cancel("X")
    for end in (
        lambda turn: turn.fail(RuntimeError()),
        lambda turn: turn.finish("done"),
        lambda turn: (chat.stop(), turn.finish()),
        lambda turn: chat.abort(),
        lambda turn: kill_actor(host, "session", "chat"),
    ):
        turn = puppet.next_turn()
        turn.take()
        end(turn)
    eventually(lambda: len(results) == 5)
    assert [result.turn.status for result in results] == ["failed", "completed", "stopped", "aborted", "interrupted"]
    assert results == [chat.wait(id) for id in "ABCDE"]


@pytest.mark.parametrize("error", [ConnectionError(), SystemExit(), asyncio.CancelledError()], ids=type)
def test_it_is_called_until_it_returns_and_later_results_wait(open_host, agent, error):
    chat = open_host(agent, on_result=(outage := Outage(error))).session("chat")
    submit(chat, "AB")
    assert reply(chat, "B") == "echo: B"
    eventually(lambda: len(outage.refused) >= 2)
    outage.error = None
    eventually(lambda: len(outage) == 2)
    assert (set(inputs(outage.refused)), inputs(outage)) == ({"A"}, ["A", "B"])


def test_a_slow_call_holds_up_no_turn_and_no_other_session(open_host, agent):
    slow, reported = Gate(), []

    async def on_result(result):
        if result.session_id == "slow":
            await slow.wait()
        reported.append(result)

    host = open_host(agent, on_result=on_result)
    submit(host.session("slow"), "AB")
    assert reply(host.session("slow"), "B") == "echo: B"
    submit(host.session("other"), "C")
    assert inputs(eventually(lambda: reported)) == ["C"]
    slow.open()
    eventually(lambda: inputs(reported) == ["C", "A", "B"])


def test_what_is_owed_at_a_close_is_reported_by_the_next_host_and_no_later_one(open_host, agent):
    with open_host(agent, on_result=Outage(ConnectionError())) as host:
        submit(host.session("chat"), "AB")
        reply(host.session("chat"), "B")
    with open_host(agent, on_result=(second := Results())):
        eventually(lambda: inputs(second) == ["A", "B"])
    submit(open_host(agent, on_result=(third := Results())).session("chat"), "C")
    assert inputs(eventually(lambda: third)) == ["C"]


def test_a_close_waits_for_the_result_of_the_last_turn(open_host, agent):
    with open_host(agent, on_result=(results := Results())) as host:
        submit(host.session("chat"), "A")
    assert inputs(results) == ["A"]


def test_a_turn_that_a_close_cut_short_is_reported(open_host, agent, gate):
    host = open_host(agent, on_result=(results := Results()))
    submit(host.session("chat"), "A")
    gate.reached(PATIENCE)
    host.close(0)
    open_host(agent, on_result=results)
    assert eventually(lambda: results)[0].turn.status == "interrupted"


def test_turns_that_ended_with_no_on_result_are_not_owed(open_host, agent):
    with open_host(agent) as host:
        submit(host.session("chat"), "A")
    submit(open_host(agent, on_result=(results := Results())).session("chat"), "B")
    assert inputs(eventually(lambda: results)) == ["B"]


def test_results_outlast_a_failed_core(open_host, agent):
    host = open_host(agent, on_result=(outage := Outage(ConnectionError())), restart=NO_RESTARTS)
    submit(host.session("chat"), "A")
    eventually(lambda: outage.refused)
    kill_actor(host, "core")
    await_child(host, "core", "failed")
    outage.error = None
    host.restart("core")
    assert inputs(eventually(lambda: outage))[0] == "A"


def test_a_retried_turn_is_reported_once_for_each_end(open_host, agent):
    chat = open_host(agent, on_result=(results := Results())).session("chat")
    agent.fail("A", RuntimeError())
    submit(chat, "A")
    chat.retry(chat.wait("A", PATIENCE).turn.id)
    eventually(lambda: len(results) == 2)
    assert [result.reply for result in results] == [None, "echo: A"]


def test_it_may_call_the_host_through_a_thread_but_not_block_the_loop(open_host, agent):
    async def on_result(result):
        with pytest.raises(Unsupported, match="deadlock"):
            chat.snapshot()
        await asyncio.to_thread(submit, chat, "B")

    chat = open_host(agent, on_result=on_result).session("chat")
    submit(chat, "A")
    eventually(lambda: "B" in agent.seen)
    assert status(chat, "B") == "completed"


def test_each_result_begins_again_with_the_first_delay(open_host, agent, monkeypatch):
    delays, refused, results, wait_for = [], set(), [], asyncio.wait_for

    async def hiccup(result):
        if result.turn.id not in refused:
            refused.add(result.turn.id)
            raise ConnectionError
        results.append(result)

    monkeypatch.setattr(asyncio, "wait_for", lambda work, delay: (delays.append(delay), wait_for(work, delay))[1])
    submit(open_host(agent, on_result=hiccup).session("chat"), "ABC")
    eventually(lambda: len(results) == 3)
    assert delays == [0.1] * 3


@pytest.mark.parametrize("grace", [0, 0.05])
def test_a_close_that_cuts_turns_lets_each_result_be_posted_once(open_host, agent, grace):
    posted = []

    async def post_slowly(result):
        posted.append(result.turn.id)
        await asyncio.sleep(0.15)  # the reply to a request that has had its effect

    host = open_host(agent, on_result=post_slowly, limits=Limits(abort_grace=PATIENCE))
    for id in "ABC":
        gate = agent.hold(id)
        submit(host.session(id), id)
        gate.reached(PATIENCE)
    host.close(grace)
    with open_host(agent, on_result=post_slowly):
        eventually(lambda: len(set(posted)) == 3)
    assert len(posted) == 3


def test_a_result_is_not_posted_again_because_its_mark_could_not_be_stored(core, open_host, agent):
    gate, results = Gate(), []

    async def post(result):
        results.append(result)
        await gate.wait()

    host = open_host(agent, on_result=post)
    submit(host.session("chat"), "A")
    gate.reached(PATIENCE)
    stall = core.stall("before", "any")
    gate.open()
    stall.reached()
    kill_actor(host, "session", "chat")
    stall.release()
    submit(host.session("chat"), "B")
    eventually(lambda: "B" in inputs(results))
    assert inputs(results) == ["A", "B"]
