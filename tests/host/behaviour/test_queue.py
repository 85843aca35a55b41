"""Order, the bound, `when_busy`, and changing what is queued."""

from functools import partial

import pytest

from tests.support.helpers import (
    PATIENCE,
    await_state,
    conflict,
    hand_off,
    lines,
    queued,
    reply,
    status,
    submit,
    texts,
    together,
)
from turnkeeper import Attachment, Busy, Conflict, Draft, Forbidden, Limits, NotFound, Principal, QueueFull, Result


def test_each_plain_row_is_one_turn_in_order(busy, gate, agent):
    submit(busy, "BCD")
    assert (queued(busy), agent.seen) == (["B", "C", "D"], ["A"])
    gate.open()
    results = [busy.wait(id, PATIENCE) for id in "ABCD"]
    assert [texts(result.messages) for result in results] == [["A"], ["B"], ["C"], ["D"]]
    assert len({result.turn.id for result in results}) == 4
    assert texts(busy.transcript()) == [text for id in "ABCD" for text in (id, f"echo: {id}")]


def test_submits_from_four_threads_stay_apart_in_order_of_admission(chat, puppet):
    _, turn = puppet.held(chat)
    receipts = together(*[partial(chat.submit, text) for text in "BCDE"])
    admitted = sorted(receipts, key=lambda receipt: chat.trace(receipt.id).accepted_at)
    assert queued(chat) == texts(admitted)
    puppet.autoplay()
    turn.finish()
    assert [reply(chat, each.id) for each in admitted] == [f"echo: {each.text}" for each in admitted]
    assert puppet.seen == ["A", *texts(admitted)]


def test_a_busy_session_does_not_hold_up_another(host, chat, puppet):
    puppet.held(chat)
    puppet.autoplay()
    other = host.session("other")
    assert reply(other, other.submit("B").id) == "echo: B"
    assert lines(chat) == [("user", "A")]


def test_promoted_rows_go_first_in_click_order(idle):
    idle.pause()
    submit(idle, "BCDE")
    assert [idle.send_now(id).promoted for id in "EC"] == [True, True]
    assert queued(idle) == ["E", "C", "B", "D"]


def test_the_ninth_waiting_message_is_refused_and_leaves_no_trace(busy):
    receipts = submit(busy, "12345678")
    for when_busy in ("queue", "steer", "interrupt", "collect"):
        with pytest.raises(QueueFull, match=r"Limits\.queue"):
            busy.submit("9", id="9", when_busy=when_busy)
    snapshot = busy.snapshot()
    assert (list(snapshot.queue), snapshot.turn.stopping) == (receipts, False)
    with pytest.raises(NotFound):
        busy.message("9")
    busy.cancel("1")
    assert busy.submit("9", id="9").state == "accepted"


def test_racing_submits_never_pass_the_bound(busy):
    outcomes = together(*[partial(busy.submit, str(number)) for number in range(20)])
    receipts = [outcome for outcome in outcomes if not isinstance(outcome, QueueFull)]
    assert len(receipts) == 8
    assert sorted(queued(busy)) == sorted(texts(receipts))


def test_untaken_steering_counts_toward_the_bound(open_host, puppet):
    chat = open_host(limits=Limits(queue=2)).session("chat")
    _, turn = puppet.held(chat)
    hand_off(chat, "S")
    chat.submit("B")
    with pytest.raises(QueueFull):
        chat.submit("C")
    turn.take()
    assert chat.submit("C").state == "accepted"


def test_interrupt_aborts_the_turn_and_goes_ahead_of_the_queue(chat, puppet):
    a, turn = puppet.held(chat)
    submit(chat, "B")
    puppet.autoplay()
    submit(chat, "C", when_busy="interrupt")
    assert turn.cancelled.wait(PATIENCE)
    assert (status(chat, a.id), reply(chat, "C"), reply(chat, "B")) == ("aborted", "echo: C", "echo: B")
    assert puppet.seen == ["A", "C", "B"]


