"""Opening a PostgreSQL store, and moving one there."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models.postgres.calls import answered
from tests.support.postgres import run_sql
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Attachment, Draft, Host, Inspector, Limits, StoreError, StoreLocked, copy_store
from turnkeeper.models.store import migrations
from turnkeeper.testing import ScriptedAgent


def test_hosts_that_start_together_migrate_once_into_their_own_schema(store, open_host):
    before = run_sql(store, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: open_host(ScriptedAgent()), range(6)))
    assert run_sql(store, "SELECT value FROM {schema}.meta WHERE name = 'version'") == [(migrations.latest_version(),)]
    assert run_sql(store, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == before


def test_a_foreign_schema_is_refused_and_left_alone(store):
    run_sql(store, "CREATE SCHEMA {schema}", "CREATE TABLE {schema}.orders (id int)")
    with pytest.raises(StoreError, match="not a Turnkeeper store"):
        Host(store, ScriptedAgent())
    assert run_sql(store, "SELECT tablename FROM pg_tables WHERE schemaname = '{schema}'") == [("orders",)]


def test_a_newer_schema_is_refused(store):
    Host(store, ScriptedAgent()).close()
    run_sql(store, "UPDATE {schema}.meta SET value = 99 WHERE name = 'version'")
    with pytest.raises(StoreError, match="newer schema version 99"):
        Host(store, ScriptedAgent())


def test_inspecting_an_unused_database_creates_nothing(store):
    with pytest.raises(StoreError, match="holds no store"):
        Inspector(store)
    assert run_sql(store, "SELECT 1 FROM pg_namespace WHERE nspname = '{schema}'") == []


def test_a_sqlite_store_moves_over_whole(tmp_path, store, open_host):
    path, agent = tmp_path / "agent.db", ScriptedAgent()
    gate = agent.hold("held")
    draft = Draft("nul \0 and \u2028", [Attachment("data:,x", "x.txt", "text/plain")], {"n": [1, None]})
    with Host(path, agent) as host:
        chat = host.session("chat")
        for number in range(70):
            chat.wait(chat.submit(f"m{number}", id=f"m{number}").id, PATIENCE)
        chat.submit("held")
        gate.reached()
        queued = chat.submit(draft)
        with pytest.raises(StoreLocked):
            copy_store(path, store)
        host.close(grace=0)

    steps = []
    rows = copy_store(path, store, lambda done, total: steps.append((done, total)))
    assert steps[-1] == (rows, rows)
    with Inspector(path) as old, Inspector(store) as new:
        assert new.snapshot("chat") == old.snapshot("chat")
        assert new.transcript("chat", limit=1000) == old.transcript("chat", limit=1000)
        assert new.trace("chat", "m3") == old.trace("chat", "m3")
        new.backup(tmp_path / "back.db")
        with Inspector(tmp_path / "back.db") as back:
            assert (back.snapshot("chat"), back.check()) == (old.snapshot("chat"), [])
    with pytest.raises(StoreError, match="already holds sessions"):
        copy_store(path, store)

    chat = open_host(ScriptedAgent()).session("chat")
    assert chat.snapshot().hold.reason == "restart"
    assert chat.submit("m3", id="m3").state == "executed"
    assert chat.wait(queued.id, PATIENCE).messages[0].draft == draft


def test_an_upgrade_waits_for_an_older_host_which_works_meanwhile(store, monkeypatch):
    tries, keep_hosts_out = [], migrations.keep_hosts_out
    with Host(store, ScriptedAgent()) as older, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, lambda schema: None])
        monkeypatch.setattr(migrations, "keep_hosts_out", lambda *args: (tries.append(1), keep_hosts_out(*args)))
        with pytest.raises(StoreLocked, match="holds a lease"):
            Host(store, ScriptedAgent(), limits=Limits(lock_timeout=0))
        newer = pool.submit(Host, store, ScriptedAgent(), limits=Limits(lock_timeout=PATIENCE))
        eventually(lambda: len(tries) > 2)
        assert answered(older.session("chat"), "A") == "echo: A"
        older.close()
        with newer.result(PATIENCE) as host:
            assert len(host.session("chat").transcript()) == 2
