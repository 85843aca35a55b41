"""The model answers at once and in process, so no network or client library hides what the adapter costs."""

from benchmarks.agents import DELTA
from benchmarks.gauges import Stopwatch, median_ms
from benchmarks.hosts import reply
from benchmarks.steps import DELTAS, REPLY
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from benchmarks.workload import new_text
from turnkeeper import AsyncHost

TIMES_THE_BARE_AGENT = {10: 1.6, 100: 1.25, 300: 1.25}
REACH = 5
"""The timed turns lie this far on either side of each length."""


async def measure(run: Run) -> Figures:
    from pydantic_ai import Agent
    from pydantic_ai.models.function import FunctionModel

    from turnkeeper.agents.pydantic_ai import adapt

    found, history, watch = [], [], Stopwatch()

    async def stream(messages, info):
        found.append(len(messages))
        for _ in range(DELTAS):
            yield DELTA

    async def drain(context, events) -> None:
        async for _ in events:
            pass

    async def bare() -> str:
        result = await agent.run(new_text(), message_history=history, event_stream_handler=drain)
        history[:] = result.all_messages()
        return result.output

    async def adapted() -> str:
        return await reply(host.session("chat"), new_text())

    agent = Agent(FunctionModel(stream_function=stream))
    middles, reach = {turns: run.count(turns) for turns in TIMES_THE_BARE_AGENT}, run.count(REACH)
    async with AsyncHost(run.store, adapt(agent, auto_compact=False)) as host:
        for number in range(max(middles.values()) + reach + 1):
            for side in (bare, adapted) if number % 2 else (adapted, bare):
                with watch.time(side.__name__):
                    text = await side()
                verify(text.strip() == REPLY.strip(), f"the {side.__name__} agent replied {text!r}")
                verify(found.pop() == 2 * number + 1, f"the {side.__name__} agent's history is not whole")
    return {
        f"{side} at {turns} turns, ms": median_ms(samples[middle - reach : middle + reach + 1])
        for turns, middle in middles.items()
        for side, samples in watch.samples.items()
    }


def overhead(turns: int, times: float) -> Target:
    adapted, bare = (figure("pydantic-ai", f"{side} at {turns} turns, ms") for side in ("adapted", "bare"))
    return Target(f"A Pydantic AI turn after {turns} turns: adapted / bare", ratio(adapted, bare), at_most=times)


BENCHMARK = Benchmark(
    "a streamed turn through the Pydantic AI adapter, and of the same agent with its history in a list",
    {"pydantic-ai": Case(measure)},
    [overhead(turns, times) for turns, times in TIMES_THE_BARE_AGENT.items()],
)
