"""Handles on one session. `AsyncSession` defines every call, and `Session` blocks on the same ones."""

import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar, cast

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from turnkeeper._engine import transfer
from turnkeeper._engine.backend import Backend
from turnkeeper._waiting import Caller, blocking
from turnkeeper.events import AsyncEvents, Events, SessionEvents
from turnkeeper.models.checks import (
    check_choice,
    check_count,
    check_draft,
    check_id,
    check_principal,
    check_seconds,
    check_setting,
    check_size,
    check_timing,
    check_type,
    json_size,
    text_size,
)
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.imports import checked_pages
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
    Role,
    SessionInfo,
    Settings,
    Trace,
    TurnInfo,
    WhenBusy,
)
from turnkeeper.models.rows import SessionRow
from turnkeeper.models.rules.permissions import authorize
from turnkeeper.models.snapshot import PAGE, Snapshot
from turnkeeper.runtime import telemetry
from turnkeeper.runtime.launch.config import check_provider

M = TypeVar("M", bound=Callable[..., Any])


def needs(role: Role) -> Callable[[M], M]:
    """Note the least role for a call, for those who describe it. The rules are what enforce it."""

    def note(method: M) -> M:
        vars(method)["needs"] = role
        return method

    return note


class AsyncSession:
    """A handle on one session, which acts as one principal. Get it from `host.session(id)`.

    It is cheap to make, and the session is stored on its first write. Any principal may read, `wait` and subscribe.
    Other calls need the role `controller`, unless they say otherwise, and raise `Forbidden` without it.
    """

    _traceparent: str | None = None  # of the span that a client has made for its submit
    _guard: commands.Guard | None = None  # whose session the web has found it to be

    def __init__(self, engine: Backend, caller: Caller, id: str, principal: Principal) -> None:
        check_principal(principal)
        self.id = check_id("the session's id", id)
        self.principal = principal
        self._engine = engine
        self._caller = caller

    def __repr__(self) -> str:
        return f"<session {self.id!r} as {self.principal.id!r}>"

    @needs("controller")
    async def submit(
        self,
        draft: str | Draft,
        *,
        id: str | None = None,
        when_busy: WhenBusy = "queue",
        replacing: str | None = None,
        delay: float | None = None,
        at: datetime | None = None,
        debounce: float | None = None,
    ) -> Message:
        """Store a message. Once this returns, no crash loses it or hands it to the agent twice.

        Args:
            draft: Its text, or a `Draft` with attachments and metadata.
            id: Your own id for it. Submitting the same id again returns the message as it now stands.
            when_busy: What to do if a turn is open: `queue`, `steer`, `interrupt`, `reject` or `collect`.
            replacing: The id of a user entry to `rewind` to, in the same commit. This is "edit and send again".
            delay: Seconds until it joins the queue. Meanwhile it is scheduled, and holds nothing up.
            at: When it joins the queue, in place of `delay`. It must have a time zone.
            debounce: With `when_busy="collect"`, open the turn only after this many seconds with no new message.

        Raises:
            QueueFull: `Limits.queue` messages already wait, or `Limits.scheduled` are scheduled.
            Busy: `when_busy="reject"` or `replacing` was given, and the session has work.
            Conflict: The id belongs to another message.
            TooLarge: The draft passes `Limits.draft_bytes`.
            OutcomeUnknown: It may be stored. Submit again with `id=error.message_id`.
        """
        check_choice("when_busy", when_busy, WhenBusy)
        checked = check_draft(draft, self._engine.profile.limits.draft_bytes)
        id = None if id is None else check_id("id", id)
        replacing = None if replacing is None else check_id("replacing", replacing)
        if replacing is not None and (delay is not None or at is not None):
            raise InvalidArgument("a message that replaces another cannot be scheduled")
        due_at = check_timing(delay, at, debounce, when_busy)
        command = commands.submit(
            self.principal,
            checked,
            id,
            when_busy,
            replacing=replacing,
            delay=delay,
            at=due_at,
            debounce=debounce,
            traceparent=self._traceparent,
        )
        if self._traceparent or not (tracer := telemetry.tracer()):
            return await self._ask(command)
        with telemetry.sending(tracer, self.id) as span:
            span.set_attribute("messaging.message.id", command.id)
            return await self._ask(replace(command, traceparent=telemetry.traceparent_of(span)))

    @needs("controller")
    async def send_now(self, id: str) -> Message:
        """Promote a queued message, so that it joins the running turn or else goes next. This cannot be undone.

        Args:
            id: The message's id.

        Raises:
            Conflict: It was already promoted, delivered or cancelled.
            NotFound: The session has no such message.
        """
        return await self._ask(commands.SendNow(self.principal, check_id("id", id)))

    @needs("controller")
    async def move(self, id: str, direction: Literal["up", "down"]) -> bool:
        """Swap a queued message with its neighbour, and return whether it moved.

        It does not if it has no neighbour on that side, or is promoted, no longer queued or unknown.

        Args:
            id: The message's id.
            direction: `up` is toward the front.
        """
        check_choice("direction", direction, commands.Direction)
        return await self._ask(commands.Move(self.principal, check_id("id", id), direction))

    @needs("controller")
    async def edit(self, id: str, draft: str | Draft, *, revision: int | None = None) -> Message:
        """Change your own queued message in place.

        Args:
            id: The message's id.
            draft: A `str` replaces the text alone, and a `Draft` replaces everything.
            revision: The revision that the user saw, so that a newer edit is not overwritten.

        Raises:
            Conflict: It was promoted, delivered or cancelled, or `revision` is out of date.
            Forbidden: Somebody else wrote it.
            NotFound: The session has no such message.
        """
        if revision is not None:
            check_count("revision", revision)
        limit = self._engine.profile.limits.draft_bytes
        if isinstance(draft, str):  # whether it may be empty depends on the attachments that it joins
            check_size("the draft", text_size("the draft's text", draft), limit, "draft_bytes")
            draft = str.__str__(draft)
        else:
            draft = check_draft(draft, limit)
        return await self._ask(commands.Edit(self.principal, check_id("id", id), draft, revision))

    @needs("controller")
    async def cancel(self, id: str) -> Message:
        """Cancel a queued message, and return it with its draft. If this returns, no agent ever sees it.

        Args:
            id: The message's id.

        Raises:
            Conflict: A turn has it, or is being offered it.
            NotFound: The session has no such message.
        """
        return await self._ask(commands.Cancel(self.principal, check_id("id", id)))

    @needs("controller")
    async def stop(self, *, queue: QueueAction = "run", turn_id: str | None = None) -> list[Message]:
        """End the open turn after its current step, and return the messages that this cancelled.

        Args:
            queue: What becomes of the messages that wait: they `run`, `hold` or `clear`.
            turn_id: The turn that the user saw, so that a late click cannot end the next one.
        """
        return await self._stop_turn(False, queue, turn_id)

    @needs("controller")
    async def abort(self, *, queue: QueueAction = "run", turn_id: str | None = None) -> list[Message]:
        """Cancel the agent now, and return the messages that this cancelled.

        Args:
            queue: What becomes of the messages that wait: they `run`, `hold` or `clear`.
            turn_id: The turn that the user saw, so that a late click cannot end the next one.

        Raises:
            OutcomeUnknown: The agent was cancelled, but the abort could not be stored.
        """
        return await self._stop_turn(True, queue, turn_id)

    @needs("controller")
    async def pause(self) -> None:
        """Start no turn until `resume`. A running turn goes on."""
        await self._ask(commands.PauseSession(self.principal))

    @needs("controller")
    async def resume(self) -> None:
        """Lift the holds `paused`, `backoff`, `stopped`, `failing` and `restart`."""
        await self._ask(commands.ResumeSession(self.principal))

    @needs("controller")
    async def retry(self, turn_id: str) -> TurnInfo:
        """Answer the latest turn's input again, if that turn did not complete. Calling this twice opens one turn.

        The reply that it left is superseded, and its tool calls are kept.

        Args:
            turn_id: The turn that did not complete.

        Raises:
            Conflict: Its `reason` is `running`, `completed`, `not_latest`, `plan`, `no_input`, `superseded`
                or `damaged`.
            NotFound: The session has no such turn.
        """
        return await self._ask(commands.Retry(self.principal, check_id("turn_id", turn_id)))

    @needs("controller")
    async def regenerate(self, turn_id: str) -> TurnInfo:
        """Answer a turn's input again. Its answer, and all that came after it, is superseded.

        Calling this again while the new turn is open returns that turn.

        Args:
            turn_id: Any ended prompt turn, such as an entry's `turn_id`.

        Raises:
            Busy: The session has a turn, a queue or a plan.
            Forbidden: You are no owner, and somebody else wrote one of the messages concerned.
            Conflict: It is no prompt turn, or its input is superseded.
            NotFound: The session has no such turn.
        """
        return await self._ask(commands.Regenerate(self.principal, check_id("turn_id", turn_id)))

    @needs("controller")
    async def rewind(self, entry_id: str) -> None:
        """Take the history back to just before a message. That message and all after it are superseded.

        Args:
            entry_id: The id of a user entry, which is that of its message.

        Raises:
            Busy: The session has a turn, a queue or a plan.
            Forbidden: You are no owner, and somebody else wrote one of the messages concerned.
            Conflict: The entry is already superseded.
            NotFound: The transcript has no such entry.
        """
        await self._ask(commands.Rewind(self.principal, check_id("entry_id", entry_id)))

    @needs("viewer")
    async def message(self, id: str) -> Message:
        """Return the message as it now stands.

        Args:
            id: The message's id.

        Raises:
            NotFound: The session has no such message.
        """
        return await self._ask(operations.ReadMessage(self.id, check_id("id", id)))

    @needs("viewer")
    async def trace(self, id: str) -> Trace:
        """Return each step of the message's life, with its time.

        Args:
            id: The message's id.

        Raises:
            NotFound: The session has no such message.
        """
        return await self._ask(operations.ReadTrace(self.id, check_id("id", id)))

    @needs("viewer")
    async def wait(self, id: str, timeout: float | None = None) -> Result:
        """Wait until the message is cancelled, or the turn that answers it has ended.

        After a `retry` or a `regenerate`, this follows the new turn.

        Args:
            id: The message's id.
            timeout: How many seconds to wait. By default there is no limit.

        Raises:
            TimeoutError: The time ran out. The message is not affected.
            Unavailable: The work cannot go on by itself.
            NotFound: The session has no such message.
        """
        id = check_id("id", id)
        clock, deadline = self._caller.system.dispatcher.clock, None
        if timeout is not None:
            check_seconds("timeout", timeout)
            deadline = clock() + timeout
        while True:
            result = await self._ask(commands.Wait(self.principal, id), timeout)
            if result := result or await self._caller.read(operations.ReadMessageResult(self.id, id)):
                return result
            timeout = None if deadline is None else max(0.0, deadline - clock())

    @needs("viewer")
    async def snapshot(self) -> Snapshot:
        """Return all that an interface shows of the session, at one moment."""
        return cast(Snapshot, (await self._ask(commands.Watch(self.principal))).snapshot)

    @needs("viewer")
    async def info(self) -> SessionInfo:
        """Return the session's summary, as in a list of sessions. Its `created_at` is `None` if it is not stored."""
        return (await self._ask(operations.FindSession(self.id)) or SessionRow(self.id, "")).info()

    @needs("viewer")
    async def transcript(
        self, *, before: str | Entry | None = None, limit: int = PAGE, superseded: bool = False
    ) -> list[Entry]:
        """Return the newest entries of the transcript, oldest first.

        Args:
            before: The first entry of a page, or its id, to get the page before that one.
            limit: The most entries to return.
            superseded: Whether to include superseded entries.

        Raises:
            NotFound: The transcript has no entry `before`.
        """
        return await self._ask(transcript_query(self.id, before, limit, superseded))

    def events(self, after: str | None = None, heartbeat: float | None = None) -> AsyncEvents:
        """Subscribe to the session: a `snapshot` event, and then every change.

        Args:
            after: The last cursor that the subscriber saw. If possible, what it missed comes in place of the snapshot.
            heartbeat: Seconds of silence after which a `heartbeat` event comes.
        """
        if after is not None:
            check_type("after", after, str)
        watch = commands.Watch(self.principal, after, guard=self._guard)
        return SessionEvents(self._engine, self._caller, heartbeat, self.id, watch)

    @needs("approver")
    async def answer(
        self,
        request_id: str,
        answer: bool | list[Answer] | None,
        *,
        permission: Permission | None = None,
        remember: bool = False,
        reason: str | None = None,
    ) -> Request:
        """Answer a request. This needs the role `approver`, and giving the same answer twice is harmless.

        Args:
            request_id: The request's id.
            answer: `True` or `False` for a tool or a plan. For questions, one answer for each, or `None` to skip all.
            permission: What an approved plan runs with, up to your ceiling.
            remember: Allow this tool for the rest of the session. Only an owner may.
            reason: Why it is denied. The model is told: for a plan, in a message from you.

        Raises:
            Conflict: It was answered otherwise, expired or cancelled.
            Forbidden: You lack the role, or the session is now in plan mode.
            NotFound: The session has no such request.
        """
        limit = self._engine.profile.limits.entry_bytes
        size = json_size("the answer", answer, limit) + text_size("reason", "" if reason is None else reason)
        check_size("the answer", size, limit, "entry_bytes")
        check_type("remember", remember, bool)
        if permission is not None:
            check_choice("permission", permission, Permission)
        id, reason = check_id("request_id", request_id), str.__str__(reason) if reason and reason.strip() else None
        return await self._ask(commands.AnswerRequest(self.principal, id, frozen(answer), permission, remember, reason))

    @needs("owner")
    async def configure(
        self,
        *,
        permission: Permission | UnsetType = UNSET,
        mode: Mode | UnsetType = UNSET,
        provider: str | UnsetType | None = UNSET,
        model: str | UnsetType | None = UNSET,
        project: "str | os.PathLike[str] | UnsetType | None" = UNSET,
        allowed_tools: Sequence[str] | UnsetType = UNSET,
        title: str | UnsetType | None = UNSET,
        user: str | UnsetType | None = UNSET,
        metadata: Any = UNSET,
    ) -> Settings:
        """Change the settings that are given, and return them all. `None` goes back to the default.

        Args:
            permission: What turns may do unasked: `ask`, `accept_edits` or `auto`.
            mode: `default`, `plan` or `goal`.
            provider: One of the host's providers.
            model: The name of a model.
            project: The folder that the agent works in.
            allowed_tools: Tools that are approved without a request.
            title: What a list of sessions shows, up to 1,000 characters.
            user: Whose session it is. By default, the first person to write to it.
            metadata: JSON for your own use, up to 64 KiB. Turns see it as `turn.metadata`.

        Raises:
            Forbidden: You lack the role `owner`.
            NotFound: The host has no such provider.
            TooLarge: The title or the metadata is too long.
        """
        given: dict[str, Any] = {"permission": permission, "mode": mode, "provider": provider, "model": model}
        given |= {"project": project, "allowed_tools": allowed_tools}
        given |= {"title": title, "user": user, "metadata": metadata}
        changes = {name: check_setting(name, value) for name, value in given.items() if value is not UNSET}
        authorize(self.principal, commands.Configure.needs)  # before an error could list the host's providers
        if isinstance(provider, str) and (providers := self._engine.profile.providers):
            check_provider(provider, providers)
        return await self._ask(commands.Configure(self.principal, changes))

    @needs("controller")
    async def compact(self) -> TurnInfo:
        """Open a `compact` turn. Its summary starts the history from then on.

        Raises:
            Busy: The session has a turn, a queue or a plan.
        """
        return await self._ask(commands.Compact(self.principal))

    @needs("controller")
    async def fork(self, new_id: str, *, before: str | Entry | None = None) -> SessionInfo:
        """Copy the settings and the transcript into a new session, which appears whole or not at all.

        Nothing queued is copied. Unless you are an owner, the fork is yours and has no `allowed_tools`.

        Args:
            new_id: An id that no session has.
            before: An entry, or its id. Only what precedes it is copied.

        Raises:
            Conflict: A session has that id, or `before` is superseded.
            NotFound: The transcript has no entry `before`.
        """
        self._engine.check_open()
        authorize(self.principal, commands.Fill.needs)
        new_id, before = check_id("new_id", new_id), _entry_id("before", before)
        return await transfer.fork(self._caller, self.id, new_id, before, self.principal, self._guard)

    @needs("viewer")
    async def export(self) -> dict[str, Any]:
        """Return all that the session has stored, as JSON: its settings, entries, messages, turns and requests."""
        self._engine.check_open()
        return await transfer.export(self._caller, self.id)

    @needs("owner")
    async def import_transcript(self, entries: Sequence[Entry | Mapping[str, Any]] | Mapping[str, Any]) -> None:
        """Fill an empty session with entries, all or none, and run nothing.

        Args:
            entries: Each an `Entry`, or a dict with at least `role` and `text`. Or all that `export` returned.

        Raises:
            InvalidArgument: An entry is malformed. The error gives its number.
            Conflict: The session is not empty.
            Forbidden: You lack the role `owner`.
        """
        self._engine.check_open()
        authorize(self.principal, "owner")
        pages = checked_pages(entries, self.principal, self._engine.profile.limits)
        await transfer.fill(self._caller, self.id, transfer.paged(pages), None, self.principal)

    @needs("owner")
    async def delete(self) -> None:
        """Remove all that the session stored, cancelling its agent.

        Raises:
            Forbidden: You lack the role `owner`.
        """
        await self._ask(commands.Delete(self.principal))

    async def _stop_turn(self, abort: bool, queue: QueueAction, turn_id: str | None) -> list[Message]:
        check_choice("queue", queue, QueueAction)
        turn_id = None if turn_id is None else check_id("turn_id", turn_id)
        return await self._ask(commands.StopTurn(self.principal, abort, queue, turn_id))

    def _ask(self, command: Command[T], timeout: float | None = None) -> Coroutine[Any, Any, T]:
        self._engine.check_open(to_write=getattr(command, "needs", "viewer") != "viewer")
        if self._guard and isinstance(command, commands.CallerCommand):
            command = replace(command, guard=self._guard)
        return self._caller.ask(None if isinstance(command, operations.Query) else self.id, command, timeout)


def transcript_query(
    session_id: str, before: str | Entry | None, limit: int, superseded: bool
) -> operations.ReadTranscript:
    check_count("limit", limit, least=1)
    check_type("superseded", superseded, bool)
    return operations.ReadTranscript(session_id, _entry_id("before", before), limit, superseded=superseded)


def _entry_id(name: str, entry: str | Entry | None) -> str | None:
    return None if entry is None else check_id(name, entry.id if isinstance(entry, Entry) else entry)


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
    regenerate = blocking(AsyncSession.regenerate)
    rewind = blocking(AsyncSession.rewind)
    info = blocking(AsyncSession.info)
    fork = blocking(AsyncSession.fork)
    export = blocking(AsyncSession.export)
    import_transcript = blocking(AsyncSession.import_transcript)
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
        return Events(self._inner.events(after, heartbeat))
