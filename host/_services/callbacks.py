"""Runs the application's own functions, which may block, raise anything or ignore their cancellation."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from turnkeeper._waiting import LoopCaller
from turnkeeper.supervision.process import start_thread


class CallbackTimeout(Exception):
    """The function did not return in time. A `TimeoutError` could be the function's own."""


class Raised(Exception):
    """The function raised `error`, which may be one that would end a task or the loop."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Callbacks:
    """An async function gets a task. A plain one gets a daemon thread too: a pool would let one session starve all."""

    def __init__(self, caller: LoopCaller) -> None:
        self._caller = caller
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, function: Callable[..., object], timeout: float | None, /, *args: Any, **kwargs: Any) -> Any:
        """What `function` returns. It is cancelled, or its thread left behind, once nobody waits for it."""
        call = partial(function, *args, **kwargs)
        try:
            async with asyncio.timeout(timeout):
                if not inspect.iscoroutinefunction(function):
                    outcome = await asyncio.shield(self._track(self._on_thread(call)))
                    if not inspect.isawaitable(returned := _value_of(outcome)):
                        return returned
                    call = partial(_same, returned)  # an async function in a plain wrapper
                task = self._track(_awaited_outcome_of(call))
                try:
                    return _value_of(await asyncio.shield(task))
                finally:
                    task.cancel()
        except TimeoutError:
            raise CallbackTimeout from None
        except RuntimeError as error:  # no thread could be started
            raise Raised(error) from None

    async def close(self, grace: float) -> None:
        """Give what was cancelled the time to end."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace)

    async def _on_thread(self, call: Callable[[], object]) -> "_Outcome":
        promise, context = self._caller.promise(), contextvars.copy_context()
        thread = start_thread("call", lambda: promise(context.run(_outcome_of, call)))
        outcome: _Outcome = await promise.future
        thread.join()  # it has answered, so this is a matter of microseconds
        return outcome

    def _track(self, work: Any) -> "asyncio.Task[Any]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


_Outcome = tuple[Any, BaseException | None]


def _outcome_of(call: Callable[[], object]) -> _Outcome:
    try:
        return call(), None
    except BaseException as error:
        return None, error


async def _awaited_outcome_of(call: Callable[[], Any]) -> _Outcome:
    try:
        return await call(), None
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        return None, error


def _value_of(outcome: _Outcome) -> Any:
    value, error = outcome
    if error is not None:
        raise Raised(error)
    return value


def _same(value: object) -> object:
    return value
