"""Calls `on_result` for every ended turn, in each session's order, until it returns."""

import asyncio
from collections.abc import Awaitable, Callable

from turnkeeper._engine.waiting import LoopCaller
from turnkeeper.models.errors import TurnkeeperError
from turnkeeper.models.messages.commands import Reported
from turnkeeper.models.messages.operations import ReadTurnResult
from turnkeeper.models.records import Result
from turnkeeper.supervision.log import log_failure

OnResult = Callable[[Result], Awaitable[object]]

FIRST_DELAY = 0.1
MAX_DELAY = 30.0


class Reporter:
    """Runs on the agents' loop, with one task for each session that is owed a call."""

    def __init__(self, on_result: OnResult, caller: LoopCaller) -> None:
        self._on_result = on_result
        self._caller = caller
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._woken: set[str] = set()
        self._closing = asyncio.Event()

    def wake(self, session_id: str) -> None:
        self._woken.add(session_id)
        if session_id not in self._tasks and not self._closing.is_set():
            self._tasks[session_id] = asyncio.create_task(self._report_all(session_id))

    async def close(self, grace: float) -> None:
        """Let the calls that succeed finish. The next host to open the store makes the rest."""
        self._closing.set()
        if tasks := list(self._tasks.values()):
            _, late = await asyncio.wait(tasks, timeout=grace)
            for task in late:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)

    async def _report_all(self, session_id: str) -> None:
        delay = FIRST_DELAY
        try:
            while session_id in self._woken:
                self._woken.discard(session_id)
                if await self._report_owed(session_id):
                    continue
                try:
                    await asyncio.wait_for(self._closing.wait(), delay)
                except TimeoutError:
                    self._woken.add(session_id)
                    delay = min(2 * delay, MAX_DELAY)
                else:
                    return
        finally:
            del self._tasks[session_id]

    async def _report_owed(self, session_id: str) -> bool:
        """Whether nothing is owed any more."""
        turn_id = None
        try:
            while turn_id := await self._caller.ask(session_id, Reported(turn_id)):
                if not await self._call(await self._caller.read(ReadTurnResult(session_id, turn_id))):
                    return False
        except TurnkeeperError:
            return False
        return True

    async def _call(self, result: Result) -> bool:
        try:
            await self._on_result(result)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            log_failure(f"on_result failed for session {result.session_id!r}, and will be called again", error)
            return False
        return True
