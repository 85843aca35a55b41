"""Reads the store without touching a host: any call to a stuck session would wake it, and hide the fault."""

from dataclasses import dataclass

from tests.chaos.clients import SESSIONS
from tests.support.waiting import eventually
from turnkeeper import Inspector
from turnkeeper.models.rows import MessageRow, RequestRow, SessionRow, TurnRow
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.transfer import all_rows

WAITS_FOR_A_PERSON = ("paused", "stopped", "failing", "restart", "plan")


def rows(inspector, row_type):
    """A whole table. The inspector has no public call that lists turns or messages."""
    with inspector._reading():
        return list(map(codec_for(row_type).row, inspector._connection.stream(all_rows, row_type)))


def wait_for_rest(store):
    """Wait until no session can go on by itself, and return those that still have work."""

    def at_rest(row):
        hold = row.shown_hold()
        waits = hold and hold.reason in WAITS_FOR_A_PERSON and not row.running
        has_work = row.queue_length or row.turns_opened > row.turns_ended or row.blocked
        return row.turns_reported == row.turns_ended and (waits or not has_work)

    with Inspector(store) as inspector:
        try:
            eventually(lambda: all(map(at_rest, rows(inspector, SessionRow))))
        except AssertionError:
            raise AssertionError([row for row in rows(inspector, SessionRow) if not at_rest(row)]) from None
        return [row.id for row in rows(inspector, SessionRow) if row.owner is not None]


def drain(store, release):
    """Lift holds and answer plans until no work is left. The agent may well fail or propose again."""
    for _ in range(100):
        unfinished = wait_for_rest(store)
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

    @classmethod
    def read(cls, store):
        with Inspector(store) as inspector:
            tables = [{row.id: row for row in rows(inspector, kind)} for kind in (MessageRow, TurnRow, RequestRow)]
            transcripts = {session: inspector.transcript(session, limit=10**9) for session in SESSIONS}
            return cls(*tables, transcripts, inspector.check())
