"""PgBouncer between the hosts and the server."""

import threading

import psycopg
import pytest

from tests.models.postgres.calls import answered
from tests.support.pooler import Pooler
from tests.support.postgres import new_database, server_url
from tests.support.proxy import at_port
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Host, Inspector, Limits, StoreError, copy_store
from turnkeeper.testing import ScriptedAgent

STATE = [
    "SELECT pg_backend_pid()",
    "SELECT name, setting FROM pg_settings ORDER BY name",
    "SELECT pg_listening_channels()",
    "SELECT name FROM pg_prepared_statements",
    "SELECT name FROM pg_cursors WHERE name <> ''",
    "SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
]


@pytest.fixture
def store(postgres_url, shared_pooler):
    return at_port(postgres_url, shared_pooler.port)


def test_the_application_finds_its_one_connection_as_it_left_it(postgres_url, tmp_path):
    with (
        new_database() as other_url,
        new_database() as copy_url,
        Pooler(server_url(), default_pool_size=1) as pooler,
        psycopg.connect(pooler.url, autocommit=True, prepare_threshold=None) as app,
    ):
        one, other, copy = (at_port(url, pooler.port) for url in (postgres_url, other_url, copy_url))
        app.execute("CREATE TEMPORARY TABLE session (id int)")

        def state():
            return [app.execute(sql).fetchall() for sql in STATE]

        before = state()
        with pytest.raises(StoreError, match="holds no store"):
            Inspector(one)
        with Host(one, ScriptedAgent()) as first, Host(other, ScriptedAgent(), core="process") as second:
            for number in range(8):
                assert answered(first.session("one"), str(number)) == answered(second.session("other"), str(number))
                assert state() == before
        for url, id in ((one, "one"), (other, "other")):
            with Inspector(url) as inspector:
                assert ([session.id for session in inspector.sessions()], inspector.check()) == ([id], [])
                inspector.backup(tmp_path / id)
                assert state() == before
        copy_store(tmp_path / "one", copy)
        with Inspector(copy) as inspector:
            assert len(inspector.transcript("one")) == 16
        assert state() == before


def test_hosts_poll_and_say_so(local_puppet, open_host, watch):
    hosts = [open_host(local_puppet.agent, limits=Limits(lease=3600)) for _ in range(2)]
    for host in hosts:
        (problem,) = host.status().problems
        assert "polls" in problem
    here, there = (host.session("chat") for host in hosts)
    watcher = watch(there)
    a, turn = local_puppet.held(here)
    steered = turn.begin("steered")
    there.submit("S", when_busy="steer")
    steered.result(PATIENCE)
    assert turn.texts() == ["S"]
    turn.emit("slowly")
    watcher.until(lambda snapshot: snapshot.reply == "slowly")
    finishing = threading.Thread(target=turn.finish)
    finishing.start()
    assert there.wait(a.id, PATIENCE).reply == "slowly"
    finishing.join()


def test_a_host_that_closes_hands_over(open_host):
    leaving_agent, agent, endless = ScriptedAgent(), ScriptedAgent(), Limits(lease=3600)
    gate = leaving_agent.hold("A")
    leaving = open_host(leaving_agent, limits=endless)
    open_host(agent, limits=endless, auto_resume=True)
    for text in "AB":
        leaving.session("chat").submit(text)
    gate.reached()
    leaving.close(grace=0)
    eventually(lambda: agent.seen == ["B"])


def test_notifications_arrive_in_session_mode(postgres_url):
    with (
        Pooler(postgres_url, mode="session") as pooler,
        Host(pooler.url, ScriptedAgent()) as here,
        Host(pooler.url, ScriptedAgent()) as there,
        there.events(heartbeat=PATIENCE) as events,
    ):
        assert there.status().problems == ()
        here.session("chat").pause()
        assert next(events).data["id"] == "chat"
