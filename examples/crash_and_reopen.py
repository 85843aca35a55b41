"""A host is killed with SIGKILL in the middle of a turn. The next host finds every message."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

from turnkeeper import Host, Turn

PROMPTS = {"m1": "migrate the database", "m2": "run the tests", "m3": "write the changelog"}


async def slow_agent(turn: Turn) -> None:
    await turn.take()
    await turn.record("tool_call", "ALTER TABLE users ...", call_id="call-1")
    await asyncio.Event().wait()


async def quick_agent(turn: Turn) -> None:
    for message in await turn.take():
        turn.emit(f"done: {message.text}")


def serve_until_killed(store: str) -> None:
    with Host(store, slow_agent) as host:
        chat = host.session("chat")
        with chat.events() as events:
            for id, text in PROMPTS.items():
                chat.submit(text, id=id)
            next(event for event in events if event.kind == "entry" and event.data["role"] == "tool_call")
        print("One message is running and two are queued.", flush=True)
        sys.stdin.read()


def crash(store: Path) -> None:
    with subprocess.Popen(
        [sys.executable, __file__, store], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as first_host:
        print(first_host.stdout.readline(), end="")
        first_host.kill()
    print(f"The host was killed by signal {-first_host.returncode}.")


def reopen(store: Path) -> None:
    with Host(store, quick_agent) as host:
        chat = host.session("chat")
        found = chat.snapshot()
        print(f"Reopened: {len(found.queue)} queued, held as {found.hold.reason!r}.")
        print(f"The cut tool call: {found.entries[-1].text}\n")
        chat.resume()
        for id, text in PROMPTS.items():
            result = chat.wait(id)
            print(f"{text:22}{result.turn.status:13}{result.reply or '(not run again)'}")


if len(sys.argv) > 1:
    serve_until_killed(sys.argv[1])
else:
    with tempfile.TemporaryDirectory() as folder:
        crash(Path(folder, "agent.db"))
        reopen(Path(folder, "agent.db"))
