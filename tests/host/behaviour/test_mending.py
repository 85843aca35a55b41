"""Under `auto_resume`, a host mends itself."""

import pytest

from tests.support.clock import limits
from tests.support.helpers import await_child, await_hold, hold, in_process, problems, reply, submit
from tests.support.waiting import eventually
from turnkeeper import RestartPolicy, Unavailable
from turnkeeper.testing import kill_actor


def failing_for(clock, chat):
    await_hold(chat, "failing")
    return pytest.approx(clock.seconds_until(chat.snapshot().hold.until), abs=10)


def fail_next(puppet):
    turn = puppet.next_turn()
    turn.take()
    turn.fail(RuntimeError("no model"))


@in_process
def test_a_failing_hold_doubles_until_a_turn_completes(clock, open_host, puppet):
    chat = open_host(auto_resume=True, limits=limits(queue=16)).session("chat")
    submit(chat, "ABCDEFGHIJKL")
    fail_next(puppet)
    for seconds in (30, 60, 120, 240, 480, 900, 900):
        fail_next(puppet)
        assert failing_for(clock, chat) == seconds
        clock.advance(seconds)
    turn = puppet.next_turn()
    turn.take()
    turn.finish("mended")
    fail_next(puppet)
    fail_next(puppet)
    assert failing_for(clock, chat) == 30
    with pytest.raises(Unavailable, match="until"):
        chat.wait("L")


@in_process
def test_without_auto_resume_it_waits_for_a_person(clock, open_host, puppet):
    chat = open_host(limits=limits()).session("chat")
    submit(chat, "ABC")
    fail_next(puppet)
    fail_next(puppet)
    await_hold(chat, "failing")
    clock.advance(86_400)
    assert (hold(chat), chat.snapshot().hold.until) == ("failing", None)


@in_process
def test_the_hold_ends_on_the_next_host_and_in_a_sleep(clock, open_host, puppet):
    host = open_host(auto_resume=True, limits=limits())
    submit(host.session("chat"), "A")
    puppet.next_turn().fail(RuntimeError("before it took anything"))
    assert failing_for(clock, host.session("chat")) == 30
    host.close()
    open_host(auto_resume=True, limits=limits())
    clock.suspend(31)
    assert puppet.next_turn().texts() == ["A"]


@in_process
def test_an_input_that_kills_the_host_waits_for_a_person(open_victim, open_host, puppet):
    for _ in range(2):
        victim = open_victim(auto_resume=True)
        victim.session("chat").submit("A", id="A")
        puppet.next_turn()
        victim.kill()
    chat = open_host(auto_resume=True).session("chat")
    await_hold(chat, "failing")
    assert chat.snapshot().hold.until is None


@pytest.mark.parametrize(("puppet", "child"), [("sidecar", "sidecar"), ("in_process", "core")], indirect=["puppet"])
def test_a_failed_child_is_tried_again_when_its_window_has_room(clock, open_host, puppet, child):
    host = open_host(auto_resume=True, limits=limits(), restart=RestartPolicy(max_restarts=1, base_delay=0.01))
    kill_actor(host, child)
    eventually(lambda: (now := host.status().children[child]).restarts and now.state == "running")
    kill_actor(host, child)
    await_child(host, child, "failed")
    clock.advance(60)
    assert host.status().children[child].state == "failed"
    clock.advance(60)
    assert await_child(host, child, "running").restarts == 2
    puppet.autoplay()
    submit(host.session("chat"), "A")
    assert (reply(host.session("chat"), "A"), problems(host)) == ("echo: A", [])
