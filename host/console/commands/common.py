"""What several commands share."""

import io
import json
import sys
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))  # ASCII only, so no control character gets through


def echo(line: str, *, err: bool = False) -> None:
    _never_fail_to_encode()
    click.echo(line, err=err)


def note(problems: tuple[str, ...]) -> None:
    for problem in problems:
        echo(f"Note: {problem}.", err=True)


def console() -> "Console":
    from rich.console import Console

    _never_fail_to_encode()
    return Console(highlight=False, emoji=False)


def _never_fail_to_encode() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
