"""The host's end of a child that speaks JSON-RPC: its start, its handshake, its heartbeat and its end."""

import threading
from collections.abc import Mapping
from queue import Empty, SimpleQueue
from typing import Any

from turnkeeper.models.errors import InvalidArgument, TurnkeeperError, Unavailable, Unsupported, describe, storable
from turnkeeper.runtime.child import Hello, Welcome, mismatch
from turnkeeper.runtime.rpc import PROTOCOL, Handler, Peer
from turnkeeper.supervision.actor import OnCrash
from turnkeeper.supervision.log import log_failure
from turnkeeper.supervision.process import (
    CALLBACK_PATIENCE,
    ChildProcess,
    ChildUnusable,
    Output,
    Program,
    start_thread,
)

# How long a child that hung up, or refused the handshake, has to exit by itself.
EXIT_PATIENCE = 1.0


class ProcessActor(Peer):
    """A `Child`. Making one blocks until the child has answered `hello`, or raises and leaves nothing behind.

    On `close` the child has `grace` seconds to exit by itself.
    """

    def __init__(
        self,
        program: Program,
        hello: Hello,
        handlers: Mapping[str, Handler],
        on_crash: OnCrash,
        *,
        start_timeout: float,
        grace: float,
        max_incoming: int | None = None,
    ) -> None:
        super().__init__(handlers, self._crashed)
        self.max_incoming = max_incoming
        self._name = program.name
        self._report_death = on_crash
        self._grace = grace
        self._heard_out = threading.Event()
        self._ping_is_out = False
        self._process = ChildProcess(program, self._died)
        self.pid = self._process.pid
        self.connect(self._process.stdin)
        self._reader = start_thread("reader", self._read)
        try:
            self._shake_hands(hello, start_timeout)
        except BaseException:
            self._grace = min(grace, EXIT_PATIENCE)
            self._report_death = lambda _: None  # the exception is the report
            self.close()
            raise

    def memory(self) -> int | None:
        return self._process.memory()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._report_death = lambda _: None
        self.notify("shutdown", {})
        self.invoke(self.halt)
        if not self._process.wait(self._grace):
            self.kill()
            self._process.wait()
        self.disconnect(Unavailable(f"{self._name} was closed"))
        self.dispatcher.stop(CALLBACK_PATIENCE)
        self._reader.join(CALLBACK_PATIENCE)
        self._process.close()

    def on_noise(self, text: str) -> None:
        self._process.report(f"[stdout] {text}")

    def on_read(self, size: int) -> None:
        self._process.watchdog.heard = True

    def _shake_hands(self, hello: Hello, timeout: float) -> None:
        answers: SimpleQueue[Welcome | TurnkeeperError] = SimpleQueue()
        self.call("initialize", hello, Welcome, answers.put)
        try:
            answer = answers.get(timeout=timeout)
        except Empty:
            self._process.kill(f"did not answer `initialize` within {timeout:g} s")
            answers.get()
            self._process.wait()
            raise self._failure or Unavailable(f"{self._name} took more than {timeout:g} s to start") from None
        if isinstance(answer, InvalidArgument | Unsupported):
            raise ChildUnusable(f"protocol mismatch: {self._name} did not understand `initialize` ({answer})")
        if isinstance(answer, TurnkeeperError):
            raise answer
        if answer.protocol != PROTOCOL:
            raise mismatch(self._name, answer.protocol, PROTOCOL)
        if answer.ping:
            self._process.watchdog.ping = self._ping

    def _ping(self) -> None:
        if not self._ping_is_out:
            self._ping_is_out = True
            self.call("ping", {}, Any, self._pong)

    def _pong(self, _: object) -> None:
        self._ping_is_out = False

    def _read(self) -> None:
        try:
            self.listen(Output(self._process.stdout.fileno(), self._process).read)
        except TurnkeeperError as error:
            self._process.kill(type(error)(storable(f"{self._name} broke the protocol: {error}")))
        except BaseException as error:
            log_failure(f"reading from {self._name} failed", error)
            self._crashed(error)
        self._heard_out.set()
        if not self._process.wait(max(self._grace, EXIT_PATIENCE)):
            self._process.kill("closed its stdout")

    def _crashed(self, error: BaseException) -> None:
        self._process.kill(f"lost its connection to the host ({describe(error)})")

    def _died(self, error: BaseException) -> None:
        assert isinstance(error, TurnkeeperError)
        self._heard_out.wait(CALLBACK_PATIENCE)  # a turn that ended before the death must count as ended
        self.disconnect(error)
        self._report_death(error)
