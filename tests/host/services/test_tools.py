import asyncio
import dataclasses
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.host.services.support import lines, open_request, result_of
from tests.support.helpers import in_process
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import (
    AsyncHost,
    Conflict,
    Forbidden,
    InvalidArgument,
    Limits,
    NotFound,
    Tool,
    ToolContext,
    ToolFailed,
    TurnStopped,
    Unavailable,
)
from turnkeeper.testing import Gate


@dataclasses.dataclass
class Sum:
    total: int
    terms: tuple[int, ...]
    saved_in: Path


class Workshop:
    """Tools that note what happens to them."""

    def __init__(self):
        self.ran = []
        self.gate = Gate()
        self.cancelled = threading.Event()

    def tools(self):
        reading = (self.add, self.whoami, self.wait_async, self.wait_sync, self.stubborn, self.crash, self.give)
        hasty = (self.wait_async, self.wait_sync, self.stubborn)
        return [
            *(Tool(function, effect="read") for function in reading),
            *(Tool(function, effect="read", name=f"hasty_{function.__name__}", timeout=0.05) for function in hasty),
            Tool(self.write, effect="edit"),
        ]

    def add(self, a: int, b: int = 1):
        """Add two numbers."""
        return Sum(a + b, (a, b), Path("sums"))

    async def whoami(self, context: ToolContext):
        return [context.session_id, context.turn_id, context.call_id, context.project]

    def write(self, text: str):
        self.ran.append(text)
        return "written"

    async def wait_async(self):
        try:
            await self.gate.wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        return "done"

    def wait_sync(self, context: ToolContext):
        self.ran.append("wait_sync")
        if context.cancelled.wait(PATIENCE):
            self.cancelled.set()

    async def stubborn(self):
        try:
            await self.wait_async()
        except asyncio.CancelledError:
            await self.gate.wait()

    def crash(self, kind: str):
        kinds = (ValueError, SystemExit, StopIteration, TimeoutError, asyncio.CancelledError, TurnStopped)
        raise {each.__name__: each for each in kinds}[kind]("no luck")

    def give(self, what: str):
        return {"object": object(), "large": "x" * 20_000, "surrogate": "\ud800"}[what]


@pytest.fixture
def workshop():
    return Workshop()


@pytest.fixture
def host(puppet, open_host, workshop):
    yield open_host(tools=workshop.tools(), limits=Limits(entry_bytes=10_000, pending_calls=100))
    workshop.gate.open()


def test_a_call_and_its_result_go_into_the_transcript(chat, puppet):
    _, turn = puppet.held(chat)
    assert turn.get("tools")[0].description == "Add two numbers."
    assert turn.call("add", {"a": 2}, call_id="c1") == {"total": 3, "terms": [2, 1], "saved_in": "sums"}
    _, call, result = chat.transcript()
    assert (call.role, call.text, call.data) == ("tool_call", "add", {"a": 2})
    assert (result.role, result.text) == ("tool_result", '{"total":3,"terms":[2,1],"saved_in":"sums"}')
    assert {(entry.call_id, entry.turn_id, entry.partial) for entry in (call, result)} == {("c1", turn.id, False)}


def test_the_context_comes_from_the_host(chat, puppet, tmp_path):
    chat.configure(project=tmp_path)
    _, turn = puppet.held(chat)
    assert turn.call("whoami") == ["chat", turn.id, chat.transcript()[-1].call_id, str(tmp_path)]


def test_every_failure_is_typed_readable_and_leaves_a_valid_transcript(chat, puppet):
    failures = [
        ("subtract", {}, NotFound, "no tool 'subtract'; the host has add, "),
        ("add", {"a": "2"}, InvalidArgument, "Expected `int`, got `str` - at `\\$.a`"),
        ("write", {}, InvalidArgument, "text"),  # and nobody is asked to approve it
        *[("give", {"what": what}, ToolFailed, "unusable") for what in ("object", "large", "surrogate")],
        *[
            ("crash", {"kind": kind}, ToolFailed, f"raised {kind}: no luck")
            for kind in ("ValueError", "SystemExit", "StopIteration", "TimeoutError", "CancelledError", "TurnStopped")
        ],
    ]
    message, turn = puppet.held(chat)
    for name, args, kind, text in failures:
        with pytest.raises(kind, match=text) as raised:
            turn.call(name, args)
        call, result = chat.transcript(limit=2)
        assert (call.role, call.text, call.call_id) == ("tool_call", name, result.call_id)
        assert (result.role, result.text, result.data) == ("tool_result", str(raised.value), {"error": kind.code})
    turn.finish("done")
    assert result_of(chat, message).reply == "done"
    assert not any(entry.partial for entry in chat.transcript())


@pytest.mark.parametrize("name", ["wait_async", "wait_sync", "stubborn"])
@in_process
def test_a_tool_that_outlasts_its_timeout_is_cancelled(chat, puppet, workshop, name):
    _, turn = puppet.held(chat)
    with pytest.raises(ToolFailed, match="no result within") as raised:
        turn.call(f"hasty_{name}")
    assert raised.value.reason == "timeout"
    assert workshop.cancelled.wait(PATIENCE)
    assert chat.transcript()[-1].data == {"error": "tool_failed"}


