"""A request that belongs to a tool call outlives the run of a resumable turn."""

import pytest

from tests.support import clock as clocks
from tests.support.deploys import resumable
from tests.support.helpers import (
    PATIENCE,
    QUICK_RESTARTS,
    await_hold,
    conflict,
    hold,
    in_process,
    lines,
    queued,
    status,
    submit,
)
from tests.support.waiting import eventually
from turnkeeper import Forbidden, Limits, Tool, TurnStopped
from turnkeeper.testing import kill_actor

ARGS = {"amount": 5}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def reopen(open_host, paid):
    """Closes the last host at once, and returns the session on a new one."""
    hosts = []

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    def reopen(**options):
        if hosts:
            hosts[-1].close(0)
        reopen.host = open_host(tools=[Tool(pay, effect="execute")], restart=QUICK_RESTARTS, **options)
        hosts.append(reopen.host)
        return reopen.host.session("chat")

    return reopen


def requests(chat, count=1):
    return eventually(lambda: len(found := chat.snapshot().requests) == count and found)


def ask_to_pay(puppet, chat):
    turn = resumable(puppet, chat)
    turn.begin("call", "pay", ARGS, call_id="c1")
    return turn, requests(chat)[0]


def results(chat):
    return {entry.call_id: entry.text for entry in chat.transcript() if entry.role == "tool_result"}


def go_on(puppet):
    turn = puppet.next_turn()
    turn.set("resumable", True)
    return turn


@pytest.mark.parametrize("loss", ["close", "kill", "actor"])
def test_an_approval_outlives_its_run_and_its_answer_starts_the_turn(reopen, open_victim, puppet, paid, loss):
    victim = open_victim() if loss == "kill" else None
    chat = victim.session("chat") if victim else reopen()
    first = resumable(puppet, chat)
    first.record("tool_call", "pay", data=ARGS, call_id="c1")
    first.begin("approve", "pay", ARGS, call_id="c1")
    (request,) = requests(chat)
    submit(chat, "B")
    if loss == "actor":
        kill_actor(reopen.host, "session", "chat")
    else:
        if victim:
            victim.kill()
        chat = reopen()
    await_hold(chat, "waiting")
    snapshot = chat.snapshot()
    assert (snapshot.turn.status, snapshot.requests, len(puppet.starts)) == ("pending", (request,), 1)

    chat.answer(request.id, True)
    turn = go_on(puppet)
    (call,) = turn.get("waiting_calls")
    assert (turn.id, call.role, call.call_id) == (first.id, "tool_call", "c1")
    assert turn.call(call.text, call.data, call_id=call.call_id) == "paid"
    assert turn.take() == []
    turn.finish("done")
    assert lines(chat)[:3] == [("user", "A"), ("tool_call", "pay"), ("tool_result", "paid")]
    eventually(lambda: chat.snapshot().last_turn)
    assert (chat.snapshot().last_turn.status, paid) == ("completed", [5])
    if loss != "actor":
        assert (hold(chat), queued(chat)) == ("restart", ["B"])


@pytest.mark.parametrize("puppet", ["sidecar"], indirect=True)
def test_an_approval_outlives_a_dead_sidecar(reopen, puppet, paid):
    chat = reopen()
    _, request = ask_to_pay(puppet, chat)
    kill_actor(reopen.host, "sidecar")
    await_hold(chat, "waiting")
    chat.answer(request.id, True)
    assert (go_on(puppet).call("pay", ARGS, call_id="c1"), paid) == ("paid", [5])


def test_the_turn_waits_for_every_answer_and_gives_each_once(reopen, puppet):
    chat = reopen()
    turn = resumable(puppet, chat)
    turn.begin("approve", "rm", ARGS, call_id="c1")
    requests(chat)
    turn.begin("ask", ["Where?"], call_id="c2")
    approval, question = requests(chat, 2)
    turn.begin("approve", "from inside a tool")
    requests(chat, 3)
    chat = reopen()
    assert chat.snapshot().requests == (approval, question)
    chat.answer(approval.id, False, reason="too much")
    chat = reopen()
    await_hold(chat, "waiting")
    chat.answer(question.id, ["here"])

    turn = go_on(puppet)
    denial = turn.approval("rm", ARGS, call_id="c1")
    assert (denial.approved, denial.reason, turn.ask(["Where?"], call_id="c2")) == (False, "too much", ["here"])
    turn.begin("ask", ["Where?"], call_id="c2")
    assert requests(chat)[0].id != question.id


