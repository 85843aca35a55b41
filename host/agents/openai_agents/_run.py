"""The SDK runs the tools, handoffs and approvals. Its requests pass through here, which sends the transcript."""

import asyncio
from contextlib import AsyncExitStack, suppress
from copy import copy
from dataclasses import replace
from itertools import takewhile
from typing import Any

import agents
from agents import Agent, FunctionTool, ItemHelpers, Model, ModelResponse, RunConfig, RunContextWrapper, Runner
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall
from pydantic_core import to_json

from turnkeeper.agents.openai_agents import _items as items
from turnkeeper.agents.openai_agents._models import SETTINGS, launched_model, request
from turnkeeper.agents.toolkit import Conversation, Options, Prompt, Response, ToolCall, wording
from turnkeeper.models.errors import TurnStopped
from turnkeeper.models.launch import Subagent
from turnkeeper.runtime.turn import Turn

_PIECES = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "tool_input",
}
_PLAIN: dict[str, Any] = dict.fromkeys(("output_schema", "previous_response_id", "conversation_id", "prompt"))
_PLAIN |= {"tools": [], "handoffs": [], "model_settings": SETTINGS, "tracing": agents.ModelTracing.DISABLED}


class _Ended(Exception):
    """Leaves the SDK's loop when nothing remains for it to do."""


