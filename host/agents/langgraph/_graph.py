"""A copy of a graph whose nodes report to the turn that runs it."""

import copy
from dataclasses import dataclass
from types import CellType, FunctionType
from typing import Any, Literal, TypeVar

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.config import get_config
from langgraph.constants import START
from langgraph.graph import add_messages
from langgraph.graph.state import CompiledStateGraph

from turnkeeper.models.errors import Unsupported

Model = TypeVar("Model")

RUN = "__turnkeeper_run"
"""The key of the `TurnRun` in a run's `configurable`."""

Kind = Literal["agent", "agent_without_tools", "other"]
"""The first two are the model node of a graph from `create_agent`."""


@dataclass(eq=False)
class Node(Runnable[Any, Any]):
    own: Runnable[Any, Any]
    kind: Kind

    def invoke(self, input: Any, config: Any = None, **_: Any) -> Any:
        raise Unsupported("an adapted graph runs only on the host's event loop")

    async def ainvoke(self, input: Any, config: Any = None, **_: Any) -> Any:
        return await config["configurable"][RUN].run_node(self, input, config)


def hooked(graph: Any) -> Any:
    nodes = dict(graph.nodes)
    for name in nodes.keys() - {START}:
        own = nodes[name].bound
        kind: Kind = "other"
        if is_agent(own):
            kind = "agent" if "tools" in nodes else "agent_without_tools"
            own = _with_model_hook(own, kind)
        elif isinstance(own, CompiledStateGraph) and "messages" in own.channels:
            own = hooked(own).copy({"checkpointer": None})
        nodes[name] = nodes[name].copy({"bound": Node(own, kind)})
    return graph.copy({"nodes": nodes, "channels": {name: _whole(each) for name, each in graph.channels.items()}})


def is_agent(node: Any) -> bool:
    return getattr(getattr(node, "afunc", None), "__module__", None) == create_agent.__module__


def without_retries(model: Model) -> Model:
    """A copy whose client does not sleep through an outage unseen by the host, and that asks for the usage."""
    if not isinstance(model, BaseChatModel):
        return model
    fields = type(model).model_fields
    changes: dict[str, Any] = {"max_retries": 0} if "max_retries" in fields else {}
    if getattr(model, "stream_usage", False) is None:
        changes["stream_usage"] = True
    if client := getattr(model, "root_async_client", None):  # OpenAI's is made with the model
        client = client.with_options(max_retries=0)
        changes |= {"root_async_client": client, "async_client": client.chat.completions}
    model = model.model_copy(update=changes)
    for cached in ("_client_params", "_async_client"):  # Anthropic's is made when it is first used
        vars(model).pop(cached, None)
    return model


def _with_model_hook(node: Any, kind: Kind) -> Any:
    """A compiled agent takes no more middleware, so the function that its middleware wraps is replaced in a copy."""
    own = node.afunc
    cells = dict(zip(own.__code__.co_freevars, own.__closure__, strict=True))
    if not {"model", "_execute_model_async"} <= cells.keys():
        raise Unsupported("this version of LangChain builds its agents in a way that the adapter does not know")
    execute, model = cells["_execute_model_async"].cell_contents, without_retries(cells["model"].cell_contents)

    async def request_model(request: Any) -> Any:
        return await get_config()["configurable"][RUN].request_model(request, execute, model, kind)

    cells |= {"model": CellType(model), "_execute_model_async": CellType(request_model)}
    node = copy.copy(node)
    node.afunc = FunctionType(own.__code__, own.__globals__, closure=tuple(cells.values()))
    return node


def _whole(channel: Any) -> Any:
    """These two keep only changes in a checkpoint, and we need the value."""
    if isinstance(channel, DeltaChannel):
        return BinaryOperatorAggregate(channel.typ, lambda value, write: channel.reducer(value, [write]))
    return BinaryOperatorAggregate(list, add_messages) if isinstance(channel, TranscriptChannel) else channel