def test_no_tool_runs_before_the_first_take(chat, puppet, workshop):
    chat.configure(permission="auto")
    chat.submit("A")
    with pytest.raises(Conflict, match="take") as raised:
        puppet.next_turn().call("write", {"text": "early"})
    assert (raised.value.reason, workshop.ran, chat.transcript()) == ("not_taken", [], [])


def test_a_tool_runs_only_once_it_is_approved(chat, puppet, workshop):
    _, turn = puppet.held(chat)
    denied = turn.begin("call", "write", {"text": "one"})
    request = open_request(chat)
    assert (request.tool, request.args, request.effect) == ("write", {"text": "one"}, "edit")
    chat.answer(request.id, False)
    with pytest.raises(Forbidden, match="not approved"):
        denied.result(PATIENCE)
    approved = turn.begin("call", "write", {"text": "two"})
    chat.answer(open_request(chat).id, True)
    assert approved.result(PATIENCE) == "written"
    assert workshop.ran == ["two"]


def test_slow_sync_tools_hold_up_neither_their_session_nor_another(host, chat, puppet, workshop):
    _, turn = puppet.held(chat)
    for _ in range(40):
        turn.begin("call", "wait_sync")
    eventually(lambda: len(workshop.ran) == 32, "a full set of tools running")
    chat.submit("S", when_busy="steer")
    assert turn.texts() == ["S"]
    _, other = puppet.held(host.session("other"))
    assert other.call("add", {"a": 1})["total"] == 2
    assert len(workshop.ran) == 32


def test_a_flood_of_calls_is_refused(chat, puppet):
    _, turn = puppet.held(chat)
    calls = [turn.begin("call", "wait_async") for _ in range(101)]
    with pytest.raises(Unavailable, match="pending_calls"):
        calls[-1].result(PATIENCE)


def test_stop_lets_a_running_tool_finish_and_starts_no_other(chat, puppet, workshop):
    _, turn = puppet.held(chat)
    running = turn.begin("call", "wait_async")
    workshop.gate.reached(PATIENCE)
    waiting = turn.begin("call", "write", {"text": "late"})
    open_request(chat)
    chat.stop()
    with pytest.raises(TurnStopped):
        waiting.result(PATIENCE)
    with pytest.raises(TurnStopped):
        turn.call("add", {"a": 1})
    workshop.gate.open()
    assert running.result(PATIENCE) == "done"
    assert [role for role, _ in lines(chat)] == ["user", "tool_call", "tool_call", "tool_result", "tool_result"]
    assert (lines(chat)[-1], workshop.ran) == (("tool_result", "done"), [])


@pytest.mark.parametrize("name", ["wait_async", "wait_sync"])
@pytest.mark.parametrize("ending", ["abort", "return"])
def test_the_end_of_a_turn_cancels_its_tool_and_closes_the_call(chat, puppet, workshop, name, ending):
    message, turn = puppet.held(chat)
    turn.begin("call", name)
    eventually(lambda: workshop.ran) if name == "wait_sync" else workshop.gate.reached(PATIENCE)
    chat.abort() if ending == "abort" else turn.finish()
    assert workshop.cancelled.wait(PATIENCE)
    result_of(chat, message)
    puppet.held(chat, "B")
    _, call, result, _ = chat.transcript()
    assert (result.call_id, result.turn_id, result.partial) == (call.call_id, turn.id, True)


def test_an_agent_that_ignores_abort_cannot_start_a_tool(chat, puppet, workshop):
    chat.configure(permission="auto")
    _, turn = puppet.held(chat)
    turn.ignore_abort()
    chat.abort()
    with pytest.raises(TurnStopped):
        turn.call("write", {"text": "late"})
    turn.finish()
    assert workshop.ran == []


@in_process
def test_a_plain_wrapper_around_an_async_function_is_awaited(puppet, open_host, workshop):
    chat = open_host(tools=[Tool(lambda: workshop.wait_async(), name="wrapped", effect="read")]).session("chat")
    workshop.gate.open()
    assert puppet.held(chat)[1].call("wrapped") == "done"


def test_an_async_hosts_tools_run_on_its_loop_or_off_it(store):
    async def on_loop():
        return threading.get_ident()

    async def agent(turn):
        await turn.take()
        turn.emit(str([await turn.call(name) == threading.get_ident() for name in ("on_loop", "off_loop")]))

    async def main():
        tools = [Tool(on_loop, effect="read"), Tool(lambda: threading.get_ident(), name="off_loop", effect="read")]
        async with AsyncHost(store, agent, tools=tools) as host:
            chat = host.session("chat")
            return await chat.wait((await chat.submit("A")).id, PATIENCE)

    assert asyncio.run(main()).reply == "[True, False]"


def test_close_waits_for_a_sync_tool_that_heeds_its_cancellation(host, chat, puppet, workshop):
    puppet.held(chat)[1].begin("call", "wait_sync")
    eventually(lambda: workshop.ran)
    host.close(grace=0)
    assert workshop.cancelled.is_set()


def test_a_stuck_sync_tool_does_not_keep_the_interpreter_alive():
    program = """
import threading
from turnkeeper import Host, Tool

running = threading.Event()

def stuck():
    running.set()
    threading.Event().wait()

async def agent(turn):
    await turn.take()
    await turn.call("stuck")

Host(":memory:", agent, tools=[Tool(stuck, effect="read")]).session("chat").submit("A")
assert running.wait(30)
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=2 * PATIENCE).returncode == 0
