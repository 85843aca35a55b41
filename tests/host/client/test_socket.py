"""A client beside the live host of a SQLite file."""

import os
import shutil
import signal
import socket
import stat
import sys
import tempfile
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import pytest

from tests.host.client.through import address_of
from tests.support.helpers import PATIENCE, background, converse, dialogue, eventually, queued, reply, submit
from turnkeeper import Client, Forbidden, Host, Limits, OutcomeUnknown, Unavailable
from turnkeeper.models.store.sqlite import SqliteFile
from turnkeeper.models.store.sqlite.lock import HostLock

NOBODY = 65534


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "agent.db")


def test_the_address_is_private_and_goes_with_its_host(open_host, agent, store):
    with open_host(agent):
        assert stat.S_IMODE(os.lstat(f"{store}-address").st_mode) == 0o600
    assert not os.path.lexists(f"{store}-address")


def test_a_live_hosts_folder_can_be_copied_and_the_copy_does_not_lead_to_that_host(tmp_path, agent):
    (folder := tmp_path / "live").mkdir()
    with Host(folder / "agent.db", agent) as host:
        host.session("chat").pause()
        copy = shutil.copytree(folder, tmp_path / "copy")
        with Host(copy / "agent.db", agent) as other:
            shutil.copy(folder / "agent.db-address", copy)
            with Client(copy / "agent.db") as client:
                submit(client.session("chat"), "A")
            assert (queued(host.session("chat")), queued(other.session("chat"))) == ([], ["A"])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_another_user_is_refused_however_open_the_files_are(agent):
    def as_nobody(check):
        if (pid := os.fork()) == 0:
            try:
                os.setuid(NOBODY)
                check()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == 0

    def client_is_refused():
        with pytest.raises(Forbidden, match="owner"):
            Client(store)

    def host_hangs_up():
        with socket.socket(socket.AF_UNIX) as raw, suppress(ConnectionError):
            raw.connect(address_of(store))
            raw.sendall(b'{"jsonrpc": "2.0", "id": 1, "method": "hello", "params": {"version": 1}}\n')
            assert raw.recv(1) == b""

    with tempfile.TemporaryDirectory() as folder, Host(store := f"{folder}/agent.db", agent), Client(store) as owner:
        os.chmod(folder, 0o755)
        as_nobody(client_is_refused)
        for path in Path(folder).iterdir():
            path.chmod(0o666)
        as_nobody(client_is_refused)
        as_nobody(host_hangs_up)
        assert converse(owner.session("chat"), "A")[0].status == "completed"


def test_a_long_path_and_a_link_to_it_reach_the_host(tmp_path, agent):
    store = tmp_path / ("d" * 200) / f"{'é' * 100}.db"
    store.parent.mkdir()
    (link := tmp_path / "link.db").symlink_to(store)
    with Host(store, agent) as host:
        for id, name in (("A", store), ("B", link)):
            with Client(name) as client:
                assert converse(client.session("chat"), id)[0].status == "completed"
        assert host.status().problems == ()


def test_an_address_that_is_removed_comes_back(open_host, open_client, agent, store):
    open_host(agent)
    os.unlink(f"{store}-address")
    assert converse(open_client().session("chat"), "A")[0].status == "completed"


def test_a_file_in_the_place_of_the_address_is_kept_and_both_ends_say_so(open_host, open_client, agent, store):
    (notes := Path(f"{store}-address")).write_text("mine")
    host, client = open_host(agent, limits=Limits(call_timeout=1)), open_client()
    assert "holds no address" in host.status().problems[0]
    assert "does not answer" in client.status().problems[0]
    with pytest.raises(Unavailable, match="does not answer"):
        client.session("chat").submit("A")
    shutil.move(notes, f"{store}.notes")
    eventually(lambda: host.status().problems == client.status().problems == ())
    assert (client.sessions(), Path(f"{store}.notes").read_text()) == ([], "mine")


