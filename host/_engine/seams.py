"""Where a test can stand between a host and its threads, its clocks and its store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from turnkeeper.supervision.dispatcher import Dispatcher


@dataclass(frozen=True)
class Seams:
    dispatcher: Callable[[str], Dispatcher] = Dispatcher
    """Makes each of the actors' threads, given its name."""
    run_batch: Callable[..., list[Any]] | None = None
    """Stands in for the function that takes a batch to the store, in a core that is a thread."""


current = Seams()


@contextmanager
def injected(**seams: Any) -> Iterator[None]:
    """Build the hosts that are made meanwhile with these `Seams`. It serves Turnkeeper's own tests, and may change."""
    global current
    before, current = current, replace(current, **seams)
    try:
        yield
    finally:
        current = before
