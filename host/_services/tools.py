"""Takes a `turn.call` from its transcript entry through approval and execution to its result."""

from collections.abc import Sequence
from typing import Any

from turnkeeper._services.callbacks import Callbacks, CallbackTimeout, Raised
from turnkeeper._services.run import ServedRun
from turnkeeper._waiting import LoopCaller
from turnkeeper.models.checks import check_size, json_size
from turnkeeper.models.errors import (
    Conflict,
    Forbidden,
    InvalidArgument,
    NotFound,
    ToolFailed,
    TurnkeeperError,
    describe,
    storable,
)
from turnkeeper.models.ids import new_id
from turnkeeper.models.json_values import encode
from turnkeeper.models.limits import Limits
from turnkeeper.models.log import log_failure
from turnkeeper.models.messages import Command, T
from turnkeeper.models.messages.commands import Inspect
from turnkeeper.models.messages.protocol import Append, Approve, CallTool
from turnkeeper.models.rules.requests import planning
from turnkeeper.runtime.tools.tool import Tool, ToolContext, arguments_for, as_json


def tools_by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    if not isinstance(tools, list | tuple):
        raise InvalidArgument(f"tools must be a list of Tool, not a {type(tools).__name__}")
    by_name: dict[str, Tool] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise InvalidArgument(f"each tool must be a Tool, not a {type(tool).__name__}; use Tool(function)")
        if by_name.setdefault(tool.spec.name, tool) is not tool:
            raise InvalidArgument(f"two tools are named {tool.spec.name!r}; pass name= to one of them")
    return by_name


class ToolCalls:
    """Only the name and the arguments come from the agent. Effect, mode and permission are the host's."""

    def __init__(
        self, tools: dict[str, Tool], limits: Limits, caller: LoopCaller, callbacks: Callbacks, hidden: frozenset[str]
    ) -> None:
        self._hidden = hidden
        self._tools = tools
        self._limits = limits
        self._caller = caller
        self._callbacks = callbacks

    async def call(self, run: ServedRun, call: CallTool) -> Any:
        """If this is cancelled, the turn's settlement closes the `tool_call` entry."""
        async with run.tool_slots:
            run.check_going()
            _, turn = await self._ask(run, Inspect(call.run))
            if not (turn.proven or call.call_id in turn.waiting_calls):
                # Such a turn is started again after a crash, so its tools would run twice
                raise Conflict("not_taken", "call turn.take() before the first turn.call()")
            call_id = call.call_id or f"call_{new_id()}"
            await self._ask(run, Append(call.run, "tool_call", call.name, call.args, call_id))
            try:
                result = await self._perform(run, call, call_id)
            except TurnkeeperError as error:
                error.args = (storable(run.secrets.redact_error(str(error))),)
                await self._ask(run, Append(call.run, "tool_result", str(error), {"error": error.code}, call_id))
                raise
            text = result if isinstance(result, str) else encode(result).decode()
            await self._ask(run, Append(call.run, "tool_result", text, None, call_id))
            return result

    async def _perform(self, run: ServedRun, call: CallTool, call_id: str) -> Any:
        tool, start = self._tools.get(call.name), run.start
        if tool is None:
            raise NotFound(f"there is no tool {call.name!r}; the host has {', '.join(self._tools) or 'none'}")
        context = ToolContext(
            start.session_id,
            start.turn_id,
            call_id,
            start.launch.project,
            principal=start.principal,
            hidden_variables=self._hidden,
        )
        arguments = arguments_for(tool, call.args, context)
        await self._authorize(run, tool, call, call_id)
        run.tools_running += 1
        try:
            returned = await self._callbacks.run(tool.function, tool.timeout, **arguments)
        except Raised as raised:
            log_failure(f"tool {call.name!r} failed in turn {start.turn_id}", raised.error, session_id=start.session_id)
            raise ToolFailed("raised", f"tool {call.name!r} raised {describe(raised.error)}") from None
        except CallbackTimeout:
            late = f"tool {call.name!r} gave no result within {tool.timeout:g} s; it may have had its effect"
            raise ToolFailed("timeout", late) from None
        finally:
            context.cancelled.set()
            run.tools_running -= 1
            run.signs_of_life += 1
        try:
            result, limit = as_json(returned), self._limits.entry_bytes
            check_size("it", json_size("it", result, limit), limit, "entry_bytes")
        except Exception as error:
            raise ToolFailed("bad_result", f"tool {call.name!r} ran, but its result is unusable: {error}") from None
        return run.secrets.redact(result)

    async def _authorize(self, run: ServedRun, tool: Tool, call: CallTool, call_id: str) -> None:
        effect = tool.spec.effect
        approved = await self._ask(run, Approve(call.run, call.name, call.args, effect, call_id=call_id))
        session, turn = await self._ask(run, Inspect(call.run))  # the turn may have been stopped meanwhile
        run.check_going()
        if effect != "read" and planning(session, turn):
            raise Forbidden(f"tool {call.name!r} did not run: only read tools run in 'plan' mode; propose a plan")
        if not approved:
            why = f". The reason given: {approved.reason}" if approved.reason else ""
            raise Forbidden(f"tool {call.name!r} did not run: it was not approved{why}")

    async def _ask(self, run: ServedRun, command: Command[T]) -> T:
        return await self._caller.ask(run.start.session_id, run.redact(command), expires=False)
