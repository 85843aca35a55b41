"""All that happens in an exchange is a step in one queue, so the transcript is in the order that the agent spoke."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class Steps:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()
        self._watched: set[asyncio.Future[Any]] = set()

    def add(self, step: Callable[[], Awaitable[None]]) -> None:
        self._queue.put_nowait(step)

    def when(self, awaited: Awaitable[T], step: Callable[[asyncio.Future[T]], Awaitable[None]]) -> None:
        """Add `step` once `awaited` is done."""

        def done(future: asyncio.Future[T]) -> None:
            self._watched.discard(future)
            if not future.cancelled():
                future.exception()  # the exchange may end before this step
                self.add(partial(step, future))

        future = asyncio.ensure_future(awaited)
        self._watched.add(future)
        future.add_done_callback(done)

    def after(self, seconds: float, step: Callable[[], Awaitable[None]]) -> None:
        self.when(asyncio.sleep(seconds), lambda _: step())

    async def take_next(self) -> None:
        step = await self._queue.get()
        await step()

    def close(self) -> None:
        for future in self._watched:
            future.cancel()
