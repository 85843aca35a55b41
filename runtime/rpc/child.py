"""What every Python child of a host does: how it is started, and its half of the handshake."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from turnkeeper.models.messages import Respond
from turnkeeper.runtime.rpc.connection import PROTOCOL, Handler, RpcConnection, decode
from turnkeeper.supervision.process import ChildUnusable, start_thread

H = TypeVar("H", bound="Hello")


class Hello(msgspec.Struct, kw_only=True):
    """The params of `initialize`, the host's first call."""

    protocol: int


class Welcome(msgspec.Struct):
    """Its result. With `ping`, the child promises to answer pings even while it works."""

    protocol: int
    ping: bool = False


class Ping(msgspec.Struct):
    """A `deep` one is answered by the thread that runs agents, to show that it is not blocked."""

    deep: bool = False


def python_command(module: str, first: Sequence[str] = ()) -> list[str]:
    """Runs `main` of `module` in this interpreter, with the folders `first` and then this process's import path."""
    # Imports leave no garbage worth finding, and the search for it would cost a quarter of a start and an exit.
    load = f"gc.disable(); from {module} import main; gc.freeze(); gc.enable()"
    boot = f"import gc, sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; {load}; main()"
    return [sys.executable, "-c", boot, *first, *(os.path.abspath(each) for each in sys.path if isinstance(each, str))]


def mismatch(name: str, theirs: int, ours: int) -> ChildUnusable:
    return ChildUnusable(
        f"protocol mismatch: {name} speaks version {theirs} and the host version {ours}; install matching versions"
    )


class HostConnection(RpcConnection):
    """Takes stdin and stdout for the protocol, so that nothing else in this process or below it can touch them.

    Pings are answered on the reading thread, whatever the main thread does. `on_end` is called when the
    host says to shut down or is gone.
    """

    def __init__(self, handlers: Mapping[str, Handler], on_end: Callable[[], None]) -> None:
        own: dict[str, Handler] = {"initialize": self._greet, "ping": self._pong, "shutdown": lambda *_: on_end()}
        super().__init__({**own, **handlers}, lambda _: os._exit(1))
        self._on_end = on_end
        self._hello: Future[tuple[Raw, Respond | None]] = Future()
        self.input, output = open(os.dup(0), "rb", 0), open(os.dup(1), "wb", 0)  # noqa: SIM115
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        sys.stdout.reconfigure(line_buffering=True, encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
        output.write(b"\n")  # ends whatever was printed while the interpreter started
        self.connect(output)

    def handshake(self, kind: type[H], prepare: Callable[[H], Any]) -> Any:
        """Wait for the host's greeting, and answer it once `prepare` has returned. If that raises, say so and exit."""
        start_thread("reader", self._read)
        params, reply = self._hello.result()
        assert reply
        try:
            if (theirs := decode(params, Hello).protocol) != PROTOCOL:
                raise mismatch("the child", PROTOCOL, theirs)
            prepared = prepare(decode(params, kind))
        except Exception as error:
            reply(error)
            self.hang_up()
            sys.exit(1)
        reply(Welcome(PROTOCOL, ping=True))
        return prepared

    def on_deep_ping(self, reply: Respond) -> None:
        reply(None)

    def _read(self) -> None:
        try:
            self.listen(lambda size: os.read(self.input.fileno(), size))
        finally:
            if not self._hello.done():
                self._hello.set_exception(SystemExit(1))
            self._on_end()

    def _greet(self, params: Raw, reply: Respond | None) -> None:
        self._hello.set_result((params, reply))

    def _pong(self, params: Raw, reply: Respond | None) -> None:
        assert reply
        if decode(params, Ping).deep:
            self.on_deep_ping(reply)
        else:
            reply(None)
