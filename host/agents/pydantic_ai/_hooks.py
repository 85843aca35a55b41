"""What a run is given beside the agent's own: the host's tools, approvals, and a watch over requests and tools."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelAPIError,
    ModelResponse,
    RunContext,
    SkipToolExecution,
    Tool,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    PrepareTools,
    ReinjectSystemPrompt,
)
from pydantic_ai.models import Model, ModelRequestContext

from turnkeeper.agents.pydantic_ai._models import broke_off, retries
from turnkeeper.agents.toolkit import Conversation, StreamCut, ToolResult, classify
from turnkeeper.agents.toolkit.wording import STOPPED
from turnkeeper.models.errors import Unsupported, describe
from turnkeeper.models.launch import ToolSpec


def as_tool(spec: ToolSpec, function: Any) -> Tool[Any]:
    return Tool.from_schema(function, spec.name, spec.description, spec.to_dict()["parameters"], takes_ctx=True)


def returned(result: ToolResult) -> str:
    if result.outcome != "success":
        raise ToolFailed(result.text)
    return result.text


@dataclass(kw_only=True)
class _Innermost(ReinjectSystemPrompt[Any]):
    """What follows the agent's own capabilities. It is one, since each slows every event of a run."""

    approve: Callable[[DeferredToolRequests], Awaitable[DeferredToolResults]]

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        return await self.approve(requests)


@dataclass
class Hooks(AbstractCapability[Any]):
    chat: Conversation
    ids: dict[str, str] = field(default_factory=dict)
    """The toolkit's id for each call of the latest response, by Pydantic AI's."""
    served_by: Model | None = None
    tool_error: Exception | None = None
    """What one of the agent's tools raised. It ends the run once the step's other calls have their results."""

    def toolsets(self) -> list[FunctionToolset[Any]]:
        async def call(ctx: RunContext[Any], /, **_: Any) -> str:
            return returned(await self.chat.tools.call(self.ids[ctx.tool_call_id or ""]))

        specs = self.chat.tools.specs
        return [FunctionToolset([as_tool(spec, call) for spec in specs])] if specs else []

    def capabilities(self) -> list[AbstractCapability[Any]]:
        withheld: list[AbstractCapability[Any]] = [PrepareTools(self._allowed)] if self.chat.turn.mode == "plan" else []
        return [_Innermost(id=None, approve=self._approve), retries(1), self, *withheld]

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")  # so the agent's own capabilities handle an error first

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self.served_by = request_context.model
        self.chat.tools.harmless.update(tool.name for tool in request_context.model_request_parameters.output_tools)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if request_context.streaming and broke_off(request_context.model, response):
            raise StreamCut
        return response

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        if self.chat.turn.stopping and call.tool_call_id in self.ids:
            await self.chat.tools.finish(self.ids[call.tool_call_id], STOPPED, outcome="skipped")
            raise SkipToolExecution(STOPPED)
        return args

    async def on_tool_execute_error(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        error: Exception,
    ) -> Any:
        if call.tool_call_id not in self.ids:  # a tool called it
            raise error
        if isinstance(error, ModelAPIError) and classify(error).passes:  # the tool ran an agent of its own
            self.chat.tools.passing_error = error
        else:
            self.tool_error = self.tool_error or error
        text = f"tool {call.tool_name!r} raised {describe(error)}"
        return (await self.chat.tools.finish(self.ids[call.tool_call_id], text, outcome="failed")).text

    async def _approve(self, requests: DeferredToolRequests) -> DeferredToolResults:
        if requests.calls:
            name = requests.calls[0].tool_name
            raise Unsupported(f"nothing runs the external tool {name!r}; make it a host tool, or handle its calls")
        answers = await asyncio.gather(*map(self._answer, requests.approvals))
        ids = (call.tool_call_id for call in requests.approvals)
        return DeferredToolResults(approvals=dict(zip(ids, answers, strict=True)))

    async def _answer(self, call: ToolCallPart) -> bool | ToolDenied:
        tools = self.chat.tools
        if call.tool_call_id in self.ids:
            return await tools.approve(self.ids[call.tool_call_id]) or ToolDenied()
        denial = await tools.denial_within(call.tool_name, call.args_as_dict())
        return True if denial is None else ToolDenied(denial)

    async def _allowed(self, _: RunContext[Any], tools: list[ToolDefinition]) -> list[ToolDefinition]:
        return [tool for tool in tools if self.chat.tools.allows(tool.name)]
