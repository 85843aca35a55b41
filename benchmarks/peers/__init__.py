"""Other embedded queues, as contenders. Each imports its library only when it runs.

All of them sync every commit. Where a peer's clients would poll for a result, they are woken in memory
instead, as Turnkeeper's are, which spares the peer that delay and those reads.
"""

from collections.abc import Callable
from functools import partial

from benchmarks.peers import dbos, huey, persist_queue, pi_durable
from benchmarks.suite import Case, Figures, Medians, Run
from benchmarks.workload import Contender

PEERS = {
    "huey": (huey.contender, huey.GUARANTEES),
    "huey-with-replies": (partial(huey.contender, store_replies=True), huey.GUARANTEES_WITH_REPLIES),
    "persist-queue": (persist_queue.contender, persist_queue.GUARANTEES),
    "DBOS": (dbos.on_sqlite, dbos.GUARANTEES),
    "pi-durable": (pi_durable.contender, pi_durable.GUARANTEES),
}
FASTEST = ("huey", "persist-queue")


def peer_cases(measure: Callable[[Contender, Run], Figures]) -> dict[str, Case]:
    return {name: Case(partial(measure, contender), guarantees) for name, (contender, guarantees) in PEERS.items()}


def best_peer(best: Callable[..., float], figure: str) -> Callable[[Medians], float]:
    """Among `FASTEST`, which must both have been measured."""
    return lambda medians: best(medians[name][figure] for name in FASTEST)
