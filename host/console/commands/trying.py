"""Commands that try an agent behind a live queue."""

import sys

import click

from turnkeeper.console.agents.choice import AgentChoice, require
from turnkeeper.console.agents.options import agent_options
from turnkeeper.console.commands.common import console


@click.command()
def demo() -> None:
    """Watch a queue be steered, edited, and survive kill -9."""
    from turnkeeper.console.demo.run import run_demo

    if not run_demo(console()):
        sys.exit(1)


@click.command()
@click.argument("store", default="turnkeeper.db")
@agent_options
@click.option("--attach", is_flag=True, help="Run no agent, and talk to the host that serves the store.")
@click.option("--session", default="chat", show_default=True, help="The session to open first.")
@click.option("--log", type=click.Path(dir_okay=False), help="Append logs and the agent's output to this file.")
def chat(store: str, choice: AgentChoice, attach: bool, session: str, log: str | None) -> None:
    """Chat with an agent, through a live queue.

    STORE is turnkeeper.db by default, and the agent is a scripted one that works offline.
    """
    if attach and choice != AgentChoice("tour"):
        raise click.UsageError("--attach runs no agent, so it takes no --agent, --model, --acp or --sidecar")
    require("textual", "console", "chat")
    from turnkeeper.console.chat.run import run_chat

    sys.exit(run_chat(store, None if attach else choice, session, log=log))


COMMANDS = (demo, chat)
