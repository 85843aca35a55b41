import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.host.services.support import open_request, result_of
from tests.support.helpers import in_process
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import (
    Conflict,
    InvalidArgument,
    Limits,
    NotFound,
    Principal,
    Question,
    RetryLater,
    Snapshot,
    Unavailable,
)
from turnkeeper.testing import kill_actor

QUESTIONS = [
    Question("Which?", ["a", "b"]),
    Question("Which ones?", ["a", "b"], multi_select=True),
    Question("Which, or what else?", ["a", "b"], free_text=True),
    "Why?",
]


def assert_settled(session, request, state):
    with pytest.raises(Conflict, match=state) as raised:
        session.answer(request.id, True)
    assert (raised.value.reason, session.snapshot().requests) == ("settled", ())


@in_process
def test_an_early_and_a_late_client_see_the_same_request(host, chat, puppet):
    _, turn = puppet.held(chat)
    with chat.events() as early:
        seen = Snapshot().apply(next(early))
        before = datetime.now(UTC)
        approved = turn.begin("approve", "bash", {"command": "ls"})
        while not seen.requests:
            seen = seen.apply(next(early))
        with host.session("chat", Principal("late", "viewer")).events() as late:
            assert Snapshot().apply(next(late)).requests == seen.requests
        (request,) = seen.requests
        assert (request.kind, request.turn_id, request.state) == ("tool", turn.id, "open")
        assert (request.tool, request.args, request.effect) == ("bash", {"command": "ls"}, "execute")
        assert before <= request.expires_at - timedelta(minutes=30) <= datetime.now(UTC)

        answered = host.session("chat", Principal("ann", "approver")).answer(request.id, True)
        assert (answered.state, answered.answered_by) == ("approved", "ann")
        event = next(each for each in early if each.kind != "settings")  # she has become the session's user
        assert (event.kind, event.data, seen.apply(event).requests) == ("request", answered.to_dict(), ())
    assert approved.result(PATIENCE) is True


@in_process
def test_two_racing_answers_settle_a_request_once(host, chat, puppet):
    _, turn = puppet.held(chat)
    start = threading.Barrier(2)

    def answer(request, given):
        start.wait(PATIENCE)
        try:
            return host.session("chat", Principal(str(given), "approver")).answer(request.id, given)
        except Conflict as error:
            return error.reason

    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            approved = turn.begin("approve", "bash")
            request = open_request(chat)
            outcomes = list(pool.map(answer, [request] * 2, [True, False]))
            outcomes.remove("settled")
            (winner,) = outcomes
            assert (winner.answer, winner.answered_by) == (approved.result(PATIENCE), str(winner.answer))
            assert chat.answer(request.id, winner.answer) == winner


def test_queued_and_steered_text_never_answers_a_request(chat, puppet):
    _, turn = puppet.held(chat)
    approved = turn.begin("approve", "bash")
    request = open_request(chat)
    queued = chat.submit("yes")
    chat.submit("yes, go on", when_busy="steer")
    turn.steered()
    assert (chat.snapshot().requests, approved.done()) == ((request,), False)
    chat.answer(request.id, False)
    assert approved.result(PATIENCE) is False
    assert turn.texts() == ["yes, go on"]
    puppet.autoplay()
    turn.finish()
    assert result_of(chat, queued).reply == "echo: yes"


def test_parallel_requests_are_answered_each_by_its_id(host, chat, puppet):
    _, turn = puppet.held(chat)
    first, second = turn.begin("approve", "one"), turn.begin("approve", "two")
    one, two = eventually(lambda: len(requests := chat.snapshot().requests) == 2 and requests)
    for session, id in ((host.session("other"), one.id), (chat, "nothing")):
        with pytest.raises(NotFound):
            session.answer(id, True)
    chat.answer(two.id, True)
    assert (second.result(PATIENCE), first.done(), chat.snapshot().requests) == (True, False, (one,))


def test_expiry_denies_an_approval_and_skips_questions(chat, puppet):
    _, turn = puppet.held(chat)
    with chat.events() as events:
        next(events)
        assert turn.approve("bash", timeout=0.01) is False
        opened, expired = next(events).data, next(events).data
    assert (opened["state"], expired["state"], expired["answered_by"]) == ("open", "expired", None)
    with pytest.raises(Conflict, match="expired"):
        chat.answer(opened["id"], False)
    assert turn.ask(["Why?", "How?"], timeout=0) == [None, None]


@pytest.mark.parametrize("ending", ["return", "raise", "retry", "crash"])
def test_the_end_of_a_run_cancels_its_request(host, chat, puppet, ending):
    _, turn = puppet.held(chat)
    turn.begin("approve", "bash")
    request = open_request(chat)
    if ending == "crash":
        kill_actor(host, "session", "chat")
    else:
        turn.finish() if ending == "return" else turn.fail(ValueError() if ending == "raise" else RetryLater(600))
    eventually(lambda: not chat.snapshot().requests)
    assert_settled(chat, request, "cancelled")


