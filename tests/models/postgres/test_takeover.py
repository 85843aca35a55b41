"""What happens to the sessions of a host that dies, freezes or closes."""

import signal
import subprocess
import sys
import threading

import pytest

from tests.support.puppet import ROOT, Puppet
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits, TurnStopped
from turnkeeper.models.messages.operations import Change
from turnkeeper.models.store.batch import run_batch
from turnkeeper.testing import ScriptedAgent, kill_actor

LEASE = 2.0
LIMITS = Limits(lease=LEASE)


@pytest.fixture
def victim(store):
    """A host in another process, and its first turn, which has not yet taken A."""
    puppet = Puppet()
    command = [sys.executable, "-m", "tests.models.postgres.victim", store, puppet.address, str(LEASE)]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            process.puppet, process.turn = puppet, puppet.next_turn()
            yield process
        finally:
            process.kill()
    puppet.close()


@pytest.mark.parametrize("auto_resume", [False, True])
def test_a_dead_hosts_turn_is_interrupted_and_its_queue_kept(victim, open_host, watch, auto_resume):
    agent = ScriptedAgent()
    chat = open_host(agent, limits=LIMITS, auto_resume=auto_resume).session("chat")
    watcher = watch(chat)
    assert victim.turn.texts() == ["A"]
    victim.turn.emit("half")
    watcher.until(lambda snapshot: snapshot.reply == "half")
    victim.kill()
    assert chat.wait("A", PATIENCE).turn.status == "interrupted"
    assert (chat.transcript()[1].text, chat.transcript()[1].partial) == ("half", True)
    if not auto_resume:
        assert chat.snapshot().hold.reason == "restart"
    assert chat.wait("B", PATIENCE).reply == "echo: B"
    assert agent.seen == ["B"]


def test_a_wait_that_began_before_the_takeover_lifts_the_restart_hold(victim, open_host):
    chat = open_host(ScriptedAgent(), limits=LIMITS).session("chat")
    assert victim.turn.texts() == ["A"]
    victim.kill()
    assert chat.wait(chat.submit("C").id, PATIENCE).reply == "echo: C"


def test_a_turn_that_took_nothing_starts_again_on_one_other_host(victim, open_host):
    agent = ScriptedAgent()
    hosts = [open_host(agent, limits=LIMITS, auto_resume=True) for _ in range(2)]
    victim.kill()
    eventually(lambda: agent.seen == ["A", "B"])
    assert hosts[0].session("chat").wait("A", PATIENCE).turn.starts == 2


def test_results_that_a_dead_host_owed_are_reported_in_order(victim, open_host):
    reported = []

    async def on_result(result):
        reported.append((result.messages[0].text, result.turn.status))

    chat = open_host(ScriptedAgent(), limits=LIMITS, on_result=on_result).session("chat")
    victim.turn.take()
    victim.turn.finish("done")
    assert victim.puppet.next_turn().texts() == ["B"]
    assert chat.wait("A", PATIENCE).reply == "done"
    victim.kill()
    eventually(lambda: len(reported) == 2)
    assert reported == [("A", "completed"), ("B", "interrupted")]


def test_a_frozen_host_is_fenced(victim, open_host):
    agent = ScriptedAgent()
    chat = open_host(agent, limits=LIMITS, auto_resume=True).session("chat")
    turn = victim.turn
    turn.take()
    turn.ignore_abort()
    victim.send_signal(signal.SIGSTOP)
    late_write = turn.begin("record", "assistant", "from the past")
    assert chat.wait("B", PATIENCE).reply == "echo: B"
    victim.send_signal(signal.SIGCONT)
    assert turn.cancelled.wait(PATIENCE)
    for late in (late_write, turn.begin("take")):
        with pytest.raises(TurnStopped):
            late.result(PATIENCE)
    assert [entry.text for entry in chat.transcript()] == ["A", "B", "echo: B"]


def test_a_host_that_starts_disturbs_no_live_turn(puppet, open_host):
    chat = open_host().session("chat")
    a, turn = puppet.held(chat)
    chat.submit("B")
    newcomer = open_host()
    snapshot = newcomer.session("chat").snapshot()
    assert (snapshot.turn.status, snapshot.hold) == ("running", None)
    newcomer.close()
    turn.finish("whole")
    assert chat.wait(a.id, PATIENCE).reply == "whole"


def test_a_host_that_closes_hands_over_without_waiting_for_its_lease(open_host):
    leaving_agent, agent = ScriptedAgent(), ScriptedAgent()
    gate = leaving_agent.hold("A")
    endless = Limits(lease=3600)
    leaving, staying = open_host(leaving_agent, limits=endless), open_host(agent, limits=endless, auto_resume=True)
    a, _ = (leaving.session("chat").submit(text) for text in "AB")
    gate.reached()
    leaving.close(grace=0)
    eventually(lambda: agent.seen == ["B"])
    assert staying.session("chat").wait(a.id, PATIENCE).turn.status == "interrupted"


def test_a_rebuilt_actor_that_another_host_overtakes_does_not_start_its_run_again(inject, open_host):
    agent = ScriptedAgent()
    gate = agent.hold("A")
    starts = []

    async def counted(turn):
        starts.append(turn.id)
        await agent(turn)

    there = open_host(counted)
    killed, overtaken = threading.Event(), threading.Event()

    def overtake_the_recovery(connection, batch):
        if killed.is_set() and not overtaken.is_set() and any(isinstance(operation, Change) for operation in batch):
            overtaken.set()
            there.session("chat").pause()
        return run_batch(connection, batch)

    inject(run_batch=overtake_the_recovery)
    here = open_host(counted)
    a = here.session("chat").submit("A")
    gate.reached()
    killed.set()
    kill_actor(here, "session", "chat")
    assert here.session("chat").wait(a.id, PATIENCE).turn.status == "interrupted"
    assert overtaken.is_set()
    assert starts == [a.turn_id]


def test_a_closing_hosts_queue_is_held_even_where_another_host_watches(open_host, watch):
    agent = ScriptedAgent()
    gate = agent.hold("A")
    leaving, staying = open_host(agent), open_host(agent)
    for text in "AB":
        leaving.session("chat").submit(text)
    gate.reached()
    watcher = watch(staying.session("chat"))
    leaving.close(grace=0)
    seen = watcher.until(lambda snapshot: snapshot.last_turn and snapshot.hold)
    assert (seen.hold.reason, [message.text for message in seen.queue]) == ("restart", ["B"])
