"""What a host makes of a foreign sidecar, good or bad. The test itself speaks for the sidecar."""

import contextlib
import json
import re
import threading

import pytest

from tests.runtime.common import AWKWARD, QUICK, child, restarted
from tests.runtime.wire import frame
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits
from turnkeeper.actors.mail import Call
from turnkeeper.actors.session.actor import SessionActor
from turnkeeper.models.limits import MIB
from turnkeeper.models.messages.commands import Submit
from turnkeeper.models.messages.operations import ReadHistory
from turnkeeper.models.messages.protocol import Offered, Renew
from turnkeeper.runtime.rpc.frames import MAX_FRAME
from turnkeeper.testing import kill_actor


class Scene:
    """A host whose turn A has taken its input."""

    def __init__(self, wire, open_host, **options):
        self.host = open_host(wire.sidecar(), restart=QUICK, **options)
        self.chat = self.host.session("chat")
        self.line = eventually(lambda: wire.lines)[0]
        self.a = self.chat.submit("A")
        self.run, _ = self.line.begin()

    def result(self):
        return self.chat.wait(self.a.id, PATIENCE)


@pytest.fixture
def scene(wire, open_host):
    return Scene(wire, open_host)


def test_noise_is_reported_and_skipped(wire, scene):
    scene.line.write(b"Welcome to agent 1.0\n\n42\n\xff\n" + b'{"level": "info", "method": "GET", "id": 1}\n')
    scene.line.finish(scene.run, "the reply")
    assert scene.result().reply == "the reply"
    assert wire.stderr == [
        "[stdout] Welcome to agent 1.0",
        "[stdout] 42",
        "[stdout] \ufffd",
        '[stdout] {"level": "info", "method": "GET", "id": 1}',
    ]


def test_a_frame_may_come_byte_by_byte_and_end_with_crlf(scene):
    emit = {"jsonrpc": "2.0", "method": "emit", "params": {"run": scene.run, "text": AWKWARD}}
    for byte in json.dumps(emit, ensure_ascii=False).encode() + b"\r\n":
        scene.line.write(bytes([byte]))
    scene.line.finish(scene.run, "")
    assert scene.result().reply == AWKWARD


def test_an_unanswered_offer_does_not_lose_the_steer(wire, open_host):
    scene = Scene(wire, open_host, limits=Limits(offer_timeout=0.05))
    steer = scene.chat.submit("S", when_busy="steer")
    assert scene.line.order("offer") == {"run": scene.run, "message_id": steer.id}
    scene.line.finish(scene.run, "a")
    run, texts = scene.line.begin()
    scene.line.notify("offered", run=scene.run, message_id=steer.id, accepted=True)
    assert texts == ["S"]
    assert scene.line.call("take", run=run, seen=1)["result"] == []
    scene.line.finish(run, "s")
    assert scene.chat.wait(steer.id, PATIENCE).reply == "s"
    assert [entry.text for entry in scene.chat.transcript()] == ["A", "a", "S", "s"]


def test_the_late_end_of_an_aborted_turn_does_not_end_the_next(wire, open_host):
    scene = Scene(wire, open_host, limits=Limits(abort_grace=0.05))
    b = scene.chat.submit("B")
    scene.chat.abort()
    assert scene.line.order("abort") == {"run": scene.run}
    run, texts = scene.line.begin()
    scene.line.finish(scene.run, "late")
    assert (texts, scene.line.call("take", run=run, seen=1)["result"]) == (["B"], [])
    scene.line.finish(run, "b")
    assert (scene.result().turn.status, scene.chat.wait(b.id, PATIENCE).reply) == ("aborted", "b")


