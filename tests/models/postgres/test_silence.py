"""A proxy goes silent, or is only slow."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models.postgres.calls import answered
from tests.support.postgres import run_sql
from tests.support.proxy import Proxy
from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Host, Inspector, Limits, StoreError
from turnkeeper.testing import ScriptedAgent

MIB = 1024 * 1024
PATIENT = Limits(lease=60, call_timeout=60)


@pytest.fixture
def proxy(postgres_url):
    with Proxy(postgres_url) as proxy:
        yield proxy


@pytest.fixture
def store(proxy):
    return proxy.url


@pytest.mark.parametrize(
    ("marker", "delivered"),
    [
        (b"BEGIN ISOLATION LEVEL REPEATABLE", True),
        (b'INSERT INTO "draft"', True),
        (b"\0COMMIT\0", False),
        (b"\0COMMIT\0", True),
    ],
    ids=["read", "write", "commit", "answer"],
)
def test_a_message_lands_once_wherever_the_core_is_cut_off(proxy, open_host, marker, delivered):
    agent = ScriptedAgent()
    host = open_host(agent, limits=PATIENT)
    chat = host.session("chat")
    answered(chat, "A")
    sprung = proxy.silence_at(marker, delivered=delivered)
    assert answered(chat, "B") == "echo: B"
    assert len(chat.transcript()) == 4
    assert (sprung.is_set(), agent.seen, host.status().children["core"].restarts) == (True, ["A", "B"], 0)


def test_half_of_a_statement_does_not_keep_its_session_locked(proxy, open_host):
    chat = open_host(ScriptedAgent(), limits=PATIENT).session("chat")
    chat.pause()
    sprung = proxy.silence_at(b"middle")
    text = "x" * 100_000 + "middle" * 10
    chat.submit(text)
    assert sprung.is_set() and [message.text for message in chat.snapshot().queue] == [text]


@pytest.mark.parametrize("delivered", [False, True])
def test_a_silent_renewal_ends_no_turn(proxy, open_host, local_puppet, postgres_url, delivered):
    chat = open_host(local_puppet.agent).session("chat")
    a, turn = local_puppet.held(chat)
    assert proxy.silence_at(b"UPDATE host", delivered=delivered).wait(PATIENCE)
    ((end,),) = run_sql(postgres_url, "SELECT expires_at FROM {schema}.host")
    eventually(lambda: run_sql(postgres_url, "SELECT expires_at FROM {schema}.host")[0][0] > end + 3)
    turn.finish("whole")
    assert chat.wait(a.id, PATIENCE).reply == "whole"


@pytest.mark.parametrize("core", ["thread", "process"])
def test_status_says_why_while_new_connections_are_silent_too(proxy, open_host, core):
    host = open_host(ScriptedAgent(), core=core, auto_resume=True)
    answered(host.session("chat"), "A")
    proxy.dark = True
    proxy.silence()
    eventually(lambda: any("lease" in problem for problem in host.status().problems))
    proxy.dark = False
    assert answered(host.session("chat"), "B") == "echo: B"
    eventually(lambda: not host.status().problems)


def test_a_host_that_closes_in_silence_still_gives_up_its_lease(proxy, open_host, postgres_url):
    host = open_host(ScriptedAgent(), limits=PATIENT)
    sprung = proxy.silence_at(b"DELETE FROM host WHERE id =")
    host.close()
    assert sprung.is_set() and run_sql(postgres_url, "SELECT id FROM {schema}.host") == []


def test_opening_in_silence_fails_and_keeps_no_other_host_out(proxy, store):
    proxy.silence_at(b"pg_advisory_xact_lock", delivered=True)
    with pytest.raises(StoreError, match="did not answer"):
        Host(store, ScriptedAgent())
    Host(store, ScriptedAgent()).close()


def test_an_inspector_is_told(proxy, store):
    Host(store, ScriptedAgent()).close()
    with Inspector(store) as inspector:
        proxy.silence_at(b'FROM "session"')
        with pytest.raises(StoreError, match="did not answer"):
            inspector.sessions()


def test_a_slow_transfer_is_not_cut_off(proxy, open_host, postgres_url):
    host = open_host(ScriptedAgent(), limits=PATIENT)
    host.session("chat").pause()
    text = "x" * 2 * MIB
    with Inspector(proxy.url) as inspector:
        proxy.rate, problems = 0.4 * MIB, set()
        with ThreadPoolExecutor(1) as pool:
            sent = pool.submit(host.session("chat").submit, text)
            eventually(lambda: problems.update(host.status().problems) or sent.done())
        assert sent.result().text == text
        # Five seconds are worth a word in the status. A connection that was given up would add another problem.
        assert {each.partition(" for ")[0] for each in problems} == {"the store has not answered"}
        assert inspector.snapshot("chat").queue[0].text == text
    proxy.rate = None


def test_a_statement_that_the_server_works_on_is_not_cut_off(open_host, postgres_url):
    chat = open_host(ScriptedAgent(), limits=PATIENT).session("chat")
    run_sql(
        postgres_url,
        "CREATE SEQUENCE {schema}.tries",
        """CREATE FUNCTION {schema}.slow() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM nextval(''tries''), pg_sleep(4); RETURN NEW; END'""",
        "CREATE TRIGGER slow BEFORE INSERT ON {schema}.draft FOR EACH ROW EXECUTE FUNCTION {schema}.slow()",
    )
    assert answered(chat, "A") == "echo: A"
    assert run_sql(postgres_url, "SELECT last_value FROM {schema}.tries") == [(1,)]


@pytest.mark.parametrize("unit", ['{"a":"b"},\n', "\0", "\u4e2d"], ids=["json", "nul", "cjk"])
def test_no_flood_of_text_costs_a_lease(open_host, local_puppet, watch, unit):
    text = unit * (2 * MIB // len(unit))

    async def agent(turn):
        if turn.session_id != "big":
            return await local_puppet.agent(turn)
        await turn.take()
        turn.emit(text)
        for at in range(0, len(text), 10_000):
            turn.emit(text[at : at + 10_000])
        return None

    here, there = (open_host(agent, limits=Limits(lease=4, call_timeout=60)) for _ in range(2))
    watcher = watch(there.session("big"))
    a, turn = local_puppet.held(here.session("bystander"))
    assert answered(here.session("big"), "go") == text * 2
    assert watcher.until(lambda snapshot: snapshot.last_turn).entries[-1].text == text * 2
    turn.finish("whole")
    assert here.session("bystander").wait(a.id, PATIENCE).reply == "whole"


def test_the_lease_is_renewed_again_once_file_descriptors_are_free(postgres_url):
    command = [sys.executable, "-m", "tests.models.postgres.starved", postgres_url]
    subprocess.run(command, cwd=ROOT, check=True, timeout=2 * PATIENCE)
