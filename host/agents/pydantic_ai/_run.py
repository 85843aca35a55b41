"""Walks a Pydantic AI run node by node, with the toolkit before each request and after each response and result."""

from asyncio import CancelledError
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import msgspec
from pydantic_ai import (
    Agent,
    AgentRun,
    CallToolsNode,
    CompactionPart,
    EnqueuedMessagesEvent,
    FunctionToolResultEvent,
    ModelMessage,
    ModelRequest,
    ModelRequestNode,
    ModelRequestPart,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    RunUsage,
    SystemPromptPart,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
    ToolCallPartDelta,
    ToolReturnPart,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.exceptions import ContentFilterError, OutputTokenLimitExceeded
from pydantic_ai.messages import InstructionBaselinePart, InstructionDeltaPart, RetryFeedbackPart
from pydantic_ai.models import Model
from pydantic_core import to_json

from turnkeeper.agents.pydantic_ai import _messages as messages
from turnkeeper.agents.pydantic_ai._hooks import Hooks, as_tool, returned
from turnkeeper.agents.pydantic_ai._models import can_stream, launched_model, retries
from turnkeeper.agents.toolkit import Conversation, Options, Outcome, Prompt, Response, Step, ToolCall, as_json
from turnkeeper.agents.toolkit.wording import CUT_REPORT
from turnkeeper.models.errors import TurnStopped
from turnkeeper.models.launch import Subagent, ToolSpec
from turnkeeper.runtime.turn import Turn

# Each run has its own instructions, and viewers can read entries. The rest have entries of their own.
_NOT_WITH_THE_RESPONSE = (
    *(SystemPromptPart, InstructionBaselinePart, InstructionDeltaPart, CompactionPart),
    *(UserPromptPart, ToolReturnPart, RetryFeedbackPart),
)
SUBAGENT_ATTEMPTS = 3


@dataclass(frozen=True)
class Adapted:
    agent: AbstractAgent[Any, Any]
    options: Options
    usage_limits: UsageLimits | None
    stream: bool


class TurnRun:
    """One start of a turn. `model` is the one that the host chose, if it chose one."""

    def __init__(self, turn: Turn, adapted: Adapted, model: Model | None, deps: Any) -> None:
        self.chat = Conversation(turn, adapted.options, self._summarize, self._delegate)
        self._adapted = adapted
        self._chosen_model = model
        self._deps = deps
        self._hooks = Hooks(self.chat)
        self._usage = RunUsage()
        self._sent: set[str] = set()
        """The prompts that the run has, of those after the last step."""
        self._enqueued: list[ModelRequestPart] = []
        self._exact: set[str] = set()
        """The calls whose results are stored just as Pydantic AI has them."""
        self._partial = False

    @property
    def _model(self) -> Any:
        agent = self._adapted.agent
        return self._chosen_model or self._hooks.served_by or agent.model or agent.root_capability.get_model()

    async def answer(self) -> None:
        self._usage = RunUsage()
        try:
            await self._run()
        except (OutputTokenLimitExceeded, ContentFilterError):
            if not self._partial:
                raise

    async def _run(self) -> None:
        async with self._adapted.agent.iter(
            message_history=await self._history(),
            model=self._chosen_model,
            deps=self._deps,
            instructions=self.chat.instructions or None,
            toolsets=self._hooks.toolsets(),
            capabilities=self._hooks.capabilities(),
            usage=self._usage,
            usage_limits=self._adapted.usage_limits,
            infer_name=False,
        ) as run:
            node: Any = run.next_node
            while not Agent.is_end_node(node):
                if Agent.is_model_request_node(node):
                    node = await self._request(run, node)
                elif Agent.is_call_tools_node(node):
                    node = await self._call_tools(run, node)
                else:
                    node = await run.next(node)
        assert run.result
        if (output := run.result.output) is not None:
            text = output if isinstance(output, str) else to_json(output, bytes_mode="base64", fallback=repr).decode()
            await self.chat.record_output(text)

    async def _history(self) -> list[ModelMessage]:
        """It ends with a request, or with a response that has calls still to run."""
        items = await self.chat.history()
        self._sent, self._enqueued = {item.id for item in _last_prompts(items)}, []
        if not self.chat.tools.open:
            return messages.copies(await self.chat.translate(items, messages.to_messages))
        items, self._sent = items[: len(items) - len(self._sent)], set()  # steering comes after the results
        history = messages.copies(await self.chat.translate(items, messages.to_messages))
        while not isinstance(response := history.pop(), ModelResponse):
            pass
        step = items[-1]
        assert isinstance(step, Step)
        self._hooks.ids = {id: call.id for id, call in messages.mend(response, step.calls).items()}
        return [*history, response]

    async def _request(self, run: AgentRun[Any, Any], node: ModelRequestNode[Any, Any]) -> Any:
        chat, self._partial = self.chat, False
        await self._note_feedback(node.request)
        prompts = [item for item in _last_prompts(await chat.before_request()) if item.id not in self._sent]
        new = messages.copies(await chat.translate(prompts, messages.to_messages))
        node.request.parts = [*node.request.parts, *(p for m in new if isinstance(m, ModelRequest) for p in m.parts)]
        self._sent.update(item.id for item in prompts)
        if self._adapted.stream and can_stream(self._model):
            async with node.stream(run.ctx) as events:
                call_ids: dict[int, str] = {}
                try:
                    async for event in events:
                        await self._observe(event, call_ids)
                except CancelledError:
                    with suppress(Exception):  # or the connection may stay open, and the provider go on writing
                        await events.cancel()
                    raise
        following = await run.next(node)
        *earlier, response = run.all_messages()
        if not isinstance(response, ModelResponse):
            return following
        said, asked = messages.to_response(response), self._request_parts(earlier)
        native = messages.stored(*([ModelRequest(asked)] if asked else []), response)
        calls = await chat.record(said, native, keep_blank=True)
        self._hooks.ids = {id: call.id for id, call in messages.mend(response, calls).items()}
        self._partial = said.partial
        return following

    def _request_parts(self, earlier: Sequence[ModelMessage]) -> list[ModelRequestPart]:
        """What Pydantic AI put into the request itself, such as a tool's note."""
        requests = list(takewhile(lambda message: isinstance(message, ModelRequest), reversed(earlier)))
        parts = [part for request in reversed(requests) if isinstance(request, ModelRequest) for part in request.parts]
        enqueued, self._enqueued = self._enqueued, []
        return enqueued + [part for part in parts if not isinstance(part, _NOT_WITH_THE_RESPONSE)]

    async def _note_feedback(self, request: ModelRequest) -> None:
        """Move a validator's feedback into the transcript, from where the request gets it back."""
        if feedback := [part for part in request.parts if isinstance(part, RetryFeedbackPart)]:
            request.parts = [part for part in request.parts if not isinstance(part, RetryFeedbackPart)]
            await self.chat.tell("That answer was not accepted. Try again.", messages.stored(ModelRequest(feedback)))

    async def _observe(self, event: object, call_ids: dict[int, str]) -> None:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                await self.chat.emit(text)
            case PartStartEvent(part=ThinkingPart(content=thought)):
                await self.chat.emit(thought, "reasoning")
            case PartDeltaEvent(delta=ThinkingPartDelta() as thinking):
                await self.chat.emit(thinking.content_delta, "reasoning")
            case PartStartEvent(index=index, part=ToolCallPart() as call):
                call_ids[index] = call.tool_call_id
                await self.chat.emit(_input_text(call.args), "tool_input", call.tool_call_id)
            case PartDeltaEvent(index=index, delta=ToolCallPartDelta() as piece) if index in call_ids:
                await self.chat.emit(_input_text(piece.args_delta), "tool_input", call_ids[index])
            case EnqueuedMessagesEvent(messages=enqueued):
                parts = (part for message in enqueued for part in message.parts)
                self._enqueued += [part for part in parts if isinstance(part, UserPromptPart)]

    async def _call_tools(self, run: AgentRun[Any, Any], node: CallToolsNode[Any, Any]) -> Any:
        response, tools, ids = node.model_response, self.chat.tools, self._hooks.ids
        if response.tool_calls and not tools.open:
            return ModelRequestNode(ModelRequest(self._results()))
        parts = response.parts  # the node must not see the calls that have their results already
        response.parts = [p for p in parts if not (isinstance(p, ToolCallPart) and tools[ids[p.tool_call_id]].result)]
        async with node.stream(run.ctx) as events:
            async for event in events:
                if isinstance(event, FunctionToolResultEvent):
                    await self._finish(event.part, *([UserPromptPart(event.content)] if event.content else []))
                await self._observe(event, {})
        following = await run.next(node)
        response.parts = parts
        # Output tools and skipped calls are answered only in the request that follows.
        last = following.request if Agent.is_model_request_node(following) else run.all_messages()[-1]
        for part in last.parts:
            await self._finish(part)
        if self._hooks.tool_error:
            raise self._hooks.tool_error
        if isinstance(last, ModelRequest) and not self._exact.issuperset(self._hooks.ids.values()):
            last.parts = self._results() + [p for p in last.parts if not isinstance(p, ToolReturnPart | UserPromptPart)]
        return following

    def _results(self) -> list[ModelRequestPart]:
        return messages.results({id: self.chat.tools[ours] for id, ours in self._hooks.ids.items()})

    async def _finish(self, part: object, *content: UserPromptPart) -> None:
        if not isinstance(part, ToolReturnPart) or part.tool_call_id not in self._hooks.ids:
            return
        if self.chat.tools[id := self._hooks.ids[part.tool_call_id]].result:
            return
        text = messages.result_text(part)
        outcome: Outcome = "failed" if part.outcome == "retried" else part.outcome
        refused = text.isspace() or (not text and outcome != "success")
        native = None if refused else messages.stored(ModelRequest([part, *content]))
        result = await self.chat.tools.finish(id, text, outcome=outcome, native=native)
        if native is not None and result.native == native and messages.replays_as(native, text):
            self._exact.add(id)

    async def _summarize(self, instructions: str, text: str) -> Response:
        summarizer = Agent(self._model, instructions=instructions, capabilities=[retries(1)])
        async with summarizer.iter(text, infer_name=False) as run:
            async for node in run:
                if Agent.is_call_tools_node(node):
                    return messages.to_response(node.model_response)
        return Response()

    async def _delegate(self, subagent: Subagent, task: str, parent: ToolCall) -> str:
        turn, tools = self.chat.turn, self.chat.tools

        def tool(spec: ToolSpec) -> Any:
            async def call(ctx: RunContext[Any], /, **args: Any) -> str:
                return returned(await tools.call_within(parent, ToolCall(ctx.tool_call_id or "", spec.name, args)))

            return as_tool(spec, call)

        own_model = await launched_model(turn, subagent)
        async with own_model or nullcontext():
            agent = Agent(
                own_model or self._model,
                name=subagent.name,
                instructions=subagent.instructions,
                tools=list(map(tool, tools.of(subagent))),
                capabilities=[retries(SUBAGENT_ATTEMPTS)],
            )
            async with agent.iter(task, usage=self._usage, usage_limits=self._adapted.usage_limits) as run:
                async for node in run:
                    if Agent.is_model_request_node(node) and turn.stopping:
                        raise TurnStopped("the user stopped the turn before the subagent was done")
                    if Agent.is_call_tools_node(node):
                        tools.spent(parent.id, messages.to_response(node.model_response).usage)
        assert run.result
        cut = messages.to_response(run.result.response).partial
        return run.result.output + (CUT_REPORT if cut else "")


def _last_prompts(items: Sequence[Any]) -> list[Prompt]:
    return list(takewhile(lambda item: isinstance(item, Prompt), reversed(items)))[::-1]


def _input_text(args: str | dict[str, Any] | None) -> str | None:
    if isinstance(args, dict):
        return msgspec.json.encode(as_json(args)).decode() if args else None
    return args
