"""What the host's services keep about one start of a turn."""

import asyncio
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from turnkeeper.actors.delivery import Run
from turnkeeper.actors.mail import Call
from turnkeeper.models.errors import Forbidden, NotFound, turn_over
from turnkeeper.models.messages import Command, Respond
from turnkeeper.models.messages.protocol import (
    Append,
    CallTool,
    Credential,
    Emit,
    End,
    FollowUp,
    HistoryAfter,
    Start,
    TurnCall,
)
from turnkeeper.models.parts import PartKey, closes
from turnkeeper.runtime.launch.secrets import RedactedStream, Secrets
from turnkeeper.supervision.actor import Ref

if TYPE_CHECKING:
    from turnkeeper._services.services import Services

C = TypeVar("C", bound=Command[Any])

PARALLEL_TOOLS = 32
_SERVED_BY_SERVICES = frozenset((HistoryAfter, CallTool, Credential, FollowUp))


class ServedRun(Run):
    """Every turn makes one, so nearly all of it is a shared default or is made on first use."""

    secrets = Secrets()
    credentials: Mapping[str, str] = MappingProxyType({})
    cancelled = False
    """Aborted or over."""
    has_work = False

    def __init__(self, services: "Services", start: Start, session: Ref[Call]) -> None:
        super().__init__(start, session)
        self._services = services

    def serve(self, call: TurnCall[Any], reply: Respond | None) -> None:
        if type(call) is End and call.error:  # an agent's cached client may show the key of another turn
            call = replace(call, error=self._services.redact(call.error))
        if type(call) in _SERVED_BY_SERVICES:
            self._burst = None
            self.signs_of_life += 1
            if reply:
                self._services.begin_call(self, call, reply)
        elif self.secrets:
            for redacted in self._screen(call):
                self.pass_on(redacted, None if type(redacted) is Emit else reply)
        else:
            self.pass_on(call, reply)

    def resolve(self, done: Callable[[Exception | None], None]) -> bool:
        return not self._services.begin_launch(self, done)

    def cancel(self) -> None:
        self.cancelled = True
        if self.has_work:
            self._services.cancel_work(self)

    @cached_property
    def work(self) -> "set[asyncio.Task[object]]":
        """What ends with the run: its launch and its tool calls."""
        self.has_work = True
        return set()

    @cached_property
    def other_calls(self) -> "set[asyncio.Task[object]]":
        """Reads and follow-ups, which go on to their answer whatever becomes of the run."""
        return set()

    @cached_property
    def tool_slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(PARALLEL_TOOLS)

    @cached_property
    def follow_ups(self) -> set[tuple[str, str]]:
        """The session and id of each message that the run has queued."""
        return set()

    @cached_property
    def follow_up_lock(self) -> asyncio.Lock:
        return asyncio.Lock()

    @cached_property
    def _streams(self) -> dict[PartKey, RedactedStream]:
        return {}

    def check_going(self) -> None:
        if self.cancelled:
            raise turn_over()

    def credential(self, provider: str) -> str:
        self.check_going()
        if provider in self.credentials:
            return self.credentials[provider]
        launch = self.start.launch
        if provider in (launch.provider, *(each.provider for each in launch.subagents)):
            raise NotFound(f"the host has no secret for provider {provider!r}; give it a `secret_env`")
        raise Forbidden(f"provider {provider!r} is not bound to this turn; use turn.launch.provider")

    def redact(self, call: C) -> C:
        return replace(self.secrets.redact(call), run=self.start.run) if self.secrets else call

    def _screen(self, call: TurnCall[Any]) -> list[TurnCall[Any]]:
        """What the session is told in place of `call`. What was held back of a part comes before its end."""
        streams = self._streams
        if isinstance(call, Emit):
            call = replace(call, call_id=self.secrets.redact(call.call_id))
            stream = streams.setdefault((call.kind, call.call_id), RedactedStream(self.secrets))
            return [replace(call, text=text)] if (text := stream.feed(call.text)) else []
        closing = []
        if isinstance(call, End):
            closing, call = list(streams), replace(call, error=call.error and self.secrets.redact_error(call.error))
        elif isinstance(call := self.redact(call), Append):
            closing = [part for part in streams if closes(call.role, call.call_id, part)]
        return [*(Emit(call.run, rest, *part) for part in closing if (rest := streams.pop(part).flush())), call]
