"""`python -m tests.chaos`: see docs/chaos.md."""

import contextlib
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click

from tests.chaos.report import show_findings
from tests.chaos.storm import Storm


@click.command()
@click.option("--faults", type=click.IntRange(min=1), default=300, show_default=True, help="How many to inject.")
@click.option("--seed", type=int, help="Repeat the choices of an earlier storm.")
@click.option("--postgres", is_flag=True, help="Three hosts on a throwaway PostgreSQL server, not one on SQLite.")
@click.option("--client", is_flag=True, help="Also click through a Client that outlives every host.")
@click.option("--keep", is_flag=True, help="Keep the ledger and the log even if every promise held.")
def main(faults, seed, postgres, client, keep):
    """Kill, freeze and starve hosts under load, then check every promise against a ledger."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no host is left frozen
    seed = random.randrange(10**6) if seed is None else seed
    folder = Path(tempfile.mkdtemp(prefix="turnkeeper-storm-"))
    click.echo(f"Seed {seed}: {faults:,} faults on {'three hosts on PostgreSQL' if postgres else 'a host on SQLite'}")

    def progress(done):
        if sys.stdout.isatty() or done % max(1, faults // 10) == 0:
            click.echo(f"  {done:,} of {faults:,}", nl=not sys.stdout.isatty())
            click.echo("\r" * sys.stdout.isatty(), nl=False)

    with contextlib.ExitStack() as stack:
        server = None
        if postgres:
            from tests.support.postgres import Server

            server = stack.enter_context(Server())
        storm = Storm(folder, seed, server, client)
        audit = storm.run(faults, progress)

    breaches = audit.breaches()
    show_findings(storm.faults, audit.counts(), breaches)
    failed = any(breaches.values())
    click.echo(f"\nSeed {seed}: {'FAILED' if failed else 'every promise held'} after {storm.faults.total():,} faults.")
    if failed or keep:
        click.echo(f"The ledger and the hosts' log are in {folder}")
    else:
        shutil.rmtree(folder)
    sys.exit(failed)


main(prog_name="python -m tests.chaos")
