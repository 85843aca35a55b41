"""Commands that try an agent behind a live queue."""

import asyncio
import sys
from contextlib import suppress

import click

from turnkeeper import AsyncHost, Limits
from turnkeeper.console.agents.choice import AgentChoice, require
from turnkeeper.console.agents.options import agent_options
from turnkeeper.console.commands.common import console, echo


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


@click.command()
@click.argument("store", default="turnkeeper.db")
@agent_options
@click.option("--port", type=click.IntRange(0, 65535), help="By default, the one that the store had last, or any.")
@click.option("--open/--no-open", "browse", default=True, help="Open the page in a browser, as is the default.")
@click.option("--new-token", is_flag=True, help="Make a new address, and so lock out whoever has the old one.")
def serve(store: str, choice: AgentChoice, port: int | None, browse: bool, new_token: bool) -> None:
    """Chat with an agent in a browser, on this machine alone.

    STORE is turnkeeper.db by default, and the agent is a scripted one that works offline.
    """
    for module in ("starlette", "uvicorn"):
        require(module, "web", "serve")
    from turnkeeper.console.agents import page_tour
    from turnkeeper.web import _serve

    touring = choice.option == "tour"
    if touring:
        choice = AgentChoice("agent", f"{page_tour.__name__}:agent", choice.sidecar)
    agent = page_tour.agent if touring and not choice.sidecar else choice.for_host()
    host = AsyncHost(store, agent, limits=Limits(lock_timeout=0))  # a person is waiting for the answer
    hints = page_tour.SUGGESTIONS if touring else {}
    serving = _serve.serve(host, store, port=port, new_token=new_token, browse=browse, suggestions=hints, tell=echo)
    with suppress(KeyboardInterrupt):
        asyncio.run(serving)


COMMANDS = (demo, chat, serve)
