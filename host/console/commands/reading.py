"""Commands that show what a store holds. They only read, so they are safe beside a live host."""

import click

from turnkeeper import Inspector, SessionInfo
from turnkeeper.console.commands.common import console, json_option, print_json

PAGE = 1000
EVERYTHING = 10**9


@click.command()
@click.argument("store")
@click.option("--user", metavar="ID", help="Only this user's sessions.")
@click.option("--recent", is_flag=True, help="Newest activity first, and not by id.")
@click.option("--limit", type=click.IntRange(1, EVERYTHING), default=EVERYTHING, metavar="N", help="Only the first N.")
@json_option
def sessions(store: str, user: str | None, recent: bool, limit: int, as_json: bool) -> None:
    """List a store's sessions."""
    found: list[SessionInfo] = []
    with Inspector(store) as inspector:
        while room := min(PAGE, limit - len(found)):
            found += (
                page := inspector.sessions(user, "recent" if recent else "id", found[-1] if found else None, room)
            )
            if not page:
                break
    if as_json:
        print_json([each.to_dict() for each in found])
    else:
        from turnkeeper.console import inspection

        inspection.print_sessions(console(), found, user)


@click.command()
@click.argument("store")
@click.argument("session")
@click.option("--limit", type=click.IntRange(1, EVERYTHING), default=100, show_default=True, help="Entries to show.")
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
        print_json(snapshot.to_dict() | {"entries": [each.to_dict() for each in shown]})
    else:
        inspection.print_session(console(), session, snapshot, shown, more=len(entries) > limit)


@click.command()
@click.argument("store")
@click.argument("session")
@click.option("--superseded", is_flag=True, help="Also what a regeneration, an edit or a retry replaced.")
@click.option("--limit", type=click.IntRange(1, EVERYTHING), default=EVERYTHING, metavar="N", help="Only the newest N.")
@json_option
def transcript(store: str, session: str, superseded: bool, limit: int, as_json: bool) -> None:
    """Print a session's whole transcript."""
    from turnkeeper.console import inspection

    with Inspector(store) as inspector:
        inspector.snapshot(session)  # a mistyped id must not read as an empty session
        entries = inspector.transcript(session, limit=limit, superseded=superseded)
    if as_json:
        print_json([each.to_dict() for each in entries])
    else:
        inspection.print_transcript(console(), entries)


@click.command()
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
        print_json(found.to_dict())
    else:
        inspection.print_trace(console(), found)


@click.command()
@click.argument("store")
@click.argument("session")
def export(store: str, session: str) -> None:
    """Print all that a session stored, as JSON.

    That includes superseded entries and cancelled drafts.
    """
    with Inspector(store) as inspector:
        print_json(inspector.export(session))


COMMANDS = (sessions, show, transcript, trace, export)
