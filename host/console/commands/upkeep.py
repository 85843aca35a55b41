"""Commands that look after a whole store."""

import sys

import click

from turnkeeper import Client, Inspector, SessionInfo, copy_store, restore_store
from turnkeeper.console.commands.common import echo, json_option, print_json
from turnkeeper.console.commands.times import duration
from turnkeeper.console.wording import counted, inert, one_line, short_time, without_password


@click.command()
@click.argument("store")
@json_option
def health(store: str, as_json: bool) -> None:
    """Name what is stuck, undelivered or failed.

    The exit code is 1 if there is anything.
    """
    with Inspector(store) as inspector:
        problems = inspector.health()
    if as_json:
        print_json({"ok": not problems, "problems": list(problems)})
    else:
        echo("\n".join(one_line(each, 2000) for each in problems) or "All is well.")
    if problems:
        sys.exit(1)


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
        echo("\n".join([*map(one_line, faults), f"Found {counted(len(faults), 'fault')}."]))
    if faults:
        sys.exit(1)


@click.command()
@click.argument("store")
@click.option("--idle-for", type=duration, help="Only sessions with no activity for this long, such as 30d.")
@click.option("--user", metavar="ID", help="Only this user's sessions.")
@click.option("--dry-run", is_flag=True, help="List them, and delete nothing.")
def prune(store: str, idle_for: float | None, user: str | None, dry_run: bool) -> None:
    """Delete old sessions, or one user's.

    A session with unfinished work stays. Each one is named as it goes.
    """
    if idle_for is None and user is None:
        raise click.UsageError("give --idle-for, --user or both; --idle-for 0 matches every idle session")

    def name(info: SessionInfo) -> None:
        echo(f"{inert(info.id)}  last active {short_time(info.updated_at)}")

    with Client(store) as client:
        count = client.prune(idle_for=idle_for, user=user, dry_run=dry_run, progress=name)
    echo(f"{'Would delete' if dry_run else 'Deleted'} {counted(count, 'session')}.")


@click.command()
@click.argument("store")
@click.argument("dest")
def backup(store: str, dest: str) -> None:
    """Write a store, as it is now, to the new SQLite file DEST."""
    if "://" in dest:
        raise click.ClickException("DEST must be the path of a file; `turnkeeper copy` writes to PostgreSQL")
    with Inspector(store) as inspector:
        inspector.backup(dest)
    echo(f"Wrote {one_line(dest)}.")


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
    echo(f"Restored {one_line(without_password(store))} from {one_line(backup)}.")
    if kept:
        echo(f"What it held before is in {one_line(str(kept))}.")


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
    echo(f"Copied {counted(rows, 'row')} to {one_line(without_password(url))}.")


COMMANDS = (health, check, prune, backup, restore, copy)
