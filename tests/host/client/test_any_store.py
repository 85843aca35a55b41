"""What a client does on either kind of store, as hosts come and go."""

import asyncio
import os
import subprocess
import sys
import threading

import pytest

from tests.models.store.specimen import load_dump
from tests.models.store.sql import execute, is_postgres, query
from tests.support.helpers import (
    PATIENCE,
    Results,
    await_hold,
    background,
    dialogue,
    eventually,
    hold,
    queued,
    reply,
    submit,
    together,
)
from turnkeeper import (
    AsyncClient,
    AsyncSession,
    Busy,
    Client,
    Config,
    HostClosed,
    Inspector,
    InvalidArgument,
    Limits,
    NotFound,
    Provider,
    QueueFull,
    Session,
    Snapshot,
    StoreError,
    TooLarge,
    Unsupported,
    copy_store,
    restore_store,
)


def follow(events, snapshot, until):
    while not until(snapshot):
        event = next(events)
        assert event.kind not in ("heartbeat", "fault"), snapshot
        snapshot = snapshot.apply(event)
    return snapshot


def test_with_no_host_work_waits_says_why_and_is_a_restored_queue(client, open_host, agent):
    chat = client.session("chat")
    assert isinstance(chat, Session)
    assert [message.state for message in submit(chat, "AB")] == ["accepted"] * 2
    assert hold(chat) == "unavailable"
    assert any("no host" in problem for problem in client.status().problems)
    with pytest.raises(Busy, match="unavailable"):
        client.session("other").submit("C", when_busy="reject")

    host = open_host(agent)
    assert (hold(host.session("chat")), agent.seen) == ("restart", [])
    assert not any("no host" in problem for problem in client.status().problems)
    chat.resume()
    assert (reply(chat, "B"), agent.seen) == ("echo: B", ["A", "B"])


def test_a_host_that_resumes_by_itself_runs_what_waited(client, open_host, agent):
    submit(client.session("chat"), "A")
    open_host(agent, auto_resume=True)
    eventually(lambda: agent.seen == ["A"])


def test_a_live_host_runs_the_work_at_once(client, open_host, agent):
    results = Results()
    open_host(agent, on_result=results, limits=Limits(lease=3600, idle_unload=0.01))
    paused = client.session("paused")
    paused.pause()
    submit(paused, "A")
    client.session("chat").submit("B", when_busy="reject")
    client.session("later").submit("C", delay=0.05)
    eventually(lambda: len(results) == 2)  # no `wait`, which would lift a hold
    paused.resume()
    eventually(lambda: sorted(result.reply for result in results) == ["echo: A", "echo: B", "echo: C"])


def test_a_wait_and_events_carry_on_while_hosts_close_and_are_killed(client, open_host, open_victim, puppet):
    chat = client.session("chat")
    events = chat.events(heartbeat=PATIENCE)
    victim = open_victim()
    _, turn = puppet.held(chat)
    submit(chat, "B")
    waiting = background(chat.wait, "B")
    turn.emit("half")
    seen = follow(events, Snapshot(), lambda snapshot: snapshot.reply == "half")

    victim.kill()
    submit(chat, "C")
    seen = follow(events, seen, lambda snapshot: len(snapshot.queue) == 2)
    assert chat.snapshot().turn.status == "running"  # a client recovers nothing

    host = open_host(limits=Limits(lease=1))
    puppet.autoplay()
    assert (waiting.result(PATIENCE).reply, reply(chat, "C")) == ("echo: B", "echo: C")
    host.close()
    submit(chat, "D")
    seen = follow(events, seen, lambda snapshot: [message.id for message in snapshot.queue] == ["D"])
    assert seen.entries == chat.snapshot().entries
    assert puppet.seen == ["A", "B", "C"]

    open_host()
    assert reply(chat, "D") == "echo: D"


def test_its_events_tell_of_sessions_that_others_change(client, open_client, open_host, agent, store):
    events = client.events(heartbeat=PATIENCE)

    def told(kind, id):
        event = next(each for each in events if each.kind == "heartbeat" or each.data.get("id") == id)
        return event.kind == kind

    other = open_client().session("first")
    other.pause()
    assert told("session", "first")
    other.delete()
    assert told("deleted", "first")
    host = open_host(agent)
    if not is_postgres(store):
        assert next(events).kind == "snapshot"
    host.session("second").pause()
    assert told("session", "second")


