"""The host's end of a child that speaks JSON-RPC: its start, its handshake, its heartbeat and its end."""

import threading
import time
from collections.abc import Callable, Mapping
from queue import Empty, SimpleQueue
from typing import Any

from turnkeeper.models.errors import HostClosed, InvalidArgument, TurnkeeperError, Unavailable, Unsupported, describe
from turnkeeper.models.log import log_failure
from turnkeeper.runtime.rpc.child import Hello, Ping, Welcome, mismatch
from turnkeeper.runtime.rpc.connection import PROTOCOL, Handler, RpcConnection
from turnkeeper.supervision.actor import OnCrash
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


class ChildConnection(RpcConnection):
    """A `Child`. Making one blocks until the child has answered `hello`, or raises and leaves nothing behind.

    The start is abandoned as soon as `give_up()` is true. On `close` the child has `grace` seconds to exit by itself.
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
        give_up: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__(handlers, self._crashed)
        self.max_incoming = max_incoming
        self._name = program.name
        self._report_death = on_crash
        self._grace = grace
        self._heard_out = threading.Event()
        self._dead = threading.Event()
        self._ping_is_out = False
        self._process = ChildProcess(program, self._died)
        self.pid = self._process.pid
        try:
            self.connect(self._process.stdin)
            self._reader = start_thread("reader", self._read)
        except BaseException:  # no thread could start
            self._report_death = lambda _: None
            self._process.close()
            raise
        try:
            self._shake_hands(hello, start_timeout, give_up)
        except BaseException:
            self._grace = min(grace, EXIT_PATIENCE)
            self.close()
            raise

    def memory(self) -> int | None:
        return self._process.memory()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._report_death = lambda _: None
        self.notify("shutdown", {})
        self._writer.stop(block=False)
        self._process.end(self._grace)
        self.disconnect(Unavailable(f"{self._name} was closed"))
        self.hang_up(CALLBACK_PATIENCE)
        self._reader.join(CALLBACK_PATIENCE)
        self._process.close()

    def on_noise(self, text: str) -> None:
        self._process.report(f"[stdout] {text}")

    def on_read(self, size: int) -> None:
        self._process.watchdog.heard = True

    def _shake_hands(self, hello: Hello, timeout: float, give_up: Callable[[], bool]) -> None:
        answers: SimpleQueue[Welcome | TurnkeeperError] = SimpleQueue()
        self.call("initialize", hello, Welcome, answers.put)
        deadline = time.monotonic() + timeout
        while (answer := _next(answers)) is None:
            if give_up():
                self._process.kill(HostClosed(f"the host was closed while {self._name} started"))
            elif time.monotonic() > deadline:
                self._process.kill(f"did not answer `initialize` within {timeout:g} s")
        if isinstance(answer, InvalidArgument | Unsupported):
            answer = ChildUnusable(f"protocol mismatch: {self._name} did not understand `initialize` ({answer})")
        elif isinstance(answer, TurnkeeperError):
            self._dead.wait(EXIT_PATIENCE)  # `diagnose` may have a better name for it
            answer = self._failure if isinstance(self._failure, ChildUnusable) else answer
        if isinstance(answer, TurnkeeperError):
            raise self._process.redacted(answer)
        if answer.protocol != PROTOCOL:
            raise mismatch(self._name, answer.protocol, PROTOCOL)
        if answer.ping:
            self._process.watchdog.ping = self._ping

    def _ping(self) -> None:
        if not self._ping_is_out:
            self._ping_is_out = True
            self.call("ping", Ping(), Any, self._pong)

    def _pong(self, _: object) -> None:
        self._ping_is_out = False

    def _read(self) -> None:
        try:
            self.listen(Output(self._process.stdout.fileno(), self._process).read)
        except TurnkeeperError as error:
            self._process.kill(Unavailable(f"{self._name} broke the protocol: {describe(error)}"))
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
        self._dead.set()
        self._report_death(error)


def _next(answers: "SimpleQueue[Welcome | TurnkeeperError]") -> Welcome | TurnkeeperError | None:
    try:
        return answers.get(timeout=0.05)
    except Empty:
        return None
