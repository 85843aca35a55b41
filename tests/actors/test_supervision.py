"""Children and actors that die, their budgets, and sessions that leave memory."""

import time
from contextlib import suppress
from functools import partial

import pytest

from tests.support.helpers import (
    NO_RESTARTS,
    PATIENCE,
    QUICK_RESTARTS,
    await_child,
    await_hold,
    background,
    hand_off,
    hold,
    queued,
    reply,
    status,
    submit,
    texts,
    together,
)
from tests.support.waiting import eventually
from turnkeeper import ChildStatus, InvalidArgument, Limits, RestartPolicy, RetryLater, StoreError, Unavailable
from turnkeeper.models.errors import StoreUnusable
from turnkeeper.models.store.postgres.database import PostgresDatabase
from turnkeeper.models.store.sqlite import SqliteFile
from turnkeeper.supervision.budget import RestartBudget
from turnkeeper.testing import kill_actor

actors = pytest.mark.parametrize("actor", ["session", "delivery"])


def crash_core(host):
    """Kill the core, and return its status once it has been restarted or has failed."""
    with host.events() as events:
        kill_actor(host, "core")
        return next(event.data for event in events if event.kind == "child" and event.data["state"] != "restarting")


def refuse_to_start(monkeypatch, error):
    def refuse(*args, **kwargs):
        raise error

    for location in (SqliteFile, PostgresDatabase):
        monkeypatch.setattr(location, "connect", refuse)


def test_the_default_budget_is_three_doubling_delays_in_any_two_minutes():
    budget = RestartBudget(RestartPolicy())
    assert [budget.spend(now) for now in (0, 10, 20, 119)] == [0.5, 1, 2, None]
    assert budget.spend(121) is not None
    assert budget.spend(122) is None
    assert budget.spend(1000) == 0.5


def test_delays_are_capped():
    budget = RestartBudget(RestartPolicy(max_restarts=6))
    assert [budget.spend(0) for _ in range(7)] == [0.5, 1, 2, 4, 4, 4, None]


def test_a_healthy_host_shows_its_children(open_host, agent):
    host = open_host(agent)
    assert host.status().children["core"] == host.restart("core") == ChildStatus("core", "running")
    assert (host.status().children["sidecar"].state, host.restart("sidecar").pid) == ("running", None)
    with pytest.raises(InvalidArgument, match="core"):
        host.restart("kernel")


def test_the_core_fails_after_three_restarts_and_restart_renews_its_budget(open_host, agent):
    host = open_host(agent, restart=QUICK_RESTARTS)
    for _ in range(2):
        assert [crash_core(host)["state"] for _ in range(4)] == ["running", "running", "running", "failed"]
        assert "killed" in host.status().children["core"].error
        assert host.restart("core").state == "running"
    assert reply(host.session("chat"), host.session("chat").submit("A").id) == "echo: A"


def test_a_restart_waits_for_its_delay(open_host, agent):
    host = open_host(agent, restart=RestartPolicy(base_delay=0.1))
    for delay in (0.1, 0.2):
        began = time.monotonic()
        crash_core(host)
        assert time.monotonic() - began >= delay


def test_a_failed_start_spends_the_budget(open_host, agent, monkeypatch):
    host = open_host(agent, restart=QUICK_RESTARTS)
    with monkeypatch.context() as patch:
        refuse_to_start(patch, StoreError("the volume is gone"))
        failed = crash_core(host)
        assert (failed["state"], failed["restarts"], failed["error"]) == ("failed", 3, "the volume is gone")
        with suppress(Unavailable):  # if the new budget is already spent too
            assert host.restart("core").state == "restarting"
        assert await_child(host, "core", "failed").restarts == 7
    assert host.restart("core").state == "running"


def test_nothing_is_restarted_after_an_unrecoverable_error(open_host, agent, monkeypatch):
    host = open_host(agent, restart=QUICK_RESTARTS)
    refuse_to_start(monkeypatch, StoreUnusable("the store is damaged"))
    failed = crash_core(host)
    assert (failed["state"], failed["restarts"]) == ("failed", 1)


def test_a_core_that_cannot_start_the_first_time_makes_the_host_raise(open_host, agent, monkeypatch):
    with monkeypatch.context() as patch:
        refuse_to_start(patch, StoreError("the volume is gone"))
        with pytest.raises(StoreError, match="the volume is gone"):
            open_host(agent)
    assert open_host(agent).sessions() == []


def test_restarts_asked_for_together_make_one(open_host, agent):
    host = open_host(agent, restart=NO_RESTARTS)
    crash_core(host)
    assert together(*[partial(host.restart, "core")] * 4) == [host.status().children["core"]] * 4
    assert host.status().children["core"].restarts == 1


@pytest.mark.parametrize("puppet", ["sidecar"], indirect=True)
def test_while_the_sidecar_is_away_the_queue_grows_and_then_goes_on_by_itself(open_host, puppet):
    host = open_host(restart=NO_RESTARTS)
    chat = host.session("chat")
    a, _ = puppet.held(chat)
    submit(chat, "B")
    kill_actor(host, "sidecar")
    await_hold(chat, "unavailable")
    submit(chat, "C")
    assert (status(chat, a.id), queued(chat), host.status().children["core"].restarts) == ("interrupted", ["B", "C"], 0)
    with pytest.raises(Unavailable, match="sidecar"):
        chat.wait("B", PATIENCE)
    puppet.autoplay()
    host.restart("sidecar")
    eventually(lambda: puppet.seen == ["A", "B", "C"])


