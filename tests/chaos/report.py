"""Prints what a storm or a simulation found."""

import click

EXAMPLES = 3


def show_findings(faults, work, breaches):
    _show("Faults", {name.replace("_", " "): count for name, count in faults.most_common()})
    _show("Work", work)
    _show("Breaches", {promise: len(details) for promise, details in breaches.items()})
    for promise, details in breaches.items():
        for detail in details[-EXAMPLES:]:
            click.echo(f"{promise}: {detail}")


def _show(title, counts):
    click.echo(f"\n{title}")
    for name, count in counts.items():
        click.echo(f"{count:>9,}  {name}")
