"""Lets a test be the sidecar: the child hands its stdin and stdout over, and then only waits."""

import contextlib
import itertools
import json
import os
import queue
import socket
import sys
import tempfile
import threading

from tests.support.waiting import PATIENCE
from turnkeeper import Sidecar

HAND_OVER = """
import socket, sys
with socket.socket(socket.AF_UNIX) as test:
    test.connect(sys.argv[1])
    socket.send_fds(test, [b"."], [0, 1])
    test.recv(1)
"""


class Line:
    """One child's pipes. It answers the handshake, and queues all else."""

    def __init__(self, connection, welcome):
        self._connection = connection
        stdin, stdout = socket.recv_fds(connection, 1, 2)[1]
        self._input, self._output = open(stdin, "rb"), open(stdout, "wb")  # noqa: SIM115
        self._welcome = welcome
        self._ids = itertools.count()
        self._messages = queue.SimpleQueue()
        self.reading = threading.Event()
        self.reading.set()
        self.thread = threading.Thread(target=self._read, daemon=True)

    def write(self, data):
        self._output.write(data)
        self._output.flush()

    def send(self, **message):
        self.write(frame(**message))

    def notify(self, method, **params):
        self.send(method=method, params=params)

    def call(self, method, **params):
        """The whole answer, with `result` or `error`."""
        id = f"call-{next(self._ids)}"
        self.send(id=id, method=method, params=params)
        return self.next(lambda message: message.get("id") == id)

    def next(self, wanted):
        while not wanted(message := self._messages.get(timeout=PATIENCE)):
            pass
        return message

    def order(self, method):
        return self.next(lambda message: message.get("method") == method)["params"]

    def begin(self):
        """The run of the next turn, and the texts that it takes."""
        run = self.order("start")["run"]
        return run, [message["text"] for message in self.call("take", run=run, seen=0)["result"]]

    def finish(self, run, reply):
        self.notify("emit", run=run, text=reply)
        self.notify("end", run=run, outcome="completed")

    def _read(self):
        with self._connection, self._input, contextlib.suppress(BrokenPipeError):
            for line in self._input:
                self.reading.wait()
                message = json.loads(line)
                if message.get("method") == "initialize":
                    self.hello = message["params"]
                    if self._welcome:
                        self.send(id=message["id"], **self._welcome)
                else:
                    self._messages.put(message)

    def close(self):
        self.reading.set()
        self.thread.join()
        with contextlib.suppress(BrokenPipeError):
            self._output.close()


class Wire:
    def __init__(self):
        self.welcome = {"result": {"protocol": 1}}
        self.stderr = []
        self.lines = []
        self._folder = tempfile.TemporaryDirectory()
        self._address = os.path.join(self._folder.name, "wire")
        self._server = socket.create_server(self._address, family=socket.AF_UNIX)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def sidecar(self, **options):
        command = [sys.executable, "-S", "-c", HAND_OVER, self._address]
        return Sidecar(command=command, on_stderr=self.stderr.append, **options)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        for line in self.lines:
            line.close()
        self._server.close()
        self._folder.cleanup()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self.lines.append(line := Line(self._server.accept()[0], self.welcome))
                line.thread.start()  # only now, so that a child which is running is in `lines`


def frame(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
