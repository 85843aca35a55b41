"""Runs a Pydantic AI agent as a Turnkeeper agent: `Host(store, adapt(agent))`."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from typing import Any

from turnkeeper.agents.toolkit.extras import needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import UsageLimits, UserContent
    from pydantic_ai.agent import AbstractAgent

from turnkeeper.agents.pydantic_ai._models import launched_model
from turnkeeper.agents.pydantic_ai._run import Adapted, TurnRun
from turnkeeper.agents.toolkit import Options
from turnkeeper.models.errors import InvalidArgument, Unsupported
from turnkeeper.models.records import Attachment, Effect
from turnkeeper.runtime.turn import Agent, Turn

__all__ = ["adapt"]


def adapt(
    agent: AbstractAgent[Any, Any],
    *,
    deps: Any = None,
    deps_for: Callable[[Turn], Any] | None = None,
    effects: Mapping[str, Effect] | None = None,
    open_attachment: Callable[[Attachment], Awaitable[UserContent | None]] | None = None,
    usage_limits: UsageLimits | None = None,
    stream: bool = True,
    auto_compact: bool = True,
) -> Agent:
    """An agent for `Host`, or for a module that a `Sidecar` names. Its history lives in the transcript.

    Every run gets `deps`, or what the plain or async function `deps_for(turn)` gives. `effects` names the
    agent's own tools that only `read` or `edit`; any other counts as `execute`. An attachment that is not a
    `data:` URI is only named to the model, unless `await open_attachment(attachment)` gives its content.
    A history that outgrows the model's window is compacted, unless `auto_compact` is off.
    """
    if not isinstance(agent, AbstractAgent):
        raise InvalidArgument(f"adapt needs a pydantic_ai.Agent, not a {type(agent).__name__}")
    if deps_for is not None and (deps is not None or not callable(deps_for)):
        raise InvalidArgument("give either deps, or deps_for as a function that takes the turn")
    options = Options("pydantic_ai", effects=effects, auto_compact=auto_compact, open_attachment=open_attachment)
    setup = Adapted(agent, options, usage_limits, stream)

    async def adapted(turn: Turn) -> None:
        # What fails before the first `take()` leaves the input pending, so the setup comes first.
        model = await launched_model(turn, turn.launch)
        if model is None and agent.model is None and agent.root_capability.get_model() is None:
            raise Unsupported("no model is chosen; give the agent one, or name one in the host's Config")
        async with model or nullcontext():
            turn_deps = deps_for(turn) if deps_for else deps
            if deps_for and inspect.isawaitable(turn_deps):
                turn_deps = await turn_deps
            run = TurnRun(turn, setup, model, turn_deps)
            await run.chat.run(run.answer)

    return adapted