def test_only_listed_methods_and_given_runs_can_be_called(scene):
    def refusal(method, **params):
        error = scene.line.call(method, **params)["error"]
        return error["code"], error["data"]["code"]

    for method in ("batch", "start", "send_now", "__init__", "initialize"):
        assert refusal(method, run=scene.run) == (-32601, "unsupported")
    for method, params in (("take", {"seen": 0}), ("history", {}), ("submit", {"draft": {"text": "x"}})):
        assert refusal(method, run="another.1", **params) == (-32000, "turn_stopped")
    for params in ({"role": "user", "text": "forged"}, {"role": "assistant"}, {"role": "assistant", "text": "\ud83d"}):
        assert refusal("record", run=scene.run, **params) == (-32602, "invalid_argument")
    assert refusal("take", run=scene.run, seen=-1) == (-32602, "invalid_argument")
    assert [entry.text for entry in scene.chat.transcript()] == ["A"]


def test_a_take_that_wants_no_answer_takes_nothing(wire, scene):
    steer = scene.chat.submit("S", when_busy="steer")
    scene.line.notify("take", run=scene.run, seen=1)
    assert "needs an id" in eventually(lambda: wire.stderr)[0]
    assert scene.chat.message(steer.id).state == "accepted"


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("emit", {"text": 7}),
        ("emit", {"text": "half \ud83d"}),
        ("end", {"outcome": "done"}),
        ("end", {"outcome": "retry", "after": -1}),
    ],
)
def test_an_invalid_notification_fails_its_turn_and_spares_the_child(scene, method, params):
    scene.line.notify(method, run=scene.run, **params)
    turn = scene.result().turn
    assert (turn.status, turn.error.split(":")[0]) == ("failed", "InvalidArgument")
    assert scene.line.order("abort") == {"run": scene.run}
    assert child(scene.host).restarts == 0


@pytest.mark.parametrize("refused_entries", [False, True])
def test_endless_streaming_fails_the_turn_at_the_limit(wire, open_host, refused_entries):
    scene = Scene(wire, open_host, limits=Limits(entry_bytes=1000))
    for _ in range(30):
        scene.line.notify("emit", run=scene.run, text="x" * 100)
        if refused_entries:
            assert "error" in scene.line.call("record", run=scene.run, role="summary", text="not in this turn")
    assert "Limits.entry_bytes" in scene.result().turn.error
    assert len(scene.chat.transcript()[-1].text) == 1000


def test_an_assistant_entry_makes_room_for_more_streaming(wire, open_host):
    scene = Scene(wire, open_host, limits=Limits(entry_bytes=1000))
    for _ in range(3):
        scene.line.notify("emit", run=scene.run, text="x" * 900)
        scene.line.send(id=1, method="record", params={"run": scene.run, "role": "assistant", "text": "x"})
    scene.line.finish(scene.run, "end")
    assert scene.result().reply == "end"


