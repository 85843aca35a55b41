"""Reads the store without touching a host: any call to a stuck session would wake it, and hide the fault."""

from contextlib import closing
from dataclasses import dataclass

from tests.chaos.clients import DOOMED, SESSIONS
from tests.support.waiting import eventually
from turnkeeper import Inspector
from turnkeeper.models.rows import MessageRow, RequestRow, SessionRow, TurnRow
from turnkeeper.models.store import location
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.transfer import all_rows

WAITS_FOR_A_PERSON = ("paused", "stopped", "failing", "restart", "plan")


def rows(connection, row_type):
    """A whole table. The inspector has no public call that lists turns or messages."""
    with connection.transaction(write=False):
        return list(map(codec_for(row_type).row, connection.stream(all_rows, row_type)))


def reading(store):
    return closing(location.locate(store).connect_read_only())


def wait_for_rest(store, until=eventually):
    """Wait until no session can go on by itself, and return those that still have work."""

    def at_rest(row):
        hold = row.shown_hold()
        waits = hold and hold.reason in WAITS_FOR_A_PERSON and not row.running
        has_work = row.queue_length or row.turns_opened > row.turns_ended or row.blocked
        midway = row.scheduled or row.filling or row.erasing
        return row.turns_reported == row.turns_ended and not midway and (waits or not has_work)

    with reading(store) as connection:
        try:
            until(lambda: all(map(at_rest, rows(connection, SessionRow))))
        except AssertionError:
            raise AssertionError([row for row in rows(connection, SessionRow) if not at_rest(row)]) from None
        return [row.id for row in rows(connection, SessionRow) if row.owner is not None]


def drain(store, release, until=eventually):
    """Lift holds and answer plans until no work is left. The agent may well fail or propose again."""
    for _ in range(100):
        unfinished = wait_for_rest(store, until)
        if not unfinished:
            return
        for session in unfinished:
            release(session)
    raise AssertionError(f"{unfinished} never finished")


@dataclass
class Stored:
    """All that a store holds. Every id in a storm is unique across sessions."""

    messages: dict
    turns: dict
    requests: dict
    transcripts: dict
    faults: list
    copies: dict
    """The transcripts of the forks and imports that are left."""
    survivors: set
    """The messages of the session that gets deleted, which is otherwise left out."""

    @classmethod
    def read(cls, store):
        with reading(store) as connection, Inspector(store) as inspector:
            tables = [rows(connection, kind) for kind in (MessageRow, TurnRow, RequestRow)]
            lasting = [{row.id: row for row in table if row.session_id in SESSIONS} for table in tables]
            survivors = {row.id for row in tables[0] if row.session_id == DOOMED}
            transcripts = {session: inspector.transcript(session, limit=10**9, superseded=True) for session in SESSIONS}
            others = {row.id for row in rows(connection, SessionRow)} - {*SESSIONS, DOOMED}
            copies = {session: inspector.transcript(session, limit=10**9) for session in others}
            return cls(*lasting, transcripts, inspector.check(), copies, survivors)
