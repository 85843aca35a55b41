"""What an agent is given: the same object in process and in a sidecar."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec.structs import replace

from turnkeeper.models.checks import check_draft, check_size, text_size
from turnkeeper.models.errors import InvalidArgument, TurnStopped, Unsupported
from turnkeeper.models.limits import Limits
from turnkeeper.models.messages import T, protocol
from turnkeeper.models.messages.protocol import RecordRole, Serve, Start, TurnCall
from turnkeeper.models.messages.turn_checks import check_turn_call
from turnkeeper.models.records import Answer, Draft, Effect, Entry, Message, Question, Request
from turnkeeper.runtime.loop import LoopBridge, LoopPromise


class Turn:
    """One turn of one session. Call `take()` before every model request."""

    def __init__(self, start: Start, serve: Serve, bridge: LoopBridge, limits: Limits) -> None:
        self.id = start.turn_id
        self.session_id = start.session_id
        self.kind = start.kind
        self.permission = start.permission
        self.mode = start.mode
        self.launch = start.launch
        self.plan = start.plan
        """The approved plan, in a `plan` turn."""
        self.tools = start.tools
        """The host tools that `call` can run."""
        self.steerable = True
        """Set it to `False` to refuse steering."""
        self._inputs = list(start.inputs)
        self._run = start.run
        self._serve = serve
        self._bridge = bridge
        self._limits = limits
        self._streamed = 0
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
        """The input that the agent has not seen yet, after storing that it may now reach the model.

        `data` is stored on that input's transcript entries in the same commit, to say where it went.
        Raises `TurnStopped` if the turn is stopping or over.
        """
        seen = len(self._inputs)
        take = protocol.Take(self._run, seen, bool(self.steerable), data)
        unseen = await (self._call(take) if data is None else self._checked(take))
        self._check_not_over()
        fresh = unseen[len(self._inputs) - seen :]  # a concurrent `take` may have returned some already
        self._inputs += fresh
        if self._steering:
            self._steering.difference_update(message.id for message in fresh)
        return fresh

    def emit(self, text: str) -> None:
        """Stream reply text. What is streamed becomes an entry when the turn ends."""
        streamed = self._streamed + text_size("emitted text", text)
        check_size("the streamed reply", streamed, self._limits.entry_bytes, "entry_bytes")
        self._streamed = streamed
        if text:
            self._serve(protocol.Emit(self._run, str.__str__(text)), None)

    async def record(self, role: RecordRole, text: str, *, data: Any = None, call_id: str | None = None) -> Entry:
        """Append a transcript entry. An `assistant` entry replaces the text streamed so far."""
        stored = self._checked(protocol.Append(self._run, role, text, data, call_id))
        if role in ("assistant", "summary"):
            self._streamed = 0
        return await stored

    async def history(self) -> list[Entry]:
        """The transcript since the last compaction, oldest first."""
        entries: list[Entry] = []
        while page := await self._call(protocol.History(self._run, entries[-1].id if entries else None)):
            entries += page
        self._check_not_over()
        self._read = next((entry.id for entry in reversed(entries) if entry.role == "user"), self._read)
        return entries

    async def steered(self) -> None:
        """Return when steering waits to be taken. Raises `TurnStopped` if the turn is stopping or over."""
        self._serve(protocol.Renew(self._run), None)
        await self._until(lambda: self._stopping or bool(self._steering))
        if self._stopping:
            raise TurnStopped(f"turn {self.id} is stopping or over")

    async def stopped(self) -> None:
        """Return when the turn is stopping or over."""
        await self._until(lambda: self._stopping)

    async def approve(
        self, tool: str, args: Any = None, *, effect: Effect = "execute", timeout: float | None = None
    ) -> bool:
        """Whether the agent may run its own `tool`. Opens a request unless the permission covers it."""
        return await self._checked(protocol.Approve(self._run, tool, args, effect, timeout))

    async def ask(self, questions: Sequence[Question | str], *, timeout: float | None = None) -> list[Answer]:
        """Put questions to the user. There is one answer for each: `None` if it was skipped or expired."""
        if not isinstance(questions, list | tuple):
            raise InvalidArgument(f"questions must be a list, not {type(questions).__name__}")
        asked = tuple(Question(each) if isinstance(each, str) else each for each in questions)
        return await self._checked(protocol.Ask(self._run, asked, timeout))

    async def call(self, name: str, args: Any = None, *, call_id: str | None = None) -> Any:
        """Run a host tool once it is approved, and return its result. Both go into the transcript.

        Raises `NotFound`, `InvalidArgument`, `Forbidden` or `ToolFailed`, whose text is meant for the model.
        """
        return await self._checked(protocol.CallTool(self._run, name, args, call_id))

    async def propose(self, plan: str) -> Request:
        """Store a plan for approval and return at once. An approved plan runs as a turn of its own."""
        return await self._checked(protocol.Propose(self._run, plan))

    async def credential(self, provider: str) -> str:
        """The secret of a provider that is bound to this turn."""
        return await self._checked(protocol.Credential(self._run, provider))

    async def submit(self, draft: str | Draft, *, id: str | None = None, session_id: str | None = None) -> Message:
        """Queue a follow-up as the principal `extension`, here or in a session that the host allows."""
        checked = check_draft(draft, self._limits.draft_bytes)
        return await self._checked(protocol.FollowUp(self._run, checked, id, session_id))

    def _checked(self, call: TurnCall[T]) -> "asyncio.Future[T]":
        return self._call(check_turn_call(call, self._limits))

    def _call(self, call: TurnCall[T]) -> "asyncio.Future[T]":
        if asyncio.get_running_loop() is not self._bridge.loop:
            raise Unsupported("a Turn must be awaited on the event loop that runs its agent")
        promise = LoopPromise(self._bridge)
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
