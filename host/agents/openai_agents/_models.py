"""Which model serves a turn, and one streamed request to it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from copy import copy
from dataclasses import replace
from typing import Any

from agents import Model, ModelBehaviorError, ModelRetrySettings, ModelSettings, OpenAIProvider, RunConfig
from openai import AsyncOpenAI
from openai.types.responses import Response

from turnkeeper.agents.toolkit import ProviderError, StreamCut
from turnkeeper.models.errors import NotFound, Unsupported
from turnkeeper.models.launch import Launch, Subagent
from turnkeeper.runtime.turn import Turn

# A client's own retries would sleep through an outage, unseen by the host.
SETTINGS = ModelSettings(include_usage=True, retry=ModelRetrySettings(max_retries=0))
_ERROR = {"error", "code", "message"}


async def turn_config(turn: Turn, config: RunConfig, clients: AsyncExitStack) -> RunConfig:
    model = await launched_model(turn, turn.launch, clients) or config.model
    settings = SETTINGS.resolve(config.model_settings)
    return replace(config, model=model, model_settings=settings, group_id=config.group_id or turn.session_id)


async def launched_model(turn: Turn, choice: Launch | Subagent, clients: AsyncExitStack) -> Model | str | None:
    """The model that the host chose, or `None` if it leaves that to the agent."""
    if choice.provider is None:
        return choice.model
    if choice.model is None or not (choice.base_url or choice.provider == "openai"):
        raise Unsupported(f"the provider {choice.provider!r} needs a model, and the base_url of an OpenAI-style API")
    key = "none" if choice.base_url else None  # or the key in the environment would be sent to that address
    with suppress(NotFound):
        key = await turn.credential(choice.provider)
    client = await clients.enter_async_context(AsyncOpenAI(api_key=key, base_url=choice.base_url))
    return OpenAIProvider(openai_client=client, use_responses=not choice.base_url).get_model(choice.model)


async def request(
    model: Model, observe: Callable[[Any], Awaitable[None]] | None, **arguments: Any
) -> tuple[Response, bool]:
    """The response, and whether a token limit or a filter ended it."""
    spied: Any = copy(model)
    endings, response = _watch_endings(spied), None
    try:
        async with aclosing(spied.stream_response(**arguments)) as events:
            async for event in events:
                response = getattr(event, "response", response)
                if event.type in ("response.completed", "response.incomplete") and endings[-1:] != [None]:
                    return event.response, event.type == "response.incomplete" or _is_partial(endings)
                if event.type in ("response.failed", "error"):
                    raise ProviderError(str(getattr(event, "response", event).model_dump(include=_ERROR)))
                if observe:
                    await observe(event)
    except ModelBehaviorError:  # how the SDK reports a chat completion with no ending, or cut before its first word
        if endings[-1:] not in ([None], ["length"]):
            raise
    if response and _is_partial(endings):
        return response, True
    raise StreamCut


def _is_partial(endings: list[str | None]) -> bool:
    return endings[-1:] in (["length"], ["content_filter"])


def _watch_endings(model: Any) -> list[str | None]:
    """The SDK drops a chat completion's `finish_reason`, and so would pass half a reply off as the whole."""
    endings: list[str | None] = []

    async def watched(chunks: Any) -> AsyncIterator[Any]:
        endings.append(None)
        try:
            async for chunk in chunks:
                endings.extend(choice.finish_reason for choice in chunk.choices or () if choice.finish_reason)
                yield chunk
        finally:
            await (getattr(chunks, "aclose", None) or chunks.close)()

    async def fetch_watched(*args: Any, **kwargs: Any) -> Any:
        fetched = await fetch(*args, **kwargs)
        return (fetched[0], watched(fetched[1])) if isinstance(fetched, tuple) else fetched

    fetch: Any = getattr(model, "_fetch_response", None)
    model._fetch_response = fetch_watched
    return endings
