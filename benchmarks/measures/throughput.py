from collections.abc import Mapping
from functools import partial

from benchmarks.hosts import HOSTS
from benchmarks.peers import best_peer, peer_cases
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio
from benchmarks.workload import Contender, throughput

RATE = "turns/s"
TIMES_THE_FASTEST_PEER = {"Host": 2, "AsyncHost": 3, "sidecar": 2, "core-process": None}


def measure(contender: Contender, run: Run) -> Figures:
    return {RATE: throughput(contender, run).rate}


def targets(disk: str, times_the_fastest_peer: Mapping[str, float | None]) -> list[Target]:
    fastest = best_peer(max, RATE)
    return [
        Target(
            f"No-op turns a second, {disk}: {name} / the fastest peer",
            ratio(figure(name, RATE), fastest),
            at_least=times,
        )
        for name, times in times_the_fastest_peer.items()
    ]


BENCHMARK = Benchmark(
    "64 sessions, each with a client that submits eight 200-byte messages and waits for them, again and again",
    {name: Case(partial(measure, host)) for name, host in HOSTS.items()} | peer_cases(measure),
    targets("local disk", TIMES_THE_FASTEST_PEER),
)
