"""The schema, its migrations, and stores that earlier versions wrote."""

import pytest
from msgspec.structs import fields

from tests.behaviour.helpers import PATIENCE, Results, hold, queued, reply, texts
from tests.store.specimen import DUMPS, GUEST, RICH_DRAFT, dump
from tests.store.sql import execute, query
from tests.support.waiting import eventually
from turnkeeper import Host, Inspector, StoreError
from turnkeeper.models.store.migrations import MIGRATIONS
from turnkeeper.models.store.tables import TABLE_OF
from turnkeeper.testing import ScriptedAgent

LATEST = len(MIGRATIONS) + 1


@pytest.fixture(params=range(1, LATEST + 1), ids="version {}".format)
def old_store(request, path):
    execute(path, (DUMPS / f"version-{request.param}.sql").read_text(encoding="utf-8"))
    return path


@pytest.fixture
def migrations():
    """The list of migrations, for a test to add to."""
    yield MIGRATIONS
    del MIGRATIONS[LATEST - 1 :]


def version(path):
    return query(path, "SELECT value FROM meta WHERE name = 'version'")[0][0]


def shape(path):
    """The columns of each table and index."""
    return {
        name: sorted(column[1:4] if kind == "table" else column[2:] for column in columns)
        for kind, name in query(path, "SELECT type, name FROM sqlite_master")
        for columns in [query(path, f'PRAGMA {kind}_info("{name}")')]
    }


def open_and_close(path):
    Host(path, ScriptedAgent()).close()


@pytest.mark.parametrize("row_type", TABLE_OF)
def test_a_row_class_has_its_tables_columns_and_the_specimen_has_such_a_row(specimen, row_type):
    name = TABLE_OF[row_type]._meta.table_name
    columns = [column[1] for column in query(specimen, f'PRAGMA table_info("{name}")')]
    assert columns == [field.name for field in fields(row_type)]
    assert query(specimen, f'SELECT 1 FROM "{name}"')


def test_an_old_store_is_brought_to_the_schema_of_a_new_one(old_store, tmp_path):
    """If this fails, the schema has changed without a migration."""
    for path in (old_store, tmp_path / "new.db"):
        open_and_close(path)
    assert shape(old_store) == shape(tmp_path / "new.db")
    assert version(old_store) == LATEST


def test_an_old_store_opens_whole(old_store):
    agent, results = ScriptedAgent(), Results()
    with Host(old_store, agent, on_result=results) as host:
        cut, done, held, backoff, plan = map(host.session, ("cut", "done", "held", "backoff", "plan"))

        assert (cut.wait("running").turn.status, reply(cut, "queued")) == ("interrupted", "echo: queued")
        assert texts(cut.transcript())[4:7] == ["half a repl", "steering", "echo: steering"]
        assert cut.transcript()[2].data == {"path": "build"}

        assert (reply(done, "retried"), done.submit(RICH_DRAFT, id="rich").draft) == ("echo: retried", RICH_DRAFT)
        assert "summary" in [entry.role for entry in done.transcript()]

        assert (hold(held), queued(held)) == ("paused", ["promoted", "edited twice"])
        assert (held.message("edited").principal, held.message("cancelled").reason) == (GUEST, "retracted")
        held.resume()
        assert held.wait("edited", PATIENCE).messages[0].permission == "accept_edits"

        backoff.resume()
        assert reply(backoff, "limited") == "echo: limited"

        plan.answer(plan.snapshot().requests[0].id, True)
        eventually(lambda: {"echo: 1. do it", "echo: unreported"} <= {result.reply for result in results})
    assert sorted(agent.seen) == ["edited twice", "promoted", "queued", "steering"]
    with Inspector(old_store) as inspector:
        assert inspector.check() == []


def test_each_migration_runs_once_and_in_order(specimen, migrations):
    migrations.append(lambda connection: connection.execute("CREATE TABLE steps (number)"))
    open_and_close(specimen)
    for number in (1, 2):
        migrations.append(lambda connection, number=number: connection.execute(f"INSERT INTO steps VALUES ({number})"))
    for _ in range(2):
        open_and_close(specimen)
    assert (version(specimen), query(specimen, "SELECT * FROM steps")) == (LATEST + 3, [(1,), (2,)])


def test_a_new_store_needs_no_migration(path, migrations):
    migrations.append(lambda connection: pytest.fail("migrated"))
    open_and_close(path)
    assert version(path) == LATEST + 1


def test_a_failed_migration_leaves_the_old_version_whole(specimen, migrations):
    before = dump(specimen)
    migrations.append(lambda connection: connection.execute("ALTER TABLE turn ADD COLUMN extra"))
    migrations.append(lambda connection: connection.execute("DELETE FROM draft"))
    migrations.append(lambda connection: connection.execute("DROP TABLE missing"))
    with pytest.raises(StoreError, match="missing"):
        open_and_close(specimen)
    assert dump(specimen) == before
    del migrations[LATEST - 1 :]
    open_and_close(specimen)


def test_a_reader_does_not_migrate(specimen, migrations):
    migrations.append(lambda connection: None)
    with pytest.raises(StoreError, match="older"):
        Inspector(specimen)
    assert version(specimen) == LATEST
