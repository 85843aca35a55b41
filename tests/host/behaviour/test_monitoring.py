"""Spans, metrics, logs, `status().problems` and `Inspector.health`."""

import asyncio
import threading

import pytest
from loguru import logger
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support import ROOT
from tests.support.helpers import PATIENCE, await_hold, hand_off, problems, reply, status, submit
from tests.support.waiting import eventually
from turnkeeper import Client, Inspector, Limits, QueueFull, RetryLater, Sidecar, Tool

SECRET = "the-launch-code"


@pytest.fixture
def spans(monkeypatch):
    """The finished spans with a name. The API sets its global provider only once, so its getter is replaced."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return lambda name="": [span for span in exporter.get_finished_spans() if span.name.startswith(name)]


@pytest.fixture
def points(monkeypatch):
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader])
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)

    def points():
        (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
        return {metric.name: list(metric.data.data_points) for metric in scope.metrics}

    return points


async def name_its_span(turn):
    await turn.take()
    turn.emit(f"{trace.get_current_span().get_span_context().span_id} {await turn.call('span_id')}")


def span_id() -> int:
    """The current span's id."""
    return trace.get_current_span().get_span_context().span_id


@pytest.mark.parametrize(
    "agent", [name_its_span, Sidecar(f"{__name__}:name_its_span", cwd=ROOT)], ids=["in_process", "sidecar"]
)
def test_a_turns_span_is_current_in_its_agent_and_tools_and_links_to_a_submit_before_a_restart(open_host, spans, agent):
    with open_host(name_its_span) as host, trace.get_tracer("app").start_as_current_span("request") as request:
        host.session("chat").pause()
        host.session("chat").submit(SECRET, id="A")
    chat = open_host(agent, tools=[Tool(span_id, effect="read")]).session("chat")
    chat.resume()
    said = reply(chat, "A")
    (turn,), (send,) = eventually(lambda: spans("process")), spans("send")
    assert said == f"{turn.context.span_id} {turn.context.span_id}"
    assert [link.context.span_id for link in turn.links] == [send.context.span_id]
    assert (send.parent.span_id, send.attributes["messaging.message.id"]) == (request.context.span_id, "A")
    assert (turn.kind, turn.attributes["turnkeeper.turn.status"]) == (trace.SpanKind.CONSUMER, "completed")


def test_steering_adds_a_link_and_failures_show_their_kind_and_no_text(open_host, agent, spans, points):
    gate = agent.hold(SECRET)
    agent.fail(SECRET, ValueError(SECRET))
    chat = open_host(agent, limits=Limits(queue=1)).session("chat")
    chat.submit(SECRET, id="A")
    gate.reached(PATIENCE)
    hand_off(chat, "S")
    with pytest.raises(QueueFull):
        chat.submit(SECRET)
    gate.open()
    assert (status(chat, "A"), status(chat, "S")) == ("failed", "completed")
    failed = spans("process")[0]
    assert [link.attributes["messaging.message.id"] for link in failed.links] == ["A", "S"]
    assert [span.attributes.get("error.type") for span in (failed, spans("send")[-1])] == ["failed", "queue_full"]
    assert SECRET not in "".join(span.to_json() for span in spans()) + repr(points())


def test_metrics_count_waits_turns_holds_and_commits(open_host, agent, points):
    agent.fail("B", RuntimeError())
    chat = open_host(agent).session("chat")
    chat.pause()
    submit(chat, "AB")
    chat.resume()
    status(chat, "B")
    found = points()
    assert {p.attributes["turnkeeper.turn.status"]: p.value for p in found["turnkeeper.turns"]} == {
        "completed": 1,
        "failed": 1,
    }
    assert [(p.attributes["turnkeeper.hold.reason"], p.value) for p in found["turnkeeper.holds"]] == [("paused", 1)]
    assert found["turnkeeper.queue.wait"][0].count == sum(p.count for p in found["turnkeeper.turn.duration"]) == 2
    assert found["turnkeeper.commits"][0].value == found["turnkeeper.commit.duration"][0].count == 8