@in_process
@pytest.mark.parametrize("other", [("pay", {"amount": 500}), ("pay", {"amount": 5.5}), ("steal", ARGS)])
def test_an_approval_covers_nothing_but_what_was_asked(reopen, puppet, other):
    _, request = ask_to_pay(puppet, reopen())
    chat = reopen()
    chat.answer(request.id, True)
    asking = go_on(puppet).begin("approve", *other, call_id="c1")
    chat.answer(requests(chat)[0].id, False)
    assert asking.result(PATIENCE) is False


@in_process
def test_a_call_that_went_on_in_another_shape_waits_no_more(reopen, puppet):
    _, request = ask_to_pay(puppet, reopen())
    reopen().answer(request.id, True)
    assert go_on(puppet).approve("look", effect="read", call_id="c1")
    chat = reopen()
    assert (status(chat, "A"), "unknown" in results(chat)["c1"]) == ("interrupted", True)


@in_process
def test_plan_mode_refuses_a_stored_approval(reopen, puppet, paid):
    _, request = ask_to_pay(puppet, reopen())
    chat = reopen()
    chat.answer(request.id, True)
    chat.configure(mode="plan")
    with pytest.raises(Forbidden, match="plan"):
        go_on(puppet).call("pay", ARGS, call_id="c1")
    assert paid == []


@in_process
def test_an_answer_that_was_not_handed_over_outlives_further_runs(reopen, puppet, paid):
    _, request = ask_to_pay(puppet, reopen())
    reopen().answer(request.id, True)
    for _ in range(3):
        assert go_on(puppet).take() == []
        reopen(limits=Limits(retries=0))
    assert (go_on(puppet).call("pay", ARGS, call_id="c1"), paid) == ("paid", [5])


@in_process
def test_once_an_approval_is_handed_over_the_outcome_is_unknown(reopen, puppet):
    _, request = ask_to_pay(puppet, reopen())
    reopen().answer(request.id, True)
    assert go_on(puppet).approve("pay", ARGS, call_id="c1")
    chat = reopen(auto_resume=True)
    assert (status(chat, "A"), "unknown" in results(chat)["c1"], len(puppet.starts)) == ("interrupted", True, 2)


@in_process
def test_a_call_that_ran_beside_one_that_waits_is_not_repeated(reopen, puppet):
    chat = reopen()
    turn, request = ask_to_pay(puppet, chat)
    turn.record("tool_call", "mail", call_id="c2")
    chat = reopen()
    chat.answer(request.id, True)
    assert [call.call_id for call in go_on(puppet).get("waiting_calls")] == ["c1"]
    assert "unknown" in results(chat)["c2"]


@in_process
@pytest.mark.parametrize("auto_resume", [False, True])
def test_after_an_expiry_the_restart_hold_applies(clock, reopen, puppet, auto_resume):
    _, request = ask_to_pay(puppet, reopen(limits=clocks.limits()))
    chat = reopen(limits=clocks.limits(), auto_resume=auto_resume)
    await_hold(chat, "waiting")
    clock.advance(1801)
    if not auto_resume:
        await_hold(chat, "restart")
        assert len(puppet.starts) == 1
        chat.resume()
    with pytest.raises(Forbidden, match="not approved"):
        go_on(puppet).call("pay", ARGS, call_id="c1")
    with conflict("settled"):
        chat.answer(request.id, True)


@in_process
@pytest.mark.parametrize(("end", "ended"), [("stop", "stopped"), ("abort", "aborted")])
def test_a_waiting_turn_can_be_ended(reopen, puppet, end, ended):
    _, request = ask_to_pay(puppet, reopen())
    chat = reopen()
    getattr(chat, end)()
    assert (status(chat, "A"), "did not run" in results(chat)["c1"]) == (ended, True)
    with conflict("settled"):
        chat.answer(request.id, True)


@in_process
def test_a_waiting_turn_goes_with_its_session(reopen, puppet):
    ask_to_pay(puppet, reopen())
    reopen().delete()
    assert (reopen.host.sessions(), len(puppet.starts)) == ([], 1)


def test_in_any_turn_a_call_that_was_cut_while_it_waited_did_not_run(reopen, puppet):
    chat = reopen()
    message, turn = puppet.held(chat)
    turn.begin("call", "pay", ARGS, call_id="c1")
    requests(chat)
    chat = reopen()
    assert (status(chat, message.id), chat.snapshot().requests) == ("interrupted", ())
    assert "did not run" in results(chat)["c1"]


@in_process
def test_an_answer_starts_a_turn_that_also_gave_way(grace, reopen, puppet):
    turn, request = ask_to_pay(puppet, reopen())
    grace.begin(reopen.host)
    grace.pass_half()
    with pytest.raises(TurnStopped):
        turn.take()
    grace.run_out()
    reopen().answer(request.id, True)
    assert go_on(puppet).call("pay", ARGS, call_id="c1") == "paid"
