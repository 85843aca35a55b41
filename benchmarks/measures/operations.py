"""Each operation is timed at a usual size and at ten times that. Its cost may grow no faster than its size."""

import asyncio
import os
import subprocess
import sys
import sysconfig
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.agents import answer
from benchmarks.gauges import Stopwatch
from benchmarks.hosts import reply, submitter
from benchmarks.suite import ROOT, Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from benchmarks.workload import exchange_async, new_text, session_ids
from tests.support.model_server import ModelServer
from turnkeeper import Agent, AsyncHost, Limits, Tool, Turn

SIZES = {"usual": 1, "tenfold": 10}
TEXT_BYTES = 2000

Group = Callable[[Run, str, int, Stopwatch], Awaitable[None]]
"""Times some operations on a new store, at a multiple of their usual size."""


async def queue(run: Run, store: str, times: int, watch: Stopwatch) -> None:
    """A queue of 8 drafts of 2 kB."""
    async with AsyncHost(store, answer, limits=Limits(queue=8 * times)) as host:
        chat = host.session("chat")
        await chat.pause()
        for _ in range(8 * times - 1):
            await chat.submit(new_text(TEXT_BYTES * times))
        for _ in range(run.count(100)):
            first, second = new_text(TEXT_BYTES * times), new_text(TEXT_BYTES * times)
            with watch.time("submit"):
                id = (await chat.submit(first)).id
            with watch.time("edit"):
                await chat.edit(id, second)
            with watch.time("move"):
                await chat.move(id, "up")
            with watch.time("snapshot"):
                snapshot = await chat.snapshot()
            with watch.time("cancel"):
                cancelled = await chat.cancel(id)
            verify(snapshot.queue[-2].text == second and cancelled.state == "cancelled", "the queue did not change")


async def services(run: Run, store: str, times: int, watch: Stopwatch) -> None:
    """A history of 100 entries, and arguments of 2 kB. An approval includes its watcher's answer."""
    text = new_text(TEXT_BYTES * times)
    entries = run.count(100) * times

    async def echo(text: str) -> str:
        return text

    async def agent(turn: Turn) -> None:
        await turn.take()
        for _ in range(entries - 1):
            await turn.record("assistant", new_text())
        for _ in range(run.count(20)):
            with watch.time("history()"):
                history = await turn.history()
            verify(len(history) == entries, "the history is not whole")
        for _ in range(run.count(50)):
            with watch.time("approval"):
                approved = await turn.approve("shell", {"text": text})
            with watch.time("tool call"):
                echoed = await turn.call("echo", {"text": text})
            verify(approved and echoed == text, "an approval or a tool call went wrong")

    async def approve_all(events) -> None:
        async for event in events:
            if event.kind == "request" and event.data["state"] == "open":
                await chat.answer(event.data["id"], True)

    async with AsyncHost(store, agent, tools=[Tool(echo, effect="read")]) as host:
        chat = host.session("chat")
        events = chat.events()
        approver = asyncio.create_task(approve_all(events))
        await reply(chat, new_text())
        events.close()
        await approver


async def converse(agent: Agent, run: Run, store: str, times: int, watch: Stopwatch) -> None:
    """A turn that follows 10 others, with a model that echoes."""
    async with AsyncHost(store, agent) as host:
        chat = host.session("chat")
        for _ in range(run.count(10) * times):
            await reply(chat, new_text())
        for _ in range(run.count(5)):
            text = new_text()
            with watch.time("turn"):
                echoed = await reply(chat, text)
            verify(text in echoed, f"the agent replied {echoed!r}")


async def pydantic_ai_turn(run: Run, store: str, times: int, watch: Stopwatch) -> None:
    with ModelServer() as model, mock.patch.dict(os.environ, model.env):
        import pydantic_ai

        from turnkeeper.agents.pydantic_ai import adapt

        await converse(adapt(pydantic_ai.Agent("openai-chat:scripted")), run, store, times, watch)


async def acp_turn(run: Run, store: str, times: int, watch: Stopwatch) -> None:
    from turnkeeper.agents.acp import adapt

    (folder := run.folder / f"acp-{times}").mkdir()
    command = [sys.executable, ROOT / "tests/host/agents/acp/scripted_agent.py", folder]
    await converse(adapt(command), run, store, times, watch)


async def start_up(run: Run, store: str, times: int, watch: Stopwatch) -> None:
    """Whole processes. The command lists a store of 100 sessions."""
    ids = session_ids(run.count(100) * times)
    async with AsyncHost(store, answer) as host:
        await asyncio.gather(*(exchange_async(submitter(host), id) for id in ids))
    turnkeeper = Path(sysconfig.get_path("scripts"), "turnkeeper")
    commands = {"turnkeeper sessions": ([turnkeeper, "sessions", store], ids[-1])}
    if times == 1:  # these have no size
        commands |= {
            "python alone": ([sys.executable, "-c", "print('ready')"], "ready"),
            "import turnkeeper": ([sys.executable, "-c", "import turnkeeper; print('ready')"], "ready"),
            "turnkeeper --help": ([turnkeeper, "--help"], "sessions"),
        }
    for name, (command, expected) in list(commands.items()) * run.count(3):
        with watch.time(name):
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        verify(expected in output, f"{name} printed {output!r}")


async def measure(group: Group, run: Run) -> Figures:
    figures = {}
    for size, times in SIZES.items():
        watch = Stopwatch()
        await group(run, str(run.folder / f"{size}.db"), times, watch)
        figures |= {f"{size} {name}": value for name, value in watch.medians().items()}
    return figures


def growth(case: str, name: str) -> Target:
    usual, tenfold = (figure(case, f"{size} {name}, ms") for size in SIZES)
    return Target(f"{case}: {name}, tenfold / usual", ratio(tenfold, usual), at_most=12)  # 10, and room for noise


GROUPS: dict[str, tuple[Group, list[str]]] = {
    "queue": (queue, ["submit", "edit", "move", "snapshot", "cancel"]),
    "services": (services, ["history()", "approval", "tool call"]),
    "pydantic-ai": (pydantic_ai_turn, ["turn"]),
    "acp": (acp_turn, ["turn"]),
    "start-up": (start_up, ["turnkeeper sessions"]),
}

BENCHMARK = Benchmark(
    "everything else, at a usual size and at ten times that",
    {case: Case(partial(measure, group)) for case, (group, _) in GROUPS.items()},
    [growth(case, name) for case, (_, names) in GROUPS.items() for name in names],
    runs=1,
)
