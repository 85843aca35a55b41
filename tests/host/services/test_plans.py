import signal
import subprocess
import sys

import pytest

from tests.host.services.support import ended, hold_of, open_request, result_of
from tests.support.helpers import in_process
from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Busy, Conflict, Forbidden, InvalidArgument, Limits, Principal
from turnkeeper.testing import ScriptedAgent, kill_actor


def proposed(chat, puppet, mode="plan"):
    chat.configure(mode=mode)
    message, turn = puppet.held(chat)
    request = turn.propose("1. Do it")
    turn.finish()
    result_of(chat, message)
    return request


@pytest.mark.parametrize("mode", ["plan", "goal"])
def test_an_approved_plan_runs_once_ahead_of_the_queue_that_waited(chat, puppet, mode):
    request = proposed(chat, puppet, mode)
    assert (request.kind, request.plan, request.expires_at) == ("plan", "1. Do it", None)
    queued = chat.submit("yes")
    hold_of(chat, "plan")
    chat.resume()
    assert (chat.snapshot().requests, chat.snapshot().turn) == ((request,), None)

    chat.answer(request.id, True, permission="accept_edits")
    turn = puppet.next_turn()
    assert [turn.get(name) for name in ("kind", "plan", "permission")] == ["plan", "1. Do it", "accept_edits"]
    assert turn.take() == []
    assert (turn.approve("write", effect="edit"), turn.approve("bash", timeout=0)) == (True, False)
    with pytest.raises(Forbidden):
        turn.propose("more")
    chat.answer(request.id, True)
    turn.finish()
    after = puppet.next_turn()
    assert (after.texts(), after.get("mode"), after.get("permission")) == (["yes"], mode, "ask")
    after.finish()
    result_of(chat, queued)
    assert chat.answer(request.id, True).state == "approved"
    assert (chat.snapshot().turn, len(puppet.starts)) == (None, 3)


@in_process
def test_a_rejected_plan_never_runs_and_frees_the_queue(chat, puppet):
    request = proposed(chat, puppet)
    queued = chat.submit("Try another way", when_busy="steer")
    puppet.autoplay()
    assert chat.answer(request.id, False).state == "denied"
    assert result_of(chat, queued).reply == "echo: Try another way"
    with pytest.raises(Conflict, match="denied"):
        chat.answer(request.id, True)
    assert len(puppet.starts) == 2


def test_a_plan_needs_its_mode_and_some_text(chat, puppet):
    _, turn = puppet.held(chat)
    with pytest.raises(Forbidden, match="mode"):
        turn.propose("1. Do it")
    with pytest.raises(InvalidArgument, match="empty"):
        turn.propose(" ")
    assert chat.snapshot().requests == ()


@in_process
def test_a_plan_gets_no_more_than_its_approvers_ceiling(host, chat, puppet):
    chat.configure(permission="auto")
    request = proposed(chat, puppet)
    approver = host.session("chat", Principal("ann", "approver", ceiling="accept_edits"))
    with pytest.raises(Forbidden, match="accept_edits"):
        approver.answer(request.id, True, permission="auto")
    approver.answer(request.id, True)
    assert puppet.next_turn().get("permission") == "accept_edits"
    with pytest.raises(Conflict):
        chat.answer(request.id, True, permission="auto")


@in_process
def test_tightening_the_session_tightens_a_plan_that_waits(chat, puppet):
    chat.configure(permission="auto")
    request = proposed(chat, puppet)
    chat.pause()
    chat.answer(request.id, True)
    chat.configure(permission="ask")
    chat.resume()
    assert puppet.next_turn().get("permission") == "ask"


@in_process
def test_a_new_proposal_replaces_the_open_one(chat, puppet):
    chat.configure(mode="plan")
    _, turn = puppet.held(chat)
    first, second = turn.propose("first"), turn.propose("second")
    assert chat.snapshot().requests == (second,)
    with pytest.raises(Conflict, match="cancelled"):
        chat.answer(first.id, True)


def test_an_early_approval_waits_for_the_turn_that_proposed(chat, puppet):
    chat.configure(mode="plan")
    _, turn = puppet.held(chat)
    chat.answer(turn.propose("1. Do it").id, True, permission="auto")
    assert (turn.approve("write", effect="edit"), chat.snapshot().turn.id) == (False, turn.id)
    turn.finish()
    assert puppet.next_turn().get("plan") == "1. Do it"


def test_a_proposal_outlives_a_failed_turn_and_makes_the_session_busy(chat, puppet):
    chat.configure(mode="plan")
    message, turn = puppet.held(chat)
    request = turn.propose("1. Do it")
    turn.fail(ValueError())
    result_of(chat, message)
    assert chat.snapshot().requests == (request,)
    for command in (chat.compact, lambda: chat.submit("B", when_busy="reject")):
        with pytest.raises(Busy):
            command()


@pytest.mark.parametrize("approved", [False, True])
@in_process
def test_clearing_the_queue_drops_a_plan_that_has_not_begun(chat, puppet, approved):
    request = proposed(chat, puppet)
    chat.pause()
    if approved:
        chat.answer(request.id, True)
    chat.stop(queue="clear")
    chat.resume()
    assert (chat.snapshot().requests, chat.snapshot().turn) == ((), None)


@pytest.mark.parametrize(("ending", "status"), [("crash", "interrupted"), ("abort", "aborted"), ("raise", "failed")])
def test_a_plan_that_was_cut_short_is_not_run_again(host, chat, puppet, ending, status):
    request = proposed(chat, puppet)
    chat.answer(request.id, True)
    turn = puppet.next_turn()
    turn.take()
    {
        "crash": lambda: kill_actor(host, "session", "chat"),
        "abort": chat.abort,
        "raise": lambda: turn.fail(ValueError()),
    }[ending]()
    assert ended(chat, turn.id).status == status
    with pytest.raises(Conflict) as raised:
        chat.retry(turn.id)
    chat.answer(request.id, True)
    chat.resume()
    assert (raised.value.reason, chat.snapshot().turn) == ("plan", None)


@pytest.mark.parametrize(
    ("step", "runs_before", "runs_after"),
    [("proposed", 0, 1), ("waiting", 0, 1), ("approved", 0, 1), ("claimed", 0, 1), ("taken", 1, 0), ("finished", 1, 0)],
)
def test_a_crash_at_any_step_neither_loses_a_plan_nor_runs_it_twice(store, open_host, step, runs_before, runs_after):
    command = [sys.executable, "-m", "tests.host.services.planner", store, step]
    victim = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert (victim.returncode, victim.stdout.count("running the plan")) == (-signal.SIGKILL, runs_before), victim.stderr

    runs = []

    async def agent(turn):
        await ScriptedAgent()(turn)
        runs.append(turn.plan)

    chat = open_host(agent, limits=Limits(lease=1)).session("chat")
    chat.resume()
    if step in ("proposed", "waiting"):
        assert runs == []
        chat.answer(open_request(chat).id, True)
    eventually(lambda: (now := chat.snapshot()).turn is None and now.last_turn.kind == "plan", "the plan's end")
    assert chat.snapshot().last_turn.status == ("interrupted" if step == "taken" else "completed")
    result_of(chat, chat.submit("B"))
    assert runs == ["1. Do it"] * runs_after + [None]
