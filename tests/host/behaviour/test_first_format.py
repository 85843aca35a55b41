"""A store that the first release wrote has conversations too."""

from pathlib import Path

import pytest

from tests.models.store.specimen import load_dump
from tests.models.store.sql import execute, is_postgres
from tests.support.helpers import PATIENCE, reply, texts


@pytest.fixture
def host(store, open_host, agent):
    load_dump(store, 1)
    execute(store, f"""UPDATE entry SET data = '"{"x" * 2_000_000}"' WHERE role = 'summary'""")
    return open_host(agent)


def test_times_and_users_are_filled_in_from_the_proofs(host):
    infos, done = {info.id: info for info in host.sessions(order="recent")}, host.session("done")
    assert {id: info.user for id, info in infos.items() if info.user} == {"held": "guest"}
    assert len(infos) == 6 and infos["plan"].open_requests == 1
    first, last = done.trace("retried"), done.trace("rich")
    assert (infos["done"].created_at, infos["done"].updated_at) == (first.accepted_at, last.turn_ended_at)
    times = [entry.created_at for entry in done.transcript()]
    assert times == sorted(times) and times[0] == first.executed_at
    assert last.turn.started_at <= last.turn.ended_at
    paged = []
    while page := host.sessions(order="recent", after=paged[-1] if paged else None, limit=1):
        paged += page
    assert sorted(info.id for info in paged) == sorted(infos)


def test_its_past_can_be_changed_and_copied(host, agent):
    done, histories = host.session("done"), []

    async def look(turn):
        histories.append(texts(await turn.history()))

    done.rewind("rich")
    assert texts(done.transcript())[-1] == "summary of 3 entries"
    agent.on("retried", look)
    again = done.regenerate(done.wait("retried").turn.id)
    assert (done.wait("retried", PATIENCE).turn.id, histories) == (again.id, [["retried"]])
    done.fork("copy")
    assert reply(host.session("copy"), "retried") == "echo: retried"


def test_it_is_pruned_and_its_file_shrinks(host, store):
    assert host.prune(user="guest") == 0
    assert host.prune(idle_for=0) >= 1
    assert {"backoff", "cut", "held", "plan"} <= {info.id for info in host.sessions()}
    assert host.session("done").info().created_at is None
    assert is_postgres(store) or Path(store).stat().st_size < 500_000