def test_interrupt_cancels_nothing_and_untaken_input_goes_first(chat, puppet):
    submit(chat, "A")
    first = puppet.next_turn()
    hand_off(chat, "S")
    puppet.autoplay()
    submit(chat, "C", when_busy="interrupt")
    results = [chat.wait(id, PATIENCE) for id in "ASC"]
    assert all(result.turn.status == "completed" and result.turn.id != first.id for result in results)
    assert puppet.seen == ["A", "S", "C"]


@pytest.mark.parametrize("when_busy", ["queue", "steer", "interrupt", "reject", "collect"])
def test_an_idle_session_just_runs_the_message(idle, when_busy):
    assert reply(idle, idle.submit("B", when_busy=when_busy).id) == "echo: B"


def test_reject_refuses_a_busy_session(busy):
    with pytest.raises(Busy):
        busy.submit("B", when_busy="reject")
    assert queued(busy) == []


def test_reject_names_the_hold_and_does_not_lift_it(busy):
    submit(busy, "B")
    busy.abort(queue="hold")
    status(busy, "A")
    with pytest.raises(Busy, match="stopped"):
        busy.submit("C", when_busy="reject")
    busy.pause()
    with pytest.raises(Busy, match="paused"):
        busy.submit("C", when_busy="reject")
    assert queued(busy) == ["B"]


def test_of_racing_rejects_one_wins(idle, gate):
    outcomes = together(*[partial(idle.submit, "A", when_busy="reject")] * 6)
    assert sum(isinstance(outcome, Busy) for outcome in outcomes) == 5


def test_collect_merges_only_neighbours_that_are_alike(open_host, agent):
    host = open_host(agent, limits=Limits(queue=16))
    chat, guest = host.session("chat"), host.session("chat", Principal("guest"))
    chat.pause()
    submit(chat, "AB", when_busy="collect")
    submit(chat, "C")
    submit(chat, "D", when_busy="collect")
    submit(guest, "EF", when_busy="collect")
    for id in "GH":
        guest.submit(Draft(id, metadata={"thread": 1}), id=id, when_busy="collect")
    guest.submit(Draft("I", metadata={"thread": 2}), id="I", when_busy="collect")
    chat.resume()
    assert reply(chat, "I") == "echo: I"
    assert ["".join(texts(taken)) for taken in agent.takes] == ["AB", "C", "D", "EF", "GH", "I"]
    assert chat.wait("A") == chat.wait("B")


def test_send_now_is_one_way(idle):
    idle.pause()
    submit(idle, "B")
    promoted = idle.send_now("B")
    with conflict("already_promoted"):
        idle.send_now("B")
    with conflict("already_promoted"):
        idle.edit("B", "other")
    assert idle.message("B") == promoted


def test_move_swaps_plain_neighbours(idle, agent):
    idle.pause()
    submit(idle, "BCD")
    assert [idle.move("D", "up"), idle.move("B", "down"), idle.move("B", "down")] == [True, True, True]
    assert queued(idle) == ["D", "C", "B"]
    idle.resume()
    reply(idle, "B")
    assert agent.seen == ["D", "C", "B"]


def test_move_is_false_at_an_edge_and_for_rows_that_are_not_plain(idle):
    reply(idle, idle.submit("done", id="done").id)
    idle.pause()
    submit(idle, "PQBCX")
    idle.send_now("P")
    idle.send_now("Q")
    idle.cancel("X")
    assert (idle.move("B", "up"), idle.move("C", "down")) == (False, False)
    for id in ("P", "Q", "X", "done", "unknown"):
        assert (idle.move(id, "up"), idle.move(id, "down")) == (False, False)
    assert queued(idle) == ["P", "Q", "B", "C"]