def test_a_request_does_not_outlive_its_host(host, chat, puppet, open_host):
    _, turn = puppet.held(chat)
    turn.begin("approve", "bash")
    request = open_request(chat)
    host.close(grace=0)
    assert_settled(open_host().session("chat"), request, "cancelled")


def test_a_request_outlives_a_restart_of_the_core(host, chat, puppet):
    _, turn = puppet.held(chat)
    approved = turn.begin("approve", "bash")
    request = open_request(chat)
    kill_actor(host, "core")
    chat.answer(request.id, True)
    assert approved.result(PATIENCE) is True


def test_stop_denies_what_is_open_and_opens_nothing_new(chat, puppet):
    _, turn = puppet.held(chat)
    approved, asked = turn.begin("approve", "bash"), turn.begin("ask", ["Why?"])
    request, _ = eventually(lambda: len(requests := chat.snapshot().requests) == 2 and requests)
    chat.stop()
    assert (approved.result(PATIENCE), asked.result(PATIENCE)) == (False, [None])
    assert (turn.approve("bash"), turn.ask(["How?"])) == (False, [None])
    assert_settled(chat, request, "denied")


def test_questions_take_options_several_of_them_free_text_or_a_skip(chat, puppet):
    _, turn = puppet.held(chat)
    for given, expected in [
        (["a", ["b", "a"], "c", "because"],) * 2,
        ([None, [], "b", None],) * 2,
        (None, [None] * 4),
    ]:
        asked = turn.begin("ask", QUESTIONS)
        request = open_request(chat)
        assert (request.kind, request.questions) == ("question", (*QUESTIONS[:3], Question("Why?")))
        assert chat.answer(request.id, given).state == "answered"
        assert asked.result(PATIENCE) == expected
        assert chat.answer(request.id, given).answer == expected


@in_process
def test_an_answer_that_does_not_fit_leaves_the_request_open(chat, puppet):
    _, turn = puppet.held(chat)
    turn.begin("ask", QUESTIONS), turn.begin("approve", "bash")
    question, tool = eventually(lambda: len(requests := chat.snapshot().requests) == 2 and requests)
    for request, given, options in [
        (question, True, {}),
        (question, ["a"], {}),
        (question, ["c", None, None, None], {}),
        (question, [["a"], None, None, None], {}),
        (question, [None, "a", None, None], {}),
        (question, [None, ["a", "c"], None, None], {}),
        (question, [None, None, None, 7], {}),
        (question, None, {"remember": True}),
        (tool, "yes", {}),
        (tool, 1, {}),
        (tool, None, {}),
        (tool, False, {"remember": True}),
        (tool, True, {"permission": "auto"}),
    ]:
        with pytest.raises(InvalidArgument):
            chat.answer(request.id, given, **options)
    assert chat.snapshot().requests == (question, tool)


@in_process
def test_a_remembered_tool_stays_allowed_in_its_session_until_it_is_taken_back(host, chat, puppet, open_host):
    _, turn = puppet.held(chat)
    turn.begin("approve", "bash")
    chat.answer(open_request(chat).id, True, remember=True)
    host.close(grace=0)

    host = open_host()
    chat = host.session("chat")
    _, turn = puppet.held(chat, "B")
    assert turn.approve("bash", {"command": "other"}) is True
    assert turn.approve("python", timeout=0) is False
    assert puppet.held(host.session("other"))[1].approve("bash", timeout=0) is False
    chat.configure(allowed_tools=[])
    assert turn.approve("bash", timeout=0) is False


@in_process
def test_an_owner_who_agrees_with_an_earlier_answer_is_still_remembered(host, chat, puppet):
    _, turn = puppet.held(chat)
    turn.begin("approve", "bash")
    request = open_request(chat)
    host.session("chat", Principal("ann", "approver")).answer(request.id, True)
    assert chat.answer(request.id, True, remember=True).answered_by == "ann"
    assert chat.snapshot().settings.allowed_tools == ("bash",)


def test_remembering_a_tool_approves_its_other_open_requests(chat, puppet):
    _, turn = puppet.held(chat)
    first, second, _ = (turn.begin("approve", tool) for tool in ("bash", "bash", "python"))
    request, _, other = eventually(lambda: len(requests := chat.snapshot().requests) == 3 and requests)
    chat.answer(request.id, True, remember=True)
    assert chat.snapshot().requests == (other,)
    assert first.result(PATIENCE) is second.result(PATIENCE) is True


def test_open_requests_are_bounded(puppet, open_host):
    chat = open_host(limits=Limits(requests=2)).session("chat")
    _, turn = puppet.held(chat)
    turn.begin("approve", "one"), turn.begin("ask", ["two"])
    with pytest.raises(Unavailable, match=r"Limits\.requests"):
        turn.approve("three")
    assert len(chat.snapshot().requests) == 2