@pytest.mark.parametrize("in_parts", [False, True])
def test_a_frame_over_the_limit_ends_the_child_and_hangs_nothing(wire, open_host, in_parts):
    scene = Scene(wire, open_host, limits=Limits(entry_bytes=MIB, draft_bytes=MIB))
    b = scene.chat.submit("B")
    piece = frame(method="part", params={"text": "x" * MIB, "last": False}) if in_parts else b"x" * MIB
    with pytest.raises(BrokenPipeError):
        for _ in range(2 * MAX_FRAME // MIB):
            scene.line.write(piece)
    assert scene.result().turn.status == "interrupted"
    assert re.search(f"TooLarge: .* limit of {MAX_FRAME} bytes", restarted(scene.host).error)
    run, _ = wire.lines[1].begin()
    wire.lines[1].finish(run, "b")
    assert scene.chat.wait(b.id, PATIENCE).reply == "b"


def test_a_turn_that_ended_just_before_the_death_counts_as_ended(scene):
    scene.line.finish(scene.run, "just in time")
    kill_actor(scene.host, "sidecar")
    assert scene.result().reply == "just in time"


def test_a_replaced_child_is_not_heard(wire, scene):
    kill_actor(scene.host, "sidecar")
    restarted(scene.host)
    b = scene.chat.submit("B")
    run, _ = wire.lines[1].begin()
    with contextlib.suppress(BrokenPipeError):
        scene.line.finish(run, "from the grave")
    wire.lines[1].finish(run, "b")
    assert scene.chat.wait(b.id, PATIENCE).reply == "b"


def flood(line, data, times):
    """Write from a thread, and return it once it makes no more progress, with how far it got."""
    written = []

    def write():
        for _ in range(times):
            line.write(data)
            written.append(1)

    thread = threading.Thread(target=write, daemon=True)
    thread.start()
    before = None
    while before != (before := len(written)):
        thread.join(0.3)
    return thread, len(written)


def test_a_child_is_held_back_while_the_sessions_lag(spy, scene):
    with spy.lagging():
        thread, written = flood(scene.line, frame(method="emit", params={"run": scene.run, "text": "x" * 9999}), 500)
    thread.join()
    scene.line.finish(scene.run, "")
    assert written < 100
    assert len(scene.result().reply) == 9999 * 500


def test_a_child_that_reads_no_answers_is_held_back_and_holds_up_nobody(scene):
    scene.line.reading.clear()
    thread, written = flood(scene.line, frame(id=1, method="nonsense") * 1000, 30)
    assert written < 20
    assert scene.host.session("other").submit("still works").text == "still works"
    scene.line.reading.set()
    thread.join()
    scene.line.finish(scene.run, "caught up")
    assert scene.result().reply == "caught up"


def spy_on_calls(spy):
    """The type of each call that reaches a session from now on."""
    passed = []

    def note(actor, message, deliver):
        if isinstance(actor, SessionActor) and isinstance(message, Call):
            passed.append(type(message.command))
        deliver(message)

    spy.intercept = note
    return passed


def test_steering_notices_count_only_once_for_each_offer(spy, wire, open_host):
    scene = Scene(wire, open_host, limits=Limits(offer_timeout=PATIENCE))
    passed = spy_on_calls(spy)

    def repeat(method, **params):
        scene.line.write(frame(method=method, params={"run": scene.run, **params}) * 100)
        scene.line.call("nonsense")  # answered once all before it was read

    repeat("renew")
    repeat("offered", message_id="unknown", accepted=True)
    spy.sessions_thread.flush()
    assert passed == []
    steer = scene.chat.submit("S", when_busy="steer")
    scene.line.order("offer")
    with spy.lagging():
        repeat("offered", message_id=steer.id, accepted=True)
        repeat("renew")
    spy.sessions_thread.flush()
    assert passed == [Submit, Offered, Renew]
    assert [message["text"] for message in scene.line.call("take", run=scene.run, seen=1)["result"]] == ["S"]


def test_pages_of_history_are_not_read_faster_than_the_child_takes_them(spy, wire, open_host):
    scene = Scene(wire, open_host, limits=Limits(pending_calls=50))
    scene.line.call("record", run=scene.run, role="assistant", text="x" * 300_000)  # more than a pipe holds
    passed = spy_on_calls(spy)
    scene.line.reading.clear()
    for id in range(100):
        scene.line.send(id=id, method="history", params={"run": scene.run})
    scene.line.notify("emit", run=scene.run, text="all were read")
    eventually(lambda: scene.chat.snapshot().reply)
    assert passed.count(ReadHistory) <= 3
    scene.line.reading.set()
    answers = [scene.line.next(lambda message: "id" in message) for _ in range(100)]
    refusals = [answer["error"]["message"] for answer in answers if "error" in answer]
    assert 47 <= len(refusals) <= 50 and "pending_calls" in refusals[0]
    assert all(len(answer["result"]) == 2 for answer in answers if "result" in answer)


def test_a_run_that_never_ends_after_its_abort_is_refused(wire, open_host):
    scene = Scene(wire, open_host, limits=Limits(abort_grace=0.05))
    scene.chat.abort()
    assert scene.result().turn.status == "aborted"
    assert scene.line.call("history", run=scene.run)["error"]["data"]["code"] == "turn_stopped"
