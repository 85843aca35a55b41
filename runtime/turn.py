"""What an agent is given: the same object in process and in a sidecar."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from turnkeeper.models.checks import check_draft, text_size
from turnkeeper.models.errors import InvalidArgument, TurnStopped, Unsupported
from turnkeeper.models.json_values import EMPTY, frozen
from turnkeeper.models.limits import Limits
from turnkeeper.models.messages import T, protocol
from turnkeeper.models.messages.protocol import RecordRole, Serve, Start, TurnCall
from turnkeeper.models.messages.turn_checks import check_turn_call
from turnkeeper.models.parts import OpenBytes, PartKind
from turnkeeper.models.records import Answer, Approval, Draft, Effect, Entry, Message, Question, Request, Usage
from turnkeeper.runtime.entry_cache import EntryCache, extended
from turnkeeper.runtime.loop import LoopBridge


class Turn:
    """What an agent is given: one turn of one session. Call `take()` before every model request."""

    def __init__(self, start: Start, serve: Serve, bridge: LoopBridge, limits: Limits, cache: EntryCache) -> None:
        self._entry_cache = cache
        self.id = start.turn_id
        self.session_id = start.session_id
        self.starts = int(start.run.rpartition(".")[2])
        """How often the agent has been started for this turn, this time included."""
        self.kind = start.kind
        """`prompt`, `plan` or `compact`."""
        self.permission = start.permission
        """The permission that the host stored for this turn."""
        self.mode = start.mode
        """The mode that the host stored for this turn."""
        self.launch = start.launch
        """The provider, the model, and the project's instructions, skills and subagents."""
        self.plan = start.plan
        """The approved plan, in a `plan` turn."""
        self.tools = start.tools
        """A `ToolSpec` for each host tool that `call` can run."""
        self.principal = start.principal
        """Who opened the turn: the author of its first message, or whoever retried, regenerated or approved."""
        self.metadata = frozen(start.metadata) if start.metadata is not EMPTY and start.metadata is not None else EMPTY
        """The session's metadata, as it was when this start began."""
        self.resumable = False
        """Set it before the first `take()` if the agent can go on from `history()`. Then a deploy does not cut it."""
        self.waiting_calls = list(start.waiting_calls)
        """The `tool_call` entries that an earlier start left waiting for a person. Repeat each to get its answer."""
        self.superseded = start.superseded
        """How many of the session's entries are superseded. When it grows, a copy of the conversation is stale."""
        self.steerable = True
        """Set it to `False` to refuse steering."""
        self._inputs = list(start.inputs)
        self._run = start.run
        self._serve = serve
        self._bridge = bridge
        self._limits = limits
        self._open = OpenBytes(limits.entry_bytes)
        self._steering: set[str] = set()
        self._stopping = False
        self._over = False
        self._read: str | None = None
        self._signal: asyncio.Event | None = None

    def __repr__(self) -> str:
        return f"<Turn {self.id} of session {self.session_id!r}>"

    @property
    def inputs(self) -> list[Message]:
        """All that this turn has taken, or is answering again after a retry."""
        return list(self._inputs)

    @property
    def stopping(self) -> bool:
        """Whether the turn is stopping or over."""
        return self._stopping

    async def take(self, *, data: Any = None) -> list[Message]:
        """Return the messages that the agent has not seen yet, after storing that they may now reach the model.

        Args:
            data: JSON to store on those messages' transcript entries, in the same commit.

        Raises:
            TurnStopped: The turn is stopping or over, or it is resumable and the next host goes on with it.
                Let it propagate.
        """
        seen = len(self._inputs)
        take = protocol.Take(self._run, seen, bool(self.steerable), data, bool(self.resumable))
        unseen = await (self._call(take) if data is None else self._checked(take))
        self._check_not_over()
        fresh = unseen[len(self._inputs) - seen :]  # a concurrent `take` may have returned some already
        self._inputs += fresh
        if self._steering:
            self._steering.difference_update(message.id for message in fresh)
        return fresh

    def emit(self, text: str, *, kind: PartKind = "text", call_id: str | None = None) -> None:
        """Stream a piece of the reply, or of another part. Reply text becomes an entry when the turn ends.

        Args:
            text: The next piece.
            kind: `text` for the reply. `reasoning` is kept on the next assistant entry. `tool_input` is shown
                until its `tool_call` is recorded, and `progress` until its `tool_result` is.
            call_id: The tool call that the part belongs to.

        Raises:
            TooLarge: The reply, or the other open parts together, would pass `Limits.entry_bytes`.
        """
        size = text_size("emitted text", text)
        piece = protocol.Emit(self._run, str.__str__(text), kind, call_id)
        if kind != "text" or call_id is not None:
            check_turn_call(piece, self._limits)
        if size:
            self._open.add((kind, call_id), size)
            self._serve(piece, None)

    async def record(
        self,
        role: RecordRole,
        text: str,
        *,
        data: Any = None,
        call_id: str | None = None,
        usage: Usage | None = None,
        partial: bool = False,
    ) -> Entry:
        """Append a transcript entry. An `assistant` entry replaces the text streamed so far.

        Args:
            role: `assistant`, `tool_call`, `tool_result`, or `summary` in a `compact` turn.
            text: What a person would read.
            data: JSON for the agent's own use, which comes back in `history()`.
            call_id: Pairs a `tool_call` with its `tool_result`.
            usage: What the model request behind this entry took. It adds to the turn's usage.
            partial: Whether the text was cut short, as by a token limit.

        Raises:
            TooLarge: The entry passes `Limits.entry_bytes`.
            TurnStopped: The turn is over.
        """
        return await self._append(protocol.Append(self._run, role, text, data, call_id, usage, partial))

    async def compact(self, summary: str, *, data: Any = None, usage: Usage | None = None) -> Entry:
        """Record a summary in a turn of any kind. `history()` then begins with it, and the turn goes on.

        Args:
            summary: Stands for all entries so far, this turn's input among them.
            data: JSON for the agent's own use.
            usage: What making the summary took.

        Raises:
            InvalidArgument: A tool call has no result yet.
            TurnStopped: The turn is over.
        """
        return await self._append(protocol.Append(self._run, "summary", summary, data, usage=usage, mid_turn=True))

    def _append(self, call: protocol.Append) -> "asyncio.Future[Entry]":
        stored = self._checked(call)
        self._open.close(call.role, call.call_id)
        return stored

    async def history(self) -> list[Entry]:
        """Return the entries for a model request, oldest first. They start at the latest summary.

        Raises:
            TurnStopped: The turn is over.
        """
        known, more = self._entry_cache.take(self.session_id), True
        while more:
            page = await self._call(protocol.HistorySince(self._run, known.version, known.place))
            known, more = extended(known, page), page.more
        self._check_not_over()
        self._entry_cache.keep(self.session_id, known)
        entries = known.entries.copy()
        self._read = next((entry.id for entry in reversed(entries) if entry.role == "user"), self._read)
        return entries

    async def steered(self) -> None:
        """Return once there is steering for `take()` to get.

        Raises:
            TurnStopped: The turn is stopping or over.
        """
        self._serve(protocol.Renew(self._run), None)
        await self._until(lambda: self._stopping or bool(self._steering))
        if self._stopping:
            raise TurnStopped(f"turn {self.id} is stopping or over")

    async def stopped(self) -> None:
        """Return when the turn is stopping or over."""
        await self._until(lambda: self._stopping)

    async def approve(
        self,
        tool: str,
        args: Any = None,
        *,
        effect: Effect = "execute",
        timeout: float | None = None,
        call_id: str | None = None,
    ) -> bool:
        """Whether the agent may run its own `tool`. Opens a request unless the permission covers it.

        Args:
            tool: The name that the approver sees, and can allow for the session.
            args: JSON that the approver sees.
            effect: `read`, `edit` or `execute`, which decides the permission that covers it.
            timeout: Seconds until an unanswered request expires, and so is denied. `Limits.request_timeout` by default.
            call_id: The tool call that this is for. Give it only if nothing of that call has run yet.

        Raises:
            Unavailable: `Limits.requests` are already open.
            TurnStopped: The turn is over.
        """
        return (await self.approval(tool, args, effect=effect, timeout=timeout, call_id=call_id)).approved

    async def approval(
        self,
        tool: str,
        args: Any = None,
        *,
        effect: Effect = "execute",
        timeout: float | None = None,
        call_id: str | None = None,
    ) -> Approval:
        """As `approve`, but also return the reason that a person gave for a denial. Pass that on to the model.

        Args:
            tool: The name that the approver sees, and can allow for the session.
            args: JSON that the approver sees.
            effect: `read`, `edit` or `execute`.
            timeout: Seconds until an unanswered request expires.
            call_id: The tool call that this is for. Give it only if nothing of that call has run yet.

        Raises:
            Unavailable: `Limits.requests` are already open.
            TurnStopped: The turn is over.
        """
        return await self._checked(protocol.Approve(self._run, tool, args, effect, timeout, call_id))

    async def ask(
        self, questions: Sequence[Question | str], *, timeout: float | None = None, call_id: str | None = None
    ) -> list[Answer]:
        """Put questions to the user. There is one answer for each: `None` if it was skipped or expired.

        Args:
            questions: Each a `Question`, or a `str` for one with a free answer.
            timeout: Seconds until they expire. `Limits.request_timeout` by default.
            call_id: The tool call that asks. Give it only if nothing else of that call has run yet.

        Raises:
            Unavailable: `Limits.requests` are already open.
            TurnStopped: The turn is over.
        """
        if not isinstance(questions, list | tuple):
            raise InvalidArgument(f"questions must be a list, not {type(questions).__name__}")
        asked = tuple(Question(each) if isinstance(each, str) else each for each in questions)
        return await self._checked(protocol.Ask(self._run, asked, timeout, call_id))

    async def call(self, name: str, args: Any = None, *, call_id: str | None = None) -> Any:
        """Run a host tool once it is approved, and return its result. Both go into the transcript.

        The text of each error is meant for the model.

        Args:
            name: One of `tools`.
            args: A JSON object that fits the tool's parameters.
            call_id: The model's id for the call. One is made if it has none.

        Raises:
            NotFound: The host has no such tool.
            InvalidArgument: The arguments do not fit.
            Forbidden: It was not approved, or only `read` tools may run.
            Conflict: The turn has not called `take()` yet.
            ToolFailed: It raised, timed out or returned something unusable.
        """
        result = self._checked(protocol.CallTool(self._run, name, args, call_id))
        self._open.close("tool_result", call_id)
        return await result

    async def propose(self, plan: str) -> Request:
        """Store a plan for approval and return at once. An approved plan runs as a turn of its own.

        Args:
            plan: What the approver reads. It replaces an earlier plan that has no answer.

        Raises:
            Forbidden: The turn is not in `plan` or `goal` mode.
        """
        return await self._checked(protocol.Propose(self._run, plan))

    async def credential(self, provider: str) -> str:
        """The secret of a provider that is bound to this turn.

        Args:
            provider: `launch.provider`, or the provider of one of `launch.subagents`.

        Raises:
            Forbidden: It is not bound to this turn.
            NotFound: The host has no secret for it.
        """
        return await self._checked(protocol.Credential(self._run, provider))

    async def submit(
        self,
        draft: str | Draft,
        *,
        id: str | None = None,
        session_id: str | None = None,
        delay: float | None = None,
        at: datetime | None = None,
    ) -> Message:
        """Queue a follow-up as the principal `extension`.

        Args:
            draft: Its text, or a `Draft`.
            id: Makes a repeat harmless, as for `Session.submit`.
            session_id: Another session, which the host's `allow_follow_up` must permit.
            delay: Seconds until it joins the queue.
            at: When it joins the queue. It must have a time zone.

        Raises:
            Forbidden: The host does not allow that session.
            QueueFull: The queue is at its bound.
            TooLarge: Agents have used the `Limits.follow_ups` that one message allows.
        """
        checked = check_draft(draft, self._limits.draft_bytes)
        return await self._checked(protocol.FollowUp(self._run, checked, id, session_id, delay, at))

    def _checked(self, call: TurnCall[T]) -> "asyncio.Future[T]":
        return self._call(check_turn_call(call, self._limits))

    def _call(self, call: TurnCall[T]) -> "asyncio.Future[T]":
        if asyncio.get_running_loop() is not self._bridge.loop:
            raise Unsupported("a Turn must be awaited on the event loop that runs its agent")
        promise = self._bridge.promise()
        self._serve(call, promise)
        return promise.future

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._signal = self._signal or asyncio.Event()
            await self._signal.wait()

    def _check_not_over(self) -> None:
        """The host has been told what the agent received, so a task that it left behind gets no more."""
        if self._over:
            raise TurnStopped(f"turn {self.id} is over")

    def _end(self, end: protocol.End) -> protocol.End:
        """Called by the runner: `end`, with what the agent received."""
        self._over = True
        return replace(end, seen=len(self._inputs), read=self._read)

    def _notify(self, *, steering: tuple[str, ...] = (), stopping: bool = False) -> None:
        """Called by the runner."""
        self._steering.update(steering)
        self._stopping |= stopping
        if self._signal:
            self._signal.set()
            self._signal = None


Agent = Callable[[Turn], Awaitable[object]]
"""An `async def` that is called with a `Turn`, once for each run."""
