"""What a host does for its agents beyond the queue. It runs on the agents' loop, outside every mailbox."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from turnkeeper._services.callbacks import Callbacks, CallbackTimeout, Raised
from turnkeeper._services.launch import Launcher
from turnkeeper._services.run import ServedRun
from turnkeeper._services.tools import ToolCalls, tools_by_name
from turnkeeper._waiting import LoopCaller
from turnkeeper.actors.mail import Call
from turnkeeper.models.checks import check_timing
from turnkeeper.models.errors import Forbidden, InvalidArgument, Unavailable, turn_over
from turnkeeper.models.limits import Limits
from turnkeeper.models.log import log_failure
from turnkeeper.models.messages import Respond, commands
from turnkeeper.models.messages.operations import ReadHistory
from turnkeeper.models.messages.protocol import CallTool, Credential, FollowUp, HistoryAfter, Start, TurnCall
from turnkeeper.models.records import Message, Principal
from turnkeeper.models.rules.permissions import stricter
from turnkeeper.models.rules.requests import planning
from turnkeeper.runtime import telemetry
from turnkeeper.runtime.launch.config import Config, StrPath
from turnkeeper.runtime.launch.resolver import Resolver
from turnkeeper.runtime.loop import LoopBridge
from turnkeeper.runtime.tools.tool import Tool
from turnkeeper.supervision.actor import Ref

AllowFollowUp = Callable[[str, str], bool]
"""Whether the agent of the first session may queue a message in the second."""


@dataclass(frozen=True)
class ServiceOptions:
    tools: Sequence[Tool] = ()
    config: Config | StrPath | None = None
    resolver: Resolver | None = None
    allow_follow_up: AllowFollowUp | None = None


class Services:
    """Every turn passes through here, so it does little unless there is a need."""

    def __init__(self, options: ServiceOptions, limits: Limits) -> None:
        if options.allow_follow_up is not None and not callable(options.allow_follow_up):
            raise InvalidArgument("allow_follow_up must be a function of two session ids")
        self._tools = tools_by_name(options.tools)
        self._specs = tuple(tool.spec for tool in self._tools.values())
        self._launcher = Launcher(options.config, options.resolver, limits)
        self._allow_follow_up = options.allow_follow_up
        self._limits = limits
        self._tasks: set[asyncio.Task[object]] = set()
        self.default_provider = self._launcher.config.default_provider
        self.default_model = self._launcher.config.model
        self.providers = self._launcher.providers()

    def bind(self, caller: LoopCaller, bridge: LoopBridge) -> None:
        self._caller = caller
        self._bridge = bridge
        self._callbacks = Callbacks(caller)
        self._tool_calls = ToolCalls(self._tools, self._limits, caller, self._callbacks, self.secret_variables())

    def secret_variables(self) -> frozenset[str]:
        """The environment variables that a child process must not inherit."""
        return self._launcher.variables

    def redact(self, text: str) -> str:
        """An error, or what a child process wrote, without any secret that the host knows. Safe on any thread."""
        return self._launcher.secrets().redact_error(text)

    # For a `ServedRun`, on any thread

    def new_run(self, start: Start, session: Ref[Call]) -> ServedRun:
        return ServedRun(self, replace(start, tools=self._specs) if self._specs else start, session)

    def begin_launch(self, run: ServedRun, done: Respond) -> bool:
        """Whether the run has anything to resolve."""
        if needed := bool(self._launcher.configured or run.start.launch.project):
            self._bridge.post(lambda run: self._spawn(self._resolve(run), done, run.work), run)
        return needed

    def begin_call(self, run: ServedRun, call: TurnCall[Any], reply: Respond) -> None:
        self._bridge.post(self._begin_call, (run, call, reply))

    def cancel_work(self, run: ServedRun) -> None:
        self._bridge.post(_cancel_all, run.work)

    # On the loop

    async def close(self) -> None:
        _cancel_all(self._tasks)
        if self._tasks:
            await asyncio.wait(self._tasks)
        await self._callbacks.close(self._limits.abort_grace)

    def _begin_call(self, work: tuple[ServedRun, TurnCall[Any], Respond]) -> None:
        run, call, reply = work
        if run.closed:
            reply(turn_over())
            return
        waiting = run.work if isinstance(call, CallTool) else run.other_calls
        if len(waiting) < self._limits.pending_calls:
            self._spawn(self._answer(run, call), reply, waiting)
        else:
            reply(Unavailable("too many calls wait in this turn; slow down, or see Limits.pending_calls"))

    def _spawn(self, work: Coroutine[Any, Any, object], reply: Respond, owner: "set[asyncio.Task[object]]") -> None:
        task = asyncio.create_task(work)
        for tasks in (self._tasks, owner):
            tasks.add(task)
            task.add_done_callback(tasks.discard)
        task.add_done_callback(partial(_pass_on, reply))

    async def _resolve(self, run: ServedRun) -> None:
        run.check_going()
        await self._launcher.resolve(run, self._callbacks)
        run.check_going()

    async def _answer(self, run: ServedRun, call: TurnCall[Any]) -> object:
        if isinstance(call, CallTool):
            with telemetry.current(run.span):
                return await self._tool_calls.call(run, call)
        if isinstance(call, HistoryAfter):
            return await self._caller.ask(None, ReadHistory(run.start.session_id, call.after), expires=False)
        if isinstance(call, Credential):
            return run.credential(run.secrets.redact(call.provider))
        assert isinstance(call, FollowUp)
        async with run.follow_up_lock:
            return await self._follow_up(run, run.redact(call))

    async def _follow_up(self, run: ServedRun, call: FollowUp) -> Message:
        sender = run.start.session_id
        target = call.session_id or sender
        if target != sender:
            await self._check_allowed(sender, target)
        session, turn = await self._caller.ask(sender, commands.Inspect(call.run), expires=False)
        run.check_going()
        # Plan mode does not bind another session, so a person there must approve whatever would write.
        ceiling = "ask" if target != sender and planning(session, turn) else stricter(turn.permission, turn.ceiling)
        submit = commands.submit(
            Principal("extension", paired=False, ceiling=ceiling),
            call.draft,
            call.id,
            sender=sender,
            # Each sibling counts as a hop too, which bounds the whole tree and not only its depth.
            hops=turn.hops + len(run.follow_ups) + 1,
            run=call.run if target == sender else None,
            delay=call.delay,
            traceparent=run.start.traceparent,
            at=check_timing(call.delay, call.at, None, "queue"),
        )
        message = await self._caller.ask(target, submit, expires=False)
        run.follow_ups.add((target, message.id))
        return message

    async def _check_allowed(self, sender: str, target: str) -> None:
        allowed = False
        if self._allow_follow_up is not None:
            try:
                allowed = await self._callbacks.run(self._allow_follow_up, self._limits.call_timeout, sender, target)
            except (Raised, CallbackTimeout) as error:
                log_failure(
                    "allow_follow_up failed", error.error if isinstance(error, Raised) else error, session_id=sender
                )
        if not allowed:
            raise Forbidden(f"session {sender!r} may not queue messages in {target!r}; see Host(allow_follow_up=...)")


def _cancel_all(tasks: "set[asyncio.Task[object]]") -> None:
    for task in tasks:
        task.cancel()


def _pass_on(reply: Respond, task: "asyncio.Task[object]") -> None:
    reply(turn_over() if task.cancelled() else task.exception() or task.result())
