"""JSON-RPC 2.0 over a pair of pipes, with calls in both directions. Hosts and children use this one class."""

import itertools
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import IO, Any, Literal

import msgspec
from msgspec import UNSET, Raw, UnsetType

from turnkeeper.models import json_values
from turnkeeper.models.errors import (
    InvalidArgument,
    StoreUnusable,
    TooLarge,
    TurnkeeperError,
    Unavailable,
    Unsupported,
    describe,
    error_from_dict,
    storable,
)
from turnkeeper.models.limits import MIB
from turnkeeper.models.messages import Respond, T
from turnkeeper.runtime.rpc.frames import MAX_FRAME, Fragment, FrameParser, split
from turnkeeper.supervision.actor import Actor, Mail, OnCrash
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.process import ChildUnusable

PROTOCOL = 1
READ_BYTES = 64 * 1024
WRITE_BYTES = 64 * 1024
# Past this many answers that the other side has not read, its calls are not read either.
UNREAD_ANSWERS = 8192

MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
Id = int | str | float | None
Handler = Callable[[Raw, Respond | None], None]
"""Takes a message's params on the reading thread. It may raise a `TurnkeeperError` in place of an answer."""

_NOTHING = Raw(b"null")
# Errors that share their code with a public one, but mean something else to the host.
_VARIANTS = {"unusable_store": StoreUnusable, "unusable": ChildUnusable}
_CODES: dict[type, int] = {Unsupported: -32601, InvalidArgument: -32602}


class Fault(msgspec.Struct):
    """A JSON-RPC error object. `data` is the error's `to_dict`, and its `variant` if it has one."""

    code: int
    message: str
    data: Any = None

    @classmethod
    def of(cls, error: BaseException) -> "Fault":
        known = error if isinstance(error, TurnkeeperError) else Unavailable(describe(error))
        message = storable(str(known), limit=MAX_FRAME)
        data = known.to_dict() | {"message": message}
        for name, kind in _VARIANTS.items():
            if isinstance(error, kind):
                data["variant"] = name
        return cls(_CODES.get(type(error), -32000), message, data)

    def error(self) -> TurnkeeperError:
        data = self.data if isinstance(self.data, dict) else {}
        with suppress(KeyError, TypeError):
            return _VARIANTS[data["variant"]](self.message)
        with suppress(KeyError, TypeError, InvalidArgument):
            return error_from_dict(data | {"message": self.message})
        return (Unsupported if self.code == _CODES[Unsupported] else Unavailable)(self.message)


class _Incoming(msgspec.Struct, gc=False):
    jsonrpc: Literal["2.0"]
    method: str | None = None
    params: Raw = Raw(b"{}")
    id: Id | UnsetType = UNSET
    result: Raw = _NOTHING
    error: Fault | None = None


class _Request(msgspec.Struct, tag_field="jsonrpc", tag="2.0", gc=False):
    method: str
    params: Any
    id: int | UnsetType = UNSET


class _Answer(msgspec.Struct, tag_field="jsonrpc", tag="2.0", gc=False):
    id: Id
    result: Any = UNSET
    error: Fault | UnsetType = UNSET


_decode_frame = msgspec.json.Decoder(_Incoming).decode


@cache
def _decoder(kind: Any) -> Callable[[Raw], Any]:
    return msgspec.json.Decoder(kind).decode


def encode(value: object) -> bytes:
    try:
        return json_values.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidArgument(f"a value cannot be sent to another process: {describe(error)}") from None


def decode(raw: Raw, kind: Any) -> Any:
    try:
        return _decoder(kind)(raw)
    except MALFORMED as error:
        raise InvalidArgument(f"a message does not fit the protocol: {describe(error)}") from None


class _Flush(Mail, frozen=True): ...


