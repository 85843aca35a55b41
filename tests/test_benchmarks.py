"""Keeps the benchmarks working. Each case checks its own work, and nothing here is a measurement."""

import json
import math
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks import report, runner
from benchmarks.suite import ROOT, Run
from tests.support.postgres import VARIABLE, program

TINY = 0.0005


@pytest.mark.parametrize("name", [*runner.USUAL, "soak"])
def test_every_case_of_turnkeeper_does_its_work(name, tmp_path):
    if "postgres" in name and not (os.environ.get(VARIABLE) and program("initdb")):
        pytest.skip("needs PostgreSQL installed: run `make test-postgres`")
    benchmark, run, samples = runner.load(name), Run(tmp_path, TINY), {}
    ours = {label: case for label, case in benchmark.cases.items() if not case.peer}
    with benchmark.prepare(run) as prepared:
        for label, case in ours.items():
            (tmp_path / label).mkdir()
            samples[label] = [case.measure(replace(run, folder=tmp_path / label, prepared=prepared))]

    assert all(math.isfinite(value) for (figures,) in samples.values() for value in figures.values())
    # Any of our cases can stand in for a peer, to show that each target finds the figures that it names.
    samples |= {label: samples[next(iter(ours))] for label in benchmark.cases.keys() - ours.keys()}
    assert [each for each in report.summarize(benchmark, samples)["targets"] if each["value"] is None] == []


def test_the_command_runs_one_case_and_saves_it(tmp_path):
    saved = tmp_path / "results.json"
    command = [sys.executable, "-m", "benchmarks", "latency/Host", "--quick", "--json", saved]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout

    latency = json.loads(saved.read_text())["benchmarks"]["latency"]
    assert list(latency["cases"]) == ["Host"]
    assert report.number(latency["cases"]["Host"]["medians"]["median, ms"]) in output
    assert {target["verdict"] for target in latency["targets"]} == {"not measured"}
