"""Event streams, of one session and of a host."""

import json
import random
import time
from contextlib import suppress
from datetime import datetime

import pytest

from tests.support.helpers import (
    NO_RESTARTS,
    PATIENCE,
    await_hold,
    background,
    hand_off,
    in_process,
    reply,
    submit,
    texts,
)
from tests.support.puppet import AgentGone
from tests.support.waiting import eventually
from turnkeeper import Event, Inspector, Limits, RetryLater, Snapshot, TurnkeeperError, Unavailable
from turnkeeper.testing import kill_actor


class Client:
    """Folds a session's events as a browser would get them: through JSON."""

    def __init__(self, session):
        self.session = session
        self.events = session.events(heartbeat=PATIENCE)
        self.view = Snapshot()
        self.kinds = []

    def catch_up(self):
        """Read up to the session's present snapshot, and check that the events add up to it."""
        goal = self.session.snapshot()
        while self.view.cursor != goal.cursor:
            event = Event.from_dict(json.loads(json.dumps(next(self.events).to_dict())))
            assert event.kind != "heartbeat", "an event is missing"
            self.kinds.append(event.kind)
            self.view = self.view.apply(event)
        assert self.view == goal


def until(events, condition):
    """The events up to and including the first that meets `condition`."""
    seen = []
    for event in events:
        seen.append(event)
        if condition(event):
            return seen
    raise AssertionError("the stream ended")


def completed(event):
    return event.kind == "turn" and event.data["status"] == "completed"


def test_a_stream_starts_with_a_snapshot_from_when_it_was_opened(busy):
    before = busy.snapshot()
    with busy.events() as events:
        submit(busy, "B")
        first, second = next(events), next(events)
    assert (first.kind, Snapshot().apply(first)) == ("snapshot", before)
    assert (second.kind, second.data) == ("message", busy.message("B").to_dict())


def test_events_fold_to_the_snapshot_at_every_step(chat, puppet):
    client = Client(chat)
    client.catch_up()
    _, turn = puppet.held(chat)
    for step in (
        lambda: turn.emit("thinking"),
        lambda: submit(chat, "BCD"),
        lambda: chat.move("D", "up"),
        lambda: chat.edit("B", "B2"),
        lambda: chat.cancel("C"),
        lambda: hand_off(chat, "S"),
        turn.take,
        lambda: turn.record("assistant", "thought"),
        lambda: turn.record("tool_call", "rm", data={"path": "/tmp/x"}, call_id="1"),
        lambda: (turn.begin("approve", "rm"), eventually(lambda: chat.snapshot().requests)),
        lambda: turn.emit("more"),
        lambda: hand_off(chat, "T"),
        lambda: chat.stop(queue="hold"),
        lambda: (turn.finish(), eventually(lambda: chat.snapshot().last_turn)),
        chat.pause,
        puppet.autoplay,
        lambda: (chat.resume(), reply(chat, "D")),
    ):
        step()
        client.catch_up()
    assert set(client.kinds) == {"snapshot", "message", "queue", "turn", "entry", "request", "hold", "delta"}
    assert client.kinds.count("snapshot") == 1


@in_process
@pytest.mark.parametrize("seed", range(4))
def test_events_fold_to_the_snapshot_whatever_is_done(open_host, puppet, seed):
    chance = random.Random(seed)
    chat = open_host(limits=Limits(abort_grace=0.01)).session("chat")
    client = Client(chat)
    ids = [chat.submit("first").id]
    eventually(lambda: puppet.starts)
    steps = [
        lambda: ids.append(chat.submit("x", when_busy=chance.choice(["queue", "steer", "collect", "interrupt"])).id),
        lambda: ids.append(chat.submit("y").id),
        lambda: chance.choice([chat.send_now, chat.cancel])(chance.choice(ids[-4:])),
        lambda: chat.move(chance.choice(ids[-4:]), "up"),
        lambda: chance.choice([chat.stop, chat.abort])(queue=chance.choice(["run", "hold", "clear"])),
        lambda: chance.choice([chat.pause, chat.resume, chat.resume, chat.compact])(),
        lambda: chat.retry(puppet.starts[-1].id),
        *[lambda: puppet.starts[-1].take(), lambda: puppet.starts[-1].emit("word ")] * 3,
        lambda: puppet.starts[-1].record(chance.choice(["assistant", "tool_call", "summary"]), "z", call_id="1"),
        lambda: puppet.starts[-1].finish("end"),
        lambda: puppet.starts[-1].fail(chance.choice([RuntimeError(), RetryLater(after=0)])),
    ]
    for _ in range(250):
        with suppress(TurnkeeperError, AgentGone):
            chance.choice(steps)()
        client.catch_up()
    cut = [entry.superseded for entry in chat.transcript(limit=1000, superseded=True)]
    assert 1 <= client.kinds.count("snapshot") <= 1 + sum(cut)  # only a retry that supersedes sends another


def test_an_event_follows_its_commit_but_a_delta_comes_at_once(chat, puppet, core):
    _, turn = puppet.held(chat)
    with chat.events(after=chat.snapshot().cursor) as events:
        stall = core.stall("before", "admission")
        background(chat.submit, "B")
        stall.reached()
        turn.emit("at once")
        assert next(events).data == {"text": "at once"}
        stall.release()
        assert next(events).data["text"] == "B"


