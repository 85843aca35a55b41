"""Upgrades of a version 1 store, by migrations that only these tests have."""

import json
import signal
import subprocess
import sys

import pytest
from peewee import BigIntegerField, BooleanField, DoubleField, TextField
from playhouse.migrate import SchemaMigrator, migrate

from tests.models.store.specimen import load_dump
from tests.models.store.sql import contents, execute, is_postgres, query, shape, version
from tests.support.helpers import reply
from tests.support.waiting import PATIENCE
from turnkeeper import Host, Inspector, Limits, StoreError, StoreLocked
from turnkeeper.models.store.location import locate
from turnkeeper.models.store.migrations import latest_version
from turnkeeper.models.store.migrations.schema import session_reference
from turnkeeper.testing import ScriptedAgent

LATEST = latest_version()


@pytest.fixture
def old(store):
    load_dump(store, 1)
    return store


def upgrade(store):
    """What a host does first, without the recovery that would go on to change rows."""
    location = locate(store)
    location.acquire(0)
    try:
        location.connect().close()
    finally:
        location.release()


def everything(store):
    return version(store), shape(store), contents(store)


def sizes(store):
    return {name: len(rows) for name, rows in contents(store).items()}


def test_each_migration_runs_once_and_in_order(old, migrations):
    migrations.append(lambda schema: schema.execute("CREATE TABLE steps (number integer)"))
    upgrade(old)
    for number in (1, 2):
        migrations.append(lambda schema, number=number: schema.execute("INSERT INTO steps VALUES (?)", [number]))
    for _ in range(2):
        upgrade(old)
    assert (version(old), query(old, "SELECT * FROM steps")) == (LATEST + 3, [(1,), (2,)])


def test_a_new_store_needs_no_migration(store, migrations):
    migrations.append(lambda schema: pytest.fail("migrated"))
    upgrade(store)
    assert version(store) == LATEST + 1


def test_the_helpers_change_the_schema_and_keep_every_row(old, migrations):
    def first(schema):
        schema.add_column("session", "motto", TextField(default="it's 100%s?"))
        schema.add_column("session", "starred", BooleanField(default=True))
        schema.add_column("session", "weight", DoubleField(default=0.5))
        schema.add_column("session", "note", TextField(null=True))
        columns = {"session_id": session_reference(), "tag": TextField()}
        for table in ("tag", "label"):
            schema.create_table(table, columns, key=list(columns))
        schema.execute("INSERT INTO tag SELECT id, '?' || ? FROM session", ["!"])
        schema.create_index("by_motto", "session", ["motto"], where="starred")

    def second(schema):
        schema.drop_index("by_motto")
        schema.rename_column("session", "motto", "slogan")
        schema.execute("INSERT INTO label SELECT * FROM tag")
        schema.drop_table("tag", moved_to="label")

    before = sizes(old)
    migrations += [first, second]
    upgrade(old)
    assert sizes(old) == before
    assert query(old, "SELECT DISTINCT slogan, starred, weight, note FROM session") == [("it's 100%s?", 1, 0.5, None)]
    with Host(old, ScriptedAgent()) as host:
        assert reply(host.session("cut"), "queued") == "echo: queued"
        host.session("done").delete()
    assert query(old, "SELECT tag FROM label") == [("?!",)] * (before["session"] - 1)  # the keys are on again


def test_a_backfill_reaches_every_row_of_many_batches(old, migrations):
    def fill(schema):
        schema.add_column("chunk", "size", BigIntegerField(default=-1))
        schema.backfill("chunk", "size", lambda text: len(json.loads(text)), using=["text"])
        schema.add_column("chunk", "odd", BooleanField(null=True))
        schema.backfill("chunk", "odd", lambda size: bool(size % 2) or None, using=["size"])

    rows = [f"""('{id}', {number}, '"{"x" * number}"')""" for id in ("done", "held") for number in range(100)]
    execute(old, f"INSERT INTO chunk VALUES {', '.join(rows)}")
    migrations.append(fill)
    upgrade(old)
    filled = query(old, "SELECT number, size, odd FROM chunk WHERE session_id <> 'cut' ORDER BY session_id, number")
    assert filled == [(number, number, number % 2 or None) for number in range(100)] * 2


