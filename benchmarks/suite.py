"""What a benchmark is made of: cases that give figures, and targets on their medians."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent

Figures = dict[str, float]
"""By a name that ends with the unit."""

Medians = Mapping[str, Figures]
"""By case."""


@dataclass(frozen=True)
class Run:
    """What one run of one case is given."""

    folder: Path
    """Empty, and this run's alone."""
    scale: float = 1.0
    prepared: str = ""
    """What the benchmark's `prepare` yielded."""

    @property
    def store(self) -> str:
        return str(self.folder / "store.db")

    def count(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.scale))

    def seconds(self, full: float) -> float:
        return full * self.scale


@dataclass(frozen=True)
class Case:
    function: Callable[[Run], Figures | Awaitable[Figures]]
    peer: str | None = None
    """For another product, what it does and does not guarantee."""

    def measure(self, run: Run) -> Figures:
        figures = self.function(run)
        return asyncio.run(figures) if inspect.iscoroutine(figures) else figures


@dataclass(frozen=True)
class Target:
    """A value with neither bound is only shown."""

    label: str
    value: Callable[[Medians], float]
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Benchmark:
    about: str
    cases: Mapping[str, Case]
    targets: Sequence[Target]
    runs: int = 3
    prepare: Callable[[Run], AbstractContextManager[str]] = lambda run: nullcontext("")
    """Makes what all runs share, such as a server."""


def figure(case: str, name: str) -> Callable[[Medians], float]:
    return lambda medians: medians[case][name]


def ratio(above: Callable[[Medians], float], below: Callable[[Medians], float]) -> Callable[[Medians], float]:
    return lambda medians: above(medians) / below(medians)


def verify(condition: object, problem: str) -> None:
    """A figure counts only if the work was done. Unlike `assert`, this survives `python -O`."""
    if not condition:
        raise RuntimeError(problem)
