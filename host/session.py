"""Handles on one session. `AsyncSession` defines every call, and `Session` blocks on the same ones."""

import os
import time
from collections.abc import Coroutine, Sequence
from typing import Any, Literal, cast

from msgspec import UNSET, UnsetType

from turnkeeper._engine.engine import Engine
from turnkeeper._engine.waiting import Caller, blocking
from turnkeeper.events import AsyncEvents, Events, SessionEvents
from turnkeeper.models.checks import (
    check_choice,
    check_count,
    check_draft,
    check_id,
    check_principal,
    check_seconds,
    check_size,
    check_type,
    json_size,
    text_size,
)
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.json_values import frozen
from turnkeeper.models.messages import Command, T, commands, operations
from turnkeeper.models.records import (
    Answer,
    Draft,
    Entry,
    Message,
    Mode,
    Permission,
    Principal,
    QueueAction,
    Request,
    Result,
    Settings,
    Trace,
    TurnInfo,
    WhenBusy,
)
from turnkeeper.models.rules.permissions import authorize
from turnkeeper.models.snapshot import PAGE, Snapshot


class AsyncSession:
    """A cheap handle on one session, for one principal. The session is stored on its first write."""

    def __init__(self, engine: Engine, caller: Caller, id: str, principal: Principal) -> None:
        check_principal(principal)
        self.id = check_id("the session's id", id)
        self.principal = principal
        self._engine = engine
        self._caller = caller

    def __repr__(self) -> str:
        return f"<session {self.id!r} as {self.principal.id!r}>"

    async def submit(self, draft: str | Draft, *, id: str | None = None, when_busy: WhenBusy = "queue") -> Message:
        """Store a message for good. Submitting the same `id` again returns it as it now stands."""
        check_choice("when_busy", when_busy, WhenBusy)
        checked = check_draft(draft, self._engine.limits.draft_bytes)
        id = None if id is None else check_id("id", id)
        return await self._ask(commands.submit(self.principal, checked, id, when_busy))

    async def send_now(self, id: str) -> Message:
        """Promote a queued message, so that it joins the running turn or else goes next. This is one-way."""
        return await self._ask(commands.SendNow(self.principal, check_id("id", id)))

    async def move(self, id: str, direction: Literal["up", "down"]) -> bool:
        """Swap a plain queued message with its plain neighbour. `False` if it has none, or is not one."""
        check_choice("direction", direction, commands.Direction)
        return await self._ask(commands.Move(self.principal, check_id("id", id), direction))

    async def edit(self, id: str, draft: str | Draft, *, revision: int | None = None) -> Message:
        """Change your own queued message in place. A `str` replaces the text alone."""
        if revision is not None:
            check_count("revision", revision)
        limit = self._engine.limits.draft_bytes
        if isinstance(draft, str):  # whether it may be empty depends on the attachments that it joins
            check_size("the draft", text_size("the draft's text", draft), limit, "draft_bytes")
            draft = str.__str__(draft)
        else:
            draft = check_draft(draft, limit)
        return await self._ask(commands.Edit(self.principal, check_id("id", id), draft, revision))

    async def cancel(self, id: str) -> Message:
        """Take a queued message back. If this returns, no agent ever sees it."""
        return await self._ask(commands.Cancel(self.principal, check_id("id", id)))

    async def stop(self, *, queue: QueueAction = "run", turn_id: str | None = None) -> list[Message]:
        """End the open turn after its current step, and return the messages that this cancelled."""
        return await self._stop_turn(False, queue, turn_id)

    async def abort(self, *, queue: QueueAction = "run", turn_id: str | None = None) -> list[Message]:
        """Cancel the agent now, and return the messages that this cancelled."""
        return await self._stop_turn(True, queue, turn_id)

    async def pause(self) -> None:
        """Start no turn until `resume`. A running turn goes on."""
        await self._ask(commands.Pause(self.principal))

    async def resume(self) -> None:
        """Lift every hold that a caller can lift."""
        await self._ask(commands.Resume(self.principal))

    async def retry(self, turn_id: str) -> TurnInfo:
        """Answer the latest turn's input again, if that turn did not complete. Twice opens one turn."""
        return await self._ask(commands.Retry(self.principal, check_id("turn_id", turn_id)))

    async def message(self, id: str) -> Message:
        """The message as it now stands."""
        return await self._ask(operations.ReadMessage(self.id, check_id("id", id)))

    async def trace(self, id: str) -> Trace:
        """The message's stored proofs, with their times."""
        return await self._ask(operations.ReadTrace(self.id, check_id("id", id)))

    async def wait(self, id: str, timeout: float | None = None) -> Result:
        """Wait until the message is cancelled, or the turn that executed it has ended.

        After a `retry` this follows the new turn. Raises `Unavailable` if the work cannot go on by itself.
        """
        id = check_id("id", id)
        deadline = None
        if timeout is not None:
            check_seconds("timeout", timeout)
            deadline = time.monotonic() + timeout
        while True:
            result = await self._ask(commands.Wait(self.principal, id), timeout)
            if result := result or await self._caller.read(operations.ReadMessageResult(self.id, id)):
                return result
            timeout = None if deadline is None else max(0.0, deadline - time.monotonic())

    async def snapshot(self) -> Snapshot:
        """All that a client shows, at one moment."""
        return cast(Snapshot, (await self._ask(commands.Watch(self.principal))).snapshot)

    async def transcript(self, *, before: str | Entry | None = None, limit: int = PAGE) -> list[Entry]:
        """The newest `limit` entries, oldest first. For the page before, pass its first entry or that one's id."""
        return await self._ask(transcript_query(self.id, before, limit))

    def events(self, after: str | None = None, heartbeat: float | None = None) -> AsyncEvents:
        """A `snapshot` event, or a replay from the cursor `after` where possible, and then every change."""
        if after is not None:
            check_type("after", after, str)
        return SessionEvents(self._engine, self._caller, heartbeat, self.id, commands.Watch(self.principal, after))

    async def answer(
        self,
        request_id: str,
        answer: bool | list[Answer] | None,
        *,
        permission: Permission | None = None,
        remember: bool = False,
    ) -> Request:
        """Settle a request: `True` or `False` for a tool or a plan, and one answer for each question.

        An approved plan runs with `permission`. With `remember`, an owner allows the tool for the session.
        """
        limit = self._engine.limits.entry_bytes
        check_size("the answer", json_size("the answer", answer, limit), limit, "entry_bytes")
        check_type("remember", remember, bool)
        if permission is not None:
            check_choice("permission", permission, Permission)
        id = check_id("request_id", request_id)
        return await self._ask(commands.AnswerRequest(self.principal, id, frozen(answer), permission, remember))

    async def configure(
        self,
        *,
        permission: Permission | UnsetType = UNSET,
        mode: Mode | UnsetType = UNSET,
        provider: str | UnsetType | None = UNSET,
        model: str | UnsetType | None = UNSET,
        project: "str | os.PathLike[str] | UnsetType | None" = UNSET,
        allowed_tools: Sequence[str] | UnsetType = UNSET,
    ) -> Settings:
        """Change the settings that are given, and return them all. `None` goes back to the host's default."""
        given = {"permission": permission, "mode": mode, "provider": provider, "model": model}
        given |= {"project": project, "allowed_tools": allowed_tools}  # type: ignore[dict-item]
        changes = {name: _checked_setting(name, value) for name, value in given.items() if value is not UNSET}
        authorize(self.principal, commands.Configure.needs)  # before an error could list the host's providers
        self._engine.services.check_settings(changes)
        return await self._ask(commands.Configure(self.principal, changes))

    async def compact(self) -> TurnInfo:
        """Open a `compact` turn on an idle session. Its summary starts the history from then on."""
        return await self._ask(commands.Compact(self.principal))

    async def delete(self) -> None:
        """Remove all that the session stored, cancelling its agent."""
        await self._ask(commands.Delete(self.principal))

    async def _stop_turn(self, abort: bool, queue: QueueAction, turn_id: str | None) -> list[Message]:
        check_choice("queue", queue, QueueAction)
        turn_id = None if turn_id is None else check_id("turn_id", turn_id)
        return await self._ask(commands.StopTurn(self.principal, abort, queue, turn_id))

    def _ask(self, command: Command[T], timeout: float | None = None) -> Coroutine[Any, Any, T]:
        self._engine.check_open()
        return self._caller.ask(None if isinstance(command, operations.Query) else self.id, command, timeout)


