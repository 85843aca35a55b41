"""Nobody has a turn run again with more permission than their own."""

import pytest

from tests.support.helpers import await_hold, conflict, in_process, reply, status
from turnkeeper import Conflict, Forbidden, Principal, RetryLater

GUEST = Principal("guest", ceiling="ask")

pytestmark = in_process


@pytest.fixture
def guest(host, chat):
    chat.configure(permission="auto")
    return host.session("chat", principal=GUEST)


def next_permission(puppet):
    return puppet.next_turn().get("permission")


@pytest.mark.parametrize("end", ["failed", "aborted"])
@pytest.mark.parametrize("ceiling", ["ask", "accept_edits", "auto"])
def test_a_retry_has_the_callers_ceiling(host, chat, guest, puppet, end, ceiling):
    message, turn = puppet.held(chat)
    turn.fail(RuntimeError()) if end == "failed" else guest.abort()
    assert status(chat, message.id) == end
    host.session("chat", principal=Principal("ann", ceiling=ceiling)).retry(turn.id)
    assert next_permission(puppet) == ceiling


def test_a_retry_of_a_pending_turn_has_the_callers_ceiling(chat, guest, puppet):
    chat.submit("A")
    turn = puppet.next_turn()
    turn.fail(RuntimeError())
    await_hold(chat, "failing")
    guest.retry(turn.id)
    assert next_permission(puppet) == "ask"


def test_a_repeated_retry_has_the_ceiling_of_each_caller(chat, guest, puppet):
    message, turn = puppet.held(chat)
    turn.fail(RuntimeError())
    status(chat, message.id)
    chat.pause()
    assert chat.retry(turn.id).id == guest.retry(turn.id).id
    chat.resume()
    assert next_permission(puppet) == "ask"


@pytest.mark.parametrize("lift", ["resume", "submit", "send_now"])
def test_lifting_the_hold_of_a_turn_that_answers_again_lends_it_the_callers_ceiling(chat, guest, puppet, lift):
    message, turn = puppet.held(chat)
    turn.fail(RuntimeError())
    status(chat, message.id)
    chat.retry(turn.id)
    again = puppet.next_turn()
    chat.submit("B", id="B")
    again.fail(RuntimeError())
    await_hold(chat, "failing")
    getattr(guest, lift)(*([] if lift == "resume" else ["B"]))
    assert next_permission(puppet) == "ask"


@pytest.mark.parametrize(("who", "permission"), [("guest", "ask"), ("chat", "auto")])
def test_only_whoever_cuts_a_backoff_short_binds_its_turn(request, chat, guest, puppet, who, permission):
    puppet.held(chat)[1].fail(RetryLater(3600))
    await_hold(chat, "backoff")
    guest.submit("B")
    request.getfixturevalue(who).resume()
    assert next_permission(puppet) == permission


def test_input_that_was_never_answered_keeps_its_authors_permission(chat, guest, puppet):
    chat.pause()
    chat.submit("A")
    guest.resume()
    assert next_permission(puppet) == "auto"


def test_the_advice_about_finished_work_can_be_followed(chat, guest, puppet):
    message, turn = puppet.held(chat)
    with pytest.raises(Conflict, match=r"use stop\(\)"):
        chat.edit(message.id, "B")
    turn.finish("done")
    reply(chat, message.id)
    for refused in (lambda id: chat.edit(id, "B"), chat.cancel, chat.send_now):
        with pytest.raises(Conflict, match="its turn has ended; submit a new message"):
            refused(message.id)
    with pytest.raises(Forbidden, match="; submit your own"):
        guest.edit(message.id, "B")
    with conflict("completed"):
        chat.retry(turn.id)
    with pytest.raises(Conflict, match="call regenerate"):
        chat.retry(turn.id)
