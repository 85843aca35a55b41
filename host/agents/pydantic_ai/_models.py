"""Which model serves a turn, and what its failures mean to the host."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic_ai import (
    FallbackExceptionGroup,
    ModelAPIError,
    ModelConnectionError,
    ModelHTTPError,
    ModelQuotaExceededError,
    ModelRateLimitError,
    ModelServerError,
    ModelUnavailableError,
    UserError,
)
from pydantic_ai.capabilities import RetryOnModelErrors
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.providers import Provider, infer_provider_class

from turnkeeper.models.errors import MAX_SECONDS, NotFound, RetryLater, Unsupported
from turnkeeper.models.launch import Launch, Subagent
from turnkeeper.runtime.turn import Turn

DEFAULT_RETRY_AFTER = 10.0
SDK_RETRIES = 2


async def launched_model(turn: Turn, choice: Launch | Subagent) -> Model | None:
    """The model that the host chose, or `None` if it leaves that to the agent."""
    provider, name, base_url = choice.provider, choice.model, choice.base_url
    if provider is None:
        return infer_model(name) if name else None
    if name is None:
        raise Unsupported(f"the provider {provider!r} is chosen without a model; configure one")
    kind = provider
    # A server at an address of its own is far likelier to speak chat completions than OpenAI's newer API.
    if base_url and (provider == "openai" or not _is_known(provider)):
        kind = "openai-chat"
    if not _is_known(kind):
        raise Unsupported(f"Pydantic AI knows no provider {provider!r}; give it the base_url of an OpenAI-style API")
    # With no key at all, a client would send this address whichever one is in the environment.
    arguments = {"api_key": "none", "base_url": base_url} if base_url else {}
    with suppress(NotFound):
        arguments["api_key"] = await turn.credential(provider)

    def connect(kind: str) -> Provider[Any]:
        try:
            return infer_provider_class(kind)(**arguments)
        except TypeError:
            raise Unsupported(f"Pydantic AI's {kind!r} provider is not set up by {' and '.join(arguments)}") from None

    return infer_model(f"{kind}:{name}", connect)


def _is_known(provider: str) -> bool:
    try:
        infer_provider_class(provider)
    except ValueError:
        return False
    return True


def can_stream(model: object) -> bool:
    if isinstance(model, FunctionModel):
        return model.stream_function is not None
    return not isinstance(model, Model) or type(model).request_stream is not Model.request_stream


def brief_retries(model: object) -> RetryOnModelErrors[Any]:
    """The retries of the model's client, less those of a 429, which it would sleep through unseen by the host."""
    retries = getattr(getattr(model, "client", None), "max_retries", SDK_RETRIES)
    transient = (ModelUnavailableError, ModelServerError, ModelConnectionError)
    return RetryOnModelErrors(retry_on=transient, max_attempts=1 + retries, initial_delay=0.5)


@contextmanager
def rate_limits_as_retries() -> Iterator[None]:
    """With fallback models, the shortest wait counts."""
    try:
        yield
    except (ModelAPIError, FallbackExceptionGroup) as error:
        waits = [
            DEFAULT_RETRY_AFTER if each.retry_after is None else each.retry_after
            for each in (error.exceptions if isinstance(error, FallbackExceptionGroup) else (error,))
            if isinstance(each, ModelAPIError) and _is_rate_limit(each)
        ]
        if not waits:
            raise
        after = min(max(min(waits), 0), MAX_SECONDS)
        raise RetryLater(after, f"the model's rate limit asks for a wait of {after:g} s") from error


def _is_rate_limit(error: ModelAPIError) -> bool:
    if isinstance(error, ModelQuotaExceededError):
        return False
    return isinstance(error, ModelRateLimitError) or (isinstance(error, ModelHTTPError) and error.status_code == 429)


def may_blame_input(error: Exception) -> bool:
    """Whether the provider, or Pydantic AI on its behalf, may have refused what the request holds."""
    if isinstance(error, FallbackExceptionGroup):
        return any(map(may_blame_input, error.exceptions))
    if isinstance(error, ModelHTTPError):
        return error.status_code in (400, 413, 415, 422)
    # Pydantic AI refuses some formats of file with no more than a `UserError`.
    return isinstance(error, UserError)
