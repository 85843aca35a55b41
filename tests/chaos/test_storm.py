"""Short storms. `make chaos` runs long ones."""

import contextlib
import random

import pytest

from tests.chaos import stored
from tests.chaos.audit import Audit
from tests.chaos.clients import SESSIONS
from tests.chaos.ledger import Ledger
from tests.chaos.rig import Rig
from tests.chaos.storm import Storm
from tests.models.store.sql import is_postgres
from tests.support.waiting import eventually


def assert_every_promise_held(audit):
    assert {promise: details[:3] for promise, details in audit.breaches().items() if details} == {}
    assert audit.counts()["given to an agent"] > 0


@pytest.mark.timeout(300)
@pytest.mark.parametrize("client", [False, True], ids=["hosts alone", "with a client"])
def test_every_promise_holds_through_a_storm_of_real_faults(store, tmp_path, client):
    with contextlib.ExitStack() as stack:
        server = None
        if is_postgres(store):
            from tests.support.postgres import Server, program

            if not program("initdb"):
                pytest.skip("the storm restarts its database, so it needs PostgreSQL installed to start its own")
            server = stack.enter_context(Server())
        assert_every_promise_held(Storm(tmp_path, seed=1, server=server, client=client).run(40))


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda rig, session: rig.kill("session", session), id="session"),
        pytest.param(lambda rig, session: rig.kill("delivery", session), id="delivery"),
        pytest.param(lambda rig, session: rig.kill("core"), id="core"),
        pytest.param(lambda rig, session: rig.kill("router"), id="router"),
        pytest.param(lambda rig, session: rig.lose_an_answer("session"), id="session after a commit"),
        pytest.param(lambda rig, session: rig.lose_an_answer("core"), id="core after a commit"),
    ],
)
def test_every_promise_holds_when_an_actor_is_killed_under_concurrent_clicks(store, tmp_path, fault):
    ledger, choices = Ledger(tmp_path), random.Random(1)
    rig = Rig(store, ledger.pipe, seed="1")
    try:
        rig.go()
        for kills in range(1, 21):
            eventually(lambda kills=kills: ledger.length >= 30 * kills, "some work")
            eventually(lambda: fault(rig, choices.choice(SESSIONS)), "a live actor to kill")
        rig.rest()
        stored.wait_for_rest(store)
        rig.check_events()
        stored.drain(store, rig.release)
    finally:
        rig.close(grace=0)
        notes = ledger.close()
    assert_every_promise_held(Audit(notes, stored.Stored.read(store)))
