"""Runs each case in a fresh process on a fresh folder, and interleaves the runs so that drift hits all alike."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from benchmarks.suite import ROOT, Benchmark, Figures, Run

RESULTS = ROOT / "build" / "speed.json"
_QUEUES = ("Host", "AsyncHost", "huey", "persist-queue")
HEADLINE = {
    "step": ("20", "200", "2000", "LangGraph"),
    "throughput": _QUEUES,
    "slow-disk": _QUEUES,
    "latency": _QUEUES,
    "profile": ("Host", "AsyncHost"),
    "adapter": ("pydantic-ai", "langgraph", "openai-agents"),
    "postgres": ("round-trips", "one-host", "three-hosts-same-sessions", "DBOS", "one-host-delayed", "DBOS-delayed"),
}
"""The cases that run when none is named, and that the docs report."""

USUAL = (
    "step",
    "adapter",
    "throughput",
    "latency",
    "profile",
    "steering",
    "open-turns",
    "scheduled",
    "flat",
    "deltas",
    "overload",
    "operations",
    "interfaces",
    "conversations",
    "postgres",
    "conversations-postgres",
)
ALL = (*USUAL, "slow-disk")
NAMES = (*ALL, "soak", "peer-settings", "release")


def load(name: str) -> Benchmark:
    return import_module(f"benchmarks.measures.{name.replace('-', '_')}").BENCHMARK


def run_here(name: str, case: str, run: Run) -> Figures:
    """One run in this process, where a profiler can see it."""
    benchmark = load(name)
    with benchmark.prepare(run) as prepared, tempfile.TemporaryDirectory(dir=run.folder) as folder:
        return benchmark.cases[case].measure(replace(run, folder=Path(folder), prepared=prepared))


def run_interleaved(name: str, cases: list[str], runs: int, run: Run) -> dict[str, list[Figures | None]]:
    """Each case's runs. One that failed is `None`, and has printed why."""
    samples: dict[str, list[Figures | None]] = {case: [] for case in cases}
    with load(name).prepare(run) as prepared:
        for number in range(runs):
            for case in reversed(cases) if number % 2 else cases:
                print(f"{name}/{case}: run {number + 1} of {runs}", file=sys.stderr)
                samples[case].append(run_in_child(name, case, replace(run, prepared=prepared)))
    return samples


def run_in_child(name: str, case: str, run: Run, env: dict[str, str] | None = None) -> Figures | None:
    with tempfile.TemporaryDirectory(dir=run.folder) as folder:
        order = json.dumps([name, case, folder, run.scale, run.prepared])
        child = subprocess.run([sys.executable, "-m", "benchmarks.runner"], input=order, text=True, cwd=ROOT, env=env)
        return None if child.returncode else json.loads(Path(folder, "figures.json").read_text())


def _obey_parent() -> None:
    name, case, folder, scale, prepared = json.load(sys.stdin)
    figures = load(name).cases[case].measure(Run(Path(folder), scale, prepared))
    Path(folder, "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    _obey_parent()
