"""Progress on standard error: a bar on a terminal, and a line for each tenth anywhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def shown_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    console = Console(stderr=True, highlight=False)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    tenths_shown = -1

    def line(done: int, total: int) -> None:
        nonlocal tenths_shown
        if tenths_shown < (tenths_shown := 10 * done // total):
            console.print(f"{title}: {done:,} of {total:,} rows")

    if not console.is_terminal:
        yield line
        return
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
