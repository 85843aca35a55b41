import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.measures.throughput import RATE
from benchmarks.runner import run_in_child
from benchmarks.suite import ROOT, Benchmark, Case, Figures, Run, Target, figure, ratio, verify

RELEASE = "5c1c8e8"
HOSTS = ("Host", "AsyncHost")


@contextmanager
def install_release(run: Run) -> Iterator[str]:
    """Both versions use the same libraries, apart from one that only the release needs."""
    with tempfile.TemporaryDirectory(dir=run.folder) as folder:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
        subprocess.run([*pip, "--target", folder, f"git+{ROOT.as_uri()}@{RELEASE}", "filelock"], check=True)
        yield folder


def measure(host: str, run: Run, *, released: bool) -> Figures:
    figures = run_in_child("throughput", host, run, os.environ | {"PYTHONPATH": run.prepared} if released else None)
    verify(figures, f"{host} failed")
    return figures


CASES = {}
for host in HOSTS:
    CASES[host] = Case(partial(measure, host, released=False))
    CASES[f"released-{host}"] = Case(partial(measure, host, released=True))

BENCHMARK = Benchmark(
    "The no-op turns of `throughput`, beside those of the last release",
    CASES,
    [
        Target(
            f"No-op turns a second: {host} / the last release's",
            ratio(figure(host, RATE), figure(f"released-{host}", RATE)),
            at_least=0.9,
        )
        for host in HOSTS
    ],
    runs=21,
    prepare=install_release,
)
