"""Runs the `turnkeeper` command."""

import sys
from pathlib import Path

from click.testing import CliRunner

from turnkeeper.console.cli import main

EXECUTABLE = str(Path(sys.executable).with_name("turnkeeper"))
HOSTILE = "[bold red]loud[/] [@click=app.quit]x[/] [/oops] :smile: \x1b[2J\x1b]0;title\x07 \x9b31m"
SHOWN = r"[bold red]loud[/] [@click=app.quit]x[/] [/oops] :smile: \x1b[2J\x1b]0;title\x07 \x9b31m"


def turnkeeper(*args, columns=200, input=None):
    return CliRunner().invoke(main, list(map(str, args)), input, env={"COLUMNS": str(columns)}, catch_exceptions=False)
