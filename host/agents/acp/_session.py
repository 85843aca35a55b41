"""One of an ACP agent's own sessions, which one turn at a time may use."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import msgspec
from acp import schema
from acp.core import ClientSideConnection

from turnkeeper.models.errors import Unsupported
from turnkeeper.models.records import Entry

T = TypeVar("T")
Opened = schema.NewSessionResponse | schema.LoadSessionResponse | schema.ResumeSessionResponse

# An agent that is still setting a prompt up may find nothing to cancel, so it is told again.
CANCEL_PAUSE = 1.0


class Link(msgspec.Struct, frozen=True):
    """How the transcript names an agent's session. `defaults` are the mode and model that it began with."""

    session_id: str
    cwd: str
    defaults: dict[str, str] = {}

    def as_data(self) -> dict[str, Any]:
        return {"acp": msgspec.to_builtins(self)}

    @classmethod
    def of(cls, entry: Entry) -> "Link | None":
        if entry.role in ("user", "assistant") and isinstance(entry.data, dict) and "acp" in entry.data:
            return msgspec.convert(entry.data["acp"], cls)
        return None


class Listener(Protocol):
    def update(self, update: object) -> None: ...

    def permit(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> asyncio.Future[str | None]:
        """Resolves to the id of the chosen option, or `None` for no choice."""


@dataclass
class _Choice:
    current: str
    offered: list[str]
    config_id: str | None = None
    """`None` for the older way to offer modes."""


class AgentSession:
    """A claim lasts until the agent has answered every request made under it, which may be long after its turn.

    That is what keeps a second prompt out of a session whose first was aborted. What arrives while
    there is no `listener`, such as a replay or the tail of an aborted prompt, is dropped.
    """

    def __init__(self, rpc: ClientSideConnection, link: Link, cancel_timeout: float, give_up: Callable[[], None]):
        self.rpc = rpc
        self.link = link
        self.id = link.session_id
        self.listener: Listener | None = None
        self.turn_ids: set[str] = set()
        """The turns that this process has seen in it. It is up to date if the transcript's latest is one."""
        self.blank = True
        """Nothing shows that it holds the conversation so far."""
        self.unusable = False
        self._cancel_timeout = cancel_timeout
        self._give_up = give_up
        self._choices: dict[str, _Choice] = {}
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
            self._note_options(update.config_options)
        elif isinstance(update, schema.CurrentModeUpdate) and "mode" in self._choices:
            self._choices["mode"].current = update.current_mode_id
        elif self.listener:
            self.listener.update(update)
        elif isinstance(update, schema.UserMessageChunk | schema.AgentMessageChunk):
            self.blank = False

    def opened(self, answer: Opened) -> dict[str, str]:
        """Note what the agent offers, and return what is chosen now."""
        if modes := answer.modes:
            self._choices["mode"] = _Choice(modes.current_mode_id, [mode.id for mode in modes.available_modes])
        self._note_options(answer.config_options or ())
        return {category: choice.current for category, choice in self._choices.items()}

    async def choose(self, category: str, names: Sequence[str]) -> None:
        """Set the `mode` or `model` to the first of `names` that is offered, or with none back to its default."""
        choice = self._choices.get(category, _Choice("", []))
        wanted = names or [self.link.defaults.get(category, choice.current)]
        value = next((name for name in wanted if name in choice.offered), None)
        if names and value is None:
            offered = ", ".join(choice.offered) or "none"
            raise Unsupported(
                f"the ACP agent has no {category} {names[-1]!r} (it offers: {offered}); "
                "configure another, then stop this turn and submit its message again"
            )
        if value is not None and value != choice.current:
            await self.request(self._set(choice, value))

    async def _set(self, choice: _Choice, value: str) -> None:
        if choice.config_id is None:
            await self.rpc.set_session_mode(self.id, value)
            choice.current = value
        else:
            answer = await self.rpc.set_config_option(choice.config_id, self.id, value)
            choice.current = value
            self._note_options(answer.config_options)

    def _note_options(self, options: Sequence[object]) -> None:
        for option in options:
            if isinstance(option, schema.SessionConfigOptionSelect) and option.category in ("mode", "model"):
                offered = [each.value for item in option.options for each in getattr(item, "options", [item])]
                self._choices[option.category] = _Choice(option.current_value, offered, option.id)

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
