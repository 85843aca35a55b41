from functools import partial

from benchmarks.hosts import HOSTS
from benchmarks.peers import best_peer, peer_cases
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio
from benchmarks.workload import Contender, throughput

RATE = "turns/s"
TIMES_THE_FASTEST_PEER = {"Host": 3, "AsyncHost": 3, "sidecar": 2, "core-process": None}


def measure(contender: Contender, run: Run) -> Figures:
    return {RATE: throughput(contender, run).rate}


BENCHMARK = Benchmark(
    "64 sessions, each with a client that submits eight 200-byte messages and waits for them, again and again",
    {name: Case(partial(measure, host)) for name, host in HOSTS.items()} | peer_cases(measure),
    [
        Target(f"{name} / the fastest peer", ratio(figure(name, RATE), best_peer(max, RATE)), at_least=times)
        for name, times in TIMES_THE_FASTEST_PEER.items()
    ],
)
