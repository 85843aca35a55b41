"""An ACP agent's process, kept alive by the supervisor and the clean-up that a sidecar has."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from turnkeeper.agents.acp._client import AgentClient
from turnkeeper.agents.acp._options import Options
from turnkeeper.agents.acp._transport import LineTransport
from turnkeeper.models.errors import Unavailable, Unsupported
from turnkeeper.models.records import ChildStatus
from turnkeeper.runtime.loop import LoopBridge
from turnkeeper.supervision.actor import OnCrash
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.process import ChildProcess, ChildUnusable
from turnkeeper.supervision.supervisor import Open, Revive, SupervisorActor

# How long an agent gets to save its sessions and exit.
EXIT_GRACE = 2.0


class AgentProcess:
    """A `Child` that has answered `initialize`. It is made and closed on the supervisor's thread."""

    client: AgentClient

    def __init__(self, options: Options, bridge: LoopBridge, closing: asyncio.Future[None], on_death: OnCrash) -> None:
        self._loop = bridge.loop
        self._death: asyncio.Future[BaseException] = bridge.loop.create_future()
        self._child = child = ChildProcess(options.program, partial(bridge.post, self._death.set_result))
        self.pid = child.pid
        try:
            asyncio.run_coroutine_threadsafe(self._connect(options, closing, on_death), self._loop).result()
        except BaseException:
            child.close()
            raise

    def memory(self) -> int | None:
        return self._child.memory()

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        try:
            self._loop.call_soon_threadsafe(self.client.transport.hang_up)
            self._child.end(EXIT_GRACE)
        finally:
            self._child.close()
        with suppress(TimeoutError):  # an agent may be blocking the loop
            asyncio.run_coroutine_threadsafe(self.client.close(), self._loop).result(EXIT_GRACE)

    async def _connect(self, options: Options, closing: asyncio.Future[None], on_death: OnCrash) -> None:
        transport = LineTransport(self._child, self._death)
        await transport.open()
        self.client = AgentClient(transport, options)
        greeting = asyncio.create_task(self.client.initialize())
        await asyncio.wait([greeting, closing], timeout=options.start_timeout, return_when=asyncio.FIRST_COMPLETED)
        if not greeting.done():
            transport.kill(f"did not answer `initialize` within {options.start_timeout:g} s; does it speak ACP?")
        try:
            await greeting
        except Exception as error:
            failure = await self.client.failure(error)
            await self.client.close()
            raise failure from None
        self._death.add_done_callback(lambda death: on_death(death.result()))


class SupervisedAgent:
    """Starts the process when a turn first needs it. Used on the agents' loop.

    A turn that finds the budget spent is refused. To start that turn again takes a caller's wish, and so
    it grants a fresh budget, as `Host.restart` does for a sidecar. So does any turn after a whole window.
    """

    def __init__(self, options: Options) -> None:
        self.loop = asyncio.get_running_loop()
        self.unloadable: set[str] = set()
        """The sessions that a process hung on, which the next one is spared."""
        self._options = options
        self._bridge = LoopBridge(self.loop)
        self._closing: asyncio.Future[None] = self.loop.create_future()
        self._changed = asyncio.Event()
        self._client: AgentClient | None = None
        self._opening: asyncio.Future[None] | None = None
        self._failure: str | None = None
        self._failed_at = 0.0
        self._refused: set[str] = set()
        self._reported: tuple[ChildStatus, AgentProcess | None] = ChildStatus("ACP agent", "restarting"), None
        self._dispatcher = Dispatcher("acp-supervisor").start()
        self._supervisor = SupervisorActor.start(
            self._dispatcher,
            "ACP agent",
            options.restart,
            start=partial(AgentProcess, options, self._bridge, self._closing),
            is_unrecoverable=lambda error: isinstance(error, ChildUnusable | Unsupported),
            report=self._report,
        )

    def status(self) -> ChildStatus:
        status, process = self._reported
        return replace(status, memory=process.memory() if process else None)

    async def client(self, turn_id: str) -> AgentClient:
        """The connection to a live process, once there is one."""
        if self._client is None:
            await self._open()
        if self._failure and (
            turn_id in self._refused or self.loop.time() - self._failed_at > self._options.restart.window
        ):
            self._failure = None
            self._refused.clear()
            self._supervisor.tell(Revive(Future()))
        while not (self._client and self._client.transport.alive):
            if self._failure:
                self._refused.add(turn_id)
                raise Unavailable(f"{self._failure}\nIt is not restarted any more; resume the session to try again.")
            await self._changed.wait()
        return self._client

    async def close(self) -> None:
        self._supervisor.stop(block=False)
        self._closing.set_result(None)
        await asyncio.to_thread(self._dispatcher.stop)

    async def _open(self) -> None:
        """A first start that fails is the waiting turns' error, and the next turn tries again."""
        if self._opening is None or (self._opening.done() and self._opening.exception()):
            self._supervisor.tell(Open(opened := Future[None]()))
            self._opening = asyncio.wrap_future(opened)
            self._opening.add_done_callback(asyncio.Future.exception)  # those turns may be over by then
        await asyncio.shield(self._opening)

    def _report(self, status: ChildStatus, process: AgentProcess | None) -> None:
        self._reported = status, process
        self._bridge.post(self._note, self._reported)

    def _note(self, reported: tuple[ChildStatus, AgentProcess | None]) -> None:
        status, process = reported
        if process:
            self._client = process.client
        elif status.state == "failed":
            self._failure, self._failed_at = status.error, self.loop.time()
        self._changed.set()
        self._changed.clear()
