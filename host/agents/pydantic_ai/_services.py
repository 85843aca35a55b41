"""What the host adds to a run: approvals, its tools, plans, and the launch's context, skills and subagents."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from typing import Any

from msgspec.structs import replace
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelRetry,
    RunContext,
    Tool,
    ToolDefinition,
    ToolFailed,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, PrepareTools
from pydantic_ai.models import Model

from turnkeeper.agents.pydantic_ai._history import entry_call_id
from turnkeeper.agents.pydantic_ai._models import brief_retries, launched_model
from turnkeeper.models.errors import TurnkeeperError, Unsupported
from turnkeeper.models.launch import ToolSpec
from turnkeeper.models.records import Effect
from turnkeeper.runtime.turn import Turn

_MODES = {
    "plan": "You are in plan mode: look around, change nothing, and offer your plan with `propose_plan`.",
    "goal": "Before you begin a larger piece of work, offer your plan with `propose_plan`.",
}


class HostServices:
    """`called` has the ids of the calls that went to the host, which records them itself."""

    def __init__(self, turn: Turn, effects: Mapping[str, Effect]) -> None:
        self.called: set[str] = set()
        self._turn = turn
        self._effects = effects
        self._mode = turn.mode if turn.kind == "prompt" else "default"
        tools = [self._host_tool(spec) for spec in turn.tools]
        if self._mode in _MODES:
            tools.append(Tool(self.propose_plan))
        if turn.launch.skills:
            tools.append(Tool(self.read_skill))
        if turn.launch.subagents:
            tools.append(Tool(self.delegate))
        self.toolset: FunctionToolset[Any] = FunctionToolset(tools)

    def capabilities(self) -> list[AbstractCapability[Any]]:
        approvals: AbstractCapability[Any] = HandleDeferredToolCalls(self._approve)
        return [approvals, PrepareTools(self._for_planning)] if self._mode == "plan" else [approvals]

    def instructions(self) -> list[str]:
        launch = self._turn.launch
        skills = "\n".join(f"- {each.name}: {each.description}" for each in launch.skills)
        subagents = "\n".join(f"- {each.name}: {each.description}" for each in launch.subagents)
        sections = (
            launch.project and f"The project's folder is {launch.project}",
            launch.project and launch.shell and f"The command shell is {launch.shell}",
            launch.instructions,
            launch.memory and f"What you remember of this project:\n{launch.memory}",
            skills and f"Skills, which `read_skill` gives in full:\n{skills}",
            subagents and f"Subagents, which `delegate` runs:\n{subagents}",
            _MODES.get(self._mode),
        )
        return [section for section in sections if section]

    async def propose_plan(self, plan: str) -> str:
        """Offer the user a plan. It is carried out in a later turn, if they approve it."""
        try:
            await self._turn.propose(plan)
        except TurnkeeperError as error:
            raise ToolFailed(str(error)) from None
        return "The plan now waits for the user. End your turn."

    async def read_skill(self, name: str) -> str:
        """Read the instructions of a skill."""
        for skill in self._turn.launch.skills:
            if skill.name == name:
                return f"{skill.instructions}\n\n(From {skill.path})" if skill.path else skill.instructions
        raise ModelRetry(f"There is no skill {name!r}.")

    async def delegate(self, ctx: RunContext[Any], subagent: str, task: str) -> str:
        """Have a subagent do a task, and get its report. It sees nothing of this conversation but `task`."""
        turn = self._turn
        definition = next((each for each in turn.launch.subagents if each.name == subagent), None)
        if definition is None:
            raise ModelRetry(f"There is no subagent {subagent!r}.")
        if definition.model and not definition.provider:
            definition = replace(definition, provider=turn.launch.provider, base_url=turn.launch.base_url)
        own_model = await launched_model(turn, definition)
        model = own_model or ctx.model
        assert isinstance(model, Model)
        tools = [self._host_tool(spec, ctx.tool_call_id) for spec in _among(turn.tools, definition.tools)]
        async with own_model or nullcontext():
            agent = Agent(model, name=subagent, instructions=definition.instructions, tools=tools)
            async with agent.iter(
                task, capabilities=[brief_retries(model)], usage=ctx.usage, usage_limits=ctx.usage_limits
            ) as run:
                async for node in run:
                    if Agent.is_model_request_node(node) and turn.stopping:
                        raise ToolFailed("The user stopped the turn before the subagent was done.")
        assert run.result
        return run.result.output

    def _host_tool(self, spec: ToolSpec, parent_call_id: str | None = None) -> Tool[Any]:
        async def call(ctx: RunContext[Any], /, **args: Any) -> Any:
            call_id = "/".join(filter(None, (parent_call_id, ctx.tool_call_id)))
            self.called.add(call_id)
            try:
                return await self._turn.call(spec.name, args, call_id=entry_call_id(call_id))
            except TurnkeeperError as error:  # a stop too: the step's other calls may finish, and `take` ends the turn
                raise ToolFailed(str(error)) from None

        schema = spec.to_dict()["parameters"]
        return Tool.from_schema(call, spec.name, spec.description, schema, takes_ctx=True)

    async def _approve(self, _: RunContext[Any], requests: DeferredToolRequests) -> DeferredToolResults:
        if requests.calls:
            name = requests.calls[0].tool_name
            raise Unsupported(f"nothing runs the external tool {name!r}; make it a host tool, or handle its calls")
        calls = requests.approvals
        answers = await asyncio.gather(
            *(
                self._turn.approve(each.tool_name, each.args_as_dict(), effect=self._effect(each.tool_name))
                for each in calls
            )
        )
        return DeferredToolResults(
            approvals={call.tool_call_id: answer for call, answer in zip(calls, answers, strict=True)}
        )

    async def _for_planning(self, _: RunContext[Any], tools: list[ToolDefinition]) -> list[ToolDefinition]:
        """The host cannot refuse a call of the agent's own tools, so those that do more than read are withheld."""
        return [tool for tool in tools if tool.name in self.toolset.tools or self._effect(tool.name) == "read"]

    def _effect(self, tool: str) -> Effect:
        return self._effects.get(tool, "execute")


def _among(tools: Collection[ToolSpec], names: Collection[str] | None) -> list[ToolSpec]:
    return [tool for tool in tools if names is None or tool.name in names]
