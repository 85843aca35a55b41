"""Who gets a host's slots for running turns."""

import pytest

from tests.support.helpers import PATIENCE, await_hold, hold, in_process, status
from tests.support.waiting import eventually
from turnkeeper import Limits, Principal

pytestmark = in_process


def ask(host, *ids):
    """A session's first letter is its user."""
    for id in ids:
        host.session(id, Principal(id[0])).submit(id, id=id)


def running(puppet):
    turn = puppet.next_turn()
    turn.take()
    return turn


def test_one_user_cannot_take_every_slot(open_host, puppet):
    host = open_host(limits=Limits(running_per_user=2))
    ask(host, "a1", "a2", "a3", "b1")
    turns = {turn.session_id: turn for turn in [running(puppet) for _ in range(3)]}
    assert (sorted(turns), hold(host.session("a3"))) == (["a1", "a2", "b1"], "capacity")
    turns["b1"].finish()
    assert (status(host.session("b1"), "b1"), hold(host.session("a3"))) == ("completed", "capacity")
    turns["a1"].finish()
    assert running(puppet).session_id == "a3"


def test_sessions_that_are_nobodys_share_no_bound(open_host, puppet):
    host = open_host(limits=Limits(running_per_user=1))
    for id in "xy":
        puppet.held(host.session(id))
    assert [info.status for info in host.sessions()] == ["running", "running"]


def test_freed_slots_go_round_the_users(open_host, puppet):
    host = open_host(limits=Limits(running_turns=1))
    ask(host, "z1", "a1", "a2", "a3", "b1", "b2", "c1")
    puppet.autoplay()
    eventually(lambda: len(puppet.seen) == 7)
    assert puppet.seen == ["z1", "a1", "b1", "c1", "a2", "b2", "a3"]


@pytest.fixture(params=["running_turns", "running_per_user"])
def overtaken(request, open_host, puppet):
    """The one slot went to a second turn while the first waited for an approval, which it has now been given."""
    host = open_host(limits=Limits(**{request.param: 1}))
    ask(host, "a1", "a2")
    asking, chat = running(puppet).begin("approve", "rm"), host.session("a1")
    second = running(puppet)
    chat.answer(chat.snapshot().requests[0].id, True)
    return host, asking, second


def test_a_turn_that_waits_for_a_person_takes_no_slot_and_needs_one_to_go_on(overtaken):
    host, asking, second = overtaken
    ask(host, "a3")
    assert not asking.done()
    second.finish()
    assert asking.result(PATIENCE)
    await_hold(host.session("a3"), "capacity")


def test_it_needs_none_to_stop(overtaken):
    host, asking, _ = overtaken
    host.session("a1").stop()
    asking.result(PATIENCE)
    assert host.session("a1").snapshot().turn.stopping
