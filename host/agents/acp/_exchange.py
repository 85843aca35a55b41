"""One turn's exchange with an ACP agent, from its prompt to the agent's last answer."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import acp
from acp import schema

from turnkeeper.agents.acp import _prompts as prompts
from turnkeeper.agents.acp._client import AgentClient
from turnkeeper.agents.acp._prompts import Block
from turnkeeper.agents.acp._recorder import Recorder
from turnkeeper.agents.acp._session import AgentSession
from turnkeeper.agents.acp._tools import ToolCall, block_text
from turnkeeper.models.errors import TurnStopped, Unavailable
from turnkeeper.runtime.turn import Turn

T = TypeVar("T")

# A call is announced before its input is known. It is recorded when it starts, or after this long.
INPUT_WAIT = 1.0
_NOT_CONSUMED = (-32600, -32601, -32602)  # JSON-RPC's invalid request, unknown method and invalid parameters
_CUT_SHORT = {
    "max_tokens": "reached its limit of tokens",
    "max_turn_requests": "reached its limit of model requests",
    "refusal": "refused to go on",
    "cancelled": "cancelled the prompt by itself",
}


class Exchange:
    """All that happens becomes a step in one queue, so the transcript is in the order that the agent spoke."""

    def __init__(self, turn: Turn, client: AgentClient, session: AgentSession, recorder: Recorder) -> None:
        self._turn = turn
        self._client = client
        self._session = session
        self._recorder = recorder
        self._steps: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue()
        self._watched: set[asyncio.Future[Any]] = set()
        self._permissions: set[asyncio.Future[str | None]] = set()
        self._prompt: asyncio.Future[schema.PromptResponse] | None = None
        self._steering = False
        """A steering request is unanswered."""
        self._unsent: list[Block] = []
        self._last_step: set[ToolCall] | None = None
        """Once the turn is stopping, the calls that may still finish."""
        self._cut_short = False

    async def run(self, prompt: list[Block]) -> None:
        """Return when the agent has finished. Raises `TurnStopped` if a stop kept it from that."""
        self._session.listener = self
        self._unsent = prompt
        self._when(self._turn.stopped(), self._stop)
        try:
            while self._prompt or self._steering or (self._unsent and not self._stopping):
                if not (self._prompt or self._steering):
                    self._send_prompt()
                step = await self._steps.get()
                await step()
                if self._last_step is not None and all(call.closed for call in self._last_step):
                    self._session.cancel()
        finally:
            self._session.listener = None
            self._session.cancel()
            for future in self._watched:
                future.cancel()
            for answer in self._permissions:
                _resolve(answer, None)
        await self._recorder.record_calls()
        if self._cut_short:
            raise TurnStopped(f"turn {self._turn.id} was stopped")

    def update(self, update: object) -> None:
        if isinstance(update, schema.AgentMessageChunk):
            text = block_text(update.content.model_dump(exclude_none=True))
            self._steps.put_nowait(partial(self._recorder.stream, text, update.message_id))
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._steps.put_nowait(partial(self._tool_reported, update))

    def permit(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> asyncio.Future[str | None]:
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._permissions.add(answer)
        self._steps.put_nowait(partial(self._ask, call, options, answer))
        return answer

    @property
    def _stopping(self) -> bool:
        return self._last_step is not None

    def _when(self, awaited: Awaitable[T], step: Callable[[asyncio.Future[T]], Awaitable[None]]) -> None:
        def done(future: asyncio.Future[T]) -> None:
            self._watched.discard(future)
            if not future.cancelled():
                future.exception()  # the exchange may end before this step
                self._steps.put_nowait(partial(step, future))

        future = asyncio.ensure_future(awaited)
        self._watched.add(future)
        future.add_done_callback(done)

    # The prompt

    def _send_prompt(self) -> None:
        session = self._session
        prompt, self._unsent = self._unsent, []
        session.blank = False
        self._prompt = session.request(session.rpc.prompt(session.id, prompt))
        self._when(self._prompt, self._prompt_ended)
        self._await_steering()

    async def _prompt_ended(self, answer: asyncio.Future[schema.PromptResponse]) -> None:
        self._prompt = None
        if answer.exception():
            await self._recorder.record_calls()
        reason = answer.result().stop_reason
        if reason == "end_turn":
            return
        self._cut_short = True
        if not self._stopping:
            await self._recorder.record_calls()
            raise Unavailable(f"the ACP agent {_CUT_SHORT[reason]}; retry the turn, or send another message")

    async def _stop(self, _: object) -> None:
        self._last_step = self._recorder.open_calls()

    # Tools

    async def _tool_reported(self, report: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        call = await self._recorder.note(report)
        if not call.recorded:
            self._when(asyncio.sleep(INPUT_WAIT), lambda _: self._recorder.record_call(call))

    async def _ask(
        self, report: schema.ToolCallUpdate, options: list[schema.PermissionOption], answer: asyncio.Future[str | None]
    ) -> None:
        call = await self._recorder.note(report)
        await self._recorder.record_call(call)
        offered = {option.kind: option.option_id for option in reversed(options)}

        async def reply(approved: bool) -> None:
            self._permissions.discard(answer)
            _resolve(answer, offered.get("allow_once" if approved else "reject_once"))
            if not approved:
                await self._recorder.deny(call)

        # An "always" option would outlast this turn's permission, so it is never chosen.
        if "allow_once" in offered and self._turn.kind != "compact":
            approval = self._turn.approve(call.name, call.details(), effect=call.effect(self._session.link.cwd))
            self._when(approval, lambda approved: reply(approved.result()))
        else:
            await reply(False)

    # Steering

    def _await_steering(self) -> None:
        if self._turn.steerable:
            self._when(self._turn.steered(), self._steer)

    async def _steer(self, _: object) -> None:
        prompt, session = self._prompt, self._session
        if prompt is None or prompt.done() or self._steering or self._unsent:
            return  # what is not taken opens the next turn
        with suppress(TurnStopped):
            await self._recorder.record_text()
            taken = await self._turn.take(data=session.link.as_data())
            self._unsent = prompts.blocks(taken, self._client.accepts)
            if not self._unsent:
                self._await_steering()
            elif not prompt.done():
                self._steering = True
                params = {
                    "sessionId": session.id,
                    "prompt": [block.model_dump(by_alias=True, exclude_none=True) for block in self._unsent],
                    "_meta": {"steering": {"idleBehavior": "promptRequired"}},
                }
                self._when(session.request(session.rpc.ext_method("session/steering", params)), self._steered)

    async def _steered(self, answer: asyncio.Future[Any]) -> None:
        """Only a clear refusal leaves the input for another prompt: after any doubt it would be sent twice."""
        self._steering = False
        error = answer.exception()
        if isinstance(error, acp.RequestError) and error.code in _NOT_CONSUMED:
            return
        result = answer.result()
        outcome = result.get("outcome") if isinstance(result, dict) else None
        if outcome == "injected":
            self._unsent = []
            self._await_steering()
        elif outcome != "promptRequired":
            # It may have begun a turn of its own, whose end no client can see.
            self._session.unusable = True
            await self._session.rpc.cancel(self._session.id)
            raise Unavailable(f"the ACP agent answered steering with {outcome!r}; retry the turn")


def _resolve(answer: asyncio.Future[str | None], option_id: str | None) -> None:
    if not answer.done():  # the agent may have withdrawn its request
        answer.set_result(option_id)
