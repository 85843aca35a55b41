"""How hosts take up what a client leaves in PostgreSQL."""

import subprocess
import sys

from tests.models.store.sql import query
from tests.support.helpers import await_hold, hold, reply, submit
from tests.support.proxy import at_port
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Client, Host, Limits
from turnkeeper.testing import ScriptedAgent

# It stops between two slices of an import, until its input ends or it is killed.
IMPORTER = """
import sys, turnkeeper

class Entries(list):
    def __iter__(self):
        for number in range(1000):
            if number == 900:
                print(flush=True)
                sys.stdin.read()
            yield {"role": "assistant", "text": str(number)}

with turnkeeper.Client(sys.argv[1]) as client:
    client.session("chat").import_transcript(Entries())
"""


def half_way(store):
    importer = subprocess.Popen([sys.executable, "-c", IMPORTER, store], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert importer.stdout.readline()
    return importer


def test_hosts_leave_alone_what_a_client_is_filling(open_host, agent, store):
    open_host(agent, limits=Limits(call_timeout=600))
    with half_way(store) as importer:
        chat = open_host(agent, auto_resume=True).session("chat")
        assert chat.snapshot().entries == ()
    assert importer.returncode == 0
    assert len(chat.export()["entries"]) == 1000


def test_hosts_erase_what_a_dead_client_was_filling(open_host, agent, store):
    open_host(agent, limits=Limits(call_timeout=2, lease=1))
    with half_way(store) as importer:
        assert query(store, "SELECT 1 FROM entry")
        importer.kill()
    eventually(lambda: query(store, "SELECT 1 FROM session") == [])


def test_a_client_holds_no_lease(open_host, agent, store):
    open_host(agent).close()
    with Client(store) as client:
        submit(client.session("chat"), "A")
        assert query(store, "SELECT id FROM host") == []


def test_work_that_was_left_for_a_host_that_had_just_died_is_a_restored_queue(open_host, store):
    code = "import sys, turnkeeper as t, turnkeeper.testing as s, os\n"
    code += "t.Host(sys.argv[1], s.ScriptedAgent(), limits=t.Limits(lease=2)); os._exit(0)"
    with Host(store, agent := ScriptedAgent()) as first, Client(store) as client:
        first.close()
        subprocess.run([sys.executable, "-c", code, store], check=True)
        submit(chat := client.session("chat"), "A")
        assert hold(chat) == "unavailable"
        open_host(agent)
        await_hold(chat, "restart")
        assert agent.seen == []
        assert reply(chat, "A") == "echo: A"


def test_behind_a_pooler_work_runs_and_events_tell_of_sessions_that_are_not_loaded(postgres_url, shared_pooler, agent):
    store = at_port(postgres_url, shared_pooler.port)
    gate, limits = agent.hold("A"), Limits(lease=3600)
    with Host(store, agent, limits=limits) as busy, Client(store) as client:
        busy.session("before").pause()
        with Host(store, agent, limits=limits) as idle:
            streams = [each.events(heartbeat=PATIENCE) for each in (idle, client)]

            def all_tell(kind, **fields):
                for events in streams:
                    for event in events:
                        assert (event.kind, event.data["id"]) in [("session", "chat"), (kind, "chat")]
                        if event.kind == kind and fields.items() <= event.data.items():
                            break

            submit(busy.session("chat"), "A")
            all_tell("session", status="running")
            gate.open()
            all_tell("session", status="idle")
            busy.session("chat").delete()
            all_tell("deleted")
        submit(client.session("other"), "B")
        eventually(lambda: agent.seen == ["A", "B"])
