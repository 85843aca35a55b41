"""Runs an example as a real server, on a loopback port that the system picks."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import httpx
import psutil

from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Event, Snapshot

EXAMPLES = ROOT / "examples"


class Server:
    """`python` with `arguments`, in a process group of its own."""

    def __init__(self, *arguments, **env):
        env = os.environ | {"PORT": "0"} | env
        self.process = subprocess.Popen([sys.executable, *arguments], cwd=EXAMPLES, env=env, start_new_session=True)

    def __enter__(self):
        try:
            self.address = eventually(self._listening, "the server's start", 2 * PATIENCE, every=0.05)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def client(self, path=""):
        url = f"http://127.0.0.1:{self.address.port}{path}"
        limits = httpx.Limits(keepalive_expiry=None)
        return httpx.Client(base_url=url, timeout=PATIENCE, limits=limits, trust_env=False, verify=False)

    def kill(self):
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def worker_of(self, response):
        """The pid of the process that holds the other end of the response's connection, as the kernel tells it."""
        _, port = response.extensions["network_stream"].get_extra_info("client_addr")
        (pid,) = {pid for pid, each in self._sockets() if each.laddr == self.address and each.raddr[1:] == (port,)}
        return pid

    def _listening(self):
        assert self.process.poll() is None, "the server exited"
        return next((each.laddr for _, each in self._sockets() if each.status == psutil.CONN_LISTEN), None)

    def _sockets(self):
        parent = psutil.Process(self.process.pid)
        for process in (parent, *parent.children()):
            with contextlib.suppress(psutil.NoSuchProcess):
                yield from ((process.pid, each) for each in process.net_connections("tcp"))


class Browser:
    """Keeps a snapshot current from server-sent events, and reconnects as `EventSource` does."""

    def __init__(self, client):
        self.snapshot = Snapshot()
        self.events = []
        self._client = client
        self._last_id = None

    def connect(self):
        headers = {"Last-Event-ID": self._last_id} if self._last_id else {}
        self.response = self._client.send(self._client.build_request("GET", "/events", headers=headers), stream=True)
        assert self.response.headers["content-type"].startswith("text/event-stream")
        self._lines = self.response.iter_lines()
        self.until(lambda snapshot: snapshot.cursor)
        return self

    def disconnect(self):
        self.response.close()

    def until(self, condition):
        while not condition(self.snapshot):
            fields = dict(line.split(": ", 1) for line in iter(self._lines.__next__, ""))
            assert "data" in fields, f"only a keep-alive came; the client sees {self.snapshot}"
            self._last_id = fields["id"]
            self.events.append(Event.from_dict(json.loads(fields["data"])))
            self.snapshot = self.snapshot.apply(self.events[-1])
        return self.snapshot
