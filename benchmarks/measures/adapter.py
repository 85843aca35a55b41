"""The model answers at once and in process, so no network or client library hides what an adapter costs."""

from functools import partial

from benchmarks import frameworks
from benchmarks.gauges import Stopwatch, median_ms
from benchmarks.hosts import reply
from benchmarks.steps import REPLY
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from benchmarks.workload import new_text
from turnkeeper import AsyncHost

FRAMEWORKS = {
    "pydantic-ai": frameworks.pydantic_ai,
    "langgraph": frameworks.langgraph,
    "openai-agents": frameworks.openai_agents,
}
TIMES_THE_BARE_AGENT = {10: 1.6, 100: 1.25, 300: 1.25}
REACH = 5
"""The timed turns lie this far on either side of each length."""


async def measure(framework: frameworks.Framework, run: Run) -> Figures:
    found, watch = [], Stopwatch()
    bare, adapted = framework(found)
    middles, reach = {turns: run.count(turns) for turns in TIMES_THE_BARE_AGENT}, run.count(REACH)
    async with AsyncHost(run.store, adapted) as host:
        sides = [("adapted", partial(reply, host.session("chat"))), ("bare", bare)]
        for number in range(max(middles.values()) + reach + 1):
            for name, turn in reversed(sides) if number % 2 else sides:
                with watch.time(name):
                    text = await turn(new_text())
                verify(text.strip() == REPLY.strip(), f"the {name} agent replied {text!r}")
                verify(found.pop() == 2 * number + 1, f"the {name} agent's history is not whole")
    return {
        f"{side} at {turns} turns, ms": median_ms(samples[middle - reach : middle + reach + 1])
        for turns, middle in middles.items()
        for side, samples in watch.samples.items()
    }


def overhead(case: str, turns: int, times: float) -> Target:
    adapted, bare = (figure(case, f"{side} at {turns} turns, ms") for side in ("adapted", "bare"))
    return Target(f"A turn after {turns} turns, {case}: adapted / bare", ratio(adapted, bare), at_most=times)


BENCHMARK = Benchmark(
    "a streamed turn through each adapter, and of the same agent with its history in a list",
    {case: Case(partial(measure, framework)) for case, framework in FRAMEWORKS.items()},
    [overhead(case, turns, times) for case in FRAMEWORKS for turns, times in TIMES_THE_BARE_AGENT.items()],
)
