"""For tests of a program that embeds Turnkeeper: an agent that waits where it is told, and faults."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Literal

from turnkeeper._engine.seams import injected as injected
from turnkeeper.actors.mail import KillSession
from turnkeeper.host import AsyncHost, Host
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.records import Message
from turnkeeper.runtime.turn import Turn

__all__ = ["Action", "Gate", "ScriptedAgent", "kill_actor"]

Action = Callable[[Turn], Awaitable[object]]
"""Something that a `ScriptedAgent` does in a turn."""


class Gate:
    """A place where an agent waits until a test lets it go on. Safe from any thread."""

    def __init__(self) -> None:
        self._reached: Future[None] = Future()
        self._opened: Future[None] = Future()
        for future in (self._reached, self._opened):
            future.set_running_or_notify_cancel()  # so that one cancelled waiter does not cancel it for all

    async def wait(self) -> None:
        """The agent's side: note the arrival, and wait for `open`."""
        _set(self._reached)
        await asyncio.wrap_future(self._opened)

    def reached(self, timeout: float = 10.0) -> None:
        """Block until an agent has arrived.

        Args:
            timeout: How many seconds to wait.

        Raises:
            TimeoutError: None arrived in that time.
        """
        try:
            self._reached.result(timeout)
        except TimeoutError:
            raise TimeoutError(f"no agent reached the gate within {timeout:g} s") from None

    async def areached(self, timeout: float = 10.0) -> None:
        """As `reached`, for async code.

        Args:
            timeout: How many seconds to wait.

        Raises:
            TimeoutError: No agent arrived in that time.
        """
        await asyncio.to_thread(self.reached, timeout)

    def open(self) -> None:
        """Let every agent through, now and later."""
        _set(self._opened)


def _set(future: "Future[None]") -> None:
    with suppress(InvalidStateError):
        future.set_result(None)


class ScriptedAgent:
    """An agent that takes input until there is no more, and replies `echo: ` and its texts, joined by ` + `.

    `hold`, `fail` and `on` each add a step for a message's text. A step runs once, after that message is taken.

    Args:
        replies: Maps those joined texts to another reply.
    """

    def __init__(self, replies: Mapping[str, str] | None = None) -> None:
        self._replies = replies or {}
        self.takes: list[list[Message]] = []
        """What each `take()` that had input returned, in order."""
        self._steps: dict[str, list[Action]] = {}

    @property
    def seen(self) -> list[str]:
        """The text of every message that was given as new input, in order."""
        return [message.text for taken in list(self.takes) for message in taken]

    def on(self, text: str, step: Action) -> None:
        """Make the turn await `step(turn)`.

        Args:
            text: The text of the message that sets it off.
            step: An async function that takes the turn.
        """
        self._steps.setdefault(text, []).append(step)

    def hold(self, text: str) -> Gate:
        """Make the turn wait at a gate, and return that gate.

        Args:
            text: The text of the message that sets it off.
        """
        gate = Gate()
        self.on(text, lambda turn: gate.wait())
        return gate

    def fail(self, text: str, error: BaseException) -> None:
        """Make the turn raise an error.

        Args:
            text: The text of the message that sets it off.
            error: What to raise. It may be a `RetryLater`.
        """

        async def step(turn: Turn) -> None:
            raise error

        self.on(text, step)

    async def __call__(self, turn: Turn) -> None:
        await self._take(turn)
        messages = turn.inputs  # after a retry, this has what was taken before
        while messages:
            for message in messages:
                while steps := self._steps.get(message.text):
                    await steps.pop(0)(turn)
            messages = await self._take(turn)
        if turn.kind == "compact":
            await turn.record("summary", f"summary of {len(await turn.history())} entries")
        else:
            prompt = turn.plan or " + ".join(message.text for message in turn.inputs)
            turn.emit(self._replies.get(prompt, f"echo: {prompt}"))

    async def _take(self, turn: Turn) -> list[Message]:
        if taken := await turn.take():
            self.takes.append(taken)
        return taken


def kill_actor(
    host: Host | AsyncHost,
    name: Literal["session", "delivery", "core", "sidecar"],
    session_id: str | None = None,
) -> None:
    """Crash one part of a host, and return without waiting for the effect. A part that is not alive is left alone.

    Args:
        host: An open host.
        name: The part. It first finishes the work that it already has, unless it is a process, which gets SIGKILL.
        session_id: Whose actor to crash, for `session` and `delivery`.

    Raises:
        InvalidArgument: The host has no such part, or the `session_id` is missing.
    """
    inner: AsyncHost = host if isinstance(host, AsyncHost) else host._inner
    system = inner._engine.system
    if name in ("session", "delivery") and session_id is not None:
        system.tell(KillSession(session_id, name == "delivery"))
    elif name == "core" or (name == "sidecar" and inner._engine.has_sidecar):
        if child := system.board.child(name):
            child.kill()
    else:
        raise InvalidArgument(
            "name must be 'core', 'sidecar' if the host has one, or 'session' or 'delivery' with an id"
        )
