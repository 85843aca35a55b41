"""Regenerate, rewind, replacing and retry supersede entries, and erase none."""

import pytest

from tests.support.helpers import (
    PATIENCE,
    await_hold,
    conflict,
    converse,
    hand_off,
    hold,
    in_process,
    lines,
    reply,
    texts,
)
from turnkeeper import Busy, Forbidden, InvalidArgument, NotFound, Principal, Snapshot, TooLarge

ANN, BOB = Principal("ann"), Principal("bob")


def superseded(session):
    return [entry.text for entry in session.transcript(superseded=True) if entry.superseded]


def answered(session, puppet, id):
    session.submit(id, id=id)
    turn = puppet.next_turn()
    turn.take()
    turn.finish(id.lower())
    return session.wait(id, PATIENCE).turn


def test_regenerate_answers_an_earlier_input_again_and_never_as_new_input(chat, puppet):
    _, second, _ = (answered(chat, puppet, id) for id in "ABC")
    proofs = chat.trace("C")
    again = chat.regenerate(second.id)
    turn = puppet.next_turn()
    assert (turn.id, again.retry_of, chat.regenerate(second.id).id) == (again.id, second.id, again.id)
    assert (turn.take(), texts(turn.get("inputs")), texts(turn.history())) == ([], ["B"], ["A", "a", "B"])
    turn.finish("better")
    assert reply(chat, "B") == "better"
    assert texts(chat.transcript()) == texts(chat.snapshot().entries) == ["A", "a", "B", "better"]
    assert superseded(chat) == ["b", "C", "c"]
    assert (chat.trace("C"), chat.submit("C", id="C").state) == (proofs, "executed")
    assert puppet.seen == ["A", "B", "C"]


def test_a_rewind_brings_back_what_a_summary_stood_for(chat, puppet):
    for id in "AB":
        answered(chat, puppet, id)
    _, turn = puppet.held(chat, "C")
    turn.compact("all so far")
    assert texts(turn.history()) == ["all so far"]
    turn.finish("c")
    chat.wait(puppet.takes[-1][0].id, PATIENCE)
    chat.rewind("B")
    _, turn = puppet.held(chat, "D")
    assert texts(turn.history()) == ["A", "a", "D"]


def test_a_retry_supersedes_the_reply_and_keeps_finished_tool_calls(chat, puppet):
    message, turn = puppet.held(chat)
    turn.record("tool_call", "ls", call_id="1")
    turn.record("tool_result", "files", call_id="1")
    turn.emit("half")
    turn.fail(ValueError())
    chat.retry(chat.wait(message.id, PATIENCE).turn.id)
    assert (texts(puppet.next_turn().history()), superseded(chat)) == (["A", "ls", "files"], ["half"])


@in_process
def test_a_turn_whose_steering_was_rewound_is_regenerated_without_it(chat, puppet):
    message, turn = puppet.held(chat)
    hand_off(chat, "S")
    turn.take()
    turn.finish("both")
    first = chat.wait(message.id, PATIENCE).turn
    chat.rewind("S")
    chat.regenerate(first.id)
    assert texts(puppet.next_turn().get("inputs")) == ["A"]


def test_replacing_is_one_step_that_can_be_repeated(idle, agent):
    converse(idle, "AB")
    for _ in range(2):
        assert reply(idle, idle.submit("B2", id="B2", replacing="B").id) == "echo: B2"
    assert (texts(idle.transcript()), agent.seen) == (["A", "echo: A", "B2", "echo: B2"], ["A", "B", "B2"])


def test_each_of_many_regenerations_leaves_one_answer(idle):
    turns = converse(idle, "A")
    for pick in (0, -1, 0, 2):
        turns.append(idle.regenerate(turns[pick].id))
        assert idle.wait("A", PATIENCE).turn.id == turns[-1].id
        assert lines(idle) == [("user", "A"), ("assistant", "echo: A")]


