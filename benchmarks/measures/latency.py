from functools import partial

from benchmarks.gauges import spread
from benchmarks.hosts import HOSTS
from benchmarks.peers import best_peer, peer_cases
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio
from benchmarks.workload import Contender, idle_latencies

MEDIAN = "median, ms"
TIMES_THE_QUICKEST_PEER = {"Host": 1.25, "AsyncHost": 1.25, "sidecar": None, "core-process": None}


def measure(contender: Contender, run: Run) -> Figures:
    return spread(idle_latencies(contender, run))


BENCHMARK = Benchmark(
    "from an idle submit until take() returns, or a peer's handler starts",
    {name: Case(partial(measure, host)) for name, host in HOSTS.items()} | peer_cases(measure),
    [
        Target(
            f"Idle submit to take(): {name} / the quickest peer",
            ratio(figure(name, MEDIAN), best_peer(min, MEDIAN)),
            at_most=times,
        )
        for name, times in TIMES_THE_QUICKEST_PEER.items()
    ],
)
