import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from benchmarks.agents import DELTA
from benchmarks.hosts import reply
from benchmarks.peers import langgraph
from benchmarks.steps import ARGUMENTS, CPU, DELTAS, ELAPSED, REPLY, RESULT, Step, measure
from benchmarks.suite import Benchmark, Case, Run, Target, figure, ratio
from benchmarks.workload import new_text
from turnkeeper import AsyncHost, Turn


@asynccontextmanager
async def stepper(run: Run) -> AsyncIterator[Step]:
    found = []

    async def agent(turn: Turn) -> None:
        await turn.take()
        found.append(len(await turn.history()))
        for _ in range(DELTAS):
            turn.emit(DELTA)
        await turn.record("assistant", REPLY)
        call_id = uuid.uuid4().hex
        await turn.record("tool_call", "read", data=ARGUMENTS, call_id=call_id)
        await turn.record("tool_result", RESULT, call_id=call_id)

    async def step(session: str) -> int:
        await reply(host.session(session), new_text())
        return found.pop()

    async with AsyncHost(run.store, agent) as host:
        yield step


BENCHMARK = Benchmark(
    "take(), history(), 40 deltas, a reply, a tool call and a 2 kB result, by the entries in the history",
    {str(entries): Case(partial(measure, stepper, entries)) for entries in (20, 200, 2000)}
    | {"LangGraph": Case(partial(measure, langgraph.stepper, 200), langgraph.GUARANTEES)},
    [
        Target("A step's CPU: 2,000 entries / 20", ratio(figure("2000", CPU), figure("20", CPU)), at_most=1.5),
        Target(
            "A step's time at 200 entries: LangGraph / Turnkeeper",
            ratio(figure("LangGraph", ELAPSED), figure("200", ELAPSED)),
            at_least=10,
        ),
    ],
)
