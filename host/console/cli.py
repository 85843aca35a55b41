"""The `turnkeeper` command: its subcommands, and how it reports what went wrong."""

from typing import Any

import click

from turnkeeper import TurnkeeperError
from turnkeeper.console.advice import exit_code, explained
from turnkeeper.console.commands import driving, reading, trying, upkeep
from turnkeeper.console.wording import inert, without_password


class Commands(click.Group):
    """Turns every refusal into one line that is safe to print."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TurnkeeperError as error:
            click.echo(f"Error: {explained(error)}", err=True)
            ctx.exit(exit_code(error))
        except click.UsageError as error:  # it may quote a URL that was given in the wrong place
            raise click.UsageError(inert(without_password(error.format_message())), error.ctx) from None


@click.group(
    cls=Commands,
    commands=[*trying.COMMANDS, *reading.COMMANDS, *driving.COMMANDS, *upkeep.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="turnkeeper", prog_name="turnkeeper")
def main() -> None:
    """A durable turn queue for hosts of AI agents.

    STORE is the path of a SQLite file, or a postgresql:// URL. All but `chat`, `serve`, `restore` and `copy` work
    beside a live host, and so does `chat --attach`.
    """
