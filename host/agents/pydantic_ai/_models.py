"""Which model serves a turn, and what it can be relied on for."""

from contextlib import suppress
from typing import Any

from pydantic_ai import (
    ModelConnectionError,
    ModelResponse,
    ModelServerError,
    ModelUnavailableError,
)
from pydantic_ai.capabilities import RetryOnModelErrors
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.providers import Provider, infer_provider_class

from turnkeeper.models.errors import NotFound, Unsupported
from turnkeeper.models.launch import Launch, Subagent
from turnkeeper.runtime.turn import Turn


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


def retries(attempts: int) -> RetryOnModelErrors[Any]:
    """It also turns off those of the model's client, which would sleep through an outage unseen by the host."""
    transient = (ModelUnavailableError, ModelServerError, ModelConnectionError)
    return RetryOnModelErrors(retry_on=transient, max_attempts=attempts, initial_delay=0.5)


def broke_off(model: Model, response: ModelResponse) -> bool:
    """Whether a stream just closed. Pydantic AI then leaves the finish reason out, or makes one up."""
    from_a_provider = (response.provider_url or "").startswith("http") and response.provider_name != "test"
    if not (from_a_provider and type(model).request_stream.__module__.startswith("pydantic_ai.")):
        return False  # nothing says that it ever gives one
    if response.state == "incomplete":
        return True
    if "finish_reason" in (response.provider_details or {}) or response.state == "suspended":
        return False
    # A server that never gives one still sends the usage last.
    made_up = response.finish_reason in ("stop", "tool_call") and not response.usage.output_tokens
    return response.finish_reason is None or made_up
