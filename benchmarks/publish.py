"""Writes the results of a plain `make bench` into docs/speed.md and the README: `python -m benchmarks.publish`."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from benchmarks.report import bound, measured_targets, number
from benchmarks.runner import HEADLINE, RESULTS
from benchmarks.suite import ROOT

PAGES = (ROOT / "README.md", ROOT / "docs" / "speed.md")
IN_README = ("step", "throughput", "slow-disk")
BLOCK = re.compile(r"(<!-- measured: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(head: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], alignment, *lines[1:]])


def ratios(results: dict[str, Any], names: Iterable[str]) -> str:
    rows = [
        (each["label"], number(each["value"]), bound(each), "met" if each["verdict"] == "met" else "**missed**")
        for each in measured_targets(results["benchmarks"][name] for name in names)
    ]
    return table(("Measure", "Ratio", "Target", "Verdict"), "|---|--:|---|---|", rows)


def figures(summary: dict[str, Any]) -> str:
    rows = []
    for case, result in summary["cases"].items():
        for name, median in result["medians"].items():
            values = [run[name] for run in result["runs"]]
            rows.append((case, name, number(median), f"{number(min(values))} to {number(max(values))}"))
    return table(("Case", "Figure", "Median", "Range"), "|---|---|--:|--:|", rows)


def blocks(results: dict[str, Any]) -> dict[str, str]:
    if results["scale"] != 1:
        raise click.ClickException("these results are from a --quick run, which is no measurement")
    for name, cases in HEADLINE.items():
        found = results["benchmarks"].get(name, {}).get("cases", {})
        if lacking := [case for case in cases if not found.get(case, {}).get("medians")]:
            raise click.ClickException(f"these results lack {name}/{lacking[0]}; run plain `make bench`")
    machine = table(("Setting", "Value"), "|---|---|", [(key, str(value)) for key, value in results["machine"].items()])
    tables = {name: figures(results["benchmarks"][name]) for name in HEADLINE}
    return tables | {"ratios": ratios(results, HEADLINE), "headline": ratios(results, IN_README), "machine": machine}


@click.command()
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path), default=RESULTS)
def main(results: Path) -> None:
    """Fill the tables of docs/speed.md and the README from RESULTS, which is build/speed.json by default."""
    filled = blocks(json.loads(results.read_text()))
    for page in PAGES:
        page.write_text(BLOCK.sub(lambda match: f"{match[1]}\n{filled[match[2]]}\n\n{match[3]}", page.read_text()))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.publish")
