"""Walks a Pydantic AI run node by node: `take()` before each request, and a record after each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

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
    SystemPromptPart,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolReturnPart,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.models import Model
from pydantic_core import to_json

from turnkeeper.agents.pydantic_ai._attachments import OpenAttachment, user_prompt
from turnkeeper.agents.pydantic_ai._history import REFUSED, entry_call_id, is_ours, stored, to_messages
from turnkeeper.agents.pydantic_ai._models import brief_retries, can_stream, may_blame_input
from turnkeeper.agents.pydantic_ai._services import HostServices
from turnkeeper.agents.pydantic_ai._summary import summarize
from turnkeeper.agents.toolkit.wording import APPROVED
from turnkeeper.models.errors import TurnStopped
from turnkeeper.models.records import Effect
from turnkeeper.runtime.turn import Turn

NOT_RUN = "The user stopped the turn, so this call did not run."
_STORED_ELSEWHERE = (UserPromptPart, ToolReturnPart, SystemPromptPart, CompactionPart)


@dataclass(frozen=True)
class Options:
    effects: Mapping[str, Effect]
    open_attachment: OpenAttachment | None
    usage_limits: UsageLimits | None
    stream: bool


class TurnRun:
    """One start of a turn. `model` is the one that the host chose, if it chose one."""

    def __init__(
        self, turn: Turn, agent: AbstractAgent[Any, Any], model: Model | None, deps: Any, options: Options
    ) -> None:
        self._turn = turn
        self._agent = agent
        self._chosen_model = model
        self._model = model or agent.model
        self._deps = deps
        self._options = options
        self._services = HostServices(turn, options.effects)
        self._reply = ""
        self._streamed = False
        self._unstored_prompts: list[ModelRequestPart] = []
        """What the model is told in the user's voice that has no entry of its own."""

    async def compact(self) -> None:
        await self._turn.take()
        if history := await self._turn.history():
            await self._turn.record("summary", await summarize(self._turn, history, self._model))

    async def answer(self) -> None:
        await self._turn.take()
        await self._run()
        while await self._turn.take():  # steering that arrived during the last response
            await self._run()

    async def _run(self) -> None:
        async with self._agent.iter(
            message_history=await self._history(),
            model=self._chosen_model,
            deps=self._deps,
            instructions=self._services.instructions() or None,
            toolsets=[self._services.toolset],
            capabilities=[ReinjectSystemPrompt(id=None), brief_retries(self._model), *self._services.capabilities()],
            usage_limits=self._options.usage_limits,
            infer_name=False,
        ) as run:
            node = run.next_node
            while not Agent.is_end_node(node):
                if Agent.is_model_request_node(node):
                    await self._request(run, node)
                elif Agent.is_call_tools_node(node):
                    await self._call_tools(run, node)
                else:
                    await run.next(node)
                node = run.next_node
        assert run.result
        await self._record_output(run.result.output)

    async def _history(self) -> list[ModelMessage]:
        """The messages so far, ending in a request."""
        turn = self._turn
        entries = await turn.history()
        messages = await to_messages(entries, self._options.open_attachment)
        if turn.plan is not None and not any(entry.turn_id == turn.id and is_ours(entry) for entry in entries):
            self._unstored_prompts = [UserPromptPart(f"{APPROVED}\n\n{turn.plan}")]
            messages.append(ModelRequest(list(self._unstored_prompts)))
        while messages and isinstance(messages[-1], ModelResponse):  # a retry answers again
            messages.pop()
        return messages

    async def _request(self, run: AgentRun[Any, Any], node: ModelRequestNode[Any, Any]) -> None:
        opener = self._options.open_attachment
        steering = [await user_prompt(message.draft, opener) for message in await self._turn.take()]
        node.request.parts = [*node.request.parts, *steering]
        try:
            if self._options.stream and can_stream(self._model):
                async with node.stream(run.ctx) as events:
                    async for event in events:
                        self._observe(event)
            await run.next(node)
        except Exception as error:
            if may_blame_input(error) and not self._streamed:
                await self._refuse_attachments()
            raise
        *earlier, response = run.all_messages()
        if isinstance(response, ModelResponse):
            await self._record_response(earlier, response)

    async def _refuse_attachments(self) -> None:
        """Keep a file that no model has accepted out of later requests, or the session could never go on."""
        unanswered = takewhile(lambda entry: entry.role != "assistant", reversed(await self._turn.history()))
        if ids := [entry.id for entry in unanswered if entry.message and entry.message.draft.attachments]:
            await self._turn.record("assistant", "", data=stored() | {REFUSED: ids})

    def _observe(self, event: object) -> None:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                self._turn.emit(text)
                self._streamed |= bool(text)
            case EnqueuedMessagesEvent(messages=messages):
                parts = (part for message in messages for part in message.parts)
                self._unstored_prompts += [part for part in parts if isinstance(part, UserPromptPart)]

    async def _record_response(self, earlier: Sequence[ModelMessage], response: ModelResponse) -> None:
        """One entry holds the response, and whatever Pydantic AI put into its request, such as retry feedback."""
        requests = list(takewhile(lambda message: isinstance(message, ModelRequest), reversed(earlier)))
        parts = self._unstored_prompts + [
            part
            for request in reversed(requests)
            if isinstance(request, ModelRequest)
            for part in request.parts
            if not isinstance(part, _STORED_ELSEWHERE)
        ]
        self._reply, self._streamed, self._unstored_prompts = response.text or "", False, []
        data = stored(ModelRequest(parts), response) if parts else stored(response)
        await self._turn.record("assistant", self._reply, data=data)

    async def _call_tools(self, run: AgentRun[Any, Any], node: CallToolsNode[Any, Any]) -> None:
        calls = _StepCalls(self._turn, node.model_response.tool_calls, self._services)
        await calls.announce()
        if self._turn.stopping:  # the response was the step to finish, and its tools would be the next
            for call in node.model_response.tool_calls:
                await calls.finish(ToolReturnPart(call.tool_name, NOT_RUN, call.tool_call_id, outcome="skipped"))
            raise TurnStopped(f"turn {self._turn.id} is stopping")
        async with node.stream(run.ctx) as events:
            async for event in events:
                if isinstance(event, FunctionToolResultEvent):
                    await calls.finish(event.part, *([UserPromptPart(event.content)] if event.content else []))
                self._observe(event)
        following = await run.next(node)
        # Output tools and skipped calls are answered only in the request that follows.
        last = following.request if Agent.is_model_request_node(following) else run.all_messages()[-1]
        for part in last.parts:
            await calls.finish(part)

    async def _record_output(self, output: object) -> None:
        """A structured or rewritten output is the reply, though the model did not say it in those words."""
        reply = output if isinstance(output, str) else to_json(output, bytes_mode="base64", fallback=repr).decode()
        if output is not None and reply != self._reply:
            await self._turn.record("assistant", reply, data=stored())


