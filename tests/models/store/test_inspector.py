"""Reading a store without a host, and beside a live one."""

import pytest

from tests.models.store.specimen import dump
from tests.support.helpers import PATIENCE, reply, submit, texts
from turnkeeper import Host, Inspector, InvalidArgument, NotFound, StoreError
from turnkeeper.testing import ScriptedAgent


def test_it_shows_what_a_live_host_shows(open_host, store):
    agent = ScriptedAgent()
    gate, host = agent.hold("B"), open_host(agent)
    chat = host.session("chat")
    submit(chat, "ABC")
    gate.reached(PATIENCE)
    with Inspector(store) as inspector:
        assert inspector.snapshot("chat").to_dict() == chat.snapshot().to_dict() | {"cursor": ""}
        assert inspector.sessions() == host.sessions()
        assert inspector.trace("chat", "A") == chat.trace("A")
        assert inspector.transcript("chat", before="B", limit=1) == chat.transcript(before="B", limit=1)
        gate.open()
        reply(chat, "C")
        assert inspector.snapshot("chat").queue == ()


def test_it_shows_a_crashed_store_as_it_is_and_changes_nothing(specimen):
    before = specimen.read_bytes()
    with Inspector(specimen) as inspector:
        snapshot = inspector.snapshot("cut")
        assert [info.id for info in inspector.sessions(after="cut", limit=2)] == ["done", "held"]
    assert (snapshot.turn.status, snapshot.reply, snapshot.requests[0].tool) == ("running", "half a repl", "rm")
    assert (texts(snapshot.sending), texts(snapshot.queue)) == (["steering"], ["queued"])
    assert specimen.read_bytes() == before


def test_it_refuses_what_it_cannot_find(specimen):
    with Inspector(specimen) as inspector:
        for call in (lambda: inspector.snapshot("nothing"), lambda: inspector.trace("cut", "nothing")):
            with pytest.raises(NotFound, match="nothing"):
                call()
        with pytest.raises(InvalidArgument):
            inspector.snapshot(None)
        assert inspector.check() == []


def test_it_creates_no_store(path):
    for store in (path, ":memory:"):
        with pytest.raises(StoreError):
            Inspector(store)
    assert list(path.parent.iterdir()) == []


def test_a_closed_inspector_says_so(specimen):
    inspector = Inspector(specimen)
    inspector.close()
    inspector.close()
    with pytest.raises(StoreError, match="closed"):
        inspector.sessions()


def test_a_backup_is_a_whole_private_store_and_overwrites_nothing(specimen, tmp_path):
    copy = tmp_path / "copy.db"
    with Inspector(specimen) as inspector:
        inspector.backup(copy)
        with pytest.raises((StoreError, InvalidArgument), match="exists"):
            inspector.backup(copy)
    assert copy.stat().st_mode & 0o777 == 0o600
    assert all("'channel'" in line for line in set(dump(copy).splitlines()) ^ set(dump(specimen).splitlines()))
    with Host(copy, ScriptedAgent()) as host:
        assert reply(host.session("cut"), "queued") == "echo: queued"


def test_reading_a_closed_store_leaves_its_folder_as_it_was(tmp_path):
    path = tmp_path / "agent.db"
    with Host(path, ScriptedAgent()) as host:
        host.session("chat").pause()
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    with Inspector(path) as inspector:
        assert inspector.check() == []
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before
