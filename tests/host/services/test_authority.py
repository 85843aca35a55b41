"""Role, pairing, permission, mode and effect, against explicit tables."""

import itertools

import pytest

from tests.host.services.support import open_request, result_of
from tests.support.helpers import in_process
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Forbidden, Principal, Tool, TurnkeeperError

ROLES = ("viewer", "controller", "approver", "owner")
EFFECTS = ("read", "edit", "execute")

# (the session's permission, the principal's ceiling): the turn's permission
PERMISSION = {
    ("ask", "ask"): "ask",
    ("ask", "auto"): "ask",
    ("accept_edits", "ask"): "ask",
    ("accept_edits", "auto"): "accept_edits",
    ("auto", "ask"): "ask",
    ("auto", "accept_edits"): "accept_edits",
    ("auto", "auto"): "auto",
}

# (mode, the turn's permission): what happens to read, edit and execute
OUTCOME = {
    ("default", "ask"): ("runs", "asks", "asks"),
    ("default", "accept_edits"): ("runs", "runs", "asks"),
    ("default", "auto"): ("runs", "runs", "runs"),
    ("goal", "ask"): ("runs", "asks", "asks"),
    ("goal", "accept_edits"): ("runs", "runs", "asks"),
    ("goal", "auto"): ("runs", "runs", "runs"),
    ("plan", "ask"): ("runs", "refused", "refused"),
    ("plan", "accept_edits"): ("runs", "refused", "refused"),
    ("plan", "auto"): ("runs", "refused", "refused"),
}

# command: the least role that may give it
LEAST_ROLE = {
    "snapshot": ("viewer", lambda session, request: session.snapshot()),
    "transcript": ("viewer", lambda session, request: session.transcript()),
    "submit": ("controller", lambda session, request: session.submit("B")),
    "pause": ("controller", lambda session, request: session.pause()),
    "stop": ("controller", lambda session, request: session.stop()),
    "compact": ("controller", lambda session, request: session.compact()),
    "answer": ("approver", lambda session, request: session.answer(request.id, True)),
    "remember": ("owner", lambda session, request: session.answer(request.id, True, remember=True)),
    "configure": ("owner", lambda session, request: session.configure(mode="goal")),
    "delete": ("owner", lambda session, request: session.delete()),
}


@pytest.fixture
def host(puppet, open_host):
    return open_host(tools=[Tool(lambda: True, name=effect, effect=effect) for effect in EFFECTS])


def outcome(session, future):
    eventually(lambda: future.done() or session.snapshot().requests)
    if not future.done():
        session.answer(open_request(session).id, True)
        assert future.result(PATIENCE) is True
        return "asks"
    return "refused" if isinstance(future.exception(), Forbidden) or future.result() is False else "runs"


def test_mode_permission_and_effect_decide_a_tool(host, puppet):
    senders = itertools.cycle(itertools.product(ROLES[1:], (True, False)))  # neither may make a difference
    for mode, (setting, ceiling) in itertools.product(("default", "goal", "plan"), PERMISSION):
        role, paired = next(senders)
        case = f"{mode} {setting} {ceiling} {role} {paired}"
        owner = host.session(case)
        owner.configure(mode=mode, permission=setting)
        _, turn = puppet.held(host.session(case, Principal("sam", role, paired, ceiling)))
        permission = PERMISSION[setting, ceiling]
        assert (turn.get("permission"), turn.get("mode")) == (permission, mode), case
        hosts = tuple(outcome(owner, turn.begin("call", effect)) for effect in EFFECTS)
        own = tuple(outcome(owner, turn.begin("approve", "own", effect=effect)) for effect in EFFECTS)
        assert hosts == own == OUTCOME[mode, permission], case


@in_process
def test_roles_add_up_whatever_the_pairing(host, puppet):
    for (name, (least, command)), role, paired in itertools.product(LEAST_ROLE.items(), ROLES, (True, False)):
        case = f"{name} {role} {paired}"
        owner = host.session(case)
        _, turn = puppet.held(owner)
        turn.begin("approve", "own")
        request = open_request(owner)
        try:
            command(host.session(case, Principal("sam", role, paired)), request)
            forbidden = False
        except TurnkeeperError as error:
            forbidden = isinstance(error, Forbidden)
        assert forbidden == (ROLES.index(role) < ROLES.index(least)), case
        if forbidden:
            assert owner.snapshot().requests == (request,), case
        owner.delete()


@pytest.mark.parametrize(
    ("paired", "ceiling", "joins"), [(True, "auto", True), (False, "auto", False), (True, "ask", False)]
)
@in_process
def test_only_a_paired_principal_with_the_turns_permission_steers(host, chat, puppet, paired, ceiling, joins):
    chat.configure(permission="auto")
    _, turn = puppet.held(chat)
    host.session("chat", Principal("sam", paired=paired, ceiling=ceiling)).submit("S", when_busy="steer")
    assert turn.texts() == (["S"] if joins else [])


def test_rows_with_different_permissions_neither_join_nor_merge(host, chat, puppet):
    chat.configure(permission="auto")
    _, turn = puppet.held(chat)
    rows = {
        ceiling: host.session("chat", Principal("sam", ceiling=ceiling)).submit(ceiling, when_busy="collect")
        for ceiling in ("auto", "accept_edits", "ask")
    }
    host.session("chat", Principal("sam")).send_now(rows["ask"].id)
    assert turn.texts() == []
    for permission in ("ask", "auto", "accept_edits"):
        turn.finish()
        turn = puppet.next_turn()
        assert (turn.texts(), turn.get("permission")) == ([permission], permission)
        assert tuple(outcome(chat, turn.begin("call", effect)) for effect in EFFECTS) == OUTCOME["default", permission]


def test_plan_mode_binds_a_running_turn_and_its_open_request(chat, puppet):
    _, turn = puppet.held(chat)
    waiting = turn.begin("call", "edit")
    request = open_request(chat)
    chat.configure(mode="plan", allowed_tools=["execute"])
    with pytest.raises(Forbidden, match="plan"):
        chat.answer(request.id, True)
    chat.answer(request.id, False)
    assert outcome(chat, waiting) == outcome(chat, turn.begin("call", "execute")) == "refused"


def test_leaving_plan_mode_does_not_free_the_turn_that_began_in_it(chat, puppet):
    chat.configure(mode="plan", permission="auto")
    message, turn = puppet.held(chat)
    chat.configure(mode="default")
    turn.set("mode", "default")  # what the agent believes counts for nothing
    assert outcome(chat, turn.begin("call", "edit")) == "refused"
    turn.finish()
    result_of(chat, message)
    assert puppet.held(chat, "B")[1].call("edit") is True
