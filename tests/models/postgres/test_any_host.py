"""Any host takes any call for any session."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Conflict, Limits, NotFound, QueueFull
from turnkeeper.testing import ScriptedAgent


@pytest.fixture
def chats(puppet, open_host):
    return [open_host().session("chat") for _ in range(3)]


def test_the_queue_is_driven_from_other_hosts(chats, puppet):
    here, there, third = chats
    a, turn = puppet.held(here)
    b, c, d, e = (chat.submit(text) for chat, text in zip((there, third, here, there), "BCDE", strict=True))
    assert third.move(c.id, "up")
    assert here.edit(b.id, "B2").revision == 1
    assert third.cancel(e.id).text == "E"
    steered = turn.begin("steered")
    there.send_now(d.id)
    steered.result(PATIENCE)
    assert turn.texts() == ["D"]
    for chat in chats:
        assert [message.text for message in chat.snapshot().queue] == ["C", "B2"]
        with pytest.raises(Conflict, match="delivered"):
            chat.cancel(d.id)
    puppet.autoplay()
    turn.finish("done")
    assert third.wait(b.id, PATIENCE).reply == "echo: B2"
    assert there.wait(a.id, PATIENCE).reply == "done"
    assert puppet.seen == ["A", "D", "C", "B2"]


@pytest.mark.parametrize(("how", "status"), [("stop", "stopped"), ("abort", "aborted")])
def test_a_turn_is_ended_from_another_host(chats, puppet, how, status):
    a, turn = puppet.held(chats[0])
    stopped = turn.begin("stopped")
    getattr(chats[1], how)()
    if how == "stop":
        stopped.result(PATIENCE)
        turn.finish()
    assert chats[2].wait(a.id, PATIENCE).turn.status == status


def test_a_request_is_answered_from_another_host_once(chats, puppet):
    _, turn = puppet.held(chats[0])
    approved = turn.begin("approve", "rm", {"path": "x"})
    (request,) = eventually(lambda: chats[1].snapshot().requests)
    chats[2].snapshot()
    chats[1].answer(request.id, True)
    with pytest.raises(Conflict, match="approved"):
        chats[2].answer(request.id, False)
    assert approved.result(PATIENCE) is True


def test_a_watcher_on_another_host_follows_deltas_and_ends_level(chats, puppet, watch):
    watcher = watch(chats[1])
    a, turn = puppet.held(chats[0])
    long = "é\0\u2028" * 5000
    turn.emit("one ")
    watcher.until(lambda snapshot: snapshot.reply == "one ")
    turn.emit(long)
    watcher.until(lambda snapshot: snapshot.reply == "one " + long)
    turn.record("assistant", "first")
    turn.emit("two")
    watcher.until(lambda snapshot: snapshot.reply == "two")
    chats[2].cancel(chats[2].submit("B").id)
    turn.finish()
    chats[0].wait(a.id, PATIENCE)
    seen = watcher.until(lambda snapshot: snapshot.last_turn)
    assert replace(seen, cursor="") == replace(chats[0].snapshot(), cursor="")
    assert watcher.kinds.count("snapshot") == 1


def test_a_watcher_that_joins_mid_reply_gets_all_of_it(chats, puppet, watch):
    _, turn = puppet.held(chats[0])
    turn.emit("before ")
    watcher = watch(chats[1])
    turn.emit("after")
    watcher.until(lambda snapshot: snapshot.reply == "before after")
    assert watcher.snapshot.turn.status == "running"


def test_ids_order_and_the_bound_hold_under_racing_hosts(open_host):
    agent = ScriptedAgent()
    gate = agent.hold("A")
    chats = [open_host(agent, limits=Limits(queue=20)).session("chat") for _ in range(3)]
    chats[0].submit("A")
    gate.reached()

    def submit_all(chat):
        for number in range(25):
            try:
                chat.submit(f"m{number}", id=f"m{number}")
            except QueueFull:
                return number
        return None

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(submit_all, chats)) == [20, 20, 20]
    gate.open()
    chats[1].wait("m19", PATIENCE)
    assert agent.seen == ["A", *(f"m{number}" for number in range(20))]


def test_results_are_reported_once_and_in_order_while_no_host_fails(open_host):
    reported = []

    async def on_result(result):
        reported.append(result.messages[0].text)

    agent = ScriptedAgent()
    chats = [open_host(agent, on_result=on_result).session("chat") for _ in range(3)]
    for number in range(30):
        chats[number % 3].wait(chats[(number + 1) % 3].submit(str(number)).id, PATIENCE)
    eventually(lambda: len(reported) >= 30)
    assert reported == [str(number) for number in range(30)]


def test_a_delete_on_another_host_cancels_the_agent(chats, puppet):
    a, turn = puppet.held(chats[0])
    chats[1].delete()
    assert turn.cancelled.wait(PATIENCE)
    with pytest.raises(NotFound):
        chats[0].wait(a.id, PATIENCE)
    puppet.autoplay()
    assert chats[2].wait(chats[0].submit("again").id, PATIENCE).reply == "echo: again"


def test_host_events_tell_of_sessions_on_other_hosts(open_host):
    agent = ScriptedAgent()
    here, there = open_host(agent), open_host(agent)
    with there.events(heartbeat=PATIENCE) as events:
        here.session("chat").pause()
        event = next(events)
    assert (event.kind, event.data["id"], event.data["hold"]["reason"]) == ("session", "chat", "paused")
