"""The calls of one turn: host tools, plans, skills, subagents and approvals. Each call gets one result."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from turnkeeper.agents.toolkit import mending, wording
from turnkeeper.agents.toolkit.failures import classify
from turnkeeper.agents.toolkit.history import result_of
from turnkeeper.agents.toolkit.items import Outcome, ToolCall, ToolResult
from turnkeeper.agents.toolkit.recorder import Recorder
from turnkeeper.models.errors import InvalidArgument, NotFound, TurnkeeperError, describe
from turnkeeper.models.json_values import encode
from turnkeeper.models.launch import Subagent, ToolSpec
from turnkeeper.models.records import NO_USAGE, Effect, Usage
from turnkeeper.runtime.turn import Turn

Delegate = Callable[[Subagent, str, ToolCall], Awaitable[str]]
"""Runs a subagent on a task, for this call of `delegate`, and returns its report."""


def _spec(name: str, description: str, *parameters: str) -> ToolSpec:
    properties = {each: {"type": "string"} for each in parameters}
    schema = {"type": "object", "properties": properties, "required": [*parameters], "additionalProperties": False}
    return ToolSpec(name, description, "read", schema)


PROPOSE_PLAN = _spec(
    "propose_plan", "Offer the user a plan. It is carried out in a later turn, if they approve it.", "plan"
)
READ_SKILL = _spec("read_skill", "Read the instructions of a skill.", "name")
DELEGATE = _spec(
    "delegate",
    "Have a subagent do a task, and get its report. It sees nothing of this conversation but `task`.",
    "subagent",
    "task",
)


class Tools:
    """A turn's tool calls, as `Conversation.tools`. They may run side by side, and each gets one result."""

    def __init__(self, turn: Turn, recorder: Recorder, effects: Mapping[str, Effect], delegate: Delegate | None):
        self._turn = turn
        self._recorder = recorder
        self._effects = effects
        self._delegate = delegate
        self._mode = turn.mode if turn.kind == "prompt" else "default"
        self._hosted = {spec.name for spec in turn.tools}
        wanted = (
            (PROPOSE_PLAN, self._mode != "default"),
            (READ_SKILL, turn.launch.skills),
            (DELEGATE, turn.launch.subagents and delegate),
        )
        self._built_in = {spec.name: spec for spec, on in wanted if on and spec.name not in self._hosted}
        self.specs: list[ToolSpec] = [*turn.tools, *self._built_in.values()]
        """What to offer the model beside the agent's own tools. `call` runs them."""
        self.passing_error: Exception | None = None
        """A subagent's rate limit or outage, which the turn waits out before its next request."""
        self.harmless: set[str] = set()
        """Add the names that plan mode must let through, because they are no tools, such as handoffs."""
        self._usage: dict[str, Usage] = {}
        self._calls: dict[str, ToolCall] = {}
        self._recorded: set[str] = set()
        self._begun: set[str] = set()

    def __getitem__(self, call_id: str) -> ToolCall:
        """A call of the latest response, with its result if it has one."""
        return self._calls[call_id]

    @property
    def open(self) -> list[ToolCall]:
        """The calls of the latest response that have no result. When a run begins, these are to be run first."""
        return [call for call in self._calls.values() if call.result is None]

    def provides(self, name: str) -> bool:
        """Whether it is among `specs`."""
        return name in self._hosted or name in self._built_in

    def allows(self, name: str) -> bool:
        """Whether to offer this tool. The host cannot refuse an agent's own, so plan mode withholds them."""
        return self._mode != "plan" or self.provides(name) or name in self.harmless or self._effect(name) == "read"

    def of(self, subagent: Subagent) -> list[ToolSpec]:
        """The host tools that a subagent may use."""
        return [spec for spec in self._turn.tools if subagent.tools is None or spec.name in subagent.tools]

    async def call(self, call_id: str) -> ToolResult:
        """Run a call of one of `specs`, and record it. A denial or a failure is a result too."""
        call = self._calls[call_id]
        if call.result:
            return call.result
        if self._turn.stopping and call.id not in self._recorded:
            return await self.finish(call.id, wording.STOPPED, outcome="skipped")
        self._begun.add(call.id)
        if call.name in self._hosted:
            self._calls[call.id] = replace(call, result=(result := await self.host_call(call)))
            return result
        try:
            text = await self._built_in_call(call)
        except Exception as error:  # its siblings go on
            if classify(error).passes:
                self.passing_error = error
            said = str(error) if isinstance(error, TurnkeeperError) else describe(error)
            return await self.finish(call.id, f"{call.name} failed: {said}", outcome="failed")
        return await self.finish(call.id, text)

    async def call_within(self, parent: ToolCall, call: ToolCall) -> ToolResult:
        """Run a subagent's call of a host tool. It is recorded, and stays out of the history."""
        args, problem = mending.arguments(call.args)
        if problem:
            return ToolResult(_not_run(problem), "failed")
        self._begun.add(id := mending.call_id(call.id, self._begun))
        return await self.host_call(ToolCall(f"{parent.id}/{id}", call.name, args))

    async def host_call(self, call: ToolCall) -> ToolResult:
        """The result as the host records it, so that it is replayed as it is first sent."""
        try:
            result = await self._turn.call(call.name, call.args, call_id=call.id)
        except TurnkeeperError as error:  # a stop too: the step's other calls may finish
            return result_of(str(error), "failed")
        finally:
            self._recorder.wrote = True
        return result_of(result if isinstance(result, str) else encode(result).decode())

    async def approve(self, call_id: str) -> bool:
        """Whether a call of the agent's own tool may run. A denial becomes its result, with the person's reason."""
        call = self._calls[call_id]
        if call.result:
            return False
        approval = await self._turn.approval(call.name, call.args, effect=self._effect(call.name), call_id=call.id)
        if self._turn.stopping:
            await self.finish(call.id, wording.STOPPED, outcome="skipped")
        elif not approval:
            await self.finish(call.id, wording.denial(approval.reason), outcome="denied")
        return self._calls[call_id].result is None

    async def denial_within(self, name: str, args: Any) -> str | None:
        """Ask about a call that a running tool makes. Returns what to tell it, or `None` if it is approved."""
        approval = await self._turn.approval(mending.tool_name(name), mending.as_json(args), effect=self._effect(name))
        return None if approval else wording.denial(approval.reason)

    def spent(self, call_id: str, usage: Usage | None) -> None:
        """Count a subagent's request toward the result of the call that runs it."""
        self._usage[call_id] = self._usage.get(call_id, NO_USAGE) + (usage or NO_USAGE)

    async def finish(self, call_id: str, text: str, *, outcome: Outcome = "success", native: Any = None) -> ToolResult:
        """Record a call's result, unless it has one. Send the model what this returns."""
        call = self._calls[call_id]
        if call.result:
            return call.result
        self._calls[call.id] = replace(call, result=result_of(text, outcome))
        await self._announce(call)
        result = await self._recorder.result(call, text, outcome, native, self._usage.pop(call.id, None))
        self._calls[call.id] = replace(call, result=result)
        return result

    async def begin(self, calls: list[tuple[ToolCall, str | None]]) -> list[ToolCall]:
        """Take on a new response's calls, and answer those that must not run."""
        self._calls = {call.id: call for call, _ in calls}
        self._recorded, self._begun = set(), set()
        for call, problem in calls:
            if not self.allows(call.name):
                problem = "only read tools run in plan mode; propose a plan"
            if problem:
                await self.finish(call.id, _not_run(problem), outcome="failed")
            elif call.name not in self._hosted:  # the host records its own
                await self._announce(call)
        if self._turn.stopping:
            for call in self.open:
                await self.finish(call.id, wording.STOPPED, outcome="skipped")
        return list(self._calls.values())

    def resume(self, calls: tuple[ToolCall, ...], recorded: set[str]) -> None:
        """Take on the calls of the last response before this start."""
        self._calls = {call.id: call for call in calls}
        self._recorded = recorded

    async def close_open(self) -> None:
        """Leave no call without a result, whatever the framework did with it."""
        for call in self.open:
            if self.provides(call.name) and call.id not in self._begun:
                await self.call(call.id)
            elif call.name not in self._hosted:
                await self.finish(call.id, "This call gave no result.", outcome="interrupted")

    def _effect(self, name: str) -> Effect:
        return self._effects.get(name, "execute")

    async def _announce(self, call: ToolCall) -> None:
        if call.id not in self._recorded:
            self._recorded.add(call.id)
            await self._recorder.call(call)

    async def _built_in_call(self, call: ToolCall) -> str:
        if call.name not in self._built_in:
            raise NotFound(f"there is no such tool; there are {', '.join(s.name for s in self.specs) or 'none'}")
        launch, wanted = self._turn.launch, self._built_in[call.name].parameters["required"]
        if not all(isinstance(call.args.get(name), str) for name in wanted):
            raise InvalidArgument(f"it needs {' and '.join(wanted)}, as text")
        await self._announce(call)
        if call.name == PROPOSE_PLAN.name:
            await self._turn.propose(call.args["plan"])
            return "The plan now waits for the user. End your turn."
        if call.name == READ_SKILL.name:
            for skill in launch.skills:
                if skill.name == call.args["name"]:
                    return f"{skill.instructions}\n\n(From {skill.path})" if skill.path else skill.instructions
            raise NotFound(f"there is no skill {call.args['name']!r}")
        for subagent in launch.subagents:
            if self._delegate and subagent.name == call.args["subagent"]:
                if subagent.model and not subagent.provider:
                    subagent = msgspec.structs.replace(subagent, provider=launch.provider, base_url=launch.base_url)
                return await self._delegate(subagent, call.args["task"], call)
        raise NotFound(f"there is no subagent {call.args['subagent']!r}")


def _not_run(problem: str) -> str:
    return f"This call did not run: {problem}"