class TurnRun(agents.RunHooks[Any]):
    """One start of a turn. Unlike a `RunConfig`, hooks and stand-ins do not reach an agent that is run as a tool."""

    def __init__(
        self,
        turn: Turn,
        options: Options,
        first: Agent[Any],
        team: dict[str, Agent[Any]],
        config: RunConfig,
        context: Any,
        max_turns: int | None,
    ) -> None:
        self.chat = Conversation(turn, options, self._summarize, self._delegate)
        self._first = self._active = first
        self._team, self._config = team, config
        self._run: dict[str, Any] = {"context": context, "max_turns": max_turns, "hooks": self}
        self._run["run_config"] = replace(config, model=None, input_guardrails=None)
        self._input: list[Any] | None = None
        self._has_called = False
        self._screened: set[str] = set()
        self._withheld: tuple[Response, Any] | None = None
        """A reply that output guardrails have yet to pass."""

    async def answer(self) -> None:
        self._active = self._team.get(items.agent_name(await self.chat.history()) or "", self._active)
        self._withheld = None
        try:
            with suppress(_Ended):
                await self._run_to_the_end(self._stand_in(self._active))
        except agents.OutputGuardrailTripwireTriggered as tripped:
            usage, name = self._withheld and self._withheld[0].usage, tripped.guardrail_result.guardrail.get_name()
            said = Response(f"[The guardrail {name!r} withheld this reply.]", usage=usage)
            await self.chat.record(said)

    async def _run_to_the_end(self, agent: Agent[Any]) -> None:
        result = await Runner.run(agent, "", **self._run)
        while result.interruptions:
            state = result.to_state()
            denials = await asyncio.gather(*map(self._denial, result.interruptions))
            for asked, denial in zip(result.interruptions, denials, strict=True):
                if self.chat.turn.stopping:  # it came while another call waited for its answer
                    denial = wording.STOPPED
                    if any(call.id == asked.call_id for call in self.chat.tools.open):
                        await self.chat.tools.finish(asked.call_id or "", denial, outcome="skipped")
                state.approve(asked) if denial is None else state.reject(asked, rejection_message=denial)
            result = await Runner.run(agent, state, **dict[str, Any](self._run, context=None))
        if self._withheld:
            await self.chat.record(*self._withheld)
        output = result.final_output
        await self.chat.record_output(output if isinstance(output, str) else to_json(output, fallback=repr).decode())

    async def _denial(self, asked: agents.ToolApprovalItem) -> str | None:
        if any(call.id == asked.call_id for call in self.chat.tools.open):
            return None if await self.chat.tools.approve(asked.call_id or "") else "Denied."
        return await self.chat.tools.denial_within(asked.name or "", asked.arguments)

    def _model(self, agent: Agent[Any]) -> Model:
        return self._resolved(self._config.model or agent.model)

    def _resolved(self, chosen: Model | str | None) -> Model:
        return chosen if isinstance(chosen, Model) else self._config.model_provider.get_model(chosen)

    def _stand_in(self, agent: Agent[Any]) -> Agent[Any]:
        """`agent`, with its requests sent to `_respond`, and its handoffs leading to other stand-ins."""

        def passed_on(handoff: agents.Handoff[Any, Any]) -> agents.Handoff[Any, Any]:
            async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
                self._active = await handoff.on_invoke_handoff(context, arguments)
                return self._stand_in(self._active)

            self.chat.tools.harmless.add(handoff.tool_name)
            return replace(handoff, on_invoke_handoff=invoke)

        model: Any = copy(self._model(agent))
        model.get_response = self._respond
        handoffs = [passed_on(agents.handoff(each) if isinstance(each, Agent) else each) for each in agent.handoffs]
        return agent.clone(model=model, handoffs=handoffs, input_guardrails=[])

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        tools = self.chat.tools
        # The SDK answers handoffs and refused calls itself.
        outputs = {
            each["call_id"]: each["output"] for each in input_items if each.get("type") == "function_call_output"
        }
        for call in (call for call in tools.open if call.id in outputs):
            await self._finish(call.id, outputs[call.id])
        self._input = None
        if all(tools.provides(call.name) for call in tools.open):  # or else they waited for a person, and come first
            await asyncio.gather(*(tools.call(call.id) for call in tools.open))
            while not await self._screen(history := await self.chat.before_request(), context):
                pass
            self._input = await self.chat.translate(history, items.to_input)
            self._has_called = items.has_called(history, self._active.name, self.chat.turn.id)

    async def _screen(self, history: list[Any], context: RunContextWrapper[Any]) -> bool:
        """Each message, steering too, passes the input guardrails before any model sees it.

        `False` if one that an earlier turn left unanswered has been withdrawn, so that `history` is out of date.
        """
        own = [] if self._active is self._first else self._active.input_guardrails
        guardrails = [*self._first.input_guardrails, *own, *(self._config.input_guardrails or ())]
        prompts = takewhile(lambda item: isinstance(item, Prompt), reversed(history)) if guardrails else ()
        for prompt in (each for each in prompts if each.is_message and each.turn_id and each.id not in self._screened):
            said: Any = await self.chat.translate([prompt], items.to_input)
            said = said[0]["content"] if isinstance(said[0]["content"], str) else said
            for result in await asyncio.gather(*(each.run(self._active, said, context) for each in guardrails)):
                if result.output.tripwire_triggered:
                    await self.chat.withdraw(prompt, f"The guardrail {result.guardrail.get_name()!r} refused a message")
                    if prompt.turn_id == self.chat.turn.id:
                        raise _Ended
                    return False
            self._screened.add(prompt.id)
        return True

    async def _respond(self, **asked: Any) -> ModelResponse:
        """What the SDK is left to do: its own tools' calls, or to check the reply."""
        tools, said = self.chat.tools, Response()
        if self._input is not None:
            asked["input"] = self._input
            said = await self._request(**asked)
            if not said.calls:
                if not (self._withheld or (said.text.strip() and not said.partial)):
                    raise _Ended
                return ModelResponse([items.reply_item(said.text)], items.sdk_usage(said.usage), None)
        known = {tool.qualified_name for tool in asked["tools"] if isinstance(tool, FunctionTool)}
        known |= {handoff.tool_name for handoff in asked["handoffs"]}
        own = [call for call in tools.open if not tools.provides(call.name)]
        namespaces = items.namespaces(await self.chat.history()) if own else {}
        calls: list[Any] = []
        for call in own:
            namespace = namespaces.get(call.id)
            name = call.name if namespace in (None, call.name) else f"{namespace}.{call.name}"
            if name in known:
                calls.append(ResponseFunctionToolCall(**items.call_item(call), namespace=namespace))
            else:
                await tools.finish(call.id, f"There is no tool {name!r}.", outcome="failed")
        return ModelResponse(calls, items.sdk_usage(said.usage), None, end_turn=False)

    async def _request(self, system_instructions: str | None, tools: list[Any], **asked: Any) -> Response:
        chat, call_ids = self.chat, dict[int, str]()
        guarded = self._active.output_guardrails or self._config.output_guardrails
        own = [tool for tool in tools if chat.tools.allows(tool.name) and not chat.tools.provides(tool.name)]
        asked["tools"] = [*own, *map(items.as_tool, chat.tools.specs)]
        # The SDK knows neither what plan mode withholds, nor of calls to host tools or before this start.
        withheld = [tool.name for tool in tools if not chat.tools.allows(tool.name)]
        if asked["model_settings"].tool_choice in withheld or (self._has_called and self._active.reset_tool_choice):
            asked["model_settings"] = replace(asked["model_settings"], tool_choice=None)
        asked["system_instructions"] = "\n\n".join(filter(None, (system_instructions, *chat.instructions))) or None

        async def observe(event: Any) -> None:
            kind: Any = _PIECES.get(event.type)
            if event.type == "response.output_item.added" and event.item.type == "function_call":
                call_ids[event.output_index] = event.item.call_id
            elif kind and not (guarded and kind == "text"):
                await chat.emit(event.delta, kind, call_ids.get(event.output_index))

        response, partial = await request(self._model(self._active), observe, **asked)
        said, output = items.to_response(response, partial), [each.to_dict(warnings=False) for each in response.output]
        native = {"agent": self._active.name, "output": output}
        if guarded and said.text.strip() and not said.calls:
            self._withheld = said, native
        else:
            await chat.record(said, native)
        return said

    async def on_tool_end(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Any, result: object) -> None:
        if isinstance(context, ToolContext) and context.tool_call:
            await self._finish(
                context.tool_call_id, ItemHelpers.tool_call_output_item(context.tool_call, result)["output"]
            )

    async def _finish(self, call_id: str, output: Any) -> None:
        plain = isinstance(output, str)
        text = output if plain else "\n".join(part.get("text", f"[{part['type']}]") for part in output)
        await self.chat.tools.finish(
            call_id, text, native={"agent": self._active.name, "output": None if plain else output}
        )

    async def _summarize(self, instructions: str, text: str) -> Response:
        model = self._model(self._active)
        return items.to_response(*await request(model, None, system_instructions=instructions, input=text, **_PLAIN))

    async def _delegate(self, subagent: Subagent, task: str, parent: ToolCall) -> str:
        turn, tools, cut = self.chat.turn, self.chat.tools, False

        async def call(context: ToolContext[Any], arguments: str) -> str:
            return (await tools.call_within(parent, ToolCall(context.tool_call_id, context.tool_name, arguments))).text

        async def respond(**asked: Any) -> ModelResponse:
            nonlocal cut
            if turn.stopping:
                raise TurnStopped("the user stopped the turn before the subagent was done")
            response, cut = await request(model, None, **asked)
            tools.spent(parent.id, usage := items.to_response(response, cut).usage)
            return ModelResponse(response.output, items.sdk_usage(usage), None)

        async with AsyncExitStack() as clients:
            chosen = await launched_model(turn, subagent, clients)
            model = self._resolved(chosen) if chosen else self._model(self._active)
            stand_in: Any = copy(model)
            stand_in.get_response = respond
            own: list[Any] = [items.as_tool(spec, call) for spec in tools.of(subagent)]
            helper = Agent[Any](subagent.name, instructions=subagent.instructions, model=stand_in, tools=own)
            config = replace(self._run["run_config"], output_guardrails=None)
            options: dict[str, Any] = {**self._run, "hooks": None, "run_config": config}
            report = str((await Runner.run(helper, task, **options)).final_output)
        return report + (wording.CUT_REPORT if cut else "")
