import contextlib
import threading

import pytest

from tests.host.services.support import hold_of, result_of
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Conflict, Draft, Forbidden, Limits, Principal, QueueFull, TooLarge, TurnStopped, Unavailable


def test_a_follow_up_is_queued_by_the_unpaired_extension(host, chat, puppet):
    chat.configure(permission="auto")
    _, turn = puppet.held(host.session("chat", Principal("sam", ceiling="accept_edits")))
    message = turn.submit(Draft("next", metadata={"step": 2}))
    assert message.principal == Principal("extension", "controller", paired=False, ceiling="accept_edits")
    assert (message.permission, message.sender, message.draft.metadata) == ("accept_edits", "chat", {"step": 2})
    assert chat.snapshot().queue == (message,)
    assert turn.take() == []
    puppet.autoplay()
    turn.finish()
    assert result_of(chat, message).reply == "echo: next"


def test_a_follow_up_with_an_id_is_queued_and_counted_once(puppet, open_host):
    chat = open_host(limits=Limits(follow_ups=2)).session("chat")
    _, turn = puppet.held(chat)
    assert turn.submit("one", id="1") == turn.submit("one", id="1")
    with pytest.raises(Conflict):
        turn.submit("other", id="1")
    turn.submit("two")
    with pytest.raises(TooLarge, match="follow_ups"):
        turn.submit("three")
    assert [message.text for message in chat.snapshot().queue] == ["one", "two"]


def test_a_follow_up_respects_the_queues_bound_and_a_stop(puppet, open_host):
    chat = open_host(limits=Limits(queue=1)).session("chat")
    _, turn = puppet.held(chat)
    turn.submit("one")
    with pytest.raises(QueueFull):
        turn.submit("two")
    chat.stop(queue="clear")
    with pytest.raises(TurnStopped):
        turn.submit("three")
    assert chat.snapshot().queue == ()


def test_another_session_is_out_of_reach_by_default(host, chat, puppet):
    _, turn = puppet.held(chat)
    with pytest.raises(Forbidden, match="allow_follow_up"):
        turn.submit("hello", session_id="other")
    assert [session.id for session in host.sessions()] == ["chat"]


@pytest.mark.parametrize(("mode", "permission"), [("default", "auto"), ("plan", "ask")])
def test_the_host_decides_which_sessions_a_follow_up_reaches(puppet, open_host, mode, permission):
    host = open_host(allow_follow_up=lambda sender, target: {"other": sender == "chat", "closed": False}[target])
    chat, other = host.session("chat"), host.session("other")
    chat.configure(permission="auto", mode=mode)
    other.configure(permission="auto")
    other.stop(queue="hold")
    _, turn = puppet.held(chat)
    message = turn.submit("hello", session_id="other")
    assert (message.session_id, message.sender, message.permission) == ("other", "chat", permission)
    assert other.snapshot().queue == (message,)
    hold_of(other, "stopped")  # an agent does not undo a person's Stop
    for target in ("closed", "one that makes the check raise"):
        with pytest.raises(Forbidden):
            turn.submit("hello", session_id=target)


@pytest.mark.parametrize(("fan_out", "turns"), [(1, 5), (10, 16)])
def test_agents_cannot_queue_each_other_without_end(open_host, fan_out, turns):
    queued, done = [], []

    async def agent(turn):
        await turn.take()
        for _ in range(fan_out):
            with contextlib.suppress(TooLarge):
                queued.append(await turn.submit("go", session_id="pong" if turn.session_id == "ping" else "ping"))
        done.append(turn.id)

    host = open_host(agent, limits=Limits(queue=100, follow_ups=4), allow_follow_up=lambda *_: True)
    for round in (1, 2):  # each message from a person has a budget of its own
        host.session("ping").submit("go")
        eventually(lambda: len(done) == len(queued) + round)  # noqa: B023
        assert len(done) == round * turns


def test_a_flood_of_follow_ups_that_wait_is_refused(puppet, open_host):
    decided = threading.Event()
    host = open_host(limits=Limits(pending_calls=5), allow_follow_up=lambda *_: decided.wait(PATIENCE))
    _, turn = puppet.held(host.session("chat"))
    *waiting, refused = [turn.begin("submit", "more", session_id="other") for _ in range(6)]
    with pytest.raises(Unavailable, match="pending_calls"):
        refused.result(PATIENCE)
    decided.set()
    assert [call.result(PATIENCE).session_id for call in waiting] == ["other"] * 5
