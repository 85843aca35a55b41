"""The throughput benchmark, in processes whose every sync takes 1 ms longer. It needs Linux and `cc`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.measures import throughput
from benchmarks.peers import FASTEST
from benchmarks.runner import run_in_child
from benchmarks.suite import ROOT, Benchmark, Case, Figures, Run, verify

TIMES_THE_FASTEST_PEER = {"Host": 8, "AsyncHost": 10}
QUICKEST_COMMIT = """
import sqlite3, sys, timeit
store = sqlite3.connect(sys.argv[1], isolation_level=None)
store.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE probe (value)")
print(min(timeit.repeat(lambda: store.execute("INSERT INTO probe VALUES (1)"), number=1, repeat=20)))
"""


def preloading(library: str) -> dict[str, str]:
    return os.environ | {"LD_PRELOAD": library}


@contextmanager
def build_library(run: Run) -> Iterator[str]:
    library = str(run.folder / "slow_sync.so")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, ROOT / "benchmarks" / "slow_sync.c"], check=True)
    probe = [sys.executable, "-c", QUICKEST_COMMIT, run.folder / "probe.db"]
    verify(float(subprocess.check_output(probe, env=preloading(library))) >= 0.001, "SQLite's syncs were not delayed")
    yield library


def measure(case: str, run: Run) -> Figures:
    figures = run_in_child("throughput", case, run, preloading(run.prepared))
    verify(figures, f"{case} failed on the slow disk")
    return figures


BENCHMARK = Benchmark(
    "the same work as in throughput, with 1 ms added to each sync",
    {
        case: Case(partial(measure, case), throughput.BENCHMARK.cases[case].peer)
        for case in (*TIMES_THE_FASTEST_PEER, *FASTEST)
    },
    throughput.targets("slow disk", TIMES_THE_FASTEST_PEER),
    prepare=build_library,
)
