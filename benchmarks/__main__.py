import json
import sys
import tempfile
from pathlib import Path

import click
from rich.console import Console

from benchmarks import gauges, report, runner
from benchmarks.suite import ROOT, Run

QUICK = 0.1


def select(names: tuple[str, ...]) -> dict[str, list[str]]:
    """The cases to run, by benchmark."""
    if not names:
        return {name: list(cases) for name, cases in runner.HEADLINE.items()}
    selected: dict[str, list[str]] = {}
    for each in [part for name in names for part in (runner.ALL if name == "all" else [name])]:
        name, _, case = each.partition("/")
        if name not in runner.NAMES:
            raise click.UsageError(f"there is no benchmark {name!r}; choose from {', '.join(runner.NAMES)}")
        cases = list(runner.load(name).cases)
        if case and case not in cases:
            raise click.UsageError(f"{name} has no case {case!r}; choose from {', '.join(cases)}")
        selected[name] = list(dict.fromkeys([*selected.get(name, ()), *([case] if case else cases)]))
    return selected


@click.command(epilog=f"Benchmarks: {', '.join(runner.NAMES)}.")
@click.argument("names", nargs=-1)
@click.option("--runs", type=click.IntRange(min=1), help="Runs of each case.  [default: up to 3]")
@click.option("--quick", is_flag=True, help="One run at a tenth of the size: a check, not a measurement.")
@click.option("--here", is_flag=True, help="Run each case once in this process, for a profiler.")
@click.option("--json", "saved", type=click.Path(dir_okay=False, path_type=Path), help="Save all figures to this file.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=ROOT / "build",
    help="Where the temporary stores go.  [default: build]",
)
def main(names: tuple[str, ...], runs: int | None, quick: bool, here: bool, saved: Path | None, folder: Path) -> None:
    """Run the benchmarks in NAMES, or else those that the docs report, whose figures go to build/speed.json.

    BENCHMARK/CASE names one case, such as throughput/Host, and `all` is all but soak, peer-settings and release.

    The exit status is 1 if a case failed to do its work. A missed target is only reported.
    """
    selected = select(names)
    if not (names or saved):
        saved = runner.RESULTS
        saved.parent.mkdir(exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    if gauges.file_system(folder) in ("tmpfs", "ramfs"):
        raise click.UsageError(f"{folder} is in memory, where a sync costs nothing; give a --folder on a disk")
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 120)
    failed = False
    with tempfile.TemporaryDirectory(prefix="bench-", dir=folder) as scratch:
        run = Run(Path(scratch), QUICK if quick else 1.0)
        results = {"machine": gauges.machine(run.folder), "scale": run.scale, "benchmarks": {}}
        console.print("; ".join(f"{name}: {value}" for name, value in results["machine"].items()))
        for name, cases in selected.items():
            benchmark = runner.load(name)
            if here:
                samples = {case: [runner.run_here(name, case, run)] for case in cases}
            else:
                samples = runner.run_interleaved(name, cases, runs or (1 if quick else benchmark.runs), run)
            failed |= any(None in each for each in samples.values())
            results["benchmarks"][name] = summary = report.summarize(benchmark, samples)
            report.show(console, name, summary)
            if saved:  # after each, so that an interrupted run keeps what it has
                saved.write_text(json.dumps(results, indent=1) + "\n")
    if len(selected) > 1:
        console.print("\nEvery target that was measured", style="bold")
        console.print(report.targets_table(report.measured_targets(results["benchmarks"].values())))
    sys.exit(failed)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
