"""Each way to call Turnkeeper, behind one function: `await call(session_id, name, **arguments)`.

It returns the answer as it came. A call that the interface lacks raises `NotImplementedError`. The last three reach a
host in another process.
"""

import json
import socket
import subprocess
import sys
import sysconfig
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.agents import answer
from benchmarks.hosts import sidecar
from benchmarks.suite import ROOT, verify
from turnkeeper import AsyncHost, Client, Host, Principal

USER = Principal("ada", role="owner")
Caller = Callable[..., Awaitable[Any]]

_ROUTES = {
    "submit": ("POST", "/messages"),
    "wait": ("GET", "/messages/{id}/wait"),
    "cancel": ("DELETE", "/messages/{id}"),
    "regenerate": ("POST", "/turns/{turn_id}/regenerate"),
    "fork": ("POST", "/fork"),
    "delete": ("DELETE", ""),
}


def _invoke(front: Any, session_id: str | None, name: str, **arguments: Any) -> Any:
    return getattr(front.session(session_id, USER) if session_id else front, name)(**arguments)


def _awaitable(call: Callable[..., Any]) -> Caller:
    async def awaited(*args: Any, **arguments: Any) -> Any:
        return call(*args, **arguments)

    return awaited


@asynccontextmanager
async def async_host(store: str, agent: Any = answer) -> AsyncIterator[Caller]:
    async with AsyncHost(store, agent) as host:
        yield partial(_invoke, host)


@asynccontextmanager
async def sync_host(store: str) -> AsyncIterator[Caller]:
    with Host(store, answer) as host:
        yield _awaitable(partial(_invoke, host))


@asynccontextmanager
async def client(store: str) -> AsyncIterator[Caller]:
    with _served(store), Client(store) as front:
        yield _awaitable(partial(_invoke, front))


@asynccontextmanager
async def http(store: str) -> AsyncIterator[Caller]:
    def call(session_id: str | None, name: str, **arguments: Any) -> Any:
        method, path = _ROUTES.get(name, ("GET", f"/{name}"))
        body = {"text" if key == "draft" else key: value for key, value in arguments.items() if f"{{{key}" not in path}
        path = f"/sessions/{session_id}{path.format(**arguments)}" if session_id else "/sessions"
        connection.request(method, path, json.dumps(body) if method == "POST" else None)
        response = connection.getresponse()
        text = response.read()
        verify(response.status < 300, f"{name} gave {response.status}: {text[:200]}")
        return json.loads(text or "null")

    with _served(store) as connection:
        yield _awaitable(call)


@asynccontextmanager
async def command_line(store: str) -> AsyncIterator[Caller]:
    def call(session_id: str | None, name: str, **arguments: Any) -> Any:
        match name, arguments:
            case "submit", {"delay": delay, "id": id, "draft": draft}:
                words = ["submit", store, session_id, draft, "--id", id, "--delay", f"{delay}s"]
            case "submit", {"id": id, "draft": draft, **rest} if not rest:
                words = ["submit", store, session_id, draft, "--id", id, "--wait"]
            case "wait", _:  # the submit has
                return None
            case "cancel", {"id": id}:
                words = ["cancel", store, session_id, id]
            case "sessions", _:
                words = ["sessions", store]
            case "snapshot" | "export", _:
                words = [name.replace("snapshot", "show"), store, session_id]
            case _:
                raise NotImplementedError
        program = Path(sysconfig.get_path("scripts"), "turnkeeper")
        return subprocess.run([program, *words], check=True, stdout=subprocess.PIPE).stdout

    with _served(store):
        yield _awaitable(call)


INTERFACES = {
    "Host": sync_host,
    "AsyncHost": async_host,
    "sidecar": partial(async_host, agent=sidecar("answer")),
    "client": client,
    "HTTP": http,
    "command-line": command_line,
}


@contextmanager
def _served(store: str) -> Iterator[HTTPConnection]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", __name__, store, str(listener.fileno())]
        connection = HTTPConnection(*listener.getsockname())
        with subprocess.Popen(command, cwd=ROOT, pass_fds=[listener.fileno()]) as server, closing(connection):
            try:
                connection.request("GET", "/sessions")
                connection.getresponse().read()
                yield connection
            finally:
                server.terminate()


def _serve(store: str, descriptor: str) -> None:
    import uvicorn

    from turnkeeper.web import create_app

    async def authenticate(request: object) -> Principal:
        return USER

    config = uvicorn.Config(create_app(AsyncHost(store, answer), authenticate=authenticate), log_level="warning")
    uvicorn.Server(config).run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    _serve(*sys.argv[1:])
