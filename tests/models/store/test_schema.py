"""The schema, and stores that earlier versions wrote."""

import pytest
from msgspec.structs import fields

from tests.models.store.specimen import GUEST, RICH_DRAFT, load_dump
from tests.models.store.sql import query, shape, version
from tests.support.helpers import PATIENCE, Results, hold, queued, reply, texts
from tests.support.waiting import eventually
from turnkeeper import Host, Inspector
from turnkeeper.models.store.migrations import latest_version
from turnkeeper.models.store.tables import TABLE_OF
from turnkeeper.testing import ScriptedAgent

LATEST = latest_version()


@pytest.fixture(params=range(1, LATEST + 1), ids="version {}".format)
def old_store(request, store):
    load_dump(store, request.param)
    return store


def open_and_close(path):
    Host(path, ScriptedAgent()).close()


@pytest.mark.parametrize("row_type", TABLE_OF)
def test_a_row_class_has_its_tables_columns_and_the_specimen_has_such_a_row(specimen, row_type):
    name = TABLE_OF[row_type]._meta.table_name
    columns = [column[1] for column in query(specimen, f'PRAGMA table_info("{name}")')]
    assert [*columns, "damage"] == [field.name for field in fields(row_type)]
    assert query(specimen, f'SELECT 1 FROM "{name}"')


def test_an_old_store_is_brought_to_the_schema_of_a_new_one(old_store, other_store):
    """If this fails, the schema has changed without a migration."""
    for store in (old_store, other_store):
        open_and_close(store)
    assert shape(old_store) == shape(other_store)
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
