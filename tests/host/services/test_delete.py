import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.host.services.support import lines, open_request, result_of
from tests.support.helpers import in_process
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Host, Limits, NotFound, Settings, Snapshot, Tool, ToolContext, TurnStopped
from turnkeeper.testing import ScriptedAgent

PRIVATE = "for-no-one-else"


def test_delete_removes_all_that_a_session_stored(host, chat, puppet, open_host, store):
    other = host.session("other")
    _, others_turn = puppet.held(other, "kept")
    chat.configure(mode="goal", model=PRIVATE)
    message, turn = puppet.held(chat, PRIVATE)
    turn.record("tool_call", PRIVATE, data=[PRIVATE], call_id="1")
    turn.emit(PRIVATE)
    plan = turn.propose(PRIVATE)
    queued = chat.submit(PRIVATE * 1000)
    chat.delete()
    assert turn.cancelled.wait(PATIENCE)
    assert others_turn.take() == []
    host.close(grace=0)
    if "://" not in store:
        assert not any(PRIVATE.encode() in file.read_bytes() for file in Path(store).parent.iterdir())

    host = open_host()
    chat = host.session("chat")
    assert [session.id for session in host.sessions()] == ["other"]
    assert (chat.transcript(), chat.snapshot().requests, chat.snapshot().settings) == ([], (), Settings())
    for lookup in (lambda: chat.message(message.id), lambda: chat.wait(queued.id), lambda: chat.answer(plan.id, True)):
        with pytest.raises(NotFound):
            lookup()
    assert lines(host.session("other")) == [("user", "kept")]


def test_an_agent_that_goes_on_cannot_bring_its_session_back(host, chat, puppet):
    _, turn = puppet.held(chat)
    turn.ignore_abort()
    approved = turn.begin("approve", "bash")
    open_request(chat)
    chat.delete()
    turn.emit("late")
    calls = [("record", "assistant", "late"), ("submit", "late"), ("take",), ("call", "any")]
    for call in (approved, *(turn.begin(*call) for call in calls)):
        with pytest.raises(TurnStopped):
            call.result(PATIENCE)
    assert host.sessions() == []

    message, fresh = puppet.held(chat, "B")
    turn.finish("late")
    fresh.finish("new")
    assert (result_of(chat, message).reply, fresh.id != turn.id) == ("new", True)
    assert lines(chat) == [("user", "B"), ("assistant", "new")]


def test_delete_cancels_a_running_tool(puppet, open_host):
    contexts = []

    def wait(context: ToolContext):
        contexts.append(context)
        context.cancelled.wait(PATIENCE)

    host = open_host(tools=[Tool(wait, effect="read")])
    chat = host.session("chat")
    puppet.held(chat)[1].begin("call", "wait")
    (context,) = eventually(lambda: contexts)
    chat.delete()
    assert context.cancelled.wait(PATIENCE)
    assert host.sessions() == []


@in_process
def test_waiters_and_subscribers_learn_of_the_delete(chat, puppet):
    message, _ = puppet.held(chat)
    with chat.events() as events:
        seen = Snapshot().apply(next(events))
        deleting = threading.Timer(0.05, chat.delete)  # the outcome is the same if the delete comes first
        deleting.start()
        with pytest.raises(NotFound):
            result_of(chat, message)
        deleting.join()
        seen = seen.apply(next(events))
    assert (seen.turn, seen.entries) == (None, ())


@in_process
def test_deleting_twice_or_what_was_never_stored_does_nothing(host, chat, puppet):
    chat.delete()
    chat.pause()
    chat.submit("A", id="1")
    chat.delete()
    chat.delete()
    assert host.sessions() == []
    puppet.autoplay()
    assert result_of(chat, chat.submit("other text", id="1")).reply == "echo: other text"


def test_delete_does_not_wait_for_a_reader_of_the_file(tmp_path):
    path = tmp_path / "agent.db"
    # The timeout is just below the time for which SQLite would wait.
    with Host(path, ScriptedAgent(), limits=Limits(call_timeout=4.5)) as host, closing(sqlite3.connect(path)) as reader:
        chat = host.session("chat")
        chat.wait(chat.submit("A").id, PATIENCE)
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM entry").fetchall()
        chat.delete()
        assert host.sessions() == []