def test_a_column_that_old_rows_could_not_have_is_refused(old, migrations):
    migrations.append(lambda schema: schema.add_column("host", "name", TextField()))
    with pytest.raises(ValueError, match="needs a default"):
        upgrade(old)


def test_peewees_migrator_loses_nothing_when_it_rebuilds_the_sessions(old, migrations):
    def rebuild(schema):
        migrate(SchemaMigrator.from_database(schema.database).add_column("session", "extra", TextField(default="")))

    before = sizes(old)
    migrations.append(rebuild)
    upgrade(old)
    assert (sizes(old), query(old, "SELECT DISTINCT extra FROM session")) == (before, [("",)])


def _commits_midway(schema):
    with schema.database.atomic():
        schema.execute("DELETE FROM entry")


def _commits_outright(schema):
    schema.execute("DELETE FROM entry")
    schema.execute("COMMIT")


def _rebuilds_without_the_key(schema):
    schema.execute("CREATE TABLE copied AS SELECT * FROM draft")
    schema.drop_table("draft")
    schema.execute("ALTER TABLE copied RENAME TO draft")


MISTAKES = {
    "fails": (lambda schema: schema.execute("DROP TABLE missing"), "missing"),
    "deletes": (lambda schema: schema.execute("DELETE FROM draft WHERE id = 'queued'"), "lose 1 of .* 'draft'"),
    "cascades": (lambda schema: schema.execute("DELETE FROM session WHERE id = 'done'"), "would lose"),
    "drops": (lambda schema: schema.drop_table("entry"), "lose .* 'entry'"),
    "moves nothing": (lambda schema: schema.drop_table("entry", moved_to="turn"), "lose .* 'turn'"),
    "strands": (lambda schema: schema.execute("UPDATE session SET id = id || '2'"), "part rows|foreign key"),
    "drops a key": (_rebuilds_without_the_key, "foreign key of 'draft'"),
    "commits midway": (_commits_midway, "not authorized|migration_unfinished"),
    "commits outright": (_commits_outright, "not authorized|migration_unfinished"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_migration_that_goes_wrong_leaves_the_old_version_whole(old, migrations, mistake):
    migration, cause = MISTAKES[mistake]
    before = everything(old)
    migrations += [lambda schema: schema.add_column("turn", "extra", TextField(null=True)), migration]
    with pytest.raises(StoreError, match=cause):
        Host(old, ScriptedAgent())
    assert everything(old) == before
    migrations.pop()
    upgrade(old)


KILLED_MIDWAY = """
import os, sys
from peewee import TextField
from turnkeeper import Host
from turnkeeper.models.store.migrations import MIGRATIONS
from turnkeeper.testing import ScriptedAgent

def swell(schema):
    schema.add_column("entry", "padding", TextField(null=True))
    schema.backfill("entry", "padding", lambda: "x" * 1_500_000, using=[])  # more than SQLite keeps in memory

MIGRATIONS += [swell, lambda schema: os.kill(os.getpid(), 9)]
Host(sys.argv[1], ScriptedAgent())
"""


def test_a_kill_in_mid_migration_leaves_the_old_version_whole(old, migrations):
    before = everything(old)
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, old], timeout=PATIENCE).returncode == -signal.SIGKILL
    assert everything(old) == before
    migrations.append(lambda schema: schema.add_column("entry", "padding", TextField(null=True)))
    with Host(old, ScriptedAgent()) as host:
        assert reply(host.session("cut"), "queued") == "echo: queued"
    with Inspector(old) as inspector:
        assert inspector.check() == []


def test_no_host_migrates_under_an_older_one(store, migrations):
    with Host(store, ScriptedAgent()) as older:
        migrations.append(lambda schema: schema.add_column("turn", "extra", TextField(null=True)))
        with pytest.raises(StoreLocked, match="lease" if is_postgres(store) else "another host"):
            Host(store, ScriptedAgent(), limits=Limits(lock_timeout=0))
        assert version(store) == LATEST
        assert reply(older.session("chat"), older.session("chat").submit("A").id) == "echo: A"
    upgrade(store)
    assert version(store) == LATEST + 1


def test_a_reader_does_not_migrate(old, migrations):
    migrations.append(lambda schema: None)
    with pytest.raises(StoreError, match="older"), Inspector(old) as inspector:
        inspector.sessions()
    assert version(old) == 1
