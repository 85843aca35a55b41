"""Short simulations. `make simulate` runs a long one."""

import os
import subprocess
import sys

import pytest

from tests.chaos.rig import ROOT
from tests.simulation.world import simulate
from turnkeeper.actors.cluster.actor import Cluster
from turnkeeper.actors.mail import Call


def breaches_of(report):
    return {promise: details[:3] for promise, details in report.breaches.items() if details}


def first_breaches():
    return next(filter(None, (breaches_of(simulate(f"1/{number}")) for number in range(1, 21))), {})


def test_every_promise_holds_in_worlds_of_one_host_and_of_three():
    reports = [simulate(f"1/{number}") for number in range(1, 9)]
    assert {report.name: breaches_of(report) for report in reports if breaches_of(report)} == {}
    for work in ("worlds of one host", "worlds of three hosts", "given to an agent", "messages served out of turn"):
        assert any(report.work[work] for report in reports)


def test_a_world_repeats_whatever_ran_before_it():
    first, other, again = (simulate(name) for name in ("2/1", "2/2", "2/1"))
    assert first == again
    assert first.digest != other.digest


def test_a_seed_repeats_in_another_process_with_other_hashes_and_jobs():
    def output(number):
        command = [sys.executable, "-m", "tests.simulation", "--seed=3", "--faults=300", f"--jobs={number}"]
        env = os.environ | {"PYTHONHASHSEED": str(number)}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=True).stdout

    first = output(1)
    assert "Seed 3: every promise held" in first
    assert "Digest of the trace" in first
    assert output(2) == first


def test_it_catches_a_rebuilt_actor_that_starts_a_run_again(monkeypatch):
    orphaned = Cluster.orphaned

    def never_rebuilt(*args):
        return None if (found := orphaned(*args)) == "rebuilt" else found

    monkeypatch.setattr(Cluster, "orphaned", staticmethod(never_rebuilt))
    assert any(simulate(f"1/{number}").breaches["turns replayed"] for number in range(1, 21))


@pytest.mark.parametrize(
    ("abandon", "promise"),
    [
        pytest.param(lambda call, error: setattr(call, "done", True), "stuck", id="never"),
        pytest.param(
            lambda call, error: (call.answer(error), call.reply and call.reply(error)), "wrong answers", id="twice"
        ),
    ],
)
def test_it_catches_a_call_that_is_not_answered_exactly_once(monkeypatch, abandon, promise):
    monkeypatch.setattr(Call, "abandon", abandon)
    assert promise in first_breaches()


def test_it_catches_an_actor_that_crashes_by_itself(monkeypatch):
    def fail(call, among):
        if among is not None:
            raise ValueError

    monkeypatch.setattr(Call, "park", fail)
    assert any("SessionActor crashed" in detail for detail in first_breaches()["unplanned errors"])
