"""`python -m tests.simulation`: see docs/chaos.md."""

import hashlib
import itertools
import multiprocessing
import os
import random
import sys
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor

import click

from tests.chaos.report import show_findings
from tests.simulation.world import simulate


def reports(seed, jobs):
    """One for each world of the seed, in order and without end."""
    names = (f"{seed}/{number}" for number in itertools.count(1))
    with ProcessPoolExecutor(jobs) as pool:
        ahead = deque(pool.submit(simulate, next(names)) for _ in range(4 * jobs))
        try:
            for name in names:
                ahead.append(pool.submit(simulate, name))
                yield ahead.popleft().result()
        finally:
            for worker in multiprocessing.active_children():  # or the worlds ahead would be run to their end
                worker.terminate()


@click.command()
@click.option("--faults", "total", type=click.IntRange(min=1), default=100_000, show_default=True, help="At least.")
@click.option("--seed", type=int, help="Repeat an earlier simulation.")
@click.option("--world", help="Repeat one world, such as 7/12, and print its trace.")
@click.option("--jobs", type=click.IntRange(min=1), default=os.cpu_count(), help="How many worlds to run at once.")
def main(total, seed, world, jobs):
    """Run hosts in simulated time, strike them at any message, and check every promise against a ledger."""
    seed = random.randrange(10**6) if seed is None else seed
    title = f"World {world}" if world else f"Seed {seed}"
    click.echo(title if world else f"{title}: {total:,} faults")
    faults, work, digest = Counter(), Counter(), hashlib.blake2b(digest_size=8)
    for report in [simulate(world, print)] if world else reports(seed, jobs):
        tenths = faults.total() * 10 // total
        faults.update(report.faults)
        work.update(report.work)
        digest.update(report.digest.encode())
        if (failed := any(report.breaches.values())) or faults.total() >= total:
            break
        if faults.total() * 10 // total > tenths:
            click.echo(f"  {faults.total():,} of {total:,}")
    show_findings(faults, work, report.breaches)
    click.echo(f"\n{title}: {'FAILED' if failed else 'every promise held'} after {faults.total():,} faults.")
    click.echo(f"Digest of the trace: {digest.hexdigest()}")
    if failed and not world:
        click.echo(f'To see what happened: make simulate ARGS="--world {report.name}"')
    sys.exit(failed)


if __name__ == "__main__":
    main(prog_name="python -m tests.simulation")