@pytest.mark.skipif(sys.platform != "linux", reason="it needs locks that only Linux has")
def test_an_import_that_an_opening_host_cuts_short_is_not_refused_for_its_remains(open_host, open_client, agent, store):
    opening = HostLock(store, store)

    class Entries(list):
        def __iter__(self):
            for number, entry in enumerate(super().__iter__()):
                if number == 520 and not opening.is_held():  # after the first commit
                    opening.acquire(PATIENCE, create=False)
                yield entry

    open_host(agent, limits=Limits(call_timeout=3)).close()
    chat = open_client().session("chat")
    with pytest.raises(Unavailable, match="does not answer"):
        chat.import_transcript(Entries(dialogue(800)))
    opening.release()
    open_host(agent)
    chat.import_transcript(dialogue(4))
    assert len(chat.transcript()) == 4


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_call_in_flight_when_the_host_dies_has_an_unknown_outcome(open_victim, open_host, open_client, agent, when):
    victim = open_victim()
    chat = open_client().session("chat")
    chat.pause()
    victim.cut(when, "admission")
    with pytest.raises(OutcomeUnknown) as raised:
        chat.submit("A")
    victim.await_death()
    assert queued(chat) == ["A"] * (when == "after")
    chat.submit("A", id=raised.value.message_id)

    open_host(agent)  # in place of the address that the kill left
    chat.resume()
    assert (reply(chat, raised.value.message_id), agent.seen) == ("echo: A", ["A"])


@pytest.mark.skipif(sys.platform != "linux", reason="it needs locks that only Linux has")
def test_a_frozen_host_keeps_no_call_waiting_for_ever(open_victim, open_client, puppet):
    open_victim(limits=Limits(call_timeout=1))
    chat = open_client().session("chat")
    _, turn = puppet.held(chat)
    os.kill(turn.pid, signal.SIGSTOP)
    try:
        os.waitpid(turn.pid, os.WUNTRACED)
        with pytest.raises(OutcomeUnknown, match="did not answer"):
            submit(chat, "B")
        assert [chat.info().status for _ in range(2)] == ["running"] * 2  # which it reads from the file
    finally:
        os.kill(turn.pid, signal.SIGCONT)
    submit(chat, "B")
    assert queued(chat) == ["B"]


def test_a_client_is_served_while_an_agent_blocks_its_loop(host, open_client, puppet):
    chat = open_client().session("chat")
    a, turn = puppet.held(chat)
    with turn.frozen():
        submit(chat, "B")
        assert [message.id for message in chat.stop(queue="clear")] == ["B"]
    turn.finish()
    assert chat.wait(a.id, PATIENCE).turn.status == "stopped"


def test_a_client_that_babbles_or_never_reads_holds_nothing_up(open_host, open_client, agent, store):
    host = open_host(agent)
    host.session("big").import_transcript([{"role": "assistant", "text": "x" * 1_000_000}])
    export = b'{"jsonrpc":"2.0","id":1,"method":"call","params":{"key":%d,"target":{"session":"big"},"name":"export",'
    with socket.socket(socket.AF_UNIX) as raw:
        raw.connect(address_of(store))
        raw.sendall(
            b'\xff{\n{"jsonrpc":"2.0","method":"call","params":5}\n{"jsonrpc":"2.0","method":"read","params":5}\n'
        )
        raw.sendall(b"".join(export % key + b'"arguments":{}}}\n' for key in range(3)))
        assert converse(open_client().session("chat"), "A")[0].status == "completed"
        background(host.close).result(PATIENCE)


def test_a_stream_that_is_read_late_has_its_hosts_last_events(host, open_client, puppet):
    chat = open_client().session("chat")
    events = chat.events(heartbeat=PATIENCE)
    puppet.held(chat)
    host.close(grace=0)
    assert next(events).kind == "snapshot"
    of_the_host = takewhile(lambda event: event.kind not in ("snapshot", "heartbeat"), events)
    assert [event.data["status"] for event in of_the_host if event.kind == "turn"] == ["running", "interrupted"]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs locks that only Linux has")
def test_an_import_that_a_host_cuts_short_is_made_again(client, store):
    class Entries(list):
        def __iter__(self):
            for number, entry in enumerate(dialogue(1000)):
                if number == 900 and not cuts:
                    cuts.append(SqliteFile(store))
                    cuts[0].acquire(0)  # as a host does that is slow to open
                yield entry

    cuts, chat = [], client.session("chat")
    importing = background(chat.import_transcript, Entries())
    eventually(lambda: cuts and "does not answer" in client.status().problems[0])
    cuts[0].release()
    importing.result(PATIENCE)
    assert len(chat.export()["entries"]) == 1000


def test_a_project_is_relative_to_the_client(open_victim, open_client, tmp_path, monkeypatch):
    open_victim()
    monkeypatch.chdir(tmp_path)
    assert open_client().session("chat").configure(project=Path("work")).project == str(tmp_path / "work")
