"""The options of every command that runs an agent."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from turnkeeper.console.agents.choice import AgentChoice


def agent_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--agent`, `--model`, `--acp` and `--sidecar`, and passes them on as one `choice: AgentChoice`."""

    @click.option("--agent", metavar="MODULE:FUNCTION", help="Your own `async def (turn)`.")
    @click.option("--model", metavar="NAME", help="A model through Pydantic AI, such as openai:gpt-5.")
    @click.option("--acp", metavar="COMMAND", help="An agent that speaks ACP, such as 'opencode acp'.")
    @click.option("--sidecar", is_flag=True, help="Run the agent in a supervised child process.")
    @wraps(command)
    def with_choice(*, sidecar: bool, **others: Any) -> None:
        named = [(name, value) for name in ("agent", "model", "acp") if (value := others.pop(name)) is not None]
        if len(named) > 1:
            raise click.UsageError("give only one of --agent, --model and --acp")
        option, value = named[0] if named else ("tour", None)
        command(choice=AgentChoice(option, value, sidecar), **others)

    return with_choice
