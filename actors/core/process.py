"""The core as a child process: the host's end, and the child's `main`."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial, reduce
from operator import or_
from queue import SimpleQueue
from typing import Any

import msgspec
from msgspec import Raw

from turnkeeper.actors.core.thread import Core
from turnkeeper.models.errors import InvalidArgument, TurnkeeperError
from turnkeeper.models.hosts import Profile
from turnkeeper.models.log import log_warning
from turnkeeper.models.messages import Respond, answer_type
from turnkeeper.models.messages.operations import OPERATIONS, Operation
from turnkeeper.models.store.batch import run_batch
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.location import Location, locate
from turnkeeper.models.store.profile import connect_as_host
from turnkeeper.runtime.rpc.child import Hello, HostConnection, python_command
from turnkeeper.runtime.rpc.connection import PROTOCOL, Fault, decode, encode
from turnkeeper.runtime.rpc.parent import ChildConnection
from turnkeeper.supervision.actor import OnCrash
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.process import Program

# Generous, because a start may have to migrate the store.
START_TIMEOUT = 600.0
CLOSE_GRACE = 2.0

_ANY_OPERATION = reduce(or_, OPERATIONS)


class CoreHello(Hello, kw_only=True):
    address: str
    profile: Profile


class Outcome(msgspec.Struct, array_like=True):
    value: Raw = Raw(b"null")
    fault: Fault | None = None


class CoreProcess(Core):
    def __init__(
        self, location: Location, profile: Profile, hidden: frozenset[str], dispatcher: Dispatcher, on_crash: OnCrash
    ) -> None:
        program = Program(
            "the core",
            python_command(__name__),
            {name: value for name, value in os.environ.items() if name not in hidden},
            on_stderr=log_warning,  # what the store logs, such as a damaged row
            heartbeat_timeout=max(1.0, profile.limits.call_timeout / 2),  # so its successor can answer in time
        )
        hello = CoreHello(protocol=PROTOCOL, address=location.address, profile=profile)
        self._child = _RemoteStore(program, hello, {}, on_crash, start_timeout=START_TIMEOUT, grace=CLOSE_GRACE)
        self.pid = self._child.pid
        super().__init__(self._child, dispatcher, on_crash)

    def memory(self) -> int | None:
        return self._child.memory()

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        self._child.close()  # first, since the actor may be waiting for it
        super().close()


class _RemoteStore(ChildConnection):
    """A `Store`. Each operation is encoded by itself, so that one that cannot cross fails alone."""

    def run(self, batch: list[Operation[Any]]) -> list[Any]:
        operations = [_attempt(_raw, operation) for operation in batch]
        outcomes = self._ask("batch", [each if isinstance(each, Raw) else None for each in operations], list[Outcome])
        return [
            outcome.fault.error() if outcome.fault else _attempt(decode, outcome.value, answer_type(type(operation)))
            for operation, outcome in zip(batch, outcomes, strict=True)
        ]

    def rest(self) -> bool:
        return bool(self._ask("rest", {}, bool))

    def _ask(self, method: str, params: object, returns: Any) -> Any:
        answers: SimpleQueue[Any] = SimpleQueue()
        self.call(method, params, returns, answers.put)
        if isinstance(answer := answers.get(), TurnkeeperError):
            raise self._process.redacted(answer)
        return answer


def _raw(value: object) -> Raw:
    return Raw(encode(value))


def _attempt(convert: Callable[..., Any], *args: Any) -> Any:
    try:
        return convert(*args)
    except InvalidArgument as error:
        return error


def _run(connection: Connection, params: Raw) -> list[Outcome]:
    batch = [_attempt(decode, each, _ANY_OPERATION) for each in decode(params, list[Raw])]
    results = iter(run_batch(connection, [each for each in batch if isinstance(each, Operation)]))
    return [_outcome(next(results) if isinstance(each, Operation) else each) for each in batch]


def _outcome(result: object) -> Outcome:
    value = result if isinstance(result, Exception) else _attempt(_raw, result)
    return Outcome(fault=Fault.of(value)) if isinstance(value, Exception) else Outcome(value)


def main() -> None:
    work: SimpleQueue[tuple[Callable[[Connection, Raw], object], Raw, Respond | None] | None] = SimpleQueue()
    methods: dict[str, Any] = {"batch": _run, "rest": lambda connection, _: connection.rest()}
    handlers = {name: partial(lambda *call: work.put(call), method) for name, method in methods.items()}
    host = HostConnection(handlers, lambda: work.put(None))
    connection = host.handshake(CoreHello, lambda hello: connect_as_host(locate(hello.address), hello.profile))
    with closing(connection):
        for method, params, reply in iter(work.get, None):
            assert reply
            try:
                reply(method(connection, params))
            except Exception as error:  # the connection is lost, and the host will start another core
                reply(error)
                break
    host.hang_up()
