"""`close`: what it refuses, what it waits for, and what it leaves behind."""

import gc
import threading

import psutil
import pytest

from tests.support.helpers import (
    NO_RESTARTS,
    PATIENCE,
    Results,
    await_child,
    await_hold,
    background,
    hand_off,
    queued,
    reply,
    status,
    submit,
    together,
)
from tests.support.waiting import eventually
from turnkeeper import HostClosed, Inspector, Limits, OutcomeUnknown, RestartPolicy, Unsupported
from turnkeeper.testing import ScriptedAgent, kill_actor


def begin_closing(host):
    closing = background(host.close, PATIENCE)
    eventually(lambda: isinstance(together(host.status)[0], HostClosed))
    return closing


def resources():
    """The threads, processes and open files of this process."""
    gc.collect()
    me = psutil.Process()
    threads = {thread for thread in threading.enumerate() if thread.name.startswith(("turnkeeper", "asyncio"))}
    return threads | set(me.children(recursive=True)) | {file.path for file in me.open_files()}


def test_a_running_turn_may_finish_but_nothing_new_starts(host, chat, puppet, open_host):
    a, turn = puppet.held(chat)
    submit(chat, "B")
    hand_off(chat, "S")
    waiting = background(chat.wait, "B", PATIENCE)
    closing = begin_closing(host)
    with pytest.raises(HostClosed):
        chat.submit("C")
    turn.record("assistant", "in time")
    assert [entry.text for entry in turn.history()] == ["A", "in time"]
    turn.finish()
    closing.result(PATIENCE)
    assert isinstance(waiting.exception(PATIENCE), HostClosed)
    assert len(puppet.starts) == 1

    puppet.autoplay()
    chat = open_host().session("chat")
    assert (reply(chat, a.id), reply(chat, "S")) == ("in time", "echo: S")
    await_hold(chat, "restart")
    assert queued(chat) == ["B"]


def test_a_turn_that_outlasts_the_grace_is_interrupted_with_its_text(host, chat, puppet, store):
    _, turn = puppet.held(chat)
    turn.emit("half")
    eventually(lambda: chat.snapshot().reply)
    host.close(0.05)
    assert turn.gone.wait(PATIENCE)
    with Inspector(store) as inspector:
        snapshot = inspector.snapshot("chat")
    assert (snapshot.last_turn.status, snapshot.entries[-1].text, snapshot.entries[-1].partial) == (
        "interrupted",
        "half",
        True,
    )


def test_a_turn_that_took_nothing_before_the_close_starts_again(host, chat, puppet, open_host):
    submit(chat, "A")
    first = puppet.next_turn()
    host.close(0)
    puppet.autoplay()
    result = open_host().session("chat").wait("A", PATIENCE)
    assert (result.turn.id, result.reply) == (first.id, "echo: A")


def test_an_agent_that_ignores_cancellation_does_not_hang_the_close(open_host, puppet):
    before = resources()
    host = open_host(limits=Limits(abort_grace=0.05))
    a, turn = puppet.held(host.session("chat"))
    turn.ignore_abort()
    background(host.close, 0).result(PATIENCE)
    eventually(lambda: resources() <= before, "the agent's end")
    assert status(open_host().session("chat"), a.id) == "interrupted"


def test_every_call_on_a_closed_host_is_refused(open_host, agent):
    host = open_host(agent)
    chat = host.session("chat")
    assert together(host.close, host.close, host.close) == [None] * 3
    host.close()
    calls = [host.sessions, host.status, host.events, lambda: host.session("chat"), lambda: host.restart("core")]
    calls += [chat.snapshot, chat.transcript, chat.events, chat.stop, lambda: chat.submit("A"), lambda: chat.wait("A")]
    assert {type(outcome) for outcome in together(*calls)} == {HostClosed}


def test_submits_that_race_a_close_have_a_receipt_or_no_row(open_host, agent, store):
    host = open_host(agent, limits=Limits(queue=100_000))
    chat, receipts = host.session("chat"), []
    chat.pause()

    def keep_submitting():
        while True:
            receipts.append(chat.submit("X").id)

    submitters = [background(keep_submitting) for _ in range(6)]
    eventually(lambda: len(receipts) > 20)
    host.close()
    assert {type(each.exception(PATIENCE)) for each in submitters} == {HostClosed}
    with Inspector(store) as inspector:
        assert {message.id for message in inspector.snapshot("chat").queue} == set(receipts)


def test_nothing_is_left_behind(open_host, puppet):
    before = resources()
    host = open_host(on_result=Results())
    chat = host.session("chat")
    events = chat.events()
    puppet.held(chat)
    submit(chat, "B")
    next(events)
    assert resources() - before
    host.close(0)
    assert resources() - before == set()


@pytest.mark.parametrize("state", ["restarting", "failed"])
def test_a_host_whose_core_is_away_closes_cleanly(open_host, agent, gate, state):
    before = resources()
    policy = NO_RESTARTS if state == "failed" else RestartPolicy(base_delay=3600, max_delay=3600)
    host = open_host(agent, restart=policy, limits=Limits(call_timeout=0.5, lease=1))
    submit(host.session("chat"), "AB")
    gate.reached(PATIENCE)
    kill_actor(host, "core")
    await_child(host, "core", state)
    host.close(0)
    assert resources() - before == set()
    chat = open_host(agent).session("chat")
    assert (status(chat, "A"), reply(chat, "B")) == ("interrupted", "echo: B")


def test_a_hung_store_does_not_hang_the_close(open_host, agent, core):
    before = resources()
    host = open_host(agent, limits=Limits(call_timeout=0.5))
    stall = core.stall("before", "admission")
    submitting = background(host.session("chat").submit, "A")
    stall.reached()
    background(host.close, 0).result(PATIENCE)
    assert isinstance(submitting.exception(PATIENCE), OutcomeUnknown)
    stall.release()
    eventually(lambda: resources() <= before, "the writer's end")


@pytest.mark.parametrize("call", ["close", "sessions", "snapshot", "submit", "events"])
def test_a_blocking_call_from_an_agent_raises_instead_of_deadlocking(open_host, call):
    agent = ScriptedAgent()
    host = open_host(agent)
    chat = host.session("chat")
    calls = {"submit": lambda: chat.submit("X"), "events": lambda: next(chat.events()), "snapshot": chat.snapshot}

    async def block(turn):
        with pytest.raises(Unsupported, match="deadlock"):
            (calls.get(call) or getattr(host, call))()

    agent.on("A", block)
    submit(chat, "AB")
    assert (reply(chat, "A"), reply(chat, "B"), agent.seen) == ("echo: A", "echo: B", ["A", "B"])
