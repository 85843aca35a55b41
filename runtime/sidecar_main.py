"""The program of a `Sidecar("module:function")`: the host's own `Runner`, with a pipe for its `Serve`."""

import asyncio
import faulthandler
import os
import sys
import traceback
from functools import partial
from typing import Any

from msgspec import Raw

from turnkeeper.models.errors import InvalidArgument, TurnkeeperError, Unavailable, describe
from turnkeeper.models.limits import Limits
from turnkeeper.models.messages import Respond, answer_type
from turnkeeper.models.messages.protocol import ORDERS, End, Order, Start, TurnCall
from turnkeeper.runtime import telemetry
from turnkeeper.runtime.loop import LoopBridge
from turnkeeper.runtime.rpc.child import Hello, HostConnection
from turnkeeper.runtime.rpc.connection import decode
from turnkeeper.runtime.runner import Runner, StartRun, check_async_function
from turnkeeper.runtime.turn import Agent
from turnkeeper.supervision.process import ChildUnusable

importing: str | None = None
"""The agent that this process is importing, if it is a sidecar that has not finished that."""


class SidecarHello(Hello, kw_only=True):
    limits: Limits
    max_message: int
    target: str | None = None


class _Sidecar(HostConnection):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._bridge = LoopBridge(loop)
        self._ended = asyncio.Event()
        handlers = {kind.method: partial(self._obey, kind) for kind in ORDERS}
        super().__init__(handlers, lambda: self._bridge.post(asyncio.Event.set, self._ended))
        self.handshake(SidecarHello, self._prepare)

    async def run(self) -> None:
        await self._ended.wait()
        await self._runner.close()
        self.hang_up()

    def on_deep_ping(self, reply: Respond) -> None:
        self._bridge.post(reply, None)

    def on_unsent(self, params: Any, error: TurnkeeperError) -> None:
        self._fail(params.run, error)

    def _prepare(self, hello: SidecarHello) -> None:
        assert hello.target
        self._runner = Runner(_import_agent(hello.target), self._bridge, hello.limits)
        self.max_outgoing = hello.max_message

    def _obey(self, kind: type[Order], params: Raw, _: Respond | None) -> None:
        try:
            order = decode(params, kind)
            if kind is Start:
                order = StartRun(order, self._serve, order.traceparent and telemetry.span_of(order.traceparent))
            self._runner.tell(order)
        except InvalidArgument as error:  # the embedder's resolver may have put anything in a launch
            self._fail(decode(params, Order).run, error)

    def _fail(self, run: str, error: TurnkeeperError) -> None:
        self._serve(End(run, "failed", describe(error)), None)

    def _serve(self, call: TurnCall[Any], reply: Respond | None) -> None:
        if reply:
            self.call(call.method, call, answer_type(type(call)), reply)
        else:
            self.notify(call.method, call)


def _import_agent(target: str) -> Agent:
    global importing
    sys.path.insert(0, os.getcwd())
    importing = target
    module, _, function = target.partition(":")
    try:
        __import__(module)
        agent: Agent = sys.modules[module]  # type: ignore[assignment]
        for name in function.split("."):
            agent = getattr(agent, name)
        check_async_function(repr(target), agent, "turn")
    except Exception as error:
        traceback.print_exc()
        # Anything else that a module raises, such as a refused connection, may pass.
        hopeless = isinstance(error, ImportError | SyntaxError | AttributeError | NameError | InvalidArgument)
        raise (ChildUnusable if hopeless else Unavailable)(
            f"the sidecar cannot import {target!r} from {os.getcwd()!r}: {describe(error)}"
        ) from None
    finally:
        importing = None
    return agent


def main() -> None:
    # A crash in native code leaves the Python stack on stderr. The C stack would push it out of the tail.
    if sys.version_info >= (3, 14):
        faulthandler.enable(c_stack=False)
    else:
        faulthandler.enable()
    with asyncio.Runner() as runner:
        runner.run(_Sidecar(runner.get_loop()).run())
