"""The server restarts, connections drop, and answers are lost."""

import threading

import psycopg
import pytest

from tests.support.puppet import Puppet
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits, OutcomeUnknown, TurnStopped, Unavailable
from turnkeeper.models.errors import StoreAway
from turnkeeper.models.messages.operations import Change
from turnkeeper.models.store.batch import run_batch
from turnkeeper.testing import ScriptedAgent


@pytest.fixture
def store(own_server):
    return own_server.url


@pytest.fixture
def puppet():
    puppet = Puppet()
    yield puppet
    puppet.close()


def backends(server):
    with psycopg.connect(server.url) as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'turnkeeper'"
        return [pid for (pid,) in connection.execute(query)]


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_restart_within_the_lease_ends_no_turn(own_server, puppet, open_host, mode):
    here, there = (open_host(limits=Limits(lease=60)) for _ in range(2))
    a, turn = puppet.held(here.session("chat"))
    own_server.stop(mode)
    writes = [turn.begin("record", "assistant", str(number)) for number in range(3)]
    eventually(lambda: "cannot be reached" in (here.status().children["core"].error or ""))
    own_server.start()
    assert [write.result(PATIENCE).text for write in writes] == ["0", "1", "2"]
    steered = turn.begin("steered")
    there.session("chat").submit("S", when_busy="steer")
    steered.result(PATIENCE)
    assert turn.texts() == ["S"]
    turn.finish("done")
    assert there.session("chat").wait(a.id, PATIENCE).reply == "done"
    assert [entry.text for entry in there.session("chat").transcript()] == ["A", "0", "1", "2", "S", "done"]


def test_a_host_that_is_cut_off_cancels_its_agents_and_goes_on_afterwards(own_server, puppet, open_host):
    chat = open_host(limits=Limits(lease=2, call_timeout=2)).session("chat")
    a, turn = puppet.held(chat)
    b = chat.submit("B")
    turn.ignore_abort()
    own_server.stop()
    assert turn.cancelled.wait(PATIENCE)
    with pytest.raises(TurnStopped):
        turn.take()
    with pytest.raises((Unavailable, OutcomeUnknown), match="connection"):
        chat.submit("C", id="C")
    puppet.autoplay()
    own_server.start()
    eventually(lambda: "B" in puppet.seen)
    assert chat.wait(a.id, PATIENCE).turn.status == "interrupted"
    assert chat.wait(b.id, PATIENCE).reply == "echo: B"
    assert chat.wait(chat.submit("C", id="C").id, PATIENCE).reply == "echo: C"
    assert puppet.seen == ["A", "B", "C"]


def test_each_host_has_two_connections_and_dropping_them_spends_no_restart(own_server, open_host):
    host = open_host(ScriptedAgent())
    for number in range(6):
        chats = [host.session(f"chat-{number}-{each}") for each in range(20)]
        for chat, message in [(chat, chat.submit("hi")) for chat in chats]:
            assert chat.wait(message.id, PATIENCE).reply == "echo: hi"
        eventually(lambda: len(backends(own_server)) == 2)
        with psycopg.connect(own_server.url) as connection:
            for pid in backends(own_server):
                connection.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])
    assert host.status().children["core"].restarts == 0


def test_a_commit_whose_answer_is_lost_lands_once_though_others_wrote_since(inject, open_host):
    agent = ScriptedAgent()
    there = open_host(agent).session("chat")
    there.pause()
    a, _, _ = (there.submit(text) for text in "ABC")
    landed, overtaken = threading.Event(), threading.Event()

    def lose_the_first_answer(connection, batch):
        outcomes = run_batch(connection, batch)
        if landed.is_set() or not any(isinstance(operation, Change) for operation in batch):
            return outcomes
        landed.set()
        assert overtaken.wait(PATIENCE)
        return [StoreAway("lost")] * len(batch)

    inject(run_batch=lose_the_first_answer)
    here = open_host(agent).session("chat")
    mover = threading.Thread(target=here.move, args=(a.id, "down"))
    mover.start()
    assert landed.wait(PATIENCE)
    there.submit("D")
    there.submit("E")
    overtaken.set()
    mover.join()
    assert [message.text for message in here.snapshot().queue] == ["B", "A", "C", "D", "E"]
