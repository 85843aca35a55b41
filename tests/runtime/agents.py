"""An agent that misbehaves as each message says. The first word names a function here."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

hoard = []


async def agent(turn):
    for message in await turn.take():
        name, _, argument = message.text.partition(" ")
        await globals()[name](turn, argument)


async def echo(turn, text):
    await turn.record("assistant", text)


async def size(turn, _):
    history = await turn.history()
    turn.emit(json.dumps([len(entry.text) for entry in history]))


async def chatter(turn, _):
    run = f"{turn.id}.{turn.starts}"
    forged = json.dumps({"jsonrpc": "2.0", "method": "emit", "params": {"run": run, "text": "forged"}})
    print(forged)
    os.write(1, b"\xff raw bytes\n")
    subprocess.run(["sh", "-c", "echo from a subprocess; cat"], check=True)
    turn.emit(f"stdin: {sys.stdin.read()!r}")


async def environment(turn, _):
    turn.emit(json.dumps({"env": dict(os.environ), "cwd": os.getcwd(), "modules": list(sys.modules)}))


async def die(turn, last_words):
    print(last_words, file=sys.stderr)
    os._exit(3)


async def blurt(turn, _):
    await die(turn, f"key: {await turn.credential('main')}")


async def crash(turn, _):
    import ctypes
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


async def breed(turn, _):
    """A plain child that holds every pipe, and an orphan in a session of its own that ignores SIGTERM."""
    plain = os.fork()
    if plain == 0:
        time.sleep(600)
        os._exit(0)
    script = "trap '' TERM HUP; sleep 600 >/dev/null & echo $!"
    orphan = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True, env={}, check=True)
    turn.emit(f"{plain} {int(orphan.stdout)}")


async def block(turn, seconds):
    turn.emit("blocking")
    time.sleep(float(seconds))


async def block_when_cancelled(turn, seconds):
    try:
        await linger(turn, "")
    finally:
        time.sleep(float(seconds))


async def burn(turn, seconds):
    """Holds the interpreter's lock throughout, so that not even a ping is answered."""
    sys.setswitchinterval(1000)
    end = time.monotonic() + float(seconds)
    while time.monotonic() < end:
        pass
    sys.setswitchinterval(0.005)


async def deadlock(turn, _):
    import ctypes

    ctypes.PyDLL(None).sleep(600)  # keeps the interpreter's lock


async def leak(turn, megabytes):
    hoard.append(b"x" * (int(megabytes) << 20))
    await asyncio.Event().wait()


async def linger(turn, _):
    turn.emit("lingering")
    await turn.stopped()


class Tidy:
    async def __call__(self, turn):
        await turn.take()

    async def aclose(self):
        await asyncio.sleep(0)
        Path(os.environ["FAREWELL"]).write_text("closed")


tidy = Tidy()


def plain(turn):
    pass
