"""A SQLite store that really cannot grow."""

from contextlib import closing

import pytest

from tests.support.faults import FaultyCore
from tests.support.helpers import PATIENCE, background, queued, reply, submit
from tests.support.puppet import Puppet
from tests.support.victim import Victim
from turnkeeper import Host, Inspector, Limits, StoreError
from turnkeeper.testing import ScriptedAgent


@pytest.fixture
def puppet():
    with closing(Puppet()) as puppet:
        yield puppet


@pytest.fixture
def victim(path, puppet):
    """A host in another process, because a limit on the size of files holds for a whole process."""
    victim = Victim(path, puppet, {"limits": Limits(queue=1000)})
    yield victim
    victim.kill()
    with Inspector(path) as inspector:
        assert inspector.check() == []


def fill(chat):
    """Submit until that is refused, and return the receipts."""
    receipts = []
    with pytest.raises(StoreError, match="nothing was changed"):
        while True:
            receipts.append(chat.submit("x" * 20_000))
    return receipts


def test_the_receipts_equal_the_stored_rows(victim, path):
    chat = victim.session("chat")
    chat.pause()
    victim.limit_file_size(1_000_000)
    receipts = fill(chat)
    assert receipts and list(chat.snapshot().queue) == receipts
    victim.kill()
    with Host(path, ScriptedAgent()) as host:
        assert list(host.session("chat").snapshot().queue) == receipts


def test_a_turn_waits_for_room_and_loses_nothing(victim, puppet):
    chat = victim.session("chat")
    a, turn = puppet.held(chat)
    submit(chat, "B")
    victim.limit_file_size(0)
    recording = turn.begin("record", "assistant", "kept")
    turn.history()
    assert fill(chat) == []
    assert (recording.done(), queued(chat)) == (False, ["B"])
    victim.limit_file_size(None)
    recording.result(PATIENCE)
    puppet.autoplay()
    turn.finish()
    assert (reply(chat, a.id), reply(chat, "B")) == ("kept", "echo: B")


def test_a_change_that_does_not_fit_fails_no_other_in_its_commit(path, inject, spy):
    core = FaultyCore()
    inject(run_batch=core.run_batch)
    core.trap("before", "any", lambda connection: connection.execute("PRAGMA max_page_count = 100"))
    with Host(path, ScriptedAgent()) as host:
        chats = [host.session(str(number)) for number in range(6)]
        for chat in chats:
            chat.pause()
        stall = core.stall("before", "admission")
        texts = ["first", "small", "x" * 1_000_000, "small", "small", "small"]
        submits = [background(chats[0].submit, texts[0])]
        stall.reached()
        submits += [background(chat.submit, text) for chat, text in zip(chats[1:], texts[1:], strict=True)]
        spy.await_calls(6)
        stall.release()
        assert "full" in str(submits.pop(2).exception(PATIENCE))
        assert [each.result(PATIENCE).state for each in submits] == ["accepted"] * 5
        assert [info.queue_length for info in host.sessions()] == [1, 1, 0, 1, 1, 1]
