"""What must be true of every store, whenever its host stopped."""

import peewee

from turnkeeper.models.rows import SessionRow
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.fetching import any_text, describe_damage
from turnkeeper.models.store.tables import TABLE_OF
from turnkeeper.models.store.transfer import all_rows

_EXAMPLES = 10
_OPEN_TURN = "turn t WHERE t.session_id = s.id AND t.ended_at IS NULL"
_ITS_TURN = "turn t WHERE t.session_id = m.session_id AND t.id = m.turn_id"
_COULD_HAVE_MISSED_IT = "turn t WHERE t.session_id = e.session_id AND t.id = e.turn_id AND t.kind <> 'compact'"
# Half of a session may be there while it is filled or erased.
_WHOLE = "WHERE s NOT IN (SELECT id FROM session WHERE erasing OR filling IS NOT NULL)"
_QUEUED = "message m WHERE m.session_id = s.id AND m.state = 'accepted' AND m.due_at IS NULL"

# Each query finds the rows that break its rule, as (session, id).
INVARIANTS = {
    "a message has no draft": """
        SELECT session_id, id FROM message m
        WHERE NOT EXISTS (SELECT 1 FROM draft d WHERE d.session_id = m.session_id AND d.id = m.id)""",
    "a draft has no message": """
        SELECT session_id, id FROM draft d
        WHERE NOT EXISTS (SELECT 1 FROM message m WHERE d.session_id = m.session_id AND d.id = m.id)""",
    "a message's proofs do not match its state": """
        SELECT session_id, id FROM message WHERE NOT (
            state = 'accepted' AND turn_id IS NULL AND finished_at IS NULL AND place IS NULL
            OR state = 'handed_off' AND handed_off_at IS NOT NULL AND finished_at IS NULL AND place IS NULL
            OR state = 'executed' AND handed_off_at IS NOT NULL AND finished_at IS NOT NULL
                AND place IS NOT NULL
            OR state = 'cancelled' AND reason IS NOT NULL AND finished_at IS NOT NULL AND place IS NULL)""",
    "a handed-off message has no open turn": f"""
        SELECT session_id, id FROM message m
        WHERE state = 'handed_off' AND NOT EXISTS (SELECT 1 FROM {_ITS_TURN} AND t.ended_at IS NULL)""",
    "an executed message has no turn": f"""
        SELECT session_id, id FROM message m WHERE state = 'executed' AND NOT EXISTS (SELECT 1 FROM {_ITS_TURN})""",
    "an executed message is not in the transcript": """
        SELECT session_id, id FROM message m WHERE state = 'executed' AND NOT EXISTS (
            SELECT 1 FROM entry e WHERE e.session_id = m.session_id AND e.place = m.place AND e.id = m.id)""",
    "the transcript has a message twice, or one that was never taken": f"""
        SELECT session_id, id FROM entry e WHERE role = 'user' AND NOT EXISTS (
            SELECT 1 FROM message m WHERE e.session_id = m.session_id AND e.id = m.id AND (
                e.place = m.place OR e.place < m.place AND EXISTS (SELECT 1 FROM {_COULD_HAVE_MISSED_IT})))""",
    "the transcript has a gap": """
        SELECT id, id FROM session s WHERE entry_count <> (SELECT count(*) FROM entry e WHERE e.session_id = s.id)
        OR entry_count <> (SELECT coalesce(max(place), 0) FROM entry e WHERE e.session_id = s.id)""",
    "an ended turn has a tool call with no result": """
        SELECT e.session_id, e.turn_id FROM entry e JOIN turn t ON t.session_id = e.session_id AND t.id = e.turn_id
        WHERE t.status <> 'running' AND (t.status <> 'pending' OR t.waiting_calls = '[]')
        AND e.role IN ('tool_call', 'tool_result')
        GROUP BY e.session_id, e.turn_id, e.call_id
        HAVING sum(CASE e.role WHEN 'tool_call' THEN 1 ELSE -1 END) > 0""",
    "a turn's status does not match its end": """
        SELECT session_id, id FROM turn WHERE (status IN ('pending', 'running')) <> (ended_at IS NULL)""",
    "a session has several open turns, or has miscounted its turns": f"""
        SELECT id, id FROM session s WHERE turns_opened - turns_ended NOT IN (0, 1)
        OR turns_opened - turns_ended <> (SELECT count(*) FROM {_OPEN_TURN})
        OR turns_opened <> (SELECT count(*) FROM turn t WHERE t.session_id = s.id)
        OR turns_reported > turns_ended""",
    "a session's summary is out of date": f"""
        SELECT id, id FROM session s WHERE queue_length <> (SELECT count(*) FROM {_QUEUED})
        OR running <> EXISTS (SELECT 1 FROM {_OPEN_TURN} AND t.status = 'running')""",
    "a session has work that no host would recover": """
        SELECT id, id FROM session s WHERE owner IS NULL AND (
            queue_length > 0 OR turns_opened > turns_reported
            OR EXISTS (SELECT 1 FROM request r WHERE r.session_id = s.id AND r.live))""",
    "a session has work, but no running turn and no hold": """
        SELECT id, id FROM session WHERE (queue_length > 0 OR turns_opened > turns_ended)
        AND NOT (running OR paused OR restart_held OR hold IS NOT NULL OR blocked IS NOT NULL)""",
    "a scheduled message would never be woken": """
        SELECT s.id, m.id FROM message m JOIN session s ON s.id = m.session_id
        WHERE m.state = 'accepted' AND m.due_at IS NOT NULL AND (s.wake_at IS NULL OR s.wake_at > m.due_at)""",
    "streamed text has outlived its turn": """
        SELECT DISTINCT s.id, s.id FROM chunk c JOIN session s ON s.id = c.session_id WHERE NOT s.running""",
    "two queued messages share a position": """
        SELECT session_id, min(id) FROM message WHERE finished_at IS NULL
        GROUP BY session_id, position HAVING count(*) > 1""",
}


def check(connection: Connection) -> list[str]:
    """A line for each unreadable row, and for each other fault, at most ten of a kind. Reads the whole store."""
    if isinstance(connection.database, peewee.SqliteDatabase):
        damage = [line for (line,) in connection.execute(f"PRAGMA integrity_check({_EXAMPLES})") if line != "ok"]
        if damage:
            return [f"the file is damaged: {' '.join(line.split())}" for line in damage]
    with any_text(connection):
        faults = [
            f"{rule}: session {session!r}" + (f", {id!r}" if id != session else "")
            for rule, sql in INVARIANTS.items()
            for session, id in connection.execute(
                f"WITH found (s, id) AS ({sql}) SELECT * FROM found {_WHOLE} LIMIT {_EXAMPLES}"
            ).fetchall()
        ]
        return faults + [fault for row_type in TABLE_OF for fault in _unreadable(connection, row_type)]


def _unreadable(connection: Connection, row_type: type) -> list[str]:
    codec = codec_for(row_type)
    name = codec.table._meta.table_name
    faults = [describe_damage(row) for row in map(codec.row, connection.stream(all_rows, row_type)) if row.damage]
    if row_type is not SessionRow:
        strays = f'SELECT DISTINCT session_id FROM "{name}" WHERE session_id NOT IN (SELECT id FROM session)'
        faults += [f"a row of {name!r} has no session: {id!r}" for (id,) in connection.execute(strays)][:_EXAMPLES]
    return faults
