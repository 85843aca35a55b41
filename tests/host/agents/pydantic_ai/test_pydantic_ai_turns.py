"""Streaming, steering, stopping and rate limits."""

import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pydantic_ai
import pytest
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel

from tests.support.model_server import Gate, Reply, ToolCall
from tests.support.pydantic_agents import MODEL, assistant
from tests.support.talk import ask, hold_of, lines, open_request, steer
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import InvalidArgument, Limits
from turnkeeper.agents.pydantic_ai import adapt


@pytest.fixture
def chat(model, open_host):
    return open_host(adapt(assistant())).session("chat")


def test_a_reply_streams_and_becomes_one_entry(model, chat):
    model.script(Reply("Hello there, you.", during=(gate := Gate())))
    message = chat.submit("hi")
    eventually(lambda: chat.snapshot().reply == "Hello ")
    gate.open()
    assert chat.wait(message.id, PATIENCE).reply == "Hello there, you."
    assert lines(chat) == [("user", "hi"), ("assistant", "Hello there, you.")]


def test_each_message_is_stored_as_executed_before_a_request_holds_it(model, chat):
    states = []
    model.respond = lambda request: states.append([chat.message(text).state for text in request.user_texts])
    model.script(Reply(calls=[ToolCall("add", {"a": 1, "b": 2})], before=(gate := Gate())))
    chat.submit("A", id="A")
    gate.wait()
    steer(chat, "B")
    gate.open()
    chat.wait("A", PATIENCE)
    assert states == [["executed"], ["executed", "executed"]]


def test_steering_during_a_tool_joins_the_very_next_request_once(model, chat, tmp_path):
    model.script(Reply(calls=[ToolCall("await_file", {"path": str(tmp_path / "go")})]))
    model.script(Reply(calls=[ToolCall("add", {"a": 1, "b": 2})]), "done")
    first = chat.submit("A")
    eventually((tmp_path / "go.awaited").exists)
    steer(chat, "B")
    steer(chat, "C")
    (tmp_path / "go").touch()
    assert [message.text for message in chat.wait(first.id, PATIENCE).messages] == ["A", "B", "C"]
    ask(chat, "D")
    assert [request.new_texts for request in model.requests] == [["A"], ["B", "C"], [], ["D"]]
    assert model.requests[-1].user_texts == ["A", "B", "C", "D"]


def test_steering_during_the_last_response_is_answered_in_the_same_turn(model, chat):
    model.script(Reply("first answer", during=(gate := Gate())))
    first = chat.submit("A")
    gate.wait()
    steer(chat, "B")
    gate.open()
    assert chat.wait(first.id, PATIENCE).reply == "echo: B"
    assert lines(chat) == [("user", "A"), ("assistant", "first answer"), ("user", "B"), ("assistant", "echo: B")]


def test_stop_keeps_the_results_of_the_step_and_makes_no_further_request(model, chat, tmp_path):
    model.script(Reply(calls=[ToolCall("await_file", {"path": str(tmp_path / "go")})]))
    message = chat.submit("A")
    eventually((tmp_path / "go.awaited").exists)
    chat.stop()
    (tmp_path / "go").touch()
    assert chat.wait(message.id, PATIENCE).turn.status == "stopped"
    assert len(model.requests) == 1
    ask(chat, "B")
    assert model.requests[1].texts("tool") == ["it is there"]


def test_stop_cuts_a_response_and_runs_none_of_its_tools(model, chat):
    model.script(Reply("Let me add.", [ToolCall("add", {"a": 1, "b": 2})], after=Gate()))
    message = chat.submit("A")
    eventually(lambda: chat.snapshot().parts)
    chat.stop()
    assert chat.wait(message.id, PATIENCE).turn.status == "stopped"
    ask(chat, "B")
    assert (model.requests[1].texts("assistant"), model.requests[1].texts("tool")) == (["Let me add."], [])


def test_abort_does_not_wait_for_a_tool_that_blocks_its_thread(model, open_host):
    agent, started, released = assistant(), threading.Event(), threading.Event()

    @agent.tool_plain
    def block() -> str:
        started.set()
        released.wait()
        return "too late"

    chat = open_host(adapt(agent), limits=Limits(abort_grace=0.1)).session("chat")
    model.script(Reply(calls=[ToolCall("block")]))
    chat.submit("A")
    try:
        assert started.wait(PATIENCE)
        chat.abort()
        assert ask(chat, "B").reply == "echo: B"
    finally:
        released.set()
    ask(chat, "C")
    assert "too late" not in str(model.requests[-1].messages)


def test_abort_in_a_response_keeps_its_text_and_retry_answers_again(model, chat):
    model.script(Reply("Half of it", during=Gate()))
    message = chat.submit("A")
    eventually(lambda: chat.snapshot().reply)
    chat.abort()
    chat.retry(chat.wait(message.id, PATIENCE).turn.id)
    assert chat.wait(message.id, PATIENCE).reply == "echo: A"
    assert model.requests[1].messages == model.requests[0].messages
    assert [(entry.text, entry.partial) for entry in chat.transcript(superseded=True)[1:]] == [
        ("Half ", True),
        ("echo: A", False),
    ]
    assert ask(chat, "B").reply == "echo: B"


