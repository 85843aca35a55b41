"""Runs a LangGraph graph, or a LangChain agent, as a Turnkeeper agent: `Host(store, adapt(graph))`."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from turnkeeper.agents.toolkit.extras import needs_extra

with needs_extra("langgraph"):
    import langchain  # noqa: F401
    from langchain_core.language_models import BaseChatModel
    from langgraph.graph.state import CompiledStateGraph

from turnkeeper.agents.langgraph._graph import hooked
from turnkeeper.agents.langgraph._models import launched_model, model_in
from turnkeeper.agents.langgraph._run import TurnRun
from turnkeeper.agents.langgraph._state import serializer
from turnkeeper.agents.toolkit import Options
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.records import Attachment, Effect
from turnkeeper.runtime.turn import Agent, Turn

__all__ = ["adapt"]


def adapt(
    graph: CompiledStateGraph[Any, Any, Any, Any],
    *,
    context_for: Callable[[Turn], Any] | None = None,
    effects: Mapping[str, Effect] | None = None,
    open_attachment: Callable[[Attachment], Awaitable[dict[str, Any] | str | None]] | None = None,
    summarizer: BaseChatModel | None = None,
    auto_compact: bool = True,
) -> Agent:
    """An agent for `Host`, or for a module that a `Sidecar` names. Its messages and state live in the transcript.

    Args:
        graph: What `create_agent` returns, or any compiled graph whose state has `messages`. It is not changed.
        context_for: A plain or async function that makes the run's `context` from the turn.
        effects: `read` or `edit` for the graph's own tools, by name. Any other counts as `execute`.
        open_attachment: An async function that gives the content block for an attachment that is not a `data:` URI.
        summarizer: The model that compacts a history. By default it is the graph's own.
        auto_compact: Whether a history that outgrows the model's window is compacted.

    Raises:
        InvalidArgument: The graph is not compiled, or has no `messages`.
    """
    if not isinstance(graph, CompiledStateGraph):
        raise InvalidArgument(f"adapt needs what create_agent or compile() returns, not a {type(graph).__name__}")
    if "messages" not in graph.channels:
        raise InvalidArgument("adapt needs a graph whose state has `messages`")
    if not (context_for is None or callable(context_for)):
        raise InvalidArgument("context_for must be a function that takes the turn")
    options = Options("langgraph", effects=effects, auto_compact=auto_compact, open_attachment=open_attachment)
    ours, serde, own_model = hooked(graph), serializer(graph), model_in(graph)

    async def adapted(turn: Turn) -> None:
        # What fails before the first `take()` leaves the input pending, so the setup comes first.
        model = await launched_model(turn, graph)
        context = context_for(turn) if context_for else None
        context = await context if inspect.isawaitable(context) else context
        run = TurnRun(turn, options, ours, serde, context, model, summarizer or model or own_model)
        await run.chat.run(run.answer)

    return adapted
