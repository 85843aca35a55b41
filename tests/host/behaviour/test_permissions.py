"""Roles, and the permission that a message and its turn get."""

import pytest

from tests.support.helpers import PATIENCE, await_hold, hand_off, queued, reply, submit, texts
from turnkeeper import Forbidden, Principal, RetryLater

ROLES = ["viewer", "controller", "approver", "owner"]
CALLS = {
    "snapshot": ("viewer", lambda chat: chat.snapshot()),
    "transcript": ("viewer", lambda chat: chat.transcript()),
    "message": ("viewer", lambda chat: chat.message("B")),
    "events": ("viewer", lambda chat: next(chat.events())),
    "wait": ("viewer", lambda chat: chat.wait("F", PATIENCE)),
    "submit": ("controller", lambda chat: chat.submit("D")),
    "send_now": ("controller", lambda chat: chat.send_now("B")),
    "move": ("controller", lambda chat: chat.move("B", "down")),
    "edit": ("controller", lambda chat: chat.edit("B", "other")),
    "cancel": ("controller", lambda chat: chat.cancel("B")),
    "stop": ("controller", lambda chat: chat.stop(queue="clear")),
    "abort": ("controller", lambda chat: chat.abort(queue="clear")),
    "pause": ("controller", lambda chat: chat.pause()),
    "resume": ("controller", lambda chat: chat.resume()),
    "retry": ("controller", lambda chat: chat.retry(chat.message("F").turn_id)),
    "configure": ("owner", lambda chat: chat.configure(permission="auto")),
    "delete": ("owner", lambda chat: chat.delete()),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_refused_below_its_role_and_allowed_from_it(open_host, agent, name):
    host = open_host(agent)
    needed, call = CALLS[name]
    for role in ROLES:
        author = host.session(role, Principal("user"))
        agent.fail("F", RuntimeError())
        author.wait(author.submit("F", id="F").id, PATIENCE)
        author.pause()
        submit(author, "BC")
        before, chat = author.snapshot(), host.session(role, Principal("user", role))
        if ROLES.index(role) < ROLES.index(needed):
            with pytest.raises(Forbidden, match=needed):
                call(chat)
            assert author.snapshot() == before
        else:
            call(chat)


def test_a_viewer_cannot_abort_the_agent(host, chat, puppet):
    a, turn = puppet.held(chat)
    with pytest.raises(Forbidden):
        host.session("chat", Principal("guest", "viewer")).abort()
    turn.finish("whole")
    assert reply(chat, a.id) == "whole"


@pytest.mark.parametrize(
    ("session", "ceiling", "expected"),
    [
        (None, "auto", "ask"),
        ("auto", "ask", "ask"),
        ("auto", "accept_edits", "accept_edits"),
        ("accept_edits", "auto", "accept_edits"),
        ("auto", "auto", "auto"),
    ],
)
def test_a_message_gets_the_stricter_permission(open_host, session, ceiling, expected):
    host = open_host(tell_permission)
    if session:
        host.session("chat").configure(permission=session)
    chat = host.session("chat", Principal("user", ceiling=ceiling))
    message = chat.submit("A")
    assert (message.permission, reply(chat, message.id)) == (expected, expected)


async def tell_permission(turn):
    await turn.take()
    turn.emit(turn.permission)


def test_rows_with_different_permissions_neither_join_nor_merge(chat, puppet):
    chat.configure(permission="auto")
    _, turn = puppet.held(chat)
    for id, permission in (("L", "auto"), ("M", "accept_edits"), ("S", "ask")):
        chat.configure(permission=permission)
        submit(chat, id, when_busy="collect")
    chat.configure(permission="auto")
    chat.send_now("S")
    assert (turn.get("permission"), turn.take()) == ("auto", [])
    for id, permission in (("S", "ask"), ("L", "auto"), ("M", "accept_edits")):
        turn.finish()
        turn = puppet.next_turn()
        assert (turn.texts(), turn.get("permission")) == ([id], permission)


def test_a_loose_row_does_not_join_a_strict_turn(chat, puppet):
    _, turn = puppet.held(chat)
    chat.configure(permission="auto")
    submit(chat, "L", when_busy="steer")
    assert (turn.take(), queued(chat)) == ([], ["L"])


@pytest.mark.parametrize(("first", "then"), [("auto", "ask"), ("ask", "auto")])
def test_a_queued_row_is_tightened_by_the_session_but_never_loosened(open_host, first, then):
    chat = open_host(tell_permission).session("chat")
    chat.configure(permission=first)
    chat.pause()
    submit(chat, "B")
    chat.configure(permission=then)
    chat.resume()
    assert reply(chat, "B") == "ask"


def test_each_new_start_of_a_turn_is_tightened(chat, puppet):
    chat.configure(permission="auto")
    _, turn = puppet.held(chat)
    turn.fail(RetryLater(after=3600))
    await_hold(chat, "backoff")
    chat.configure(permission="accept_edits")
    chat.resume()
    again = puppet.next_turn()
    assert (again.id, again.get("permission")) == (turn.id, "accept_edits")


def test_a_successor_and_a_retry_are_tightened_too(chat, puppet):
    chat.configure(permission="auto")
    _, turn = puppet.held(chat)
    hand_off(chat, "S")
    chat.configure(permission="accept_edits")
    turn.finish()
    successor = puppet.next_turn()
    assert (successor.texts(), successor.get("permission")) == (["S"], "accept_edits")
    successor.fail(RuntimeError())
    chat.wait("S", PATIENCE)
    chat.configure(permission="ask")
    chat.retry(successor.id)
    again = puppet.next_turn()
    assert (texts(again.get("inputs")), again.get("permission")) == (["S"], "ask")
