"""The web app under real uvicorn, mounted in FastAPI, with an agent whose every message names what it does.

As a program: `python -m tests.support.web STORE PORT` prints its port, and serves until it is ended.
"""

import asyncio
import json
import socket
import sys
import threading
from collections import Counter, defaultdict
from contextlib import asynccontextmanager, suppress

import httpx
import uvicorn
from fastapi import FastAPI

from tests.support.waiting import PATIENCE, eventually
from turnkeeper import AsyncHost, Forbidden, Limits, Principal, Question, Tool
from turnkeeper.testing import Gate
from turnkeeper.web import WebLimits, create_app

SECRET = "sk-from-the-provider"


def weather(city: str) -> dict:
    """Tells the weather."""
    return {"city": city, "sky": "clear"}


def write(path: str) -> str:
    """Writes a file."""
    return f"wrote {path}"


class Agent:
    def __init__(self):
        self.gates = defaultdict(Gate)
        self.runs = Counter()

    async def __call__(self, turn):
        turn.resumable = True
        await turn.take()
        if not turn.inputs:
            turn.emit(f"Done: {turn.plan}")
            return
        self.runs[turn.session_id] += 1
        message = turn.inputs[-1]
        if act := getattr(self, f"do_{message.text}", None):
            await turn.record("assistant", await act(turn), data={"key": SECRET})
        else:
            files = "".join(f" [{each.name}, {len(each.uri)}]" for each in message.draft.attachments)
            turn.emit(f"echo {self.runs[turn.session_id]}: {message.text}{files}")

    async def do_slow(self, turn):
        turn.emit("Hmm.", kind="reasoning")
        turn.emit("One ")
        await self.gates[turn.session_id].wait()
        turn.emit("two.")
        return "One two."

    async def do_weather(self, turn):
        turn.emit("A tool knows.", kind="reasoning")
        await turn.record("assistant", "Let me look.")
        return f"It is {(await turn.call('weather', {'city': 'Oslo'}))['sky']}."

    async def do_write(self, turn):
        if turn.starts == 1:
            await turn.record("assistant", "I will write.")
        return await self._write(turn, "a")

    async def do_both(self, turn):
        return " and ".join(await asyncio.gather(self._write(turn, "a"), self._write(turn, "b")))

    async def do_announce(self, turn):
        """Its second call is recorded, and asks only once the first has its answer."""
        for path in "ab":
            await turn.record("tool_call", "write", data={"path": path}, call_id=path)
        for path in "ab":
            await turn.record("tool_result", str(await turn.approve("write", call_id=path)), call_id=path)
        return "Asked twice."

    async def do_build(self, turn):
        """Its call streams its input and then its progress, each until a gate opens, and only then asks."""
        for piece in ('{"target"', ': "all"}'):
            turn.emit(piece, kind="tool_input", call_id="b")
        await self.gates[f"{turn.session_id}-input"].wait()
        await turn.record("tool_call", "build", data={"target": "all"}, call_id="b")
        turn.emit("1 of 2", kind="progress", call_id="b")
        await self.gates[turn.session_id].wait()
        if await turn.approve("build", call_id="b"):
            turn.emit(", 2 of 2", kind="progress", call_id="b")
            await turn.record("tool_result", "built", call_id="b")
        else:
            await turn.record("tool_result", "", data={"status": "denied"}, call_id="b")
        return "Over."

    async def do_plan(self, turn):
        await turn.propose("Step one")
        return "I have a plan."

    async def do_confirm(self, turn):
        turn.emit("Sure? ")
        return f"Sure? {await turn.approve('launch', {'at': 'noon'})}."

    async def do_ask(self, turn):
        (answer,) = await turn.ask([Question("Which colour?", ("red", "blue"))])
        return f"You chose {answer}."

    async def do_fail(self, turn):
        raise RuntimeError(SECRET)

    async def _write(self, turn, path):
        with suppress(Forbidden):
            return await turn.call("write", {"path": path}, call_id=f"{turn.id}-{path}")
        return f"left {path}"


async def by_header(request):
    """`X-User: NAME` or `NAME:ROLE`."""
    name, _, role = request.headers.get("x-user", "").partition(":")
    return Principal(name, role or "approver") if name else None


def new_host(store, agent):
    tools = [Tool(weather, effect="read"), Tool(write, effect="edit")]
    return AsyncHost(store, agent, tools=tools, auto_resume=True, limits=Limits(grace=0))


class Site:
    """The app is at `/chat`. With `front`, it is served through what that opens, and not through the host itself."""

    def __init__(self, store, *, port=0, front=None, **options):
        self.agent = Agent()
        self.host = new_host(store, self.agent)
        self._front = front or self.host
        self._clients = []
        app = FastAPI(lifespan=self._lifespan)
        app.post("/gates/{id}")(lambda id: self.agent.gates[id].open())
        app.mount("/chat", create_app(self._front, authenticate=by_header, **options))
        self.listener = socket.create_server(("127.0.0.1", port))
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = self.listener.getsockname()[1]
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600))
        self._thread = threading.Thread(target=self.serve, daemon=True)

    @asynccontextmanager
    async def _lifespan(self, app):
        self._loop = asyncio.get_running_loop()
        async with self.host:
            yield
            await self._front.close()

    def serve(self):
        self._server.run([self.listener])

    def __enter__(self):
        self._thread.start()
        eventually(lambda: self._server.started, "the server's start")
        return self

    def __exit__(self, *_):
        self.shut_down()
        for client in self._clients:
            client.close()

    def shut_down(self):
        self._server.should_exit = True
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive(), "the server did not shut down"

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    def client(self, user="ann", path=""):
        url, headers = f"http://127.0.0.1:{self.port}/chat{path}", {"X-User": user}
        self._clients.append(
            httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False)
        )
        return self._clients[-1]


class Stream:
    """The data of a response's server-sent events."""

    def __init__(self, client, path, body=None, **more):
        request = client.build_request("POST" if body else "GET", path, json=body, **more)
        self.response = client.send(request, stream=True)
        assert self.response.status_code == 200, self.response.read()
        self.lines = self.response.iter_lines()

    def __iter__(self):
        return (json.loads(line[6:]) for line in self.lines if line.startswith("data: {"))

    def until(self, **fields):
        return next(each for each in self if fields.items() <= each.items())


if __name__ == "__main__":
    site = Site(sys.argv[1], port=int(sys.argv[2]), limits=WebLimits(upload_bytes=50_000))
    print(site.port, flush=True)
    site.serve()
