"""The checker finds each fault that is planted in a sound store."""

import pytest

from tests.models.store.sql import execute, query
from turnkeeper import Inspector
from turnkeeper.models.store.invariants import INVARIANTS

PLANTED = {
    "a message has no draft": "DELETE FROM draft WHERE id = 'queued'",
    "a draft has no message": "DELETE FROM message WHERE id = 'cancelled'",
    "proofs do not match": "UPDATE message SET state = 'accepted' WHERE id = 'rich'",
    "handed-off message has no open turn": "UPDATE message SET turn_id = 'gone' WHERE id = 'steering'",
    "executed message has no turn": "UPDATE message SET turn_id = 'gone' WHERE id = 'rich'",
    "is not in the transcript": "DELETE FROM entry WHERE id = 'rich'",
    "has a message twice": "UPDATE entry SET id = 'retried', role = 'user' WHERE role = 'summary'",
    "has a gap": "DELETE FROM entry WHERE role = 'summary'",
    "tool call with no result": "UPDATE entry SET role = 'tool_call' WHERE role = 'tool_result'",
    "status does not match its end": "UPDATE turn SET status = 'running' WHERE session_id = 'owed'",
    "several open turns": "UPDATE turn SET status = 'pending', ended_at = NULL WHERE session_id = 'done'",
    "summary is out of date": "UPDATE session SET queue_length = 7 WHERE id = 'held'",
    "no host would recover": "UPDATE session SET owner = NULL WHERE id = 'owed'",
    "no running turn and no hold": "UPDATE session SET paused = 0 WHERE id = 'held'",
    "would never be woken": "UPDATE message SET due_at = 1 WHERE id = 'queued'",
    "outlived its turn": "UPDATE chunk SET session_id = 'done'",
    "share a position": "UPDATE message SET position = 1 WHERE session_id = 'held'",
    "cannot be read": "UPDATE draft SET draft = '{' WHERE id = 'rich'",
    "has no session": "DELETE FROM session WHERE id = 'plan'",
}


def faults(path):
    with Inspector(path) as inspector:
        return inspector.check()


def test_a_sound_store_has_no_fault(specimen):
    assert faults(specimen) == []


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_found(specimen, fault):
    execute(specimen, PLANTED[fault])
    assert [line for line in faults(specimen) if fault in line]


def test_every_invariant_has_a_planted_fault():
    assert [rule for rule in INVARIANTS if not any(fault in rule for fault in PLANTED)] == []


def test_a_damaged_index_is_found(specimen):
    execute(specimen, "PRAGMA journal_mode = DELETE")
    ((page,),) = query(specimen, "SELECT rootpage FROM sqlite_master WHERE name = 'sqlite_autoindex_message_1'")
    ((size,),) = query(specimen, "PRAGMA page_size")
    content = bytearray(specimen.read_bytes())
    at = content.index(b"promoted", (page - 1) * size, page * size)
    content[at] = ord("P")
    specimen.write_bytes(content)
    assert "damaged" in faults(specimen)[0]
