"""The conformance suite, for the providers and the kinds of graph that the docs' table does not stand for."""

from functools import partial

import pytest

from tests.support.adapters import langchain_model, langgraph
from tests.support.waiting import PATIENCE
from turnkeeper.testing.conformance import CHECKS, check, survive

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("model")]


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def by_hand(model):
    from langgraph.graph import START, MessagesState, StateGraph

    from turnkeeper.agents.langgraph import adapt

    llm = langchain_model(model, max_retries=0)

    async def respond(state, config):
        return {"messages": await llm.bind_tools(config["configurable"]["host_tools"]).ainvoke(state["messages"])}

    return adapt(StateGraph(MessagesState).add_node(respond).add_edge(START, "respond").compile())


BUILDERS = {
    "chat": partial(langgraph, api="chat", tools=[add]),
    "anthropic": partial(langgraph, api="anthropic", tools=[add]),
    "by_hand": by_hand,
}


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("kind", BUILDERS)
def test_it_supports_everything(kind, name):
    finding = check(name, BUILDERS[kind], timeout=PATIENCE)
    # ChatOpenAI drops the reasoning that some servers add to chat completions.
    assert finding.supported == ((kind, name) != ("chat", "reasoning")), finding.reason


@pytest.mark.parametrize("seed", [2, 3])
@pytest.mark.parametrize("kind", BUILDERS)
def test_whatever_came_before_a_plain_message_is_answered(kind, seed):
    survive(BUILDERS[kind], seed, timeout=PATIENCE)
