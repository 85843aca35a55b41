"""What a client and the host of a SQLite file say to each other, as JSON-RPC over the socket.

| From a client | Params      | Answer                                                     |
|---------------|-------------|------------------------------------------------------------|
| `hello`       | `Hello`     | the host's `Profile`; repeated to see that it still lives  |
| `call`        | `Invoke`    | `Returned`                                                 |
| `subscribe`   | `Subscribe` | none                                                       |
| `read`        | a key       | the next events of that stream, or none if it has ended    |
| `forget`      | a key       | none; the client no longer wants that call or stream       |

A host sends `progress` during a `prune`. Its last word is `goodbye`, with the unread events of each stream. That
says that it ran no call which it has not answered.
"""

import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, cast

from msgspec import Raw, Struct

from turnkeeper._calls import SESSION_CALLS, calls_of
from turnkeeper._front import Front
from turnkeeper.models.errors import TurnkeeperError
from turnkeeper.models.messages.commands import Guard
from turnkeeper.models.records import OWNER, Principal, SessionInfo
from turnkeeper.runtime.rpc.connection import Handler, RpcConnection

VERSION = 1
HOST_CALLS = calls_of(Front)
CALLS = SESSION_CALLS | HOST_CALLS


class Hello(Struct):
    version: int


class Target(Struct, frozen=True):
    """A session's handle, or with no `session` the host itself."""

    session: str | None = None
    principal: Principal = OWNER
    guard: Guard | None = None


class Invoke(Struct):
    key: int
    target: Target
    name: str
    arguments: Raw
    traceparent: str | None = None


class Returned(Struct):
    answer: Raw = Raw(b"null")
    timed_out: bool = False


class Subscribe(Struct):
    key: int
    target: Target
    after: str | None
    heartbeat: float | None


class Progress(Struct):
    key: int
    info: SessionInfo


class Wire(RpcConnection):
    """One end. A thread lends itself to `serve`, and the writer has another, so neither end can block the other."""

    def __init__(self, connection: socket.socket, handlers: Mapping[str, Handler]) -> None:
        super().__init__(handlers)
        self._socket = connection
        self.connect(cast(IO[bytes], _Output(connection)))

    def serve(self) -> None:
        """Return once the other end has gone, or this one has hung up."""
        with suppress(OSError, TurnkeeperError):
            self.listen(self._socket.recv)

    def cut(self) -> None:
        """End the connection at once, from any thread."""
        _Output(self._socket).close()

    def tidy_up(self) -> None:
        self.cut()
        self.hang_up()
        self._socket.close()


class _Output:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection

    def write(self, data: bytes) -> int:
        try:
            return self._socket.send(data, getattr(socket, "MSG_NOSIGNAL", 0))
        except OSError:
            raise BrokenPipeError from None

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