def test_looking_changes_nothing_and_scheduled_messages_are_left_to_a_host(client, open_host, agent, store):
    chat = client.session("chat")
    due = chat.submit("A", id="A", delay=0.05).due_at
    commits = query(store, "SELECT commit_id FROM session")
    with pytest.raises(TimeoutError, match=r"within 0\.3 s"):
        chat.wait("A", 0.3)
    assert [message.due_at for message in chat.snapshot().scheduled] == [due]
    assert query(store, "SELECT commit_id FROM session") == commits
    chat.configure(title="later")
    assert queued(chat) == []
    open_host(agent)
    eventually(lambda: agent.seen == ["A"])


def test_it_follows_the_last_host(client, open_host, agent, store):
    config = Config(providers={"own": Provider()}, provider="own", model="small")
    open_host(agent, limits=Limits(queue=2, draft_bytes=10), config=config).close()
    chat = client.session("chat")
    with pytest.raises(TooLarge):
        chat.submit("x" * 11)
    submit(chat, "AB")
    with pytest.raises(QueueFull):
        chat.submit("C")
    with pytest.raises(NotFound, match="no provider 'other'"):
        chat.configure(provider="other")
    client.session("compacted").compact()
    assert query(store, "SELECT provider, model FROM turn") == [("own", "small")]

    open_host(agent, limits=Limits(queue=3)).close()
    chat.submit("x" * 11)


@pytest.mark.parametrize("move", ["copy", "backup and restore"])
def test_the_last_hosts_limits_go_with_the_store(open_host, agent, store, tmp_path, move):
    open_host(agent, limits=Limits(draft_bytes=10)).close()
    other = tmp_path / "other.db"
    if move == "copy":
        copy_store(store, other)
    else:
        with Inspector(store) as inspector:
            inspector.backup(other)
        open_host(agent).close()
        restore_store(other, store, keep=tmp_path / "kept.db")
    with Client(other if move == "copy" else store) as client, pytest.raises(TooLarge):
        client.session("chat").submit("x" * 11)


@pytest.mark.parametrize("reports", [True, False])
def test_stopping_a_pending_turn_owes_a_result_if_the_last_host_reported_them(client, open_host, agent, reports):
    results = Results()
    open_host(agent, on_result=results if reports else None).close()
    chat = client.session("chat")
    chat.compact()
    chat.stop()
    assert chat.info().results_owed == reports
    open_host(agent, on_result=results)
    eventually(lambda: chat.info().results_owed == 0)
    assert [result.turn.status for result in results] == ["stopped"] * reports


def test_a_live_host_reports_the_pending_turn_that_a_client_stops(client, open_host, agent):
    results, chat = Results(), client.session("chat")
    open_host(agent, on_result=results)
    chat.pause()
    chat.compact()
    chat.stop()
    eventually(lambda: [result.turn.status for result in results] == ["stopped"])


def test_an_approval_that_is_answered_between_hosts_goes_on(client, open_host, puppet):
    host, chat = open_host(), client.session("chat")
    submit(chat, "A")
    turn = puppet.next_turn()
    turn.set("resumable", True)
    turn.take()
    turn.record("tool_call", "rm", call_id="c1")
    turn.begin("approve", "rm", {}, call_id="c1")
    (request,) = eventually(lambda: chat.snapshot().requests)
    host.close(grace=0)
    await_hold(chat, "waiting")
    assert chat.answer(request.id, True).state == "approved"
    open_host()
    assert puppet.next_turn().approve("rm", {}, call_id="c1")


def test_writes_wait_out_a_closing_host(client, open_host, puppet):
    host, chat = open_host(), client.session("chat")
    _, turn = puppet.held(chat)
    closing = background(host.close, PATIENCE)
    eventually(lambda: isinstance(background(host.sessions).exception(), HostClosed))
    submitted = background(submit, chat, "B")
    assert chat.snapshot().turn.status == "running"
    turn.finish("done")
    closing.result(PATIENCE)
    submitted.result(PATIENCE)
    assert queued(chat) == ["B"]


