"""What the conformance suite cannot reach: the graph's own tools, nodes, state and interrupts."""

import asyncio
import operator
import threading
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware, TodoListMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from pydantic import BaseModel

from tests.support.adapters import langchain_model
from tests.support.model_server import Gate, Reply, ToolCall
from tests.support.talk import ask, hold_of, lines, open_request, steer
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import InvalidArgument, Tool
from turnkeeper.agents.langgraph import adapt


@dataclass
class Note:
    text: str


class Notes(MessagesState):
    notes: Annotated[list[Note], operator.add]


@pytest.fixture
def llm(model):
    return langchain_model(model, "chat")


@pytest.fixture
def removed():
    return []


@pytest.fixture
def remove(removed):
    def remove(path: str) -> str:
        """Remove a file."""
        removed.append(path)
        return f"removed {path}"

    return remove


def in_a_row(*nodes, state=Notes, **options):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(**options)


def tool_loop(llm, tools, **options):
    """As LangGraph's tutorials write it, with a plain `def` that runs in a thread."""

    def respond(state, config):
        bound = llm.bind_tools([*tools, *config["configurable"]["host_tools"]])
        return {"messages": [bound.invoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(respond).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "respond").add_conditional_edges("respond", tools_condition).add_edge("tools", "respond")
    return graph.compile(**options)


def within_a_graph(agent):
    return StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").compile()


def asking(llm, tools, mode="batched"):
    return create_agent(llm, tools, middleware=[HumanInTheLoopMiddleware({"remove": True}, interrupt_mode=mode)])


ASKING = {
    "batched": asking,
    "per_call": lambda llm, tools: asking(llm, tools, "per_call"),
    "subgraph": lambda llm, tools: within_a_graph(asking(llm, tools)),
    "interrupt_before": lambda llm, tools: tool_loop(llm, tools, interrupt_before=["tools"]),
}
LOOPS = pytest.mark.parametrize("build", [create_agent, tool_loop])


@pytest.mark.parametrize("graph", [object(), StateGraph(Notes), in_a_row(lambda _: {}, state=Note)])
def test_what_is_no_compiled_graph_with_messages_is_refused(graph):
    with pytest.raises(InvalidArgument, match="adapt needs"):
        adapt(graph)


@pytest.mark.parametrize("kind", ASKING)
def test_an_approval_outlasts_a_restart_and_a_denial_gives_its_reason(model, llm, remove, removed, open_host, kind):
    agent = adapt(ASKING[kind](llm, [remove]))
    model.script(*(Reply(calls=[ToolCall("remove", {"path": path})]) for path in "ab"), "done")
    message = (host := open_host(agent)).session("chat").submit("Tidy up")
    request = open_request(host.session("chat"))
    assert (request.tool, request.args, removed) == ("remove", {"path": "a"}, [])
    host.close(grace=0)
    chat = open_host(agent).session("chat")
    chat.answer(request.id, True)
    chat.answer(open_request(chat).id, False, reason="I need b")
    assert (chat.wait(message.id, PATIENCE).reply, removed, len(model.requests)) == ("done", ["a"], 3)
    first, second = model.requests[-1].texts("tool")
    assert (first, "I need b" in second) == ("removed a", True)


@pytest.mark.parametrize(
    ("schema", "given", "reply"),
    [(None, "no", "kept"), (None, "No, don't", "kept"), (None, "ok", "ok"), (int, "7", "7")],
)
def test_an_interrupt_is_a_question_and_earlier_nodes_do_not_run_again(open_host, schema, given, reply):
    prepared = []

    def prepare(_):
        prepared.append(True)

    def confirm(_):
        return {"messages": [("ai", str(interrupt("Go ahead?", response_schema=schema) or "kept"))]}

    agent = adapt(in_a_row(prepare, confirm))
    message = (host := open_host(agent)).session("chat").submit("A")
    request = open_request(host.session("chat"))
    host.close(grace=0)
    chat = open_host(agent).session("chat")
    chat.answer(request.id, [given])
    assert (request.questions[0].text, chat.wait(message.id, PATIENCE).reply) == ("Go ahead?", reply)
    assert prepared == [True]


def test_state_lasts_follows_a_rewind_outlasts_a_compaction_and_goes_with_the_session(model, llm, open_host):
    async def respond(state):
        said = " ".join(note.text for note in state["notes"])
        return {"messages": [await llm.ainvoke([("system", f"Notes: {said}"), *state["messages"]])]}

    def notes(state):  # a node may have the name of a value
        return {"notes": [Note(state["messages"][-2].text)]}

    def notes_at(text):
        return ask(chat, text).reply and model.requests[-1].texts("system")[0]

    agent = adapt(in_a_row(respond, notes, checkpointer=(own := InMemorySaver())))
    chat = (host := open_host(agent)).session("chat")
    model.script("first")
    assert (ask(chat, "A").reply, lines(chat)) == ("first", [("user", "A"), ("assistant", "first")])
    chat.rewind(ask(chat, "B").messages[0].id)
    assert notes_at("C") == "Notes: A"
    chat.compact()
    eventually(lambda: lines(chat)[-1][0] == "summary" and not chat.snapshot().turn)
    host.close()
    chat = (host := open_host(agent)).session("chat")
    assert notes_at("D") == "Notes: A C"
    chat.delete()
    chat = host.session("chat")
    assert (notes_at("E"), list(own.list(None))) == ("Notes: ", [])


def test_a_channel_that_keeps_only_changes_lasts_too(open_host):
    class Counted(MessagesState):
        seen: Annotated[list, DeltaChannel(lambda seen, writes: seen + [each for write in writes for each in write])]

    def count(state, runtime: Runtime):
        return {"seen": [1], "messages": [AIMessage(f"{runtime.context} {len(state['seen'])}")]}

    chat = open_host(adapt(in_a_row(count, state=Counted), context_for=lambda turn: turn.session_id)).session("chat")
    assert [ask(chat, "A").reply for _ in range(3)] == ["chat 0", "chat 1", "chat 2"]


def test_a_backoff_goes_on_at_the_node_that_failed(model, llm, open_host):
    def note(_):
        return {"notes": [Note("once")]}

    async def draft(state):
        return {"messages": [await llm.ainvoke(state["messages"]), ("user", "Polish it")]}

    async def polish(state):
        return {"messages": [await llm.ainvoke([("system", str(len(state["notes"]))), *state["messages"]])]}

    model.script("rough", Reply("It is", end="cut"), "smooth")
    chat = open_host(adapt(in_a_row(note, draft, polish))).session("chat")
    message = chat.submit("A")
    assert hold_of(chat).reason == "backoff"
    chat.resume()
    assert chat.wait(message.id, PATIENCE).reply == "smooth"
    assert (model.requests[2].texts("system"), model.requests[2].user_texts) == (["1"], ["A", "Polish it"])


def test_a_request_whose_response_joins_no_messages_is_counted_and_is_no_reply(model, llm, open_host):
    async def route(state):
        await llm.ainvoke("Which way?")

    async def respond(state):
        return {"messages": [await llm.ainvoke(state["messages"])]}

    model.script(Reply("left", input_tokens=10), Reply("hello", input_tokens=20))
    llm.stream_usage = True
    result = ask(open_host(adapt(in_a_row(route, respond))).session("chat"), "A")
    assert (result.texts, result.turn.usage.input_tokens) == (("hello",), 30)


def test_an_error_of_a_node_is_not_taken_for_the_providers(open_host):
    runs = []

    def read(_):
        runs.append(True)
        raise ConnectionError("no such file")

    turn = ask(open_host(adapt(in_a_row(read))).session("chat"), "A").turn
    assert (turn.status, "ConnectionError" in turn.error, runs) == ("failed", True, [True])


@LOOPS
def test_own_and_host_tools_run_side_by_side_and_are_replayed_as_sent(model, llm, remove, removed, open_host, build):
    calls = [
        ToolCall("remove", {"path": "a"}, "same"),
        ToolCall("clock", {}, "same"),
        ToolCall("remove", '{"path": "/ho'),
    ]
    model.script(Reply(calls=calls), Reply(calls=[ToolCall("clock")]), "done")
    clock = Tool(lambda: "noon", name="clock", effect="read")
    chat = open_host(adapt(build(llm, [remove])), tools=[clock]).session("chat")
    assert (ask(chat, "A").reply, removed) == ("done", ["a"])
    ask(chat, "B")
    assert model.requests[1].texts("tool")[:2] == ["removed a", "noon"]
    assert all(each.messages == model.requests[-1].messages[: len(each.messages)] for each in model.requests)


@LOOPS
def test_plan_mode_keeps_own_tools_from_running(model, llm, remove, removed, open_host, build):
    model.script(Reply(calls=[ToolCall("remove", {"path": "a"})]), "done")
    chat = open_host(adapt(build(llm, [remove]))).session("chat")
    chat.configure(mode="plan")
    assert (ask(chat, "A").reply, removed) == ("done", [])
    assert "plan mode" in model.requests[1].texts("tool")[0]


@LOOPS
def test_steering_follows_an_own_tools_result_and_a_stop_cuts_the_reply(model, llm, open_host, build):
    started, go_on = threading.Event(), threading.Event()

    def linger() -> str:
        """Take a while."""
        started.set()
        return f"lingered: {go_on.wait(PATIENCE)}"

    model.script(Reply(calls=[ToolCall("linger")]), Reply("Half of it", during=(rest := Gate())))
    chat = open_host(adapt(build(llm, [linger]))).session("chat")
    message = chat.submit("A")
    assert started.wait(PATIENCE)
    steer(chat, "B")
    go_on.set()
    eventually(lambda: chat.snapshot().reply == "Half ")
    chat.stop()
    assert chat.wait(message.id, PATIENCE).texts == ("Half ",)
    rest.open()
    assert [each["content"] for each in model.requests[1].messages[2:]] == ["lingered: True", "B"]


def test_a_tool_that_raises_fails_the_turn_once_its_siblings_have_finished(model, llm, open_host):
    go_on = threading.Event()

    def divide() -> float:
        """Fail."""
        return 1 / 0

    async def linger() -> list:
        """Take a while."""
        return ["lingered", await asyncio.to_thread(go_on.wait, PATIENCE)]

    model.script(Reply(calls=[ToolCall("divide"), ToolCall("linger")]))
    chat = open_host(adapt(create_agent(llm, [divide, linger]))).session("chat")
    message = chat.submit("A")
    eventually(lambda: "ZeroDivisionError" in str(lines(chat)))
    go_on.set()
    assert "ZeroDivisionError" in chat.wait(message.id, PATIENCE).turn.error
    ask(chat, "B")
    assert "lingered" in model.requests[-1].texts("tool")[1]


def test_what_middleware_redacts_stays_redacted(model, llm, open_host):
    todos = [{"content": "Write back", "status": "pending"}]
    model.script(Reply(calls=[ToolCall("write_todos", {"todos": todos})]), "Write to bob@example.com")
    middleware = [PIIMiddleware("email", apply_to_output=True), TodoListMiddleware()]
    chat = open_host(adapt(create_agent(llm, middleware=middleware))).session("chat")
    assert ask(chat, "I am ada@example.com").texts == ("Write to [REDACTED_EMAIL]",)
    ask(chat, "B")
    assert (len(model.requests), "example.com" in str([each.body for each in model.requests])) == (3, False)


def test_structured_output_is_the_reply(model, llm, open_host):
    class City(BaseModel):
        name: str

    model.script(Reply(calls=[ToolCall("clock")]), Reply(calls=[ToolCall("City", {"name": "Oslo"})]))
    agent = adapt(create_agent(llm, response_format=ToolStrategy(City)))
    chat = open_host(agent, tools=[Tool(lambda: "noon", name="clock", effect="read")]).session("chat")
    chat.configure(mode="plan")
    assert ask(chat, "A").reply == '{"name":"Oslo"}'


def test_the_hosts_model_replaces_an_agents_and_the_graph_is_left_as_it_was(model, llm, open_host):
    graph = create_agent(llm, system_prompt="Be brief.")
    chat = open_host(adapt(graph)).session("chat")
    chat.configure(model="openai:other", mode="plan")
    ask(chat, "A")
    asyncio.run(graph.ainvoke({"messages": ["B"]}))
    ours, bare = model.requests
    assert (ours.body["model"], bare.body["model"]) == ("other", "scripted")
    assert ours.texts("system")[0].startswith("Be brief.\n\nYou are in plan mode")
    assert (bare.texts("system"), list(bare.tool_names)) == (["Be brief."], [])