class _StepCalls:
    """Gives each call of one response one `tool_call` and one `tool_result` entry, unless the host does."""

    def __init__(self, turn: Turn, calls: Sequence[ToolCallPart], services: HostServices) -> None:
        self._turn = turn
        self._open = {call.tool_call_id: call for call in calls}
        self._host_tools = {tool.name for tool in turn.tools}
        self._hosted = services.called
        self._hosted.clear()

    async def announce(self) -> None:
        for call in self._open.values():
            if call.tool_name not in self._host_tools:
                await self._record_call(call)

    async def finish(self, part: object, *content: UserPromptPart) -> None:
        if not isinstance(part, ToolReturnPart):
            return
        call = self._open.pop(part.tool_call_id, None)
        if call is None or call.tool_call_id in self._hosted:
            return
        if call.tool_name in self._host_tools:
            await self._record_call(call)
        text, data = part.model_response_str(wrap_if_error=False), stored(ModelRequest([part, *content]))
        await self._turn.record("tool_result", text, data=data, call_id=entry_call_id(call.tool_call_id))

    async def _record_call(self, call: ToolCallPart) -> None:
        call_id = entry_call_id(call.tool_call_id)
        await self._turn.record("tool_call", call.tool_name, data=call.args_as_dict(), call_id=call_id)
