"""Runs an agent of the OpenAI Agents SDK as a Turnkeeper agent: `Host(store, adapt(agent))`."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from typing import Any

from turnkeeper.agents.toolkit.extras import needs_extra

with needs_extra("openai-agents"):
    import agents

from turnkeeper.agents.openai_agents._models import turn_config
from turnkeeper.agents.openai_agents._run import TurnRun
from turnkeeper.agents.openai_agents._servers import Servers
from turnkeeper.agents.openai_agents._team import team_of
from turnkeeper.agents.toolkit import Options
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.records import Attachment, Effect
from turnkeeper.runtime.turn import Agent, Turn

__all__ = ["adapt"]


def adapt(
    agent: agents.Agent[Any],
    *,
    context_for: Callable[[Turn], Any] | None = None,
    run_config: agents.RunConfig | None = None,
    max_turns: int | None = 50,
    effects: Mapping[str, Effect] | None = None,
    open_attachment: Callable[[Attachment], Awaitable[Any]] | None = None,
    auto_compact: bool = True,
) -> Agent:
    """An agent for `Host`, or for a module that a `Sidecar` names. Its history lives in the transcript.

    Args:
        agent: The one that a new session starts with.
        context_for: A plain or async function that gives the run's `context` for a turn.
        run_config: For every run.
        max_turns: The most model requests in one run.
        effects: `read` or `edit` for the agents' own tools, by name. Any other counts as `execute`.
        open_attachment: Gives the input content part for an attachment that is not a `data:` URI.
        auto_compact: Whether a history that outgrows the model's window is compacted.

    Raises:
        Unsupported: An agent has a tool or an input filter that cannot work on a stored history.
    """
    if not isinstance(agent, agents.Agent):
        raise InvalidArgument(f"adapt needs an agents.Agent, not a {type(agent).__name__}")
    options = Options("openai_agents", effects=effects, auto_compact=auto_compact, open_attachment=open_attachment)
    config = run_config or agents.RunConfig()
    team = team_of(agent, config)
    servers = Servers(team.values())

    async def adapted(turn: Turn) -> None:
        # What fails before the first `take()` leaves the input pending, so the setup comes first.
        async with AsyncExitStack() as clients:
            context = context_for(turn) if context_for else None
            context = await context if inspect.isawaitable(context) else context
            await clients.enter_async_context(servers.connected())
            run = TurnRun(turn, options, agent, team, await turn_config(turn, config, clients), context, max_turns)
            await run.chat.run(run.answer)

    return adapted