def test_abort_in_a_tool_keeps_finished_results_and_leaves_a_valid_history(model, chat, tmp_path):
    model.script(
        Reply(calls=[ToolCall("await_file", {"path": str(tmp_path / "never")}), ToolCall("add", {"a": 1, "b": 2})])
    )
    message = chat.submit("A")
    eventually(lambda: ("tool_result", "3") in lines(chat))
    steer(chat, "B")
    chat.abort()
    assert chat.wait(message.id, PATIENCE).turn.status == "aborted"
    assert chat.wait("B", PATIENCE).reply == "echo: B"
    unknown, finished = model.requests[1].texts("tool")
    assert "outcome is unknown" in unknown
    assert finished == "3"
    assert model.requests[1].user_texts == ["A", "B"]


@pytest.mark.parametrize(("halt", "status"), [("abort", "aborted"), ("stop", "stopped")])
def test_a_halt_in_an_approval_never_runs_the_tool(model, chat, tmp_path, halt, status):
    model.script(Reply(calls=[ToolCall("touch", {"path": str(tmp_path / "file")})]))
    message = chat.submit("A")
    open_request(chat)
    getattr(chat, halt)()
    assert chat.wait(message.id, PATIENCE).turn.status == status
    assert ask(chat, "B").reply == "echo: B"
    assert [request.user_texts for request in model.requests] == [["A"], ["A", "B"]]
    assert not (tmp_path / "file").exists()


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_a_rate_limit_holds_the_turn_for_as_long_as_it_asks(model, chat, form):
    earliest = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=600)
    retry_after = 600 if form == "seconds" else format_datetime(earliest, usegmt=True)
    model.script(Reply(calls=[ToolCall("add", {"a": 1, "b": 2})]), Reply(status=429, retry_after=retry_after), "three")
    message = chat.submit("A")
    hold = hold_of(chat)
    assert hold.reason == "backoff"
    assert earliest <= hold.until <= datetime.now(UTC) + timedelta(seconds=600)
    assert len(model.requests) == 2
    chat.resume()
    assert chat.wait(message.id, PATIENCE).reply == "three"
    assert model.requests[2].messages == model.requests[1].messages


def test_a_rate_limit_that_never_lifts_fails_the_turn(model, open_host):
    model.respond = lambda _: Reply(status=429, retry_after=0)
    result = ask(open_host(adapt(assistant()), limits=Limits(retries=2)).session("chat"), "A")
    assert (result.turn.status, len(model.requests)) == ("failed", 3)
    assert "rate limit" in result.turn.error


def test_a_rate_limit_that_names_no_time_gets_a_default(model, chat):
    model.script(Reply(status=429))
    chat.submit("A")
    assert "10 s" in hold_of(chat).cause


def test_an_exhausted_quota_is_not_waited_for(model, open_host):
    def refuse(*_):
        raise pydantic_ai.ModelHTTPError.for_category(
            pydantic_ai.ModelQuotaExceededError, status_code=429, model_name="m"
        )

    turn = ask(open_host(adapt(pydantic_ai.Agent(FunctionModel(refuse)))).session("chat"), "A").turn
    assert (turn.status, turn.starts) == ("failed", 1)


def test_fallbacks_are_tried_before_the_shortest_wait(model, open_host):
    model.script(Reply(status=429, retry_after=9000), Reply(status=429, retry_after=600))
    chat = open_host(adapt(pydantic_ai.Agent(FallbackModel(MODEL, "openai-chat:spare")))).session("chat")
    chat.submit("A")
    assert "600 s" in hold_of(chat).cause
    assert [request.body["model"] for request in model.requests] == ["scripted", "spare"]


def test_a_server_error_is_still_retried_and_a_refusal_is_not(model, chat):
    model.script(Reply(status=503, retry_after=0), "fine", Reply("wrong key", status=401))
    assert ask(chat, "A").reply == "fine"
    assert "wrong key" in ask(chat, "B").turn.error
    assert len(model.requests) == 3


def test_a_model_that_cannot_stream_works(model, open_host):
    agent = pydantic_ai.Agent(FunctionModel(lambda *_: pydantic_ai.ModelResponse([pydantic_ai.TextPart("whole")])))
    assert ask(open_host(adapt(agent)).session("chat"), "A").reply == "whole"


def test_streaming_can_be_turned_off(model, open_host):
    assert ask(open_host(adapt(assistant(), stream=False)).session("chat"), "A").reply == "echo: A"
    assert not model.requests[0].body.get("stream")


@pytest.mark.parametrize(
    "options",
    [{"deps": 1, "deps_for": print}, {"deps_for": 1}, {"effects": {"add": "write"}}, {"open_attachment": print}],
)
def test_wrong_options_are_refused_at_once(model, options):
    with pytest.raises(InvalidArgument):
        adapt(assistant(), **options)


def test_only_an_agent_can_be_adapted():
    with pytest.raises(InvalidArgument, match="not a str"):
        adapt(MODEL)


def test_without_the_extra_the_import_says_what_to_install():
    code = "import sys; sys.modules['pydantic_ai'] = None; import turnkeeper.agents.pydantic_ai"
    assert (
        "pip install '.[pydantic-ai]'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
