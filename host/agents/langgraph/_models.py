"""Which model serves a turn, and a watch over the requests that a graph makes."""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from uuid import UUID

from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langgraph.constants import TAG_NOSTREAM

from turnkeeper.agents.langgraph._graph import is_agent, without_retries
from turnkeeper.agents.langgraph._messages import finish_reason, usage_of
from turnkeeper.agents.toolkit import Conversation, StreamCut
from turnkeeper.agents.toolkit.mending import arguments
from turnkeeper.models.errors import NotFound, TurnStopped, Unsupported
from turnkeeper.models.records import NO_USAGE, Usage
from turnkeeper.runtime.turn import Turn


async def launched_model(turn: Turn, graph: Any) -> BaseChatModel | None:
    """The model that the host chose, or `None` if it leaves that to the graph."""
    provider, name, base_url = turn.launch.provider, turn.launch.model, turn.launch.base_url
    if not (provider or name):
        return None
    if not name:
        raise Unsupported(f"the provider {provider!r} is chosen without a model; configure one")
    if not any(is_agent(node.bound) for node in graph.nodes.values()):
        raise Unsupported(f"the model {name!r} is chosen, but only that of a graph from create_agent can be replaced")
    # With no key at all, a client would send this address whichever one is in the environment.
    settings: dict[str, Any] = {"api_key": "none", "base_url": base_url} if base_url else {}
    if provider:
        with suppress(NotFound):
            settings["api_key"] = await turn.credential(provider)
    kind = "openai" if base_url and provider != "anthropic" else provider
    model: BaseChatModel = init_chat_model(name, model_provider=kind, **settings)
    return without_retries(model)


def model_in(graph: Any) -> BaseChatModel | None:
    """The first chat model that one of its nodes refers to."""

    def search(value: Any, depth: int) -> Iterator[BaseChatModel]:
        if isinstance(value, BaseChatModel):
            yield value
        elif depth:
            inner = [getattr(value, name, None) for name in ("bound", "func", "afunc", "runnable")]
            with suppress(AttributeError, TypeError):
                inner += value.steps if hasattr(value, "steps") else value.nodes.values()
            with suppress(TypeError, ValueError):
                names = inspect.getclosurevars(value)
                inner += [*names.nonlocals.values(), *names.globals.values()]
                inner += vars(value.__self__).values() if inspect.ismethod(value) else ()
            for each in filter(callable_or_runnable, inner):
                yield from search(each, depth - 1)

    def callable_or_runnable(value: Any) -> bool:
        return inspect.isroutine(value) or inspect.getattr_static(value, "invoke", None) is not None

    return next((without_retries(model) for depth in range(4, 9) for model in search(graph, depth)), None)


class ModelWatcher(BaseCallbackHandler):
    """Streams responses and counts their usage. A plain `def` node calls it from a thread, so it never waits."""

    run_inline = raise_error = ignore_chain = True

    def __init__(self, chat: Conversation, before_emit: Callable[[], Awaitable[None]]) -> None:
        self.over = self.requesting = self._will_pass_on = False
        self._before_emit = before_emit
        self._chat = chat
        self._loop = asyncio.get_running_loop()
        self._in_order = asyncio.Lock()
        self._pieces: deque[tuple[Any, ...]] = deque()
        self._shown: dict[UUID, bool] = {}
        """For each request but those that a tool makes, whether its response is streamed to the session."""
        self._streamed: set[UUID] = set()
        self._calls: dict[tuple[UUID, Any], list[Any]] = {}
        self._emitted: Future[None] | None = None
        self._usage: Usage | None = None

    async def collect(self) -> tuple[dict[str | None, str], Usage | None] | None:
        """The broken arguments by call, and the usage, since the last time. `None` if there is nothing to record."""
        emitted, self._emitted, usage, self._usage = self._emitted, None, self._usage, None
        calls, self._calls = self._calls, {}
        if emitted:
            await asyncio.wrap_future(emitted)
        return ({id: text for id, text in calls.values() if arguments(text)[1]}, usage) if emitted or usage else None

    def on_chat_model_start(self, *_: Any, run_id: UUID, tags: list[str] | None = None, **__: Any) -> None:
        self._check_not_over()
        if not self._chat.tools.open:
            self._chat.begin_request()
            self.requesting = True
            self._shown[run_id] = TAG_NOSTREAM not in (tags or ())

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        self._check_not_over()
        self._streamed.add(run_id)
        if not (chunk and self._shown.get(run_id)):
            return
        for block in chunk.message.content_blocks:
            if block["type"] in ("text", "reasoning"):
                self._emit(block.get(block["type"]), block["type"])
        for piece in getattr(chunk.message, "tool_call_chunks", ()):
            call = self._calls.setdefault((run_id, piece["id"] if piece["index"] is None else piece["index"]), ["", ""])
            call[:] = call[0] or piece["id"], call[1] + (piece["args"] or "")
            self._emit(piece["args"], "tool_input", call[0])

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        if not (message := getattr(response.generations[0][0], "message", None)):
            return
        usage = usage_of(message)
        if run_id not in self._shown:
            for call in self._chat.tools.open[:1]:
                self._chat.tools.spent(call.id, usage)
            return
        # A server that never gives a finish reason still sends the usage last. A model with no provider has neither.
        ended = finish_reason(message) or (usage and usage.output_tokens)
        if run_id in self._streamed and "model_provider" in message.response_metadata and not ended:
            raise StreamCut
        self._usage = usage + (self._usage or NO_USAGE) if usage else self._usage
        self.requesting = False
        self._chat.end_request()

    def _emit(self, text: str | None, *part: Any) -> None:
        if text:
            self._pieces.append((text, *part))
            if not self._will_pass_on:
                self._will_pass_on = True
                self._emitted = asyncio.run_coroutine_threadsafe(self._pass_on(), self._loop)

    async def _pass_on(self) -> None:
        async with self._in_order:
            self._will_pass_on = False  # first, so that a piece that comes meanwhile is not left behind
            while self._pieces and not self.over:
                await self._before_emit()
                await self._chat.emit(*self._pieces.popleft())

    def _check_not_over(self) -> None:
        if self.over:  # a thread cannot be cancelled
            raise TurnStopped("the graph's run is over")
