"""Calls `on_result` for every ended turn, in each session's order, until it returns."""

import asyncio
from collections.abc import Awaitable, Callable

from turnkeeper._waiting import LoopCaller
from turnkeeper.models.errors import TurnkeeperError
from turnkeeper.models.log import log_failure
from turnkeeper.models.messages.commands import Reported
from turnkeeper.models.messages.operations import ReadTurnResult
from turnkeeper.models.records import Result

OnResult = Callable[[Result], Awaitable[object]]
"""An `async def` that is given the `Result` of each turn that ends."""

FIRST_DELAY = 0.1
MAX_DELAY = 30.0


class _TimedOut(Exception):
    pass


class ResultPoster:
    """Runs on the agents' loop, with one task for each session that is owed a call."""

    def __init__(self, on_result: OnResult, caller: LoopCaller, timeout: float | None) -> None:
        self._timeout = timeout
        self._failing: dict[str, str] = {}
        self._on_result = on_result
        self._caller = caller
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._woken: set[str] = set()
        self._closing = asyncio.Event()
        self._may_call = True

    def problem(self) -> str | None:
        """Safe on any thread."""
        if failing := self._failing.copy():
            session_id, how = next(iter(failing.items()))
            others = f" and {len(failing) - 1} more" if len(failing) > 1 else ""
            return f"on_result {how} for session {session_id!r}{others}, and is being tried again"
        return None

    def wake(self, session_id: str) -> None:
        self._woken.add(session_id)
        if session_id not in self._tasks and not self._closing.is_set():
            self._tasks[session_id] = asyncio.create_task(self._post_all(session_id))

    async def close(self, begin_within: float, finish_within: float) -> None:
        """A call that is cut short would be made again by the next host, so those that began get time of their own."""
        self._closing.set()
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks, timeout=begin_within)
            self._may_call = False
            _, late = await asyncio.wait(tasks, timeout=finish_within)
            for task in late:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)

    async def _post_all(self, session_id: str) -> None:
        delay, posted, timeout = FIRST_DELAY, None, self._timeout
        try:
            while session_id in self._woken:
                self._woken.discard(session_id)
                try:
                    # `posted` outlives a failure to store it, so that the result is not posted again.
                    while (turn_id := await self._caller.ask(session_id, Reported(posted))) and self._may_call:
                        await self._post(await self._caller.read(ReadTurnResult(session_id, turn_id)), timeout)
                        delay, posted, timeout = FIRST_DELAY, turn_id, self._timeout
                        self._failing.pop(session_id, None)
                except Exception as error:
                    if timeout and isinstance(error, _TimedOut):
                        timeout *= 2
                    try:
                        await asyncio.wait_for(self._closing.wait(), delay)
                    except TimeoutError:
                        self._woken.add(session_id)
                        delay = min(2 * delay, MAX_DELAY)
                    else:
                        return
        finally:
            del self._tasks[session_id]
            self._failing.pop(session_id, None)

    async def _post(self, result: Result, timeout: float | None) -> None:
        limit = asyncio.timeout(timeout)
        try:
            async with limit:
                await self._on_result(result)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            how = self._failing[result.session_id] = f"took over {timeout:g} s" if limit.expired() else "failed"
            log_failure(f"on_result {how}, and will be called again", error, session_id=result.session_id)
            raise (_TimedOut if limit.expired() else TurnkeeperError) from None
