"""Shows whether the peers' settings are still their best, on another machine or after an upgrade."""

from functools import partial

from benchmarks.measures import latency, throughput
from benchmarks.peers import PEERS
from benchmarks.suite import Benchmark, Case

ALTERNATIVES = {
    "huey": {"workers": (4, 16), "poll": (0, 0.01)},
    "persist-queue": {"workers": (4, 16)},
    "DBOS": {"pool": (4,), "poll": (0.001, 0.1), "wake": (False,)},
}


def case(measure, peer: str, **settings: object) -> Case:
    contender, guarantees = PEERS[peer]
    return Case(partial(measure, partial(contender, **settings)), guarantees)


def cases() -> dict[str, Case]:
    found = {}
    for kind, measure in (("rate", throughput.measure), ("idle", latency.measure)):
        for peer, settings in ALTERNATIVES.items():
            found[f"{kind}:{peer}"] = case(measure, peer)
            for name, values in settings.items():
                found |= {f"{kind}:{peer},{name}={value}": case(measure, peer, **{name: value}) for value in values}
    return found


BENCHMARK = Benchmark("each peer as it is benchmarked, and with one setting changed", cases(), [], runs=1)
