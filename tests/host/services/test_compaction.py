import pytest

from tests.host.services.support import ended, lines, result_of
from tests.support.helpers import in_process
from turnkeeper import Busy, InvalidArgument, RetryLater
from turnkeeper.testing import kill_actor

PAST = [("user", "A"), ("assistant", "a")]


@pytest.fixture
def chat(chat, puppet):
    message, turn = puppet.held(chat)
    turn.finish("a")
    result_of(chat, message)
    return chat


def compacting(chat, puppet):
    info = chat.compact()
    turn = puppet.next_turn()
    assert (turn.id, turn.get("kind"), turn.take()) == (info.id, "compact", [])
    return turn


def history(turn):
    return [(entry.role, entry.text) for entry in turn.history()]


def test_the_summary_starts_the_history_and_the_transcript_keeps_everything(host, chat, puppet, open_host):
    for summary, before in (("first", PAST), ("second", [("summary", "first")])):
        turn = compacting(chat, puppet)
        assert history(turn) == before
        turn.emit("a draft of the summary")
        turn.record("summary", summary)
        turn.finish()
        assert ended(chat, turn.id).status == "completed"
    host.close()
    chat = open_host().session("chat")
    assert history(puppet.held(chat, "B")[1]) == [("summary", "second"), ("user", "B")]
    assert lines(chat) == [*PAST, ("summary", "first"), ("summary", "second"), ("user", "B")]


@pytest.mark.parametrize("ending", ["summary", "raise", "crash", "abort"])
def test_input_waits_for_a_compaction_however_it_ends(host, chat, puppet, ending):
    turn = compacting(chat, puppet)
    steered = turn.begin("steered")
    queued = chat.submit("Q")
    chat.submit("S", when_busy="steer")
    assert (turn.take(), steered.done(), chat.snapshot().sending) == ([], False, ())
    if ending == "summary":
        turn.record("summary", "short")
    {
        "summary": turn.finish,
        "raise": lambda: turn.fail(ValueError()),
        "crash": lambda: kill_actor(host, "session", "chat"),
        "abort": chat.abort,
    }[ending]()

    after = puppet.next_turn()
    assert after.texts() == ["S"]
    assert history(after) == [*([("summary", "short")] if ending == "summary" else PAST), ("user", "S")]
    puppet.autoplay()
    after.finish()
    assert result_of(chat, queued).reply == "echo: Q"
    assert puppet.seen == ["A", "S", "Q"]


@in_process
def test_only_an_idle_session_is_compacted(chat, puppet):
    def assert_busy():
        with pytest.raises(Busy):
            chat.compact()

    turn = compacting(chat, puppet)
    assert_busy()
    turn.finish()
    ended(chat, turn.id)
    chat.pause()
    chat.submit("B")
    assert_busy()
    chat.resume()
    assert_busy()


def test_only_a_compaction_records_a_summary(chat, puppet):
    _, turn = puppet.held(chat, "B")
    with pytest.raises(InvalidArgument, match="compact"):
        turn.record("summary", "short")
    assert history(turn) == [*PAST, ("user", "B")]


def test_a_compaction_can_be_started_again(chat, puppet):
    compacting(chat, puppet).fail(RetryLater(0))
    turn = puppet.next_turn()
    assert (turn.get("kind"), turn.take()) == ("compact", [])
    turn.fail(ValueError())
    ended(chat, turn.id)
    assert chat.retry(turn.id).kind == "compact"
    assert history(puppet.next_turn()) == PAST


def test_a_summary_does_not_part_a_call_from_its_result(chat, puppet):
    turn = compacting(chat, puppet)
    turn.record("tool_call", "read_notes", call_id="1")
    with pytest.raises(InvalidArgument, match="tool_result"):
        turn.record("summary", "short")
    turn.record("tool_result", "notes", call_id="1")
    turn.record("summary", "short")
    assert history(turn) == [("summary", "short")]
