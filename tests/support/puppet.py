"""An agent that does nothing by itself. A test makes each of its calls, so every interleaving is exact."""

import contextlib
import functools
import itertools
import os
import pickle
import queue
import socket
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path

from tests.support import puppet_agent
from tests.support.waiting import PATIENCE
from turnkeeper import Sidecar, TurnStopped

ROOT = Path(__file__).parents[2]


class AgentGone(Exception):
    """The agent returned, was cancelled or died before it answered."""


class RemoteTurn:
    """One start of a turn. Any method of `Turn` can be called on it, and blocks: `turn.take()`."""

    def __init__(self, connection, puppet):
        self.cancelled = threading.Event()
        self.gone = threading.Event()
        self._connection = connection
        self._puppet = puppet
        self._file = connection.makefile("rb")
        self._numbers = itertools.count()
        self._futures = {}
        self._lock = threading.Lock()
        self.id, self.session_id, self.pid = self._receive()[2]

    def __getattr__(self, name):
        return lambda *args, **kwargs: self.begin(name, *args, **kwargs).result(PATIENCE)

    def begin(self, name, /, *args, **kwargs):
        """Make a call without waiting for it, and return its `Future`."""
        future = Future()
        future.name, future.number = name, next(self._numbers)
        data = pickle.dumps((future.number, name, args, kwargs))
        with self._lock:
            if self.gone.is_set():
                future.set_exception(AgentGone())
                return future
            self._futures[future.number] = future
            with contextlib.suppress(OSError):
                self._connection.sendall(len(data).to_bytes(4) + data)
        return future

    def get(self, attribute):
        return self.getattr(attribute)

    def set(self, attribute, value):
        self.setattr(attribute, value)

    def texts(self):
        """`take()`, as texts."""
        return [message.text for message in self.take()]

    def cancel(self, future):
        """Cancel the task in which the agent awaits a call."""
        self.cancel_call(future.number)

    @contextlib.contextmanager
    def frozen(self):
        """Block the agent's whole event loop, so that its runtime answers nothing."""
        with tempfile.NamedTemporaryFile() as ice:
            self.freeze(ice.name)
            yield

    def finish(self, reply=None):
        """Make the agent stream `reply` and return."""
        if reply is not None:
            self.emit(reply)
        self.begin("return")
        assert self.gone.wait(PATIENCE)

    def fail(self, error):
        self.begin("raise", error)
        assert self.gone.wait(PATIENCE)

    def _receive(self):
        return pickle.loads(self._file.read(int.from_bytes(self._file.read(4))))

    def _listen(self):
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                number, succeeded, value = self._receive()
                if number == "cancelled":
                    self.cancelled.set()
                    continue
                future = self._futures.pop(number)
                if succeeded and future.name == "take" and value:
                    self._puppet.takes.append(value)
                (future.set_result if succeeded else future.set_exception)(value)
        with self._lock:
            self.gone.set()
            self._file.close()
            self._connection.close()
        for future in self._futures.values():
            future.set_exception(AgentGone())


class Puppet:
    """`agent` goes to the host. `next_turn()` gives each start in order, until `autoplay()`."""

    def __init__(self, *, sidecar=False, env=None):
        self.takes = []
        self.starts = []
        self._unclaimed = queue.SimpleQueue()
        self._autoplay = False
        self._lock = threading.Lock()
        self._folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        self.address = os.path.join(self._folder.name, "puppet")
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind(self.address)
        self._server.listen(256)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        if sidecar:
            env = {"PUPPET_ADDRESS": self.address, **(env or {})}
            self.agent = Sidecar("tests.support.puppet_agent:agent", env=env, cwd=ROOT)
        else:
            self.agent = functools.partial(puppet_agent.agent, address=self.address)

    @property
    def seen(self):
        """The text of all that was given as new input, in order."""
        return [message.text for taken in list(self.takes) for message in taken]

    def next_turn(self):
        try:
            return self._unclaimed.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError("no turn was started") from None

    def held(self, session, text="A"):
        """Submit `text`, and return the message and its turn, which has taken it."""
        message = session.submit(text)
        turn = self.next_turn()
        assert turn.texts() == [text]
        return message, turn

    def autoplay(self):
        """From now on each turn takes its input and replies `echo: ` and the texts, joined by ` + `."""
        with self._lock:
            self._autoplay = True
        while not self._unclaimed.empty():
            self._admit(self._unclaimed.get())

    def close(self):
        with socket.socket(socket.AF_UNIX) as last:
            self._closed = True
            last.connect(self.address)
        self._acceptor.join()
        self._server.close()
        self._folder.cleanup()

    _closed = False

    def _accept(self):
        while (connection := self._server.accept()[0]) and not self._closed:
            try:
                turn = RemoteTurn(connection, self)
            except (EOFError, OSError):
                connection.close()
                continue
            self.starts.append(turn)
            threading.Thread(target=turn._listen, daemon=True).start()
            self._admit(turn)
        connection.close()

    def _admit(self, turn):
        with self._lock:
            if self._autoplay:
                threading.Thread(target=self._echo, args=(turn,), daemon=True).start()
            else:
                self._unclaimed.put(turn)

    def _echo(self, turn):
        with contextlib.suppress(AgentGone):
            try:
                while turn.take():
                    pass
                turn.finish("echo: " + " + ".join(message.text for message in turn.get("inputs")))
            except TurnStopped as error:
                turn.fail(error)
