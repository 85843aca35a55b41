"""A real SIGKILL between two commits of a fork, an import, a delete or a prune leaves no half session."""

import pytest

from tests.models.store.sql import query
from tests.support.helpers import dialogue, in_process, texts
from tests.support.victim import Killed
from tests.support.waiting import eventually
from turnkeeper import Inspector

ENTRIES = dialogue(600)
# Each call, and the session of which it leaves half in the tables.
CALLS = {
    "fork": (lambda host: host.session("source").fork("copy"), "copy"),
    "import": (lambda host: host.session("copy").import_transcript(ENTRIES), "copy"),
    "delete": (lambda host: host.session("source").delete(), "source"),
    "prune": (lambda host: host.prune(idle_for=0), "source"),
}


@in_process
@pytest.mark.parametrize("name", CALLS)
def test_a_kill_leaves_no_half_session(open_victim, open_host, store, name):
    def stored_entries():
        return query(store, f"SELECT count(*) FROM entry WHERE session_id = '{half}'")[0][0]

    (call, half), victim = CALLS[name], open_victim()
    victim.session("source").import_transcript(ENTRIES)
    victim.cut("after", "any")
    with pytest.raises(Killed):
        call(victim)
    victim.await_death()
    assert 0 < stored_entries() < len(ENTRIES)
    whole = ["source"] if half == "copy" else []
    with Inspector(store) as inspector:
        assert [info.id for info in inspector.sessions()] == whole
        assert (inspector.transcript(half), inspector.check()) == ([], [])

    host = open_host()
    eventually(lambda: not query(store, f"SELECT 1 FROM session WHERE id = '{half}'"), "the rest to be erased unasked")
    assert (stored_entries(), [info.id for info in host.sessions()]) == (0, whole)
    host.session(half).import_transcript(ENTRIES[:2])
    assert texts(host.session(half).transcript()) == ["0", "1"]