def test_a_stream_replays_from_a_cursor(idle):
    with idle.events() as events:
        submit(idle, "A")
        seen = until(events, completed)
    for at in range(len(seen) - 1):
        with idle.events(after=seen[at].cursor) as events:
            assert until(events, completed) == seen[at + 1 :]


def test_a_cursor_that_cannot_be_replayed_gives_a_snapshot(open_host, agent):
    with open_host(agent) as host:
        old = host.session("chat").snapshot().cursor
    host = open_host(agent)
    chat = host.session("chat")
    own = chat.snapshot().cursor
    for cursor in ("", "nonsense", ":", old, host.session("other").snapshot().cursor, own + "9" * 5000, own + "²"):
        with chat.events(after=cursor) as events:
            assert next(events).kind == "snapshot"


@pytest.mark.parametrize(("count", "size"), [(20_000, 1), (12, 1_000_000)], ids=["many", "large"])
def test_a_subscriber_that_falls_behind_gets_a_fresh_snapshot(idle, agent, count, size):
    async def flood(turn):
        for _ in range(count):
            turn.emit("x" * size)

    client = Client(idle)
    client.catch_up()
    agent.on("A", flood)
    assert len(reply(idle, idle.submit("A").id)) > count * size
    client.catch_up()
    assert client.kinds == ["snapshot", "snapshot"]


def test_a_quiet_stream_has_heartbeats_that_change_nothing(idle):
    with idle.events(heartbeat=0.01) as events:
        view = Snapshot().apply(next(events))
        beats = [next(events) for _ in range(3)]
    assert {(beat.kind, view.apply(beat) == view) for beat in beats} == {("heartbeat", True)}


@pytest.mark.parametrize("closer", ["stream", "host"])
@pytest.mark.parametrize("of", ["session", "host"])
def test_a_close_ends_a_waiting_reader(open_host, agent, of, closer):
    host = open_host(agent)
    events = (host if of == "host" else host.session("chat")).events()
    host.session("chat").pause()
    next(events)
    reading = background(list, events)
    (host if closer == "host" else events).close()
    reading.result(PATIENCE)
    assert list(events) == []


def test_a_stream_has_the_last_events_before_a_close(open_host, agent, gate):
    host = open_host(agent)
    chat = host.session("chat")
    events = chat.events()
    next(events)
    submit(chat, "A")
    gate.reached(PATIENCE)
    host.close(0)
    assert [event.data["status"] for event in events if event.kind == "turn"] == ["running", "interrupted"]


def test_a_stream_outlives_its_sessions_actor(open_host, agent, gate):
    host = open_host(agent)
    chat = host.session("chat")
    submit(chat, "AB")
    gate.reached(PATIENCE)
    client = Client(chat)
    client.catch_up()
    kill_actor(host, "session", "chat")
    reply(chat, "B")
    client.catch_up()
    assert client.kinds == ["snapshot", "fault", "snapshot"]


def test_a_stream_says_that_the_core_has_failed_and_goes_on_after_its_return(open_host, agent):
    host = open_host(agent, restart=NO_RESTARTS)
    with host.session("chat").events() as events:
        next(events)
        kill_actor(host, "core")
        assert next(events).data["code"] == "unavailable"
        with pytest.raises(Unavailable):
            next(events)
        host.restart("core")
        assert next(events).kind == "snapshot"


def test_one_reader_cannot_change_what_another_gets(idle):
    with idle.events() as one, idle.events() as other:
        submit(idle, "A")
        for event in until(one, completed):
            event.data.clear()
        assert until(other, completed)[1].data["text"] == "A"


def test_a_backoff_event_carries_its_time(idle, agent):
    agent.fail("A", RetryLater(after=3600))
    with idle.events() as events:
        submit(idle, "A")
        data = until(events, lambda event: event.kind == "hold")[-1].data
    await_hold(idle, "backoff")
    assert datetime.fromisoformat(data["until"]) == idle.snapshot().hold.until


def test_host_events_follow_each_sessions_summary(open_host, agent, gate):
    host = open_host(agent)
    chat = host.session("chat")
    with host.events() as events:
        submit(chat, "AB")
        gate.reached(PATIENCE)
        gate.open()
        seen = until(events, lambda event: event.data["status"] == "idle")
    assert {(event.kind, event.data["id"]) for event in seen} == {("session", "chat")}
    assert [(event.data["status"], event.data["queue_length"]) for event in seen] == [
        ("running", 0),
        ("running", 1),
        ("running", 0),
        ("idle", 0),
    ]


def test_streamed_text_is_checkpointed_now_and_then_and_becomes_one_entry(chat, puppet, store, core):
    a, turn = puppet.held(chat)
    began = time.monotonic()
    for word in ("one ", "two ", "three"):
        turn.emit(word)
    with Inspector(store) as inspector:
        eventually(lambda: inspector.snapshot("chat").reply == "one two three")
    assert texts(chat.transcript()) == ["A"]
    turn.finish(" four")
    assert reply(chat, a.id) == "one two three four"
    assert (texts(chat.transcript()), chat.snapshot().reply) == (["A", "one two three four"], "")
    assert len(core.commits("checkpoint")) <= (time.monotonic() - began) / 1.5
