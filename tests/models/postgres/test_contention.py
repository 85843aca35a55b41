"""Work that another host overtakes, or that takes the host a long time."""

import time

from tests.support.waiting import PATIENCE
from turnkeeper.models.store import batch, writes
from turnkeeper.models.store.postgres import connection as postgres
from turnkeeper.testing import ScriptedAgent


def test_a_session_that_another_host_creates_during_a_lone_commit_takes_both_messages(monkeypatch, open_host):
    agent = ScriptedAgent()
    here, there = (open_host(agent).session("chat") for _ in range(2))
    write, attempts = writes.write_rows, []

    def overtaken(connection, changes):
        if any(getattr(row, "id", None) == "B" for change in changes for row in change.rows):
            attempts.append(changes)
            if len(attempts) == 1:
                there.submit("A")
        write(connection, changes)

    monkeypatch.setattr(writes, "write_rows", overtaken)
    here.wait(here.submit("B", id="B").id, PATIENCE)
    assert agent.seen == ["A", "B"]


def test_a_read_that_is_slow_to_decode_is_answered(monkeypatch, open_host):
    monkeypatch.setattr(postgres, "STALLED_WRITE", 0.5)
    chat = open_host(ScriptedAgent()).session("chat")
    chat.wait(chat.submit("A").id, PATIENCE)
    read = batch.read

    def slowly(connection, query):
        answer = read(connection, query)
        if getattr(query, "limit", None) == 10**7:
            time.sleep(1)
        return answer

    monkeypatch.setattr(batch, "read", slowly)
    assert len(chat.transcript(limit=10**7)) == 2
