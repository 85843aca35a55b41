"""The commands and their options. Rich and Textual are slow to load, so each command imports its own."""

import io
import sys
from typing import TYPE_CHECKING, Any

import click

from turnkeeper import Inspector, TurnkeeperError, copy_store, restore_store
from turnkeeper.console.wording import counted, inert, one_line, without_password

if TYPE_CHECKING:
    from rich.console import Console

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Commands(click.Group):
    """Turns every refusal into one line that is safe to print."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TurnkeeperError as error:
            raise click.ClickException(one_line(without_password(str(error)), 2000)) from None
        except click.UsageError as error:  # it may quote a URL that was given in the wrong place
            raise click.UsageError(inert(without_password(error.format_message())), error.ctx) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="turnkeeper", prog_name="turnkeeper")
def main() -> None:
    """A durable turn queue for hosts of AI agents.

    STORE is the path of a SQLite file, or a postgresql:// URL. Reading one is safe beside a live host.
    """


@main.command()
def demo() -> None:
    """Watch a queue be steered, edited, and survive kill -9."""
    from turnkeeper.console.demo.run import run_demo

    if not run_demo(_console()):
        sys.exit(1)


@main.command()
@click.argument("store", default="turnkeeper.db")
@click.option("--agent", metavar="MODULE:FUNCTION", help="Your own `async def (turn)`.")
@click.option("--model", metavar="NAME", help="A model through Pydantic AI, such as openai:gpt-5.")
@click.option("--acp", metavar="COMMAND", help="An agent that speaks ACP, such as 'opencode acp'.")
@click.option("--sidecar", is_flag=True, help="Run the agent in a supervised child process.")
@click.option("--session", default="chat", show_default=True, help="The session to open first.")
@click.option("--log", type=click.Path(dir_okay=False), help="Append logs and the agent's output to this file.")
def chat(
    store: str, agent: str | None, model: str | None, acp: str | None, sidecar: bool, session: str, log: str | None
) -> None:
    """Chat with an agent, through a live queue.

    STORE is turnkeeper.db by default, and the agent is a scripted one that works offline.
    """
    from turnkeeper.console.chat.agent_choice import AgentChoice, require

    given = [AgentChoice(*each) for each in (("agent", agent), ("model", model), ("acp", acp)) if each[1] is not None]
    if len(given) > 1:
        raise click.UsageError("give only one of --agent, --model and --acp")
    require("textual", "console", "chat")
    from turnkeeper.console.chat.run import run_chat

    sys.exit(run_chat(store, given[0] if given else AgentChoice("tour"), session, sidecar=sidecar, log=log))


@main.command()
@click.argument("store")
@json_option
def sessions(store: str, as_json: bool) -> None:
    """List a store's sessions."""
    from turnkeeper.console import inspection

    with Inspector(store) as inspector:
        found = inspection.all_sessions(inspector)
    if as_json:
        inspection.print_json(_console(), [each.to_dict() for each in found])
    else:
        inspection.print_sessions(_console(), found)


@main.command()
@click.argument("store")
@click.argument("session")
@click.option("--limit", type=click.IntRange(1, 10**9), default=100, show_default=True, help="Entries to show.")
@json_option
def show(store: str, session: str, limit: int, as_json: bool) -> None:
    """Show a session's queue, hold and transcript."""
    from turnkeeper.console import inspection

    with Inspector(store) as inspector:
        snapshot = inspector.snapshot(session)
        entries = list(snapshot.entries)
        if entries:  # older entries never change, so these fit the snapshot even beside a live host
            entries[:0] = inspector.transcript(session, before=entries[0], limit=limit)
    shown = entries[-limit:]
    if as_json:
        inspection.print_json(_console(), snapshot.to_dict() | {"entries": [each.to_dict() for each in shown]})
    else:
        inspection.print_session(_console(), session, snapshot, shown, more=len(entries) > limit)


@main.command()
@click.argument("store")
@click.argument("session")
@click.argument("message")
@json_option
def trace(store: str, session: str, message: str, as_json: bool) -> None:
    """Show where a message went, and when.

    MESSAGE is an id, as `turnkeeper show` prints it.
    """
    from turnkeeper.console import inspection

    with Inspector(store) as inspector:
        found = inspector.trace(session, message)
    if as_json:
        inspection.print_json(_console(), found.to_dict())
    else:
        inspection.print_trace(_console(), found)


@main.command()
@click.argument("store")
@json_option
def check(store: str, as_json: bool) -> None:
    """Check a store's integrity and invariants.

    The exit code is 1 if there is a fault.
    """
    from turnkeeper.console import inspection

    with Inspector(store) as inspector:
        faults = inspector.check()
    if as_json:
        inspection.print_json(_console(), {"ok": not faults, "faults": faults})
    else:
        click.echo("\n".join([*map(one_line, faults), f"Found {counted(len(faults), 'fault')}."]))
    if faults:
        sys.exit(1)


@main.command()
@click.argument("store")
@click.argument("dest")
def backup(store: str, dest: str) -> None:
    """Write a store, as it is now, to the new SQLite file DEST."""
    if "://" in dest:
        raise click.ClickException("DEST must be the path of a file; `turnkeeper copy` writes to PostgreSQL")
    with Inspector(store) as inspector:
        inspector.backup(dest)
    click.echo(f"Wrote {one_line(dest)}.")


@main.command()
@click.argument("backup")
@click.argument("store")
@click.option("--keep", metavar="FILE", help="Where to keep what is replaced, if not beside the store.")
def restore(backup: str, store: str, keep: str | None) -> None:
    """Make STORE hold what the file BACKUP holds.

    No host may have the store open. It gets all of the backup or stays as it is, and what it held is kept in a file.
    """
    from turnkeeper.console.progress import shown_progress

    with shown_progress("Restoring") as progress:
        kept = restore_store(backup, store, progress, keep=keep)
    click.echo(f"Restored {one_line(without_password(store))} from {one_line(backup)}.")
    if kept:
        click.echo(f"What it held before is in {one_line(str(kept))}.")


@main.command()
@click.argument("sqlite")
@click.argument("url")
def copy(sqlite: str, url: str) -> None:
    """Copy a whole SQLite store into PostgreSQL.

    No host may have the file open, and the destination must be empty. It gets every row, or none.
    """
    from turnkeeper.console.progress import shown_progress

    with shown_progress("Copying") as progress:
        rows = copy_store(sqlite, url, progress)
    click.echo(f"Copied {counted(rows, 'row')} to {one_line(without_password(url))}.")


def _console() -> "Console":
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(highlight=False, emoji=False)