def test_a_long_import_and_its_fork_count_as_no_turn_and_no_wait(open_host, agent, points):
    chat = open_host(agent).session("chat")
    chat.import_transcript([{"role": role, "text": "x"} for role in ("user", "assistant") * 130])
    chat.fork("copy")
    assert points().keys() == {"turnkeeper.commits", "turnkeeper.commit.duration"}


def test_the_log_line_of_a_failed_on_result_names_its_session(open_host, agent):
    async def post(result):
        assert records

    records = []
    sink = logger.add(lambda line: records.append(line.record), filter=lambda record: "on_result" in record["message"])
    try:
        submit(open_host(agent, on_result=post).session("chat-7"), "A")
        first = eventually(lambda: records)[0]
    finally:
        logger.remove(sink)
    assert (first["extra"]["session_id"], "'chat-7'" in first["message"]) == ("chat-7", True)


def test_a_log_line_names_its_session(open_host, agent):
    agent.fail("A", RuntimeError())
    records = []
    sink = logger.add(lambda line: records.append(line.record), filter=lambda each: "pooler" not in each["message"])
    try:
        status(chat := open_host(agent).session("chat-7"), chat.submit("A").id)
    finally:
        logger.remove(sink)
    assert [(each["extra"]["session_id"], "'chat-7'" in each["message"]) for each in records] == [("chat-7", True)]


def test_problems_name_what_is_waited_out_and_are_gone_afterwards(open_host, agent):
    works = threading.Event()

    async def post(result):
        assert works.is_set()

    agent.fail("R", RetryLater(after=3600))
    host = open_host(agent, on_result=post)
    assert problems(host) == []
    submit(host.session("slow"), "R")
    submit(host.session("owed"), "A")
    eventually(lambda: len(problems(host)) == 2)
    assert (
        "'slow' is held as 'backoff'" in problems(host)[0]
        and "on_result failed for session 'owed'" in problems(host)[1]
    )
    works.set()
    host.session("slow").resume()
    eventually(lambda: not problems(host))


def test_a_store_that_does_not_answer_is_a_problem(core, open_host, agent, monkeypatch):
    monkeypatch.setattr("turnkeeper.actors.status.SLOW_STORE", 0)
    host = open_host(agent)
    stall = core.stall("before", "take")
    submit(host.session("chat"), "A")
    stall.reached()
    assert any("the store has not answered" in each for each in host.status().problems)


def test_health_names_what_is_stuck_undelivered_or_failed(store, open_host, agent, gate):
    async def never(result):
        await asyncio.sleep(0 if result.session_id != "owed" else 3600)

    def health():
        with Inspector(store) as inspector:
            return {line.split("'")[1]: line for line in inspector.health()}

    host = open_host(agent, on_result=never, limits=Limits(abort_grace=0))
    host.session("paused").pause()
    submit(host.session("paused"), "P")
    submit(host.session("cut"), "AB")
    gate.reached(PATIENCE)
    assert health() == {}
    agent.fail("F", RuntimeError("no model"))
    agent.fail("G", RuntimeError("no model"))
    submit(host.session("broken"), "FG")
    await_hold(host.session("broken"), "failing")
    reply(host.session("owed"), host.session("owed").submit("O").id)
    host.close(0)
    found = health()
    assert found.keys() == {"cut", "broken", "owed"}
    assert ("no model" in found["broken"], "undelivered" in found["owed"]) == (True, True)
    reopened = open_host(agent)
    assert "since a restart" in health()["cut"]
    reopened.session("cut").resume()
    assert "cut" not in health()


def test_a_turn_is_linked_to_the_submit_of_a_client(spans, open_host, agent, store):
    open_host(agent)
    with Client(store) as client, trace.get_tracer_provider().get_tracer("app").start_as_current_span("cron") as cron:
        submit(chat := client.session("chat"), "A")
        assert reply(chat, "A") == "echo: A"
    (sent,), (turn,) = spans("send"), eventually(lambda: spans("process"))
    assert sent.parent.span_id == cron.get_span_context().span_id
    assert [link.context.span_id for link in turn.links] == [sent.context.span_id]
