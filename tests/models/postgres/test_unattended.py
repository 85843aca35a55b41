"""Approvals, deploys and timers, when several hosts share the store."""

import pytest

from tests.support import clock as clocks
from tests.support.deploys import resumable
from tests.support.helpers import PATIENCE, await_hold, reply
from tests.support.waiting import eventually
from turnkeeper import TurnStopped
from turnkeeper.testing import ScriptedAgent, kill_actor


def request_of(chat):
    return eventually(lambda: chat.snapshot().requests)[0]


@pytest.mark.parametrize("auto_resume", [False, True])
def test_a_host_that_watches_goes_on_with_a_turn_that_gave_way(grace, open_host, local_puppet, watch, auto_resume):
    old = open_host(local_puppet.agent, auto_resume=auto_resume)
    turn = resumable(local_puppet, old.session("chat"))
    chat = open_host(ScriptedAgent(), auto_resume=auto_resume).session("chat")
    watcher = watch(chat)
    grace.begin(old)
    grace.pass_half()
    with pytest.raises(TurnStopped) as raised:
        turn.take()
    turn.fail(raised.value)
    grace.await_close()
    if not auto_resume:
        watcher.until(lambda snapshot: snapshot.hold and snapshot.hold.reason == "restart")
        chat.resume()
    assert watcher.until(lambda snapshot: snapshot.last_turn).last_turn.starts == 2
    assert reply(chat, "A") == "echo: A"


def test_an_approval_that_comes_late_in_a_close_is_left_to_the_next_host(grace, open_host, local_puppet):
    old = open_host(local_puppet.agent)
    asking = resumable(local_puppet, old.session("chat")).begin("approve", "pay", call_id="c1")
    chat = open_host(local_puppet.agent).session("chat")
    request = request_of(chat)
    with old.session("chat").events() as events:
        next(events)
        grace.begin(old)
        grace.pass_half()
        chat.answer(request.id, True)
        next(event for event in events if event.kind == "request")
    grace.run_out()
    assert asking.exception(PATIENCE)
    assert local_puppet.next_turn().approve("pay", call_id="c1")


def test_an_approval_that_a_stop_overtook_is_not_handed_over(spy, open_host, local_puppet):
    chat = open_host(local_puppet.agent).session("chat")
    asking = resumable(local_puppet, chat).begin("approve", "pay", call_id="c1")
    request = request_of(chat)
    with spy.lagging():
        elsewhere = open_host(ScriptedAgent()).session("chat")
        elsewhere.answer(request.id, True)
        elsewhere.stop()
    assert asking.result(PATIENCE) is False


@pytest.mark.parametrize("puppet", ["sidecar"], indirect=True)
def test_a_waiting_call_is_known_though_another_host_wrote_meanwhile(host, chat, open_host, puppet):
    turn = resumable(puppet, chat)
    turn.record("tool_call", "pay", call_id="c1")
    other = open_host(ScriptedAgent())
    other.session("chat").configure(title="Bills")
    other.close()
    turn.begin("approve", "pay", call_id="c1")
    request = request_of(chat)
    kill_actor(host, "sidecar")
    await_hold(chat, "waiting")
    chat.answer(request.id, True)
    assert [call.call_id for call in puppet.next_turn().get("waiting_calls")] == ["c1"]


def test_a_scheduled_message_runs_once_among_the_hosts_that_are_left(clock, open_host, watch):
    agent = ScriptedAgent()
    first, *others = [open_host(agent, limits=clocks.limits()) for _ in range(3)]
    watcher = watch(others[0].session("0"))
    for number in range(8):
        first.session(str(number)).submit(str(number), id="later", delay=600)
    watcher.until(lambda snapshot: snapshot.scheduled)
    first.close()
    clock.advance(601)
    eventually(lambda: len(agent.seen) >= 8)
    assert not watcher.until(lambda snapshot: snapshot.last_turn).scheduled
    for host in others:
        host.close()
    assert sorted(agent.seen) == list("01234567")
