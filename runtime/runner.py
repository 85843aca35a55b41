"""Runs an agent function as one task a turn, on the host's orders. A sidecar runs this same class."""

import asyncio
import inspect
from typing import Any

from turnkeeper.models.errors import InvalidArgument, RetryLater, TurnStopped, describe
from turnkeeper.models.limits import Limits
from turnkeeper.models.log import log_failure
from turnkeeper.models.messages.protocol import Abort, End, Offer, Offered, Order, Serve, Start, Steering
from turnkeeper.runtime import telemetry
from turnkeeper.runtime.entry_cache import EntryCache
from turnkeeper.runtime.loop import LoopBridge
from turnkeeper.runtime.turn import Agent, Turn
from turnkeeper.supervision.actor import Mail


def check_async_function(name: str, function: object, argument: str) -> None:
    """Refuse anything that cannot be called with one argument and awaited."""
    if not callable(function) or not (
        inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    ):
        what = "a plain function" if inspect.isroutine(function) else f"a {type(function).__name__}"
        raise InvalidArgument(f"{name} must be an `async def` function that takes the {argument}, not {what}")
    try:
        inspect.signature(function).bind(None)
    except TypeError as error:
        raise InvalidArgument(f"{name} must take the {argument} as its one argument: {error}") from None


def _sole_cause(error: BaseException) -> BaseException:
    """A task group wraps even a single error, in words that say nothing about it."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


class StartRun(Mail, frozen=True):
    """A `Start`, and the way into the host for that run alone."""

    start: Start
    serve: Serve
    span: Any = None


class Runner:
    """`tell` may be called on any thread; all else happens on the bridge's loop.

    An agent that holds resources of its own may have an `async def aclose()`, which `close` awaits.
    """

    def __init__(self, agent: Agent, bridge: LoopBridge, limits: Limits) -> None:
        self._agent = agent
        self._bridge = bridge
        self._limits = limits
        self._entry_cache = EntryCache(limits.history_bytes)
        self._runs: dict[str, tuple[Turn, asyncio.Task[None]]] = {}

    def tell(self, message: StartRun | Order) -> None:
        self._bridge.post(self._obey, message)

    def _obey(self, order: StartRun | Order) -> None:
        if isinstance(order, StartRun):
            turn = Turn(order.start, order.serve, self._bridge, self._limits, self._entry_cache)
            run = order.start.run
            self._runs[run] = turn, self._bridge.loop.create_task(self._run(run, turn, order.span))
        elif order.run in self._runs:
            turn, task = self._runs[order.run]
            if isinstance(order, Offer):
                # An offer may come with the start, and the agent's first step must have its chance to refuse.
                self._bridge.loop.call_soon(self._answer, order, turn)
            elif isinstance(order, Steering):
                turn._notify(steering=order.message_ids)
            else:
                if isinstance(order, Abort):
                    # A task that is cancelled before its first step would never report its end.
                    self._bridge.loop.call_soon(task.cancel)
                self._bridge.loop.call_soon(lambda: turn._notify(stopping=True))

    async def close(self) -> None:
        """Cancel the agents that still run, and give up on those that ignore it."""
        tasks = [task for _, task in self._runs.values()]
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=self._limits.abort_grace)
        if aclose := getattr(self._agent, "aclose", None):
            try:
                await aclose()
            except Exception as error:
                log_failure("the agent's aclose failed", error)

    def _answer(self, offer: Offer, turn: Turn) -> None:
        turn._serve(Offered(offer.run, offer.message_id, bool(turn.steerable)), None)

    async def _run(self, run: str, turn: Turn, span: Any) -> None:
        end = End(run, "lost", "the agent was cancelled")
        try:
            with telemetry.current(span):
                await self._agent(turn)
            end = End(run, "completed")
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # SystemExit too: an agent must not end the loop that others share
            if isinstance(error, asyncio.CancelledError) and self._runs[run][1].cancelling():
                raise
            cause = _sole_cause(error)
            if isinstance(cause, RetryLater):
                end = End(run, "retry", describe(cause), cause.after)
            else:
                end = End(run, "failed", describe(cause))
                if not (turn._stopping or isinstance(cause, TurnStopped)):
                    log_failure(f"the agent failed in turn {turn.id}", cause, session_id=turn.session_id)
        finally:
            del self._runs[run]
            turn._notify(stopping=True)
            turn._serve(turn._end(end), None)
