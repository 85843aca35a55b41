import uuid
from contextlib import asynccontextmanager

from benchmarks.agents import DELTA
from benchmarks.steps import ARGUMENTS, DELTAS, REPLY, RESULT
from benchmarks.workload import new_text

GUARANTEES = "syncs a checkpoint after each node; no queue, and no order among a thread's callers"


@asynccontextmanager
async def stepper(run):
    """Two nodes, so that the tool call is on disk before the tool runs, as it is in Turnkeeper."""
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.config import get_stream_writer
    from langgraph.graph import START, MessagesState, StateGraph

    found = []

    async def model(state):
        found.append(len(state["messages"]))
        emit = get_stream_writer()
        for _ in range(DELTAS):
            emit(DELTA)
        call = {"name": "read", "args": ARGUMENTS, "id": uuid.uuid4().hex}
        return {"messages": [AIMessage(REPLY), AIMessage("", tool_calls=[call])]}

    async def tool(state):
        return {"messages": [ToolMessage(RESULT, tool_call_id=state["messages"][-1].tool_calls[0]["id"])]}

    async def step(session):
        config = {"configurable": {"thread_id": session}}
        await graph.ainvoke({"messages": [HumanMessage(new_text())]}, config, durability="sync")
        return found.pop()

    async with AsyncSqliteSaver.from_conn_string(run.store) as saver:
        await saver.setup()
        await saver.conn.execute("PRAGMA synchronous = FULL")  # it leaves this to how SQLite was built
        graph = StateGraph(MessagesState).add_sequence([model, tool]).add_edge(START, "model").compile(saver)
        yield step
