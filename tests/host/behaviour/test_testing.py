"""`turnkeeper.testing`, as users meet it."""

import asyncio

import pytest

from tests.support.helpers import PATIENCE, hand_off, lines, reply, status, submit, texts
from turnkeeper import InvalidArgument
from turnkeeper.testing import Gate, ScriptedAgent, kill_actor


def test_a_gate_that_nobody_reaches_times_out():
    with pytest.raises(TimeoutError, match="no agent reached"):
        Gate().reached(0)
    with pytest.raises(TimeoutError, match="no agent reached"):
        asyncio.run(Gate().areached(0))


def test_a_gate_stays_open_and_outlives_a_cancelled_waiter():
    async def main():
        gate = Gate()
        cancelled, patient = (asyncio.create_task(gate.wait()) for _ in range(2))
        await gate.areached(PATIENCE)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert not patient.done()
        gate.open()
        gate.open()
        await asyncio.wait_for(asyncio.gather(patient, gate.wait()), PATIENCE)

    asyncio.run(main())


def test_a_gate_may_be_opened_after_its_host_has_closed(open_host, agent, gate, caplog):
    host = open_host(agent)
    submit(host.session("chat"), "A")
    gate.reached(PATIENCE)
    host.close(0)
    gate.open()
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


def test_steps_run_in_order_and_once(idle, agent):
    agent.on("A", lambda turn: turn.record("assistant", "first"))
    agent.fail("A", RuntimeError("second"))
    submit(idle, "A")
    assert "second" in idle.wait("A", PATIENCE).turn.error
    assert reply(idle, idle.submit("A").id) == "echo: A"
    assert texts(idle.transcript()) == ["A", "first", "A", "echo: A"]


def test_steering_has_its_steps_too(busy, agent, gate):
    agent.fail("S", RuntimeError())
    hand_off(busy, "S")
    gate.open()
    assert status(busy, "A") == "failed"
    assert [texts(taken) for taken in agent.takes] == [["A"], ["S"]]


def test_replies_can_be_chosen(open_host):
    chat = open_host(ScriptedAgent(replies={"A": "chosen"})).session("chat")
    submit(chat, "AB")
    assert (reply(chat, "A"), reply(chat, "B")) == ("chosen", "echo: B")


def test_a_compaction_gets_a_summary(idle):
    reply(idle, idle.submit("A").id)
    idle.compact()
    reply(idle, idle.submit("B").id)
    assert lines(idle)[2] == ("summary", "summary of 2 entries")


def test_killing_needs_the_name_of_an_actor_that_the_host_can_have(open_host, agent):
    host = open_host(agent)
    for name in ("router", "session", "delivery", "sidecar"):
        with pytest.raises(InvalidArgument, match="name must be"):
            kill_actor(host, name)
    kill_actor(host, "session", "not loaded")
    assert host.sessions() == []