class _WriterActor(Actor[_Request | _Answer | _Flush]):
    """Its mailbox is what waits to be sent, and it writes each burst at once. `output` is closed when it stops."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        output: IO[bytes],
        frames: Callable[[_Request | _Answer], Iterable[bytes]],
        on_crash: OnCrash | None,
    ) -> None:
        super().__init__(dispatcher, on_crash)
        self._output, self._frames = output, frames
        self._burst = bytearray()

    def on_receive(self, message: _Request | _Answer | _Flush) -> None:
        if isinstance(message, _Flush):
            return self._flush()
        for frame in self._frames(message):
            if not self._burst:
                self.ref.tell(_Flush())  # behind the mail that is already queued, which joins this write
            self._burst += frame
            self._burst += b"\n"
            if len(self._burst) >= WRITE_BYTES:
                self._flush()
        return None

    def on_stop(self) -> None:
        self._flush()
        self._output.close()

    def _flush(self) -> None:
        unsent, self._burst = memoryview(self._burst), bytearray()
        with suppress(BrokenPipeError):  # the other side is gone, which the reading thread will find
            while unsent:
                unsent = unsent[self._output.write(unsent) :]


class RpcConnection:
    """One end of a connection. `call` and `notify` work on any thread and never block.

    A thread lends itself to `listen`. `max_incoming` and `max_outgoing` bound what `part` frames may add up to.
    """

    def __init__(self, handlers: Mapping[str, Handler], on_crash: OnCrash | None = None) -> None:
        self._on_crash = on_crash
        self.max_incoming: int | None = None
        self.max_outgoing: int | None = None
        self._handlers = {**handlers, "part": self._join_part}
        self._ids = itertools.count(1)
        self._pending: dict[Id, tuple[Any, Respond]] = {}
        self._failure: TurnkeeperError | None = None
        self._parts = bytearray()
        self._answers_owed = self._answers_written = 0
        self._written = threading.Event()

    def connect(self, output: IO[bytes]) -> None:
        """Begin to write to `output`, an unbuffered pipe that `hang_up` closes."""
        self._dispatcher = Dispatcher("writer").start()
        self._writer = _WriterActor.start(self._dispatcher, output, self._frames, self._on_crash)

    def after_writing(self, function: Callable[[T], object], argument: T) -> None:
        """Call `function` on the writer's thread, once all that waits to be sent has been taken up."""
        self._dispatcher.post((function, argument))

    def hang_up(self, timeout: float | None = None) -> None:
        """Send what waits, and close the output."""
        self._writer.stop(block=False)
        self._dispatcher.stop(timeout)

    def call(self, method: str, params: object, returns: Any, reply: Respond) -> None:
        id = next(self._ids)
        self._pending[id] = returns, reply
        self._writer.tell(_Request(method, params, id))
        if self._failure:  # checked afterwards, because the connection may be lost at any moment
            self.disconnect(self._failure)

    def notify(self, method: str, params: object) -> None:
        self._writer.tell(_Request(method, params))

    def disconnect(self, error: TurnkeeperError) -> None:
        """Fail the calls in flight and all later ones, and ignore whatever else arrives."""
        self._failure = error
        self._written.set()
        for id in list(self._pending):
            self._settle(id, error)

    # What a subclass may want to know

    def on_noise(self, text: str) -> None:
        """Something arrived that is no message, or one that has no caller to tell of its fault."""

    def on_unsent(self, params: Any, error: TurnkeeperError) -> None:
        """A notification could not be encoded."""

    def on_unreadable(self, params: Any, error: TurnkeeperError) -> None:
        """A notification came that only a lenient parser could read. `params` are plain data."""

    def on_read(self, size: int) -> None:
        """So many bytes were read and handled. Blocking here holds the other side back."""

    # Writing

    def _frames(self, message: _Request | _Answer) -> Iterable[bytes]:
        """Called on the writer's thread."""
        if type(message) is _Answer:
            self._answers_written += 1
            if self._answers_owed - self._answers_written < UNREAD_ANSWERS // 2 and not self._written.is_set():
                self._written.set()
        try:
            data = encode(message)
            if self.max_outgoing and len(data) > self.max_outgoing:
                raise TooLarge(f"a message takes more than {self.max_outgoing} bytes as JSON; shorten it")
        except TurnkeeperError as error:
            if isinstance(message, _Answer):
                return (encode(_Answer(message.id, error=Fault.of(error))),)
            if message.id is UNSET:
                self.on_unsent(message.params, error)
            else:
                self._settle(message.id, error)
            return ()
        return (data,) if len(data) <= MAX_FRAME else (encode(_Request("part", part)) for part in split(data))

    def _answer(self, id: Id, outcome: object) -> None:
        self._answers_owed += 1
        self._writer.tell(
            _Answer(id, error=Fault.of(outcome)) if isinstance(outcome, BaseException) else _Answer(id, outcome)
        )

    # Reading

    def listen(self, read: Callable[[int], bytes | None]) -> None:
        """Handle what arrives until the stream ends. Raises `TooLarge`, since nobody can tell whose call was lost."""
        parser = FrameParser()
        while (data := read(READ_BYTES)) and not self._failure:
            for frame in parser.feed(data):
                if isinstance(frame, TooLarge):
                    raise frame
                self._handle(frame)
            self.on_read(len(data))
            while self._answers_owed - self._answers_written >= UNREAD_ANSWERS and not self._failure:
                self._written.clear()
                self._written.wait(0.1)

    def _handle(self, frame: bytes | bytearray) -> None:
        try:
            message = _decode_frame(frame)
        except MALFORMED:
            if frame.strip():
                self.on_noise(frame[:MIB].decode(errors="replace").rstrip())
                self._refuse_near_miss(frame)
            return
        id, method = message.id, message.method
        if method is None:
            if id is UNSET or not self._settle(id, message.error.error() if message.error else message.result):
                self.on_noise("an answer to no call")
            return
        reply = None if id is UNSET else partial(self._answer, id)
        try:
            handler = self._handlers.get(method)
            if handler is None:
                raise Unsupported(f"the protocol has no method {method[:80]!r}")
            handler(message.params, reply)
        except TurnkeeperError as error:
            if method == "part":
                raise
            if reply:
                reply(error)
            else:
                self.on_noise(f"{method[:80]!r} was refused: {error}")

    def _refuse_near_miss(self, frame: bytes | bytearray) -> None:
        """Other languages write half a surrogate pair or NaN without complaint, and the sender must not hang."""
        try:
            message = json.loads(frame)
        except (ValueError, RecursionError):
            return
        if isinstance(message, dict) and message.get("jsonrpc") == "2.0" and "method" in message:
            error = InvalidArgument("a message is not strict JSON-RPC; look for a lone surrogate or NaN in it")
            if isinstance(id := message.get("id"), int | str):
                self._answer(storable(id) if isinstance(id, str) else id, error)
            else:
                self.on_unreadable(message.get("params"), error)

    def _settle(self, id: Id, outcome: Raw | TurnkeeperError) -> bool:
        pending = self._pending.pop(id, None)
        if pending:
            returns, reply = pending
            try:
                value = decode(outcome, returns) if isinstance(outcome, Raw) else outcome
            except InvalidArgument as error:
                value = error
            reply(value)
        return pending is not None

    def _join_part(self, params: Raw, _: Respond | None) -> None:
        part = decode(params, Fragment)
        self._parts += part.text.encode()
        if self.max_incoming and len(self._parts) > self.max_incoming:
            raise TooLarge(f"a message in parts is larger than the limit of {self.max_incoming} bytes")
        if part.last:
            whole, self._parts = self._parts, bytearray()
            self._handle(whole)