@actors
def test_a_dead_actor_costs_its_turn_and_nothing_else(host, chat, puppet, actor):
    other = host.session("other")
    a, turn = puppet.held(chat)
    o, untouched = puppet.held(other, "O")
    submit(chat, "B")
    hand_off(chat, "S")
    waits = [background(chat.wait, id, PATIENCE) for id in (a.id, "S", "B")]
    puppet.autoplay()
    kill_actor(host, actor, "chat")
    assert turn.cancelled.wait(PATIENCE)
    assert [wait.result(PATIENCE).turn.status for wait in waits] == ["interrupted", "completed", "completed"]
    untouched.finish("whole")
    assert (reply(other, o.id), puppet.seen) == ("whole", ["A", "O", "S", "B"])


@actors
def test_a_turn_that_took_nothing_is_started_again_for_a_rebuilt_actor(host, chat, puppet, actor):
    submit(chat, "A")
    first = puppet.next_turn()
    puppet.autoplay()
    kill_actor(host, actor, "chat")
    result = chat.wait("A", PATIENCE)
    assert (result.turn.id, result.reply, puppet.seen) == (first.id, "echo: A", ["A"])


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_actor_that_dies_during_a_commit_leaves_no_caller_hanging(open_host, agent, core, when):
    host = open_host(agent)
    chat = host.session("chat")
    chat.pause()
    stall = core.stall(when, "admission")
    first = background(submit, chat, "B")
    stall.reached()
    second = background(submit, chat, "C")
    kill_actor(host, "session", "chat")
    assert first.exception(PATIENCE).message_id == "B"
    stall.release()
    second.result(PATIENCE)
    submit(chat, "B")
    assert queued(chat) == ["B", "C"]


def test_a_session_that_keeps_crashing_spends_only_its_own_budget(open_host, agent):
    host = open_host(agent, restart=RestartPolicy(window=3600))
    chat, other = host.session("chat"), host.session("other")
    chat.pause()
    submit(chat, "B")
    for _ in range(3):
        kill_actor(host, "session", "chat")
        assert queued(chat) == ["B"]
    waiting = background(chat.wait, "B", PATIENCE)
    kill_actor(host, "session", "chat")
    for call in (chat.resume, lambda: waiting.result(PATIENCE)):
        with pytest.raises(Unavailable, match="too often"):
            call()
    assert reply(other, other.submit("A").id) == "echo: A"


def test_a_session_comes_back_when_its_budget_does(open_host, agent, gate):
    host = open_host(agent, restart=RestartPolicy(max_restarts=0, window=0.1))
    submit(host.session("chat"), "AB")
    gate.reached(PATIENCE)
    kill_actor(host, "session", "chat")
    eventually(lambda: agent.seen == ["A", "B"])
    assert status(host.session("chat"), "A") == "interrupted"


def test_an_idle_session_is_unloaded_and_comes_back_whole(spy, open_host, agent):
    host = open_host(agent, limits=Limits(idle_unload=0.02))
    chat = host.session("chat")
    reply(chat, chat.submit("A").id)
    chat.pause()
    submit(chat, "BC")
    before = chat.snapshot()
    eventually(lambda: not set(spy.loaded()))
    after = chat.snapshot()
    assert (after.queue, after.hold, after.last_turn) == (before.queue, before.hold, before.last_turn)
    eventually(lambda: not set(spy.loaded()))
    chat.resume()
    assert (hold(chat), reply(chat, "C")) == (None, "echo: C")


def test_a_session_that_something_depends_on_is_not_unloaded(spy, open_host, agent, gate):
    host = open_host(agent, limits=Limits(idle_unload=0.02, running_turns=1))
    agent.fail("R", RetryLater(after=3600))  # status() shows it for as long as it is loaded
    submit(host.session("backoff"), "R")
    await_hold(host.session("backoff"), "backoff")
    submit(host.session("running"), "A")
    submit(host.session("in line"), "B")
    with host.session("watched").events() as events:
        next(events)
        host.session("idle").pause()
        eventually(lambda: "idle" not in spy.loaded())
        assert set(spy.loaded()) == {"backoff", "running", "in line", "watched"}
    gate.open()
    eventually(lambda: set(spy.loaded()) == {"backoff"})
    assert agent.seen == ["R", "A", "B"]


def test_a_stream_that_is_closed_unread_keeps_no_session_loaded(spy, open_host, agent):
    host = open_host(agent, limits=Limits(idle_unload=0.02))
    events = host.session("chat").events()
    host.session("chat").pause()
    events.close()
    eventually(lambda: not set(spy.loaded()))


def test_opening_loads_only_sessions_with_unfinished_work(spy, open_host, agent, gate):
    with open_host(agent) as host:
        reply(host.session("done"), host.session("done").submit("D").id)
        submit(host.session("cut"), "AB")
        gate.reached(PATIENCE)
        host.close(0)
    host = open_host(agent)
    assert eventually(lambda: set(spy.loaded())) == {"cut"}
    assert texts(host.session("done").transcript()) == ["D", "echo: D"]
