"""The step of a real agent, which Turnkeeper and LangGraph are both given.

A stepper is an async context manager that yields `step(session)`. That sends a message, waits for the step's
end, and returns how many entries the agent found in its history.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from benchmarks.agents import DELTA
from benchmarks.suite import Figures, Run, verify
from benchmarks.workload import session_ids

DELTAS = 40
REPLY = DELTA * DELTAS
ARGUMENTS = {"path": "notes.txt"}
RESULT = "x" * 2000
ENTRIES_A_STEP = 4
TIMED_STEPS = 100
CPU, ELAPSED = "CPU, ms", "elapsed, ms"

Step = Callable[[str], Awaitable[int]]
Stepper = Callable[[Run], AbstractAsyncContextManager[Step]]


async def measure(stepper: Stepper, entries: int, run: Run) -> Figures:
    """A step lengthens its history, so the timed ones lie evenly around `entries`, in as many sessions as needed."""
    middle = run.count(entries // ENTRIES_A_STEP)
    reach = min(max(1, middle // 5), TIMED_STEPS // 2)
    sessions = session_ids(run.count(TIMED_STEPS // (2 * reach)))

    async def advance(numbers: range) -> None:
        for number in numbers:
            for session in sessions:
                found = await step(session)
                verify(found == number * ENTRIES_A_STEP + 1, f"step {number} found {found} entries")

    async with stepper(run) as step:
        await advance(range(middle - reach))
        cpu, began = time.process_time(), time.perf_counter()
        await advance(range(middle - reach, middle + reach))
        seconds = {CPU: time.process_time() - cpu, ELAPSED: time.perf_counter() - began}
    return {name: total * 1000 / (2 * reach * len(sessions)) for name, total in seconds.items()}
