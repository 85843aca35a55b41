"""One of an ACP agent's own sessions, which one turn at a time may use."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from acp import schema

from turnkeeper.agents.acp._choices import Choices
from turnkeeper.agents.acp._link import Link
from turnkeeper.agents.acp._rpc import Rpc

T = TypeVar("T")

# An agent that is still setting a prompt up may find nothing to cancel, so it is told again.
CANCEL_PAUSE = 1.0


class Listener(Protocol):
    def update(self, update: object) -> None: ...

    def permit(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> asyncio.Future[str | None]:
        """Resolves to the id of the chosen option, or `None` for no choice."""


class AgentSession:
    """A claim lasts until the agent has answered every request made under it, which may be long after its turn.

    That is what keeps a second prompt out of a session whose first was aborted. What arrives while
    there is no `listener`, such as a replay or the tail of an aborted prompt, is dropped.
    """

    def __init__(self, rpc: Rpc, link: Link, cancel_timeout: float, give_up: Callable[[], None]):
        self.rpc = rpc
        self.link = link
        self.id = link.session_id
        self.listener: Listener | None = None
        self.turn_ids: set[str] = set()
        """The turns that this process has seen in it. It is up to date if the transcript's latest is one."""
        self.blank = True
        """Nothing shows that it holds the conversation so far."""
        self.loading = False
        self.unusable = False
        self.choices = Choices()
        self._cancel_timeout = cancel_timeout
        self._give_up = give_up
        self._lock = asyncio.Lock()
        self._claims = 0
        self._requests: set[asyncio.Task[Any]] = set()
        self._cancelling: asyncio.Task[None] | None = None

    @property
    def wanted(self) -> bool:
        return self._claims > 0

    async def claim(self) -> None:
        self._claims += 1
        try:
            await self._lock.acquire()
        except BaseException:
            self._claims -= 1
            raise

    def release(self) -> None:
        self.listener = None
        self.cancel()
        cancelling, self._cancelling = self._cancelling, None
        if cancelling:
            cancelling.add_done_callback(lambda _: self._unlock())
        else:
            self._unlock()

    def request(self, call: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Make a request that goes on even if the returned future is cancelled."""
        task = asyncio.create_task(call)
        self._requests.add(task)
        task.add_done_callback(self._answered)
        return asyncio.shield(task)

    def cancel(self) -> None:
        """Have the agent end what it is doing here. One that will not is given up on."""
        if self._requests and (self._cancelling is None or self._cancelling.done()):
            self._cancelling = asyncio.create_task(self._insist())

    def update(self, update: object) -> None:
        if isinstance(update, schema.ConfigOptionUpdate):
            self.choices.note_options(update.config_options)
        elif isinstance(update, schema.CurrentModeUpdate) and "mode" in self.choices.by_subject:
            self.choices.by_subject["mode"].current = update.current_mode_id
        elif self.listener:
            self.listener.update(update)
        elif self.loading and isinstance(update, schema.UserMessageChunk | schema.AgentMessageChunk):
            self.blank = False

    def _answered(self, task: asyncio.Task[Any]) -> None:
        self._requests.discard(task)
        if not task.cancelled():
            task.exception()  # its turn may be over, and then nobody else looks

    async def _insist(self) -> None:
        overdue = asyncio.get_running_loop().call_later(self._cancel_timeout, self._give_up)
        try:
            while requests := [task for task in self._requests if not task.done()]:
                with suppress(ConnectionError):  # then the requests fail too
                    await self.rpc.cancel(self.id)
                await asyncio.wait(requests, timeout=CANCEL_PAUSE)
        finally:
            overdue.cancel()

    def _unlock(self) -> None:
        self._claims -= 1
        self._lock.release()