def test_pages_of_a_transcript_pass_over_what_is_superseded(idle):
    for id in "ABC":
        converse(idle, [id.lower()])
        idle.wait(idle.submit(id, id=id, replacing=id.lower()).id, PATIENCE)
    newest = idle.transcript(limit=3)
    assert texts(idle.transcript(before=newest[0]) + newest) == ["A", "echo: A", "B", "echo: B", "C", "echo: C"]
    assert texts(idle.transcript(before="c", limit=1)) == ["echo: B"]


def test_subscribers_get_a_fresh_snapshot(idle):
    converse(idle, "AB")
    with idle.events(heartbeat=PATIENCE) as events:
        first = next(events)
        idle.rewind("B")
        assert texts(Snapshot().apply(next(events)).entries) == ["A", "echo: A"]
    with idle.events(after=first.cursor) as resumed:
        assert next(resumed).kind == "snapshot"


CHANGES = {
    "regenerate": lambda session, turn: session.regenerate(turn.id),
    "rewind": lambda session, turn: session.rewind("A"),
    "replacing": lambda session, turn: session.submit("new", replacing="A"),
}
each_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


@each_change
def test_the_session_must_be_idle(idle, change):
    (turn,) = converse(idle, "A")
    idle.pause()
    idle.submit("queued")
    before = idle.export()
    with pytest.raises(Busy):
        change(idle, turn)
    assert idle.export() == before


@each_change
def test_failing_is_lifted(idle, agent, change):
    for id in "AB":
        agent.fail(id, ValueError())
    turn, _ = converse(idle, "AB")
    await_hold(idle, "failing")
    change(idle, turn)
    assert hold(idle) is None


@each_change
def test_a_controller_changes_only_what_they_wrote(open_host, agent, change):
    host = open_host(agent)
    ann, bob = host.session("chat", ANN), host.session("chat", BOB)
    (turn,), _ = converse(ann, "A"), converse(bob, "B")
    for other in (ann, bob, host.session("chat", Principal("ann", "viewer"))):
        with pytest.raises(Forbidden):
            change(other, turn)
    bob.rewind("B")
    change(ann, turn)
    assert "echo: A" in superseded(ann)


@in_process
@pytest.mark.parametrize(("now", "ceiling"), [("accept_edits", "auto"), ("auto", "accept_edits")])
def test_a_regenerated_turn_gets_the_strictest_permission(host, chat, puppet, now, ceiling):
    chat.configure(permission="auto")
    first = answered(chat, puppet, "A")
    chat.configure(permission=now)
    host.session("chat", caller := Principal("boss", "owner", ceiling=ceiling)).regenerate(first.id)
    turn = puppet.next_turn()
    assert (turn.get("permission"), turn.get("principal")) == ("accept_edits", caller)


def test_bad_input_changes_nothing(open_host, agent):
    host = open_host(agent)
    chat, other = host.session("chat"), host.session("other")
    (_, gone), (foreign,) = converse(chat, "AB"), converse(other, "C")
    chat.rewind("B")
    before = chat.export()
    for error, call in [
        (NotFound, lambda: chat.rewind("unknown")),
        (NotFound, lambda: chat.rewind("C")),
        (NotFound, lambda: chat.rewind(other.transcript()[1].id)),
        (NotFound, lambda: chat.submit("new", replacing="unknown")),
        (NotFound, lambda: chat.regenerate(foreign.id)),
        (NotFound, lambda: host.session("never").rewind("A")),
        (InvalidArgument, lambda: chat.rewind(chat.transcript()[1].id)),
        (InvalidArgument, lambda: chat.rewind(None)),
        (InvalidArgument, lambda: chat.regenerate(gone)),
        (InvalidArgument, lambda: chat.submit("", replacing="A")),
        (TooLarge, lambda: chat.configure(title="new", metadata={"big": "x" * 70_000})),
    ]:
        with pytest.raises(error):
            call()
    for call in (lambda: chat.rewind("B"), lambda: chat.regenerate(gone.id)):
        with conflict("superseded"):
            call()
    assert (chat.export(), len(host.sessions())) == (before, 2)
