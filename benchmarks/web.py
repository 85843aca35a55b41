"""The web app under uvicorn: memory for each open stream, and deltas a second beside a bare Starlette stream.

    python -m benchmarks.web [--streams 1000] [--deltas 50000] [--rounds 5]

The server is a child process. Each stream is another user's, on a stored session of its own with one exchange, so
its cost includes that of keeping a session loaded. Both producers yield to the event loop after each delta.
"""

import argparse
import asyncio
import json
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator

import psutil
import uvicorn
from starlette.requests import Request
from starlette.responses import StreamingResponse

from turnkeeper import AsyncHost, Host, Principal, Turn
from turnkeeper.web import create_app

MOST_KIB, LEAST_RATIO = 100, 0.5
WORD = "§ "

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def agent(turn: Turn) -> None:
    (message,) = await turn.take()
    for _ in range(int(message.text)):
        turn.emit(WORD)
        await asyncio.sleep(0)
    await turn.record("assistant", "THE END")


async def bare(request: Request) -> StreamingResponse:
    async def frames() -> AsyncIterator[str]:
        for number in range(int(request.query_params["count"])):
            event = {"kind": "delta", "cursor": f"{0:024}:{number}", "data": {"text": WORD}}
            yield f"id: {event['cursor']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n"
            await asyncio.sleep(0)
        yield "data: THE END\n\n"

    return StreamingResponse(frames(), media_type="text/event-stream")


async def authenticate(request: Request) -> Principal:
    return Principal(request.path_params["session_id"])


def serve(store: str, descriptor: int) -> None:
    app = create_app(AsyncHost(store, agent), authenticate=authenticate)
    app.add_route("/bare", bare)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([socket.socket(fileno=descriptor)])


async def request(port: int, line: str, body: str = "") -> Connection:
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**26)
    writer.write(f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    return reader, writer


async def watch(port: int, session: str) -> Connection:
    reader, writer = await request(port, f"GET /sessions/{session}/events")
    await reader.readuntil(b'"kind":"snapshot"')
    return reader, writer


async def kib_per_stream(port: int, server: psutil.Process, streams: int) -> float:
    connections = [await watch(port, "s0")]
    before = server.memory_info().rss
    connections += [await watch(port, f"s{number + 1}") for number in range(streams)]
    grown = server.memory_info().rss - before
    for _, writer in connections:
        writer.close()
    return grown / streams / 1024


async def deltas_per_second(port: int, count: int, session: str | None) -> float:
    connections = [await watch(port, session)] if session else []
    began = time.perf_counter()
    if session:
        connections.append(await request(port, f"POST /sessions/{session}/messages", json.dumps({"text": str(count)})))
    else:
        connections.append(await request(port, f"GET /bare?count={count}"))
    received = await connections[0][0].readuntil(b"THE END")
    seconds = time.perf_counter() - began
    assert received.count(WORD.encode()) >= count, "deltas were lost"
    for _, writer in connections:
        writer.close()
    return received.count(b'"delta"') / seconds


async def measure(port: int, server: psutil.Process, options: argparse.Namespace) -> None:
    kib = await kib_per_stream(port, server, options.streams)
    print(f"{options.streams} open streams: {kib:.1f} KiB each (target: at most {MOST_KIB})")
    rounds = [
        (await deltas_per_second(port, options.deltas, f"r{each}"), await deltas_per_second(port, options.deltas, None))
        for each in range(options.rounds)
    ]
    ours, plain = map(statistics.median, zip(*rounds, strict=True))
    print(f"deltas a second: {ours:,.0f}, and {plain:,.0f} from bare Starlette")
    print(f"ratio: {ours / plain:.2f} (target: at least {LEAST_RATIO})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--deltas", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, options.streams + 256), hard))
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        store, descriptor = f"{folder}/web.db", listener.fileno()
        with Host(store, agent) as host:
            sessions = [host.session(f"s{number}", Principal(f"s{number}")) for number in range(options.streams + 1)]
            for session, message in [(each, each.submit("1")) for each in sessions]:
                session.wait(message.id)
        program = f"from benchmarks.web import serve; serve({store!r}, {descriptor})"
        with subprocess.Popen([sys.executable, "-c", program], pass_fds=[descriptor]) as server:
            try:
                asyncio.run(measure(listener.getsockname()[1], psutil.Process(server.pid), options))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
