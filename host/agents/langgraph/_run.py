"""Runs a graph for one turn. What its nodes add to `messages` is recorded, and steering joins between its steps."""

import asyncio
import copy
import hashlib
import uuid
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.exceptions import ModelError
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage, convert_to_messages
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, Overwrite
from pydantic_core import to_json

from turnkeeper.agents.langgraph import _interrupts
from turnkeeper.agents.langgraph._graph import RUN, Kind, Node
from turnkeeper.agents.langgraph._messages import copied, stored, to_messages, to_response, to_result, usage_of
from turnkeeper.agents.langgraph._models import ModelWatcher
from turnkeeper.agents.langgraph._state import Saver, State, own_open
from turnkeeper.agents.toolkit import Conversation, Item, Options, Outcome, Response, Step, classify, wording
from turnkeeper.models.errors import TurnkeeperError, TurnStopped, Unsupported, describe
from turnkeeper.models.records import NO_USAGE, Usage
from turnkeeper.runtime.turn import Turn

_PAUSE = "__interrupt__"


class _Again(GraphBubbleUp):
    """No call of a response is for the graph, so its step begins again once they have their results."""


class TurnRun:
    """One start of a turn. `model` is the one that the host chose, if it chose one."""

    def __init__(
        self, turn: Turn, options: Options, graph: Any, serde: Any, context: Any, model: Any, summarizer: Any
    ) -> None:
        self.chat = Conversation(turn, options, self._summarize)
        self._graph, self._context, self._model, self._summarizer = graph, context, model, summarizer
        self._state = State(self.chat, graph, serde)
        self._recording = asyncio.Lock()
        self._held: tuple[AIMessage, Usage | None] | None = None
        """A reply waits until something follows it, so that its entry also has the state that the run ends with."""
        specs = (spec.to_dict() for spec in self.chat.tools.specs)
        functions = ({key: spec[key] for key in ("name", "description", "parameters")} for spec in specs)
        self._host_tools = [{"type": "function", "function": each} for each in functions]

    async def answer(self) -> None:
        await self._state.load()
        while True:
            self._watch = ModelWatcher(self.chat, self._release)
            try:
                if await self._run():
                    return
            except _Again:
                await self._save(with_place=True)
            except Exception:
                with suppress(TurnkeeperError):
                    await self._watch.collect()
                    await self._save(with_place=True)
                raise
            finally:
                self._watch.over = True
            await asyncio.gather(*(self.chat.tools.call(call.id) for call in self.chat.tools.open))

    async def _run(self) -> bool:
        """Run the graph from its start, or from where it broke off. `False` if the model is owed another request."""
        chat, state = self.chat, self._state
        self._contents: dict[str, Any] = {}
        """What the transcript has for each of the graph's messages, by id."""
        self._given: set[str] = set()
        """The items that the graph has in full."""
        self._latest: dict[str, Any] = {}
        self._tool_error: Exception | None = None
        self._begun, self._stranded = bool(state.place), False
        if not (messages := await self._first_messages()):
            return True
        self._heard = len(chat.turn.inputs)
        channels, input = state.channels(), {"messages": messages}
        saver = Saver(chat.turn.session_id, channels | input if state.place else channels, self._between_steps)
        finished = await self._stream(self._graph.copy({"checkpointer": saver}), None if state.place else input)
        state.place = ""
        await self._save()
        if not finished or self._stranded or len(chat.turn.inputs) > self._heard:
            return False
        if (output := self._latest.get("structured_response")) is not None:
            await chat.record_output(to_json(output, bytes_mode="base64", fallback=repr).decode())
        elif (last := self._latest.get("messages", [])[-1:]) and last[0].type in ("ai", "tool") and last[0].text:
            await chat.record_output(str(last[0].text))
        return True

    async def _first_messages(self) -> list[Any]:
        chat, place = self.chat, self._state.place
        if place and (waiting := own_open(chat.tools)):  # they end with the calls, and steering follows the results
            items = await chat.history()
            at = max(at for at, item in enumerate(items) if isinstance(item, Step))
            earlier, (response, *_) = await self._messages(items[:at]), await self._messages([items[at]], whole=False)
            response.tool_calls = [call for call in response.tool_calls if call["id"] in waiting]
            return [*earlier, response]
        await chat.tools.close_open()
        items = await (chat.before_request() if place else chat.history())
        chat.end_request()
        if not place and isinstance(items[-1], Step) and not items[-1].calls:  # an earlier start ran it to its end
            return []
        messages = await self._messages(items)
        self._state.edits = {id: edit for id, edit in self._state.edits.items() if id in self._contents}
        return messages

    async def _stream(self, graph: Any, input: Any) -> bool:
        chat = self.chat
        offered = {"host_tools": self._host_tools, "host_instructions": "\n\n".join(chat.instructions)}
        config = {"callbacks": [self._watch], "configurable": {"thread_id": chat.turn.session_id, RUN: self, **offered}}
        while True:
            modes = ["messages", "updates"]  # the first makes models stream
            stream = graph.astream(input, config, context=self._context, stream_mode=modes, durability="sync")
            async with aclosing(stream):
                pauses = [data[_PAUSE] async for mode, data in stream if mode == "updates" and _PAUSE in data]
            if not pauses:
                return True
            await self._save(with_place=True)
            if interrupts := list({each.id: each for pause in pauses for each in pause}.values()):
                input = Command(resume=await _interrupts.answers(chat, interrupts))
                continue
            input = None  # `interrupt_before` or `interrupt_after` paused it
            if calls := own_open(chat.tools):
                if not all(await asyncio.gather(*map(chat.tools.approve, calls))):
                    await self._skip(own_open(chat.tools), "This call did not run, since another was denied.")
                    return False
            elif nodes := (await graph.aget_state(config)).next:
                denial = await chat.tools.denial_within(nodes[0], {"nodes": nodes})
                if denial:
                    return True

    async def _between_steps(self, channels: dict[str, Any], is_root: bool) -> None:
        chat, messages = self.chat, channels.get("messages") or []
        if is_root:
            self._latest = channels
            self._watch.requesting = False
            chat.end_request()
            if not chat.tools.open and (aside := await self._watch.collect()):  # it never joined the messages
                if self._held:
                    self._held = self._held[0], (self._held[1] or NO_USAGE) + (aside[1] or NO_USAGE)
                else:
                    await chat.record(Response(usage=aside[1]), more=True)
            for message in messages:
                if (content := self._contents.get(message.id, message.content)) != message.content:
                    self._state.edits[message.id] = [_digest(content), message.content]
            self._state.note(channels)
            if not self._held:
                await self._save()
        if self._tool_error and not chat.tools.open:
            raise self._tool_error
        ours = any(getattr(message, "id", None) in self._contents for message in reversed(messages))
        if ours and messages[-1].type != "ai" and not own_open(chat.tools):
            await self._catch_up(messages)

    async def _save(self, *, with_place: bool = False) -> None:
        chat, held, self._held = self.chat, self._held, None
        with_place &= self._begun
        if held:
            message = next((each for each in self._latest.get("messages", [])[::-1] if each.id == held[0].id), held[0])
            response, state = to_response(message, {}, held[1]), self._state.to_keep(with_place=with_place)
            await chat.record(response, stored(message, response), more=True, state=state)
            if response.text.strip():
                self._given.add((await chat.history())[-1].id)
            if self._watch.requesting:
                chat.begin_request()
        elif (state := self._state.to_keep(with_place=with_place)) is not None:
            await chat.keep(state)

    async def _release(self) -> None:
        if self._held:
            await self._save()

    async def _catch_up(self, messages: list[Any]) -> None:
        """Add steering, and make the last step what later turns will send. The list is the channel's own."""
        await self._release()
        items = await self.chat.before_request()
        self.chat.end_request()
        if new := await self._messages(list(takewhile(lambda each: each.id not in self._given, items[::-1]))[::-1]):
            at = next((at for at in reversed(range(len(messages))) if messages[at].id == new[0].id), len(messages))
            artifacts = {each.tool_call_id: each.artifact for each in messages[at:] if each.type == "tool"}
            for result in (each for each in new if each.type == "tool"):
                result.artifact = artifacts.get(result.tool_call_id)
            messages[at:] = [*(each for each in messages[at:] if each.type == "system"), *new]

    async def _messages(self, items: Sequence[Item], *, whole: bool = True) -> list[Any]:
        """Copies, since a graph may change them, with the edits that it has made before."""
        self._given.update(item.id for item in items if whole)
        messages = list(map(copied, await self.chat.translate(items, to_messages)))
        for message in messages:
            self._contents[message.id] = message.content
            if (edit := self._state.edits.get(message.id)) and edit[0] == _digest(message.content):
                message.content = edit[1]
        return messages

    async def request_model(self, request: Any, execute: Any, own_model: Any, kind: Kind) -> Any:
        """Within the middleware of a graph from `create_agent`."""
        tools = self.chat.tools
        if request.messages and getattr(request.messages[-1], "tool_calls", None):
            if kind == "agent" and own_open(tools):  # a subgraph has begun again, with calls that waited
                return ModelResponse(request.messages[-1:])
            raise _Again
        names = (str(each.get("name")) if isinstance(each, dict) else each.name for each in request.tools)
        named = zip(request.tools, names, strict=True)
        own = [tool for tool, name in named if tools.allows(name) and not tools.provides(name)]
        request = request.override(tools=own + self._host_tools)
        if self._model and request.model is own_model:
            request = request.override(model=self._model)
        if added := "\n\n".join(self.chat.instructions):
            said = request.system_message.content if request.system_message else ""
            content = [*said, {"type": "text", "text": added}] if isinstance(said, list) else f"{said}\n\n{added}"
            request = request.override(system_message=SystemMessage(content if said else added))
        response = await execute(request)
        tools.harmless.update(each.name for each in response.result[1:])  # structured output
        return response

    async def run_node(self, node: Node, input: Any, config: Any) -> Any:
        tools = self.chat.tools
        match input:
            case [{"type": "tool_call", "id": id}] | {"__type": "tool_call_with_context", "tool_call": {"id": id}}:
                return await self._run_call(id, node, input, config)
        if self.chat.turn.stopping:
            self._state.place = ""
            await self._skip([call.id for call in tools.open], wording.STOPPED)
            raise TurnStopped(f"turn {self.chat.turn.id} is stopping")
        return await self._recorded(await node.own.ainvoke(input, config), node.kind)

    async def _run_call(self, id: str, node: Node, input: Any, config: Any) -> Any:
        """`create_agent` gives each call a task of its own."""
        tools = self.chat.tools
        if tools.provides(name := tools[id].name):
            await tools.call(id)
        elif self.chat.turn.stopping:
            await self._skip([id], wording.STOPPED)
        if not tools[id].result:
            try:
                return await self._recorded(await node.own.ainvoke(input, config), node.kind)
            except GraphBubbleUp:
                raise
            except Exception as error:  # its siblings go on
                if isinstance(error, ModelError) and classify(error).passes:
                    tools.passing_error = error
                else:
                    self._tool_error = self._tool_error or error
                await tools.finish(id, f"tool {name!r} raised {describe(error)}", outcome="failed")
        return {"messages": [to_result(tools[id])]}

    async def _recorded(self, update: Any, kind: Kind) -> Any:
        """A node's update, with its new messages as the transcript has them."""
        self._begun = True
        if isinstance(update, list | tuple):
            return [await self._recorded(each, kind) for each in update]
        if isinstance(update, Command):
            return replace(update, update=await self._recorded(update.update, kind))
        fields = update if isinstance(update, dict) else getattr(update, "__dict__", {})
        if not (given := fields.get("messages")):
            return update
        listed = given.value if isinstance(given, Overwrite) else given
        messages = convert_to_messages(listed if isinstance(listed, list) else [listed])
        async with self._recording:
            await self._record(messages, kind, isinstance(given, Overwrite))
        update = copy.copy(update)
        fields = update if isinstance(update, dict) else vars(update)
        fields["messages"] = Overwrite(messages) if isinstance(given, Overwrite) else messages
        return update

    async def _record(self, messages: list[Any], kind: Kind, rewrites: bool) -> None:
        chat, tools, ids = self.chat, self.chat.tools, dict[str, str]()
        rewrites |= any(each.type == "remove" for each in messages)  # as a summary does, which lasts for this run
        for at, message in enumerate(messages):
            if isinstance(message, ToolMessage):
                if (id := ids.get(message.tool_call_id, message.tool_call_id)) in (call.id for call in tools.open):
                    outcome: Outcome = "success" if message.status == "success" else "failed"
                    blocks = message.content if isinstance(message.content, list) and message.content else None
                    await tools.finish(id, str(message.text), outcome=outcome, native=blocks)
                self._stranded = False
            elif message.id in self._contents:
                continue
            elif isinstance(message, AIMessage):
                self._watch.requesting, self._heard = False, len(chat.turn.inputs)
                response = to_response(message, *await self._watch.collect() or ({}, None))
                await self._release()
                await tools.close_open()
                self._stranded = bool(response.calls) and kind == "agent_without_tools"
                if not response.calls:
                    messages[at] = ours = message.model_copy(update={"id": uuid.uuid4().hex})
                    self._held, self._contents[str(ours.id)] = (ours, response.usage), ours.content
                    continue
                calls = await chat.record(response, stored(message, response), more=True)
                ids = {given.id: call.id for given, call in zip(response.calls, calls, strict=True)}
                messages[at] = ours = (await self._messages((await chat.history())[-1:], whole=False))[0]
                if kind == "other":  # its tools run whatever they are shown
                    ours.tool_calls = [each for each in ours.tool_calls if each["id"] in own_open(tools)]
                    if not ours.tool_calls and at == len(messages) - 1:
                        raise _Again
            elif message.type == "human" and message.text and not rewrites:
                await self._release()
                await chat.tell(str(message.text))
                (messages[at],) = await self._messages((await chat.history())[-1:], whole=False)

    async def _skip(self, ids: list[str], why: str) -> None:
        for id in ids:
            await self.chat.tools.finish(id, why, outcome="skipped")

    async def _summarize(self, instructions: str, text: str) -> Response:
        if self._summarizer is None:
            raise Unsupported("no chat model was found in the graph; give adapt a summarizer to compact with")
        message = await self._summarizer.ainvoke([SystemMessage(instructions), ("user", text)])
        return to_response(message, {}, usage_of(message))


def _digest(content: Any) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
