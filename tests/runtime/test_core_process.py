import sqlite3
import threading
from contextlib import closing

import psutil
import pytest

from tests.runtime.common import QUICK, child, restarted, run
from tests.support.puppet import Puppet
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import (
    Attachment,
    Draft,
    Host,
    InvalidArgument,
    Limits,
    NotFound,
    RestartPolicy,
    StoreError,
    StoreLocked,
)
from turnkeeper.models.store.location import locate
from turnkeeper.testing import ScriptedAgent, kill_actor


@pytest.fixture
def puppet():
    with closing(Puppet()) as puppet:
        yield puppet


def make_newer(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE meta SET value = 999 WHERE name = 'version'")


def test_the_core_is_a_thread_unless_a_process_is_asked_for(open_host):
    with open_host(ScriptedAgent()) as host:
        assert child(host, "core").pid is None
    status = child(open_host(ScriptedAgent(), core="process"), "core")
    assert psutil.Process(status.pid) in psutil.Process().children(recursive=True)
    assert status.memory > 0


def test_what_a_process_core_reads_is_what_a_thread_core_reads(open_host):
    def view(host):
        chat = host.session("chat")
        with pytest.raises(NotFound):
            chat.message("unknown")
        return chat.transcript(), chat.wait("first"), chat.message("second"), chat.snapshot().queue, host.sessions()

    draft = Draft("nul\0", [Attachment("data:,x", "x")], {"big": 2**200, "real": 1.0, "deep": [[None]]})
    with open_host(ScriptedAgent(), core="process") as host:
        chat = host.session("chat")
        chat.wait(chat.submit(draft, id="first").id, PATIENCE)
        chat.pause()
        chat.submit(draft, id="second")
    with open_host(ScriptedAgent(), core="process") as host:
        through_a_pipe = view(host)
    assert through_a_pipe == view(open_host(ScriptedAgent()))
    assert through_a_pipe[2].draft == draft


def test_a_turns_writes_wait_in_order_through_a_restart(puppet, open_host):
    host = open_host(core="process", restart=QUICK)
    chat = host.session("chat")
    a, turn = puppet.held(chat)
    psutil.Process(child(host, "core").pid).suspend()
    writes = [turn.begin("record", "assistant", str(number)) for number in range(20)]
    turn.get("id")
    kill_actor(host, "core")
    assert [write.result(PATIENCE).text for write in writes] == list(map(str, range(20)))
    turn.finish()
    assert chat.wait(a.id, PATIENCE).turn.status == "completed"
    assert [entry.text for entry in chat.transcript()] == ["A", *map(str, range(20))]


def test_no_write_lands_twice_however_the_kills_fall(open_host):
    enough = threading.Event()

    async def scribe(turn):
        await turn.take()
        count = 0
        while not enough.is_set():
            await turn.record("assistant", str(count := count + 1))
            progress.append(count)

    progress = []
    host = open_host(scribe, core="process", restart=RestartPolicy(max_restarts=100, base_delay=0))
    chat = host.session("chat")
    message = chat.submit("0")
    for times in range(1, 4):
        progress.clear()
        eventually(lambda: len(progress) > 5)
        kill_actor(host, "core")
        restarted(host, "core", times)
    enough.set()
    last = int(chat.wait(message.id, PATIENCE).reply)
    assert [entry.text for entry in chat.transcript(limit=last + 10)] == list(map(str, range(last + 1)))


def test_a_frozen_core_is_replaced(open_host):
    host = open_host(ScriptedAgent(), core="process", restart=QUICK, limits=Limits(call_timeout=2))
    psutil.Process(child(host, "core").pid).suspend()
    assert "frozen" in restarted(host, "core").error


def test_the_host_keeps_the_files_lock_while_its_core_is_away(tmp_path):
    with Host(tmp_path / "a.db", ScriptedAgent(), core="process", restart=RestartPolicy(max_restarts=0)) as host:
        kill_actor(host, "core")
        eventually(lambda: child(host, "core").state == "failed")
        with pytest.raises(StoreLocked):
            Host(tmp_path / "a.db", ScriptedAgent(), limits=Limits(lock_timeout=0))
        host.restart("core")
        assert run(host.session("chat"), "back").reply == "echo: back"


def test_a_newer_schema_is_named_and_not_tried_again(tmp_path):
    path = tmp_path / "a.db"
    with Host(path, ScriptedAgent(), core="process", restart=QUICK) as host:
        make_newer(path)
        kill_actor(host, "core")
        status = eventually(lambda: (now := child(host, "core")).state == "failed" and now)
        assert status.restarts == 1 and "newer schema" in status.error
    with pytest.raises(StoreError, match="newer schema version 999"):
        Host(path, ScriptedAgent(), core="process")


def test_a_store_in_memory_cannot_have_a_process_core():
    with pytest.raises(InvalidArgument, match="core='thread'"):
        Host(":memory:", ScriptedAgent(), core="process")


def test_the_stores_address_is_in_no_command_line(open_host, store):
    core = psutil.Process(child(open_host(ScriptedAgent(), core="process"), "core").pid)
    assert locate(store).address not in " ".join(core.cmdline() + core.parent().cmdline())
