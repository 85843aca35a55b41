"""Somebody else, such as a person in psql, holds locks in the store."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.models.postgres.calls import answered
from tests.support.postgres import server_url
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits
from turnkeeper.testing import ScriptedAgent

PATIENT = Limits(call_timeout=100)


@pytest.fixture
def outsider(store, open_host):
    """A connection whose transaction stays open until it is rolled back."""
    with psycopg.connect(server_url(), options=f"-c search_path={store.rpartition('schema=')[2]}") as connection:
        yield connection


@pytest.mark.parametrize("core", ["thread", "process"])
@pytest.mark.parametrize(("table", "column"), [("session", "id"), ("message", "session_id"), ("turn", "session_id")])
def test_locked_rows_stall_only_their_sessions(open_host, outsider, table, column, core):
    agent = ScriptedAgent()
    host = open_host(agent, limits=PATIENT, core=core)
    locked, gates = [host.session(f"locked-{number}") for number in range(12)], []
    for chat in locked:
        gates.append(agent.hold(chat.id))
        chat.submit(chat.id, id="held")
        gates[-1].reached()
        chat.submit("queued", id="queued")
    outsider.execute(f"SELECT FROM {table} WHERE {column} LIKE 'locked-%' FOR UPDATE")
    for gate in gates:
        gate.open()
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda number: answered(host.session(f"free-{number % 4}"), str(number)), range(20))
        assert list(replies) == [f"echo: {number}" for number in range(20)]
    assert "queued" not in agent.seen
    outsider.rollback()
    assert [chat.wait("queued", PATIENCE).reply for chat in locked] == ["echo: queued"] * len(locked)
    assert agent.seen.count("queued") == len(locked)


def test_a_delete_waits_alone_for_a_locked_entry(open_host, outsider):
    host = open_host(ScriptedAgent(), limits=PATIENT)
    answered(host.session("locked"), "A")
    outsider.execute("SELECT FROM entry FOR SHARE")
    with ThreadPoolExecutor(1) as pool:
        deleted = pool.submit(host.session("locked").delete)
        for text in "BCDEF":
            assert answered(host.session("free"), text) == f"echo: {text}"
        assert not deleted.done()
        outsider.rollback()
        deleted.result(PATIENCE)
    assert [session.id for session in host.sessions()] == ["free"]


def test_a_dead_hosts_locked_row_delays_no_renewal(open_host, outsider):
    open_host(ScriptedAgent()).close()
    outsider.execute("INSERT INTO host VALUES ('dead', 0)")
    outsider.commit()
    outsider.execute("SELECT FROM host FOR UPDATE")
    assert answered(open_host(ScriptedAgent(), limits=Limits(lease=2)).session("chat"), "A") == "echo: A"


def test_a_locked_table_shows_in_status(open_host, outsider):
    host = open_host(ScriptedAgent(), limits=PATIENT)
    outsider.execute("LOCK TABLE session")
    eventually(lambda: any("lock" in problem for problem in host.status().problems))
    outsider.rollback()
    assert answered(host.session("chat"), "A") == "echo: A"
