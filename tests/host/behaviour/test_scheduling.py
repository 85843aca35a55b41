"""Messages that wait for their time, and turns that wait for quiet."""

from datetime import datetime, timedelta, timezone

import pytest

from tests.support.clock import limits
from tests.support.helpers import PATIENCE, await_hold, hold, queued, reply, submit, texts
from tests.support.waiting import eventually
from turnkeeper import InvalidArgument, Limits, QueueFull, Snapshot


@pytest.fixture
def timed(clock, open_host, agent):
    return open_host(agent, limits=limits(queue=3, scheduled=3)).session("chat")


def scheduled(chat):
    return texts(chat.snapshot().scheduled)


def test_they_hold_nothing_up_and_join_in_the_order_of_their_times(clock, timed, agent):
    at = (clock.now() + timedelta(seconds=200)).astimezone(timezone(timedelta(hours=-7)))
    assert timed.submit("C", id="C", at=at).due_at == at
    submit(timed, "B", delay=100)
    submit(timed, "A", when_busy="reject")
    assert (reply(timed, "A"), scheduled(timed), hold(timed)) == ("echo: A", ["B", "C"], None)
    clock.advance(201)
    assert (reply(timed, "C"), agent.seen, timed.message("C").due_at) == ("echo: C", ["A", "B", "C"], None)


def test_one_runs_once_after_restarts_and_a_sleep(clock, open_host, agent):
    for _ in range(2):
        host = open_host(agent, limits=limits())
        submit(host.session("chat"), "A", delay=3600)
        host.close()
    host = open_host(agent, limits=limits())
    clock.suspend(3601)
    eventually(lambda: agent.seen)
    host.close()
    chat = open_host(agent, limits=limits()).session("chat")
    assert (reply(chat, "A"), agent.seen) == ("echo: A", ["A"])


def test_one_that_fell_due_while_no_host_ran_runs_at_the_next_open(clock, open_host, agent):
    host = open_host(agent, limits=limits())
    submit(host.session("chat"), "A", delay=60)
    host.close()
    clock.suspend(61)
    open_host(agent, limits=limits())
    eventually(lambda: agent.seen == ["A"])


def test_their_sessions_stay_out_of_memory_until_they_are_due(spy, open_host, agent, monkeypatch):
    host = open_host(agent, limits=Limits(idle_unload=0.02))
    for number in range(200):
        host.session(str(number)).submit(str(number), delay=3600 if number else 7200)
    eventually(lambda: not spy.loaded())
    now = spy.sessions_thread.now
    monkeypatch.setattr(spy.sessions_thread, "now", lambda: now() + 3601)
    eventually(lambda: len(agent.seen) == 199 and not spy.loaded())
    assert sorted(map(int, agent.seen)) == list(range(1, 200))


def test_they_join_a_full_queue_and_lift_no_hold(clock, timed):
    submit(timed, "S", delay=60)
    timed.stop(queue="hold")
    submit(timed, "T", delay=0)
    clock.advance(61)
    assert (queued(timed), hold(timed)) == (["T", "S"], "stopped")
    timed.pause()
    submit(timed, "A")
    submit(timed, "U", at=clock.now() - timedelta(days=1))
    assert queued(timed) == ["T", "S", "A", "U"]


def test_their_number_is_bounded(timed):
    submit(timed, "ABC", delay=60)
    with pytest.raises(QueueFull, match=r"Limits\.scheduled"):
        timed.submit("D", delay=60)
    assert reply(timed, timed.submit("E").id) == "echo: E"


def test_edit_cancel_and_send_now_work_and_a_subscriber_follows(clock, timed, agent):
    with timed.events(heartbeat=PATIENCE) as events:
        seen = Snapshot().apply(next(events))
        submit(timed, "ABC", delay=60)
        timed.edit("A", "edited")
        assert timed.cancel("B").due_at is None
        timed.send_now("C")
        while not seen.last_turn:
            seen = seen.apply(next(events))
        assert (texts(seen.scheduled), seen.queue, agent.seen) == (["edited"], (), ["C"])
        clock.advance(61)
        while "echo: edited" not in texts(seen.entries):
            seen = seen.apply(next(events))
    assert (seen.scheduled, seen.queue, agent.seen) == ((), (), ["C", "edited"])


def test_one_outlasts_a_clear_a_rewind_and_a_prune_but_not_a_delete(clock, open_host, agent):
    host = open_host(agent, limits=limits())
    chat = host.session("chat")
    submit(chat, "S", delay=3600)
    reply(chat, submit(chat, "A")[0].id)
    chat.stop(queue="clear")
    chat.rewind("A")
    assert (host.prune(idle_for=0), scheduled(chat)) == (0, ["S"])
    chat.delete()
    clock.advance(3601)
    assert (scheduled(chat), host.sessions(), agent.seen) == ([], [], ["A"])


def test_an_agent_can_schedule_too(clock, open_host, puppet):
    chat = open_host(limits=limits()).session("chat")
    _, turn = puppet.held(chat)
    at = clock.now() + timedelta(seconds=120)
    assert turn.submit("C", at=at).due_at == at
    turn.submit("B", delay=60)
    turn.finish()
    assert scheduled(chat) == ["B", "C"]
    puppet.autoplay()
    clock.advance(121)
    eventually(lambda: puppet.seen == ["A", "B", "C"])


def test_bad_times_are_refused(timed, clock):
    for bad, cause in (
        ({"delay": -1}, "delay"),
        ({"delay": float("nan")}, "delay"),
        ({"at": datetime(2100, 1, 1)}, "time zone"),
        ({"at": 5}, "datetime"),
        ({"delay": 1, "at": clock.now()}, "not both"),
        ({"delay": 1, "when_busy": "steer"}, "only with"),
        ({"debounce": 1}, "collect"),
        ({"debounce": -1, "when_busy": "collect"}, "debounce"),
    ):
        with pytest.raises(InvalidArgument, match=cause):
            timed.submit("A", **bad)


def burst(chat, ids, debounce=100):
    submit(chat, ids, when_busy="collect", debounce=debounce)


@pytest.mark.parametrize("second", [100, None])
def test_a_debounce_waits_for_quiet(clock, timed, second):
    burst(timed, "A")
    clock.advance(60)
    burst(timed, "B", second)
    clock.advance(60)
    shown = timed.snapshot().hold
    assert (shown.reason, clock.seconds_until(shown.until)) == ("debounce", pytest.approx(40, abs=10))
    clock.advance(41)
    assert (reply(timed, "A"), hold(timed)) == ("echo: A + B", None)


def test_a_debounce_ends_when_the_queue_is_full_or_with_send_now(timed):
    burst(timed, "ABC")
    assert reply(timed, "A") == "echo: A + B + C"
    burst(timed, "D")
    timed.send_now("D")
    assert reply(timed, "D") == "echo: D"


def test_a_debounce_ends_after_ten_pauses(clock, open_host, agent):
    chat = open_host(agent, limits=limits(queue=64)).session("chat")
    for id in "ABCDEFGHIJKLM":
        burst(chat, id)
        assert hold(chat) == "debounce"
        clock.advance(80)
    assert len(chat.wait("A", PATIENCE).messages) == 13


def test_a_debounce_outlives_a_restart(clock, open_host, agent):
    host = open_host(agent, limits=limits())
    burst(host.session("chat"), "A")
    host.close()
    await_hold(open_host(agent, limits=limits(), auto_resume=True).session("chat"), "debounce")
    clock.advance(101)
    eventually(lambda: agent.seen == ["A"])
