"""Commands that look after a whole store."""

import sys

import click

from turnkeeper import Inspector, copy_store, restore_store
from turnkeeper.console.commands.common import json_option, print_json
from turnkeeper.console.wording import counted, one_line, without_password


@click.command()
@click.argument("store")
@json_option
def check(store: str, as_json: bool) -> None:
    """Check a store's integrity and invariants.

    The exit code is 1 if there is a fault.
    """
    with Inspector(store) as inspector:
        faults = inspector.check()
    if as_json:
        print_json({"ok": not faults, "faults": faults})
    else:
        click.echo("\n".join([*map(one_line, faults), f"Found {counted(len(faults), 'fault')}."]))
    if faults:
        sys.exit(1)


@click.command()
@click.argument("store")
@click.argument("dest")
def backup(store: str, dest: str) -> None:
    """Write a store, as it is now, to the new SQLite file DEST."""
    if "://" in dest:
        raise click.ClickException("DEST must be the path of a file; `turnkeeper copy` writes to PostgreSQL")
    with Inspector(store) as inspector:
        inspector.backup(dest)
    click.echo(f"Wrote {one_line(dest)}.")


@click.command()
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


@click.command()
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


COMMANDS = (check, backup, restore, copy)