def transcript_query(session_id: str, before: str | Entry | None, limit: int) -> operations.ReadTranscript:
    check_count("limit", limit, least=1)
    if before is not None:
        before = check_id("before", before.id if isinstance(before, Entry) else before)
    return operations.ReadTranscript(session_id, before, limit)


def _checked_setting(name: str, value: Any) -> object:
    if name in ("permission", "mode"):
        check_choice(name, value, Permission if name == "permission" else Mode)
        return value
    if name == "allowed_tools":
        if not isinstance(value, list | tuple):
            raise InvalidArgument(f"allowed_tools must be a list of names, not {type(value).__name__}")
        return tuple(check_id("each allowed tool", tool) for tool in value)
    if value is None or name != "project":
        return None if value is None else check_id(name, value)
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not text_size("project", path) or "\0" in path:
        raise InvalidArgument("project must be the path of a folder")
    return os.path.abspath(path)


class Session:
    """A cheap handle on one session, for one principal. Safe from any thread."""

    def __init__(self, inner: AsyncSession) -> None:
        self._inner = inner
        self.id = inner.id
        self.principal = inner.principal

    def __repr__(self) -> str:
        return repr(self._inner)

    submit = blocking(AsyncSession.submit)
    send_now = blocking(AsyncSession.send_now)
    move = blocking(AsyncSession.move)
    edit = blocking(AsyncSession.edit)
    cancel = blocking(AsyncSession.cancel)
    stop = blocking(AsyncSession.stop)
    abort = blocking(AsyncSession.abort)
    pause = blocking(AsyncSession.pause)
    resume = blocking(AsyncSession.resume)
    retry = blocking(AsyncSession.retry)
    message = blocking(AsyncSession.message)
    trace = blocking(AsyncSession.trace)
    wait = blocking(AsyncSession.wait)
    snapshot = blocking(AsyncSession.snapshot)
    transcript = blocking(AsyncSession.transcript)
    answer = blocking(AsyncSession.answer)
    configure = blocking(AsyncSession.configure)
    compact = blocking(AsyncSession.compact)
    delete = blocking(AsyncSession.delete)

    def events(self, after: str | None = None, heartbeat: float | None = None) -> Events:
        """A `snapshot` event, or a replay from the cursor `after` where possible, and then every change."""
        return Events(self._inner.events(after, heartbeat))
