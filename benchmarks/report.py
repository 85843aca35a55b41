"""Turns runs into medians and verdicts, as data and as tables."""

from collections.abc import Iterable
from statistics import median
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.suite import Benchmark, Figures, Medians, Target

STYLES = {"met": "green", "missed": "bold red", "not measured": "yellow"}


def summarize(benchmark: Benchmark, samples: dict[str, list[Figures | None]]) -> dict[str, Any]:
    """A case with a failed run has no medians."""
    medians = {
        case: {name: median(each[name] for each in runs) for name in runs[0]}
        for case, runs in samples.items()
        if None not in runs
    }
    return {
        "about": benchmark.about,
        "cases": {
            case: {"peer": benchmark.cases[case].peer, "medians": medians.get(case), "runs": runs}
            for case, runs in samples.items()
        },
        "targets": [_judge(target, medians) for target in benchmark.targets],
    }


def _judge(target: Target, medians: Medians) -> dict[str, Any]:
    judged = {"label": target.label, "at_least": target.at_least, "at_most": target.at_most}
    try:
        value = target.value(medians)
    except KeyError:
        return judged | {"value": None, "verdict": "not measured"}
    if target.at_least is None and target.at_most is None:
        return judged | {"value": value, "verdict": None}
    met = value <= target.at_most if target.at_least is None else value >= target.at_least
    return judged | {"value": value, "verdict": "met" if met else "missed"}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def bound(target: dict[str, Any]) -> str:
    return "".join(f"{key.replace('_', ' ')} {target[key]:g}" for key in ("at_least", "at_most") if target[key])


def measured_targets(summaries: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [target for each in summaries for target in each["targets"] if target["verdict"] in ("met", "missed")]


def show(console: Console, name: str, summary: dict[str, Any]) -> None:
    console.print(f"\n{name}: {summary['about']}", style="bold")
    console.print(_figures_table(summary["cases"]))
    if not summary["targets"]:
        return
    for case, result in summary["cases"].items():
        if result["peer"]:
            console.print(f"  {case}: {result['peer']}", style="dim")
    console.print(targets_table(summary["targets"]))


def _figures_table(cases: dict[str, Any]) -> Table:
    table = Table("case", "figure", Column("median", justify="right"), "range", box=box.SIMPLE_HEAD)
    for case, result in cases.items():
        if result["medians"] is None:
            table.add_row(case, "failed", style="bold red")
        for row, (name, value) in enumerate((result["medians"] or {}).items()):
            values = [each[name] for each in result["runs"]]
            extent = f"{number(min(values))} to {number(max(values))}" if len(values) > 1 else ""
            table.add_row("" if row else case, name, number(value), extent)
    return table


def targets_table(targets: list[dict[str, Any]]) -> Table:
    table = Table("measure", Column("value", justify="right"), "target", "", box=box.SIMPLE_HEAD)
    for target in targets:
        value = "" if target["value"] is None else number(target["value"])
        table.add_row(target["label"], value, bound(target), target["verdict"], style=STYLES.get(target["verdict"]))
    return table
