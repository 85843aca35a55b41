"""What a host does for its agents beyond the queue. It runs on the agents' loop, outside every mailbox."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from turnkeeper.callers import LoopCaller
from turnkeeper.models.errors import TurnStopped, Unsupported
from turnkeeper.models.limits import Limits
from turnkeeper.models.operations import ReadHistory
from turnkeeper.models.protocol import CallTool, Credential, FollowUp, History, Reply, Start, TurnCall
from turnkeeper.runtime.loop import LoopBridge


@dataclass(frozen=True)
class ServiceOptions:
    tools: Sequence[Any] = ()
    config: Any = None
    resolver: Any = None
    allow_follow_up: Callable[[str, str], bool] | None = None


class Services:
    default_provider: str | None = None
    default_model: str | None = None

    def __init__(self, options: ServiceOptions, limits: Limits) -> None:
        self._runs: dict[str, Start] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def bind(self, caller: LoopCaller, bridge: LoopBridge) -> None:
        self._caller = caller
        self._bridge = bridge

    def secret_variables(self) -> frozenset[str]:
        """The environment variables that a child process must not inherit."""
        return frozenset()

    def check_settings(self, changes: dict[str, Any]) -> None:
        """Refuse a `configure` that could never be honoured."""

    def serve(self, call: TurnCall, reply: Reply | None) -> None:
        """The one way in for an agent's calls, on any thread."""
        if not isinstance(call, History | CallTool | Credential | FollowUp):
            self._caller.system.serve(call, reply)
        elif reply:
            self._bridge.post(self._spawn, (call, reply))

    def launch(self, start: Start, done: Callable[[Start | Exception], None]) -> None:
        self._runs[start.run] = start
        done(start)

    def cancel(self, run: str) -> None:
        pass

    def forget(self, run: str) -> None:
        self._runs.pop(run, None)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _spawn(self, work: tuple[TurnCall, Reply]) -> None:
        task = asyncio.create_task(self._answer(*work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, call: TurnCall, reply: Reply) -> None:
        try:
            start = self._runs.get(call.run)
            if start is None:
                raise TurnStopped("this turn is over; return from the agent")
            if not isinstance(call, History):
                raise Unsupported(f"this host does not offer {call.method!r}")
            reply(await self._caller.ask("", ReadHistory(start.session_id, call.after), patient=True))
        except Exception as error:
            reply(error)
