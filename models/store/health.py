"""What a store shows of trouble, for a monitor that runs beside its hosts."""

from typing import Any

from peewee import SQL

from turnkeeper.models.rows import SessionRow, TurnRow
from turnkeeper.models.store import statements
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.fetching import fetch, one, rows
from turnkeeper.models.store.tables import Host, Session

LATE_AFTER = 10.0
"""How long a living host gets to post a result, or to act on a deadline."""


def problems(connection: Connection, now: float, file_has_a_host: bool) -> list[str]:
    living = {id for (id,) in fetch(connection, _living_hosts, (now,))}
    served = bool(living) or file_has_a_host
    found = []
    for session in rows(connection, SessionRow, _suspects, now - LATE_AFTER):
        name = f"session {session.id!r}"
        if session.hold == "failing":
            later = "it is tried again by itself" if session.hold_until else "resume it"
            found.append(f"{name} has failed, and is held as 'failing' ({session.hold_cause}); {later}")
        elif stuck := _why_stuck(session, served):
            found.append(f"{name} is stuck: {stuck}")
        if (owed := session.turns_ended - session.turns_reported) > 0:
            oldest = one(connection, TurnRow, statements.turn, session.id, session.turn_id(session.turns_reported + 1))
            if not served or oldest is None or (oldest.ended_at or 0) < now - LATE_AFTER:
                found.append(f"{name} has undelivered results: on_result has not returned for {owed} of its turns")
        if session.wake_at is not None and session.wake_at < now - LATE_AFTER and session.scheduled:
            found.append(
                f"{name} has an undelivered scheduled message, which was due {now - session.wake_at:.0f} s ago"
            )
    return found


def _why_stuck(session: SessionRow, served: bool) -> str | None:
    if not (session.running or session.queue_length or session.turns_opened > session.turns_ended):
        return None
    hold = None if session.running else session.shown_hold()
    if hold and hold.reason in ("paused", "stopped", "waiting", "plan"):
        return None  # as a person wished
    if not served:
        return "it has work, and no host is running"
    if hold and hold.reason == "restart":
        return "its work is held since a restart; resume it, or set auto_resume"
    return "no host can run its agent; see the host's status" if hold and hold.reason == "unavailable" else None


def _living_hosts(value: SQL) -> Any:
    return Host.select(Host.id).where(Host.expires_at > value)


def _suspects(value: SQL) -> Any:
    suspect = SQL(""""owner" IS NOT NULL OR "hold" = 'failing'""") | (Session.wake_at < value)
    return Session.select().where(suspect).order_by(Session.id)