def test_edit_keeps_the_id_and_the_position(busy, gate, agent):
    submit(busy, "BCD")
    edited = busy.edit("C", "C2")
    assert (edited.id, edited.text, edited.revision) == ("C", "C2", 1)
    assert queued(busy) == ["B", "C2", "D"]
    gate.open()
    reply(busy, "D")
    assert agent.seen == ["A", "B", "C2", "D"]


def test_a_str_edits_the_text_alone_and_a_draft_all_of_it(busy):
    files = [Attachment("file:///a")]
    busy.submit(Draft("B", files, {"k": 1}), id="B")
    assert busy.edit("B", "").draft == Draft("", files, {"k": 1})
    assert busy.edit("B", Draft("new")).draft == Draft("new")


def test_of_two_edits_of_one_revision_the_second_is_stale(busy):
    submit(busy, "B")
    busy.edit("B", "first", revision=0)
    with conflict("stale"):
        busy.edit("B", "second", revision=0)
    assert queued(busy) == ["first"]
    assert busy.edit("B", "second", revision=1).revision == 2


def test_only_the_author_edits_but_any_controller_moves_and_cancels(open_host, agent):
    host = open_host(agent)
    owner, guest = host.session("chat"), host.session("chat", Principal("guest"))
    owner.pause()
    submit(owner, "O")
    submit(guest, "G")
    for session, id in ((owner, "G"), (guest, "O")):
        with pytest.raises(Forbidden, match="author"):
            session.edit(id, "mine now")
    assert guest.move("O", "down")
    assert guest.cancel("O").state == "cancelled"


@pytest.mark.parametrize("promoted", [False, True])
def test_a_cancelled_message_is_returned_and_never_seen(idle, agent, promoted):
    idle.pause()
    submit(idle, "BC")
    if promoted:
        idle.send_now("B")
    cancelled = idle.cancel("B")
    assert (cancelled.state, cancelled.reason, cancelled.draft) == ("cancelled", "retracted", Draft("B"))
    assert idle.cancel("B") == cancelled
    assert idle.wait("B", PATIENCE) == Result("chat", (cancelled,), None, None)
    with conflict("cancelled"):
        idle.edit("B", "other")
    with conflict("cancelled"):
        idle.send_now("B")
    idle.resume()
    reply(idle, "C")
    assert (agent.seen, texts(idle.transcript())) == (["C"], ["C", "echo: C"])


def test_a_delivered_message_cannot_be_changed(chat, puppet):
    def check():
        for call in (chat.cancel, chat.send_now, partial(chat.edit, draft="other")):
            with conflict("delivered"):
                call("A")

    submit(chat, "A")
    turn = puppet.next_turn()
    check()
    turn.take()
    check()
    turn.finish()
    await_state(chat, "A", "executed")
    status(chat, "A")
    check()


@pytest.mark.parametrize("change", ["cancel", "edit"])
@pytest.mark.parametrize("delivery", ["resume", "send_now"])
def test_a_change_that_races_delivery_takes_effect_or_conflicts(open_host, agent, change, delivery):
    chat = open_host(agent).session("chat")
    expected = []
    for id in map(str, range(50)):
        if delivery == "resume":
            chat.pause()
            gate, deliver = None, chat.resume
        else:
            gate, deliver = agent.hold(f"before {id}"), partial(chat.send_now, id)
            expected.append(chat.submit(f"before {id}").text)
            gate.reached(PATIENCE)
        submit(chat, [id])
        alter = partial(chat.cancel, id) if change == "cancel" else partial(chat.edit, id, f"edited {id}")
        calls = [alter, deliver, *([gate.open] if gate else [])]
        shift = int(id) % len(calls)  # the last thread to arrive has a head start
        outcome = together(*calls[shift:], *calls[:shift])[-shift]
        chat.wait(id, PATIENCE)
        if isinstance(outcome, Conflict):
            assert outcome.reason in ("delivered", "reserved", "already_promoted")
            expected.append(id)
        elif change == "edit":
            expected.append(outcome.text)
        else:
            assert outcome.state == "cancelled"
    assert agent.seen == expected