def test_clients_in_several_processes_lose_nothing_and_keep_no_host_out(client, open_host, agent, store):
    code = """if True:
        import sys, turnkeeper
        with turnkeeper.Client(sys.argv[1]) as client:
            for number, _ in enumerate(sys.stdin):
                print(client.session("chat").submit("x", id=f"{sys.argv[2]}{number}", delay=3600).id, flush=True)
    """
    limits = Limits(lock_timeout=0, scheduled=10_000)
    open_host(agent, limits=limits).close()
    done, receipts = threading.Event(), []

    def write(name):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", code, store, name], **options) as process:
            while not done.is_set():
                print(file=process.stdin, flush=True)
                receipts.append(process.stdout.readline().strip())
        return process.returncode

    def both_write():
        before = len(receipts)
        eventually(lambda: {id[:1] for id in receipts[before:]} >= {"a", "b"})

    writers = [background(write, name) for name in "ab"]
    try:
        for _ in range(3):
            both_write()
            with open_host(agent, limits=limits):
                both_write()
    finally:
        done.set()
    assert [writer.result(PATIENCE) for writer in writers] == [0, 0]
    assert sorted(message.id for message in client.session("chat").snapshot().scheduled) == sorted(receipts)


def test_two_clients_never_act_on_what_the_other_has_changed(client, open_client):
    here, there = client.session("chat"), open_client().session("chat")
    submit(here, "A")
    there.delete()
    submit(here, "B")
    together(lambda: submit(here, "CDE"), lambda: submit(there, "FGH"))
    assert sorted(queued(there)) == list("BCDEFGH")


def test_a_long_import_and_fork_survive_a_host_that_opens_meanwhile(client, open_host, agent):
    chat = client.session("chat")
    importing = background(chat.import_transcript, dialogue(1500))
    open_host(agent, limits=Limits(lease=1))
    importing.result(PATIENCE)
    chat.fork("copy")
    assert len(client.session("copy").export()["entries"]) == 1500


def test_it_makes_no_store(store, tmp_path):
    with pytest.raises(StoreError, match="no store"):
        Client(store)
    assert os.listdir(tmp_path) == []
    with pytest.raises(InvalidArgument, match=":memory:"):
        Client(":memory:")


def test_it_upgrades_no_store(store):
    load_dump(store, 1)
    with pytest.raises(StoreError, match="older schema"):
        Client(store)
    assert query(store, "SELECT value FROM meta WHERE name = 'version'") == [(1,)]


def test_it_stops_writing_once_a_newer_host_has_upgraded_the_store(client, store):
    execute(store, "UPDATE meta SET value = value + 1 WHERE name = 'version'")
    with pytest.raises(StoreError, match="schema version"):
        client.session("chat").submit("A")
    execute(store, "UPDATE meta SET value = value - 1 WHERE name = 'version'")
    assert client.sessions() == []


@pytest.mark.parametrize("with_host", [False, True])
def test_closing_ends_waits_and_events_and_leaves_no_thread(open_host, agent, open_client, with_host):
    host = open_host(agent)
    if not with_host:
        host.close()
    before = set(threading.enumerate())
    client = open_client()
    chat = client.session("chat")
    chat.submit("A", id="A", delay=3600)
    waiting, reading = background(chat.wait, "A"), background(list, chat.events())
    chat.info()
    client.close()
    assert isinstance(waiting.exception(PATIENCE), HostClosed)
    assert reading.exception(PATIENCE) is None
    with pytest.raises(HostClosed, match="client is closed"):
        chat.info()
    host.close()
    eventually(lambda: set(threading.enumerate()) <= before)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_must_open_its_own(client):
    chat = client.session("chat")
    if (pid := os.fork()) == 0:
        try:
            chat.info()
        except Unsupported:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0


def test_an_async_client_shares_a_loop_with_cancelled_reads(open_host, agent, store):
    open_host(agent)

    async def main():
        client = AsyncClient(store)  # with no `async with`, the first call connects
        chat = client.session("chat")
        assert isinstance(chat, AsyncSession)
        events = chat.events()
        await chat.pause()
        assert [(await anext(events)).kind for _ in range(2)] == ["snapshot", "hold"]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(events), 0.01)
        await asyncio.gather(*(chat.submit(id, id=id) for id in "ABC"))
        assert (await anext(events)).data["id"] == "A"
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(chat.wait("C"), 0.01)
        await chat.resume()
        assert (await chat.wait("C", PATIENCE)).reply == "echo: C"
        await client.close()

    asyncio.run(main())
    assert agent.seen == ["A", "B", "C"]
