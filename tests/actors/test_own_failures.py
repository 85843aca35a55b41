"""An exception on one of the host's own threads hangs no call, shows in `status()`, and is recovered from."""

import asyncio
import sys
import threading

import pytest

from tests.support.helpers import NO_RESTARTS, PATIENCE, QUICK_RESTARTS, background, reply, status, submit
from tests.support.waiting import eventually
from turnkeeper import HostClosed, Limits, OutcomeUnknown, Unavailable
from turnkeeper.actors.capacity import CapacityActor
from turnkeeper.actors.cluster.actor import ClusterActor
from turnkeeper.actors.core.batcher import BatcherActor
from turnkeeper.actors.mail import Answered
from turnkeeper.actors.router.actor import RouterActor
from turnkeeper.actors.session.actor import SessionActor
from turnkeeper.supervision.actor import Crash, Killed

VICTIMS = [RouterActor, BatcherActor, ClusterActor, CapacityActor, "dispatcher"]


def crash(spy, victim):
    if victim == "dispatcher":
        spy.sessions_thread.post((sys.exit, 1))
    else:
        spy.living(victim)[0].tell(Crash(MemoryError()))


def router_state(host):
    return (router := host.status().children.get("router")) and router.state


@pytest.mark.parametrize("victim", VICTIMS, ids=lambda victim: getattr(victim, "__name__", victim))
def test_the_router_is_restarted_and_recovers_as_after_a_crash(spy, open_host, puppet, victim):
    host = open_host(restart=QUICK_RESTARTS, auto_resume=True, limits=Limits(running_turns=4))
    chat = host.session("chat")
    a, turn = puppet.held(chat)
    submit(chat, "B")
    waiting = background(chat.wait, "B", PATIENCE)
    spy.await_calls(1)
    puppet.autoplay()
    crash(spy, victim)
    assert isinstance(waiting.exception(PATIENCE), Unavailable)
    assert turn.cancelled.wait(PATIENCE)
    eventually(lambda: router_state(host) == "running")
    assert (status(chat, a.id), reply(chat, "B"), puppet.seen) == ("interrupted", "echo: B", ["A", "B"])


def test_a_router_that_has_failed_refuses_calls_and_says_so_until_it_is_restarted(spy, open_host, agent):
    host = open_host(agent, restart=NO_RESTARTS)
    chat = host.session("chat")
    reply(chat, chat.submit("A").id)
    crash(spy, RouterActor)
    eventually(lambda: router_state(host) == "failed")
    assert any("router has failed (MemoryError)" in problem for problem in host.status().problems)
    for call in (chat.pause, host.sessions):
        with pytest.raises(Unavailable, match="router"):
            call()
    assert host.restart("router").state == "running"
    assert reply(chat, chat.submit("B").id) == "echo: B"


def test_a_failed_router_gives_up_its_lease(spy, open_host, store, agent, gate):
    if not store.startswith("postgres"):
        pytest.skip("only PostgreSQL has leases")
    dying = open_host(agent, restart=NO_RESTARTS, limits=Limits(lease=3600))
    submit(dying.session("chat"), "AB")
    gate.reached(PATIENCE)
    (router,) = spy.living(RouterActor)
    chat = open_host(agent, auto_resume=True).session("chat")
    router.tell(Crash(MemoryError()))
    assert (status(chat, "A"), reply(chat, "B")) == ("interrupted", "echo: B")


def test_status_answers_while_the_sessions_thread_is_stuck(spy, open_host, agent):
    host = open_host(agent)
    with spy.lagging():
        assert host.status().children["core"].state == "running"


def test_closing_needs_no_new_thread(open_host, puppet, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    host = open_host()
    a, _ = puppet.held(host.session("chat"))
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        host.close(grace=0)
    with pytest.raises(HostClosed):
        host.sessions()
    assert status(open_host().session("chat"), a.id) == "interrupted"


def test_a_call_of_a_turn_that_was_being_stored_as_its_session_died_is_in_doubt(spy, open_host):
    def crash_at_the_answer(actor, message, deliver):
        if isinstance(actor, SessionActor) and isinstance(message, Answered):
            spy.intercept, message = None, Crash(Killed("before it knew"))
        deliver(message)

    errors = []

    async def agent(turn):
        await turn.take()
        spy.intercept = crash_at_the_answer
        recording = asyncio.create_task(turn.record("assistant", "stored"))
        recording.add_done_callback(lambda done: errors.append(done.exception()))
        await turn.stopped()

    chat = open_host(agent).session("chat")
    assert chat.wait(chat.submit("A").id, PATIENCE).turn.status == "interrupted"
    assert isinstance(eventually(lambda: errors)[0], OutcomeUnknown)
    assert chat.transcript()[-1].text == "stored"
