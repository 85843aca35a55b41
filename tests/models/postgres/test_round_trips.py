"""What the core sends to the server at a time."""

from turnkeeper.models.store.postgres import connection
from turnkeeper.testing import ScriptedAgent


def test_a_commit_locks_in_one_round_trip_and_writes_in_the_next(monkeypatch, open_host):
    chat = open_host(ScriptedAgent()).session("chat")
    chat.pause()
    piped, trips = connection.piped, []

    def noted(driver, statements):
        trips.append([sql for sql, _ in statements])
        return piped(driver, statements)

    monkeypatch.setattr(connection, "piped", noted)
    chat.submit("a secret prompt")
    (at,) = [at for at, trip in enumerate(trips) if any(sql.startswith("INSERT") for sql in trip)]
    first, second = trips[at - 1 : at + 1]
    assert first[0].startswith("BEGIN") and first[-1].endswith("FOR UPDATE")
    assert [sql.split('"')[1] for sql in second if sql.startswith("INSERT")] == ["session", "draft", "message"]
    assert second[-1] == "COMMIT"
    assert "secret" not in str(trips)  # the server logs statements
