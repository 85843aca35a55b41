"""Tells the story of `turnkeeper demo`, kills its first host, and reads the outcome from the store."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from itertools import count
from pathlib import Path

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from turnkeeper import Inspector, Trace, Unavailable
from turnkeeper.console.demo import story
from turnkeeper.console.demo.next_step import chat_command
from turnkeeper.console.demo.story import PROMPTS, SESSION, StoryLine
from turnkeeper.console.wording import counted

BEAT = 0.15
"""The pause before each line on a terminal, so that the eye can follow."""

_STYLES = {"you": "cyan", "agent": "green", "host": "magenta", "system": "bold red"}
_FATES = {"completed": ("answered", "green"), "interrupted": ("interrupted, not run again", "yellow")}


def run_demo(console: Console) -> bool:
    """Whether the store is sound and every message is accounted for."""
    console.print("[bold]Turnkeeper[/]: a durable turn queue for AI agents")
    console.print("A real host, a SQLite file in a temporary folder, and a scripted agent.", style="dim")
    given: Counter[str] = Counter()
    chapters = count(1)
    with tempfile.TemporaryDirectory(prefix="turnkeeper-demo-") as folder:
        store = str(Path(folder, "demo.db"))
        with closing(_story(store)) as steps:  # so that no host outlives an early exit
            for step in steps:
                given.update(step.given)
                if console.is_terminal:
                    time.sleep(BEAT if step.actor else 3 * BEAT)
                console.print(_line(step) if step.actor else _heading(next(chapters), step.action))
        with Inspector(store) as inspector:
            traces = [inspector.trace(SESSION, id) for id in PROMPTS]
            faults = inspector.check()

    console.print(_heading(next(chapters), "Each message's fate, read from the store"))
    console.print(Padding.indent(_fates(traces), 2))
    cancelled = {trace.message.id for trace in traces if trace.cancelled_at}
    lost = len(PROMPTS.keys() - given.keys() - cancelled)
    twice = sum(times > 1 for times in given.values())
    sound = not (lost or twice or faults)
    console.print(
        f"\n{len(traces)} accepted: {len(given)} delivered, {len(cancelled)} cancelled, {lost} lost, "
        f"{twice} given twice. {counted(len(faults), 'store fault')}.",
        style="bold green" if sound else "bold red",
    )
    console.print(Text.assemble(("Try it by hand: ", "dim"), (chat_command(), "bold")), soft_wrap=True)
    return sound


def _story(store: str) -> Generator[StoryLine, None, None]:
    command = [sys.executable, "-P", "-m", story.__name__, store]
    # In a session of its own, so that Ctrl+C reaches this process alone, which then ends the child.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as child:
        assert child.stdout
        try:
            while (line := child.stdout.readline()).strip():
                yield StoryLine(*json.loads(line))
        finally:
            child.kill()
    if not line:
        raise Unavailable("the demo's first host ended before it could be killed; its error is above")
    death = signal.Signals(-child.returncode).name if child.returncode < 0 else f"exit code {child.returncode}"
    yield StoryLine("system", "kill -9", f"host process {child.pid} died of {death}")
    yield from story.after_the_crash(store)


def _heading(number: int, title: str) -> Text:
    return Text(f"\n{number}. {title}", style="bold")


def _line(step: StoryLine) -> Text:
    style = _STYLES[step.actor]
    line = Text.assemble((f"   {step.actor:<8}{step.action:<10}", style), f"{step.detail:<36}")
    if step.queue is not None:
        line.append("queue: ", "dim").append(step.queue or "empty", "bold" if step.queue else "dim")
    line.rstrip()
    return line


def _fates(traces: list[Trace]) -> Table:
    table = Table("Id", "Message", "Turn", "Fate", box=box.SIMPLE_HEAD, show_edge=False, header_style="dim")
    turns: dict[str, int] = {}
    for trace in sorted(traces, key=_delivery_order):
        message, turn = trace.message, trace.turn
        if turn is None:
            table.add_row(message.id, message.text, "-", Text(f"{message.state}, never seen", "red"))
            continue
        fate, style = _FATES.get(turn.status, (turn.status, "red"))
        before = "sent now, " if trace.steering else "edited, " if message.revision else ""
        number = turns.setdefault(turn.id, len(turns) + 1)
        table.add_row(message.id, message.text, str(number), Text(before + fate, style))
    return table


def _delivery_order(trace: Trace) -> tuple[object, ...]:
    return trace.executed_at is None, trace.executed_at, trace.promoted_at or trace.accepted_at
