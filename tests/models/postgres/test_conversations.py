"""Conversations, as a host that does not run them sees them."""

import pytest

from tests.support.helpers import PATIENCE, conflict, converse, dialogue, texts
from tests.support.waiting import eventually
from turnkeeper import Inspector, Part, Usage
from turnkeeper.actors.session import streaming


@pytest.fixture
def hosts(open_host, local_puppet):
    return [open_host(local_puppet.agent) for _ in range(2)]


@pytest.fixture
def no_checkpoints(monkeypatch):
    """So that only the relay can bring a piece."""
    monkeypatch.setattr(streaming, "CHECKPOINT_AFTER", 3600)


def test_parts_are_relayed_and_closed(hosts, local_puppet, watch, no_checkpoints):
    _, turn = local_puppet.held(hosts[0].session("chat"))
    there = watch(hosts[1].session("chat"))
    turn.emit("hm", kind="reasoning")
    turn.emit("{", kind="tool_input", call_id="1")
    thought = Part("reasoning", None, "hm")
    there.until(lambda shown: set(shown.parts) == {thought, Part("tool_input", "1", "{")})
    turn.record("tool_call", "ls", call_id="1", usage=Usage(5))
    turn.emit("m", kind="reasoning")
    shown = there.until(lambda shown: shown.parts == (Part("reasoning", None, "hmm"),))
    assert (shown.turn.usage, "delta" in there.kinds) == (Usage(5), False)
    turn.record("assistant", "so")
    turn.emit("next", kind="reasoning")
    shown = there.until(lambda shown: shown.parts == (Part("reasoning", None, "next"),))
    assert shown.entries[-1].reasoning == "hmm"
    turn.finish("done")
    assert there.until(lambda shown: shown.last_turn).parts == ()


def test_the_longest_ids_and_escapes_fit_a_notification(hosts, local_puppet, watch, no_checkpoints):
    id, text = "\U0001f600" * 256, "\0" * 3000
    _, turn = local_puppet.held(hosts[0].session(id))
    there = watch(hosts[1].session(id))
    turn.emit(text, kind="progress", call_id=id)
    there.until(lambda shown: shown.parts == (Part("progress", id, text),))


def test_a_late_joiner_sees_the_open_parts_and_goes_on_from_there(hosts, local_puppet, watch, store):
    _, turn = local_puppet.held(hosts[0].session("chat"))
    turn.emit("early", kind="reasoning")
    with Inspector(store) as inspector:
        eventually(lambda: inspector.snapshot("chat").parts, "a checkpoint")
    there = watch(hosts[1].session("chat"))
    assert there.snapshot.parts == (Part("reasoning", None, "early"),)
    turn.emit(", late", kind="reasoning")
    there.until(lambda shown: shown.parts == (Part("reasoning", None, "early, late"),))


def test_a_change_of_the_past_reaches_every_host(hosts, local_puppet, watch):
    here, there = (host.session("chat") for host in hosts)
    local_puppet.autoplay()
    first, _ = converse(here, "AB")
    watcher = watch(here)
    there.rewind("B")
    watcher.until(lambda shown: texts(shown.entries) == ["A", "echo: A"])
    with conflict("superseded"):
        here.rewind("B")
    again = there.regenerate(first.id)
    assert here.wait("A", PATIENCE).turn.id == again.id
    shown = watcher.until(lambda shown: shown.last_turn.id == again.id)
    assert texts(shown.entries) == ["A", "echo: A"]


def test_host_events_tell_of_sessions_that_another_host_makes_and_deletes(hosts):
    def told():
        event = next(events)
        return event.kind, event.data["id"], event.data["title"]

    chat = hosts[0].session("chat")
    with hosts[1].events(heartbeat=PATIENCE) as events:
        chat.import_transcript(dialogue(600))
        assert told() == ("session", "chat", None)
        chat.configure(title="Plans")
        assert told() == ("session", "chat", "Plans")
        chat.fork("copy")
        assert told() == ("session", "copy", "Plans")
        assert len(hosts[1].session("copy").transcript(limit=1000)) == 600
        chat.delete()
        assert told() == ("deleted", "chat", "Plans")
        assert hosts[0].prune(idle_for=0) == 1
        assert told() == ("deleted", "copy", "Plans")
