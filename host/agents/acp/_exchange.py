"""One turn's exchange with a session of an ACP agent, from its first prompt to the agent's last answer."""

import asyncio
from contextlib import suppress
from functools import partial

import acp
from acp import schema

from turnkeeper.agents.acp import _prompts as prompts
from turnkeeper.agents.acp import _usage as usage
from turnkeeper.agents.acp import bounds
from turnkeeper.agents.acp._approvals import Answer, Approvals
from turnkeeper.agents.acp._prompts import Block, Prompter
from turnkeeper.agents.acp._recorder import Recorder
from turnkeeper.agents.acp._rpc import Json, dig
from turnkeeper.agents.acp._session import AgentSession
from turnkeeper.agents.acp._steps import Steps
from turnkeeper.agents.acp._tools import ReportedCall, block_text
from turnkeeper.models.errors import TurnStopped, Unavailable
from turnkeeper.runtime.turn import Turn

_NOT_CONSUMED = (-32600, -32601, -32602)  # JSON-RPC's invalid request, unknown method and invalid parameters
_GAVE_UP = {"max_turn_requests": "reached its limit of model requests", "cancelled": "cancelled the prompt by itself"}


class Exchange:
    """`patience` is how many seconds it waits for what the agent may never finish."""

    def __init__(self, turn: Turn, session: AgentSession, recorder: Recorder, prompter: Prompter, patience: float):
        self.ending = "end_turn"
        """Why the last prompt ended: a stop reason of ACP's, or `denied`."""
        self._turn = turn
        self._prompter = prompter
        self._session = session
        self._recorder = recorder
        self._patience = patience
        self._steps = Steps()
        self.approvals = Approvals(turn, session.link.cwd, self._steps, recorder, self._interrupt_if_due)
        self._prompt: asyncio.Future[Json] | None = None
        self._may_interrupt = False
        self._interrupted = False
        self._steering: asyncio.Future[Json] | None = None
        self._unsent: list[Block] = []
        self._error_text: str | None = None
        self._last_step: set[ReportedCall] | None = None
        """Once the turn is stopping, the calls that may still finish."""

    async def run(self, prompt: list[Block]) -> None:
        """Return when the agent has finished. Raises `TurnStopped` if a stop kept it from that."""
        self._session.listener = self
        self._unsent = prompt
        self._steps.when(self._turn.stopped(), self._stop)
        try:
            while self._prompt or self._steering or self._has_more_to_say():
                if not (self._prompt or self._steering):
                    await self._send_prompt()
                await self._steps.take_next()
                if self._last_step is not None and all(call.closed for call in self._last_step):
                    self._session.cancel()
                await self._interrupt_if_due()
        finally:
            self._session.listener = None
            self._session.cancel()
            self._steps.close()
            self.approvals.close()
        if self._last_step is not None and self.ending != "end_turn":
            raise TurnStopped(f"turn {self._turn.id} was stopped")

    def update(self, update: object) -> None:
        self._steps.add(partial(self._heard, update))

    def permit(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> Answer:
        return self.approvals.open(call, options)

    async def _heard(self, update: object) -> None:
        if isinstance(update, schema.AgentMessageChunk | schema.AgentThoughtChunk):
            text = block_text(update.content.model_dump(exclude_none=True))
            if self._error_text is not None:
                self._error_text += text
                return
            thought = isinstance(update, schema.AgentThoughtChunk)
            await self._recorder.stream("reasoning" if thought else "text", text, update.message_id)
            await self._end_last_step()  # the model has moved on
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            call = await self._recorder.note(update)
            if not call.recorded:
                self._steps.after(bounds.INPUT_WAIT, partial(self._recorder.record_call, call))
        elif isinstance(update, schema.UsageUpdate):
            self._recorder.note_cost(usage.dollars(update.model_dump()))
        # Codex flags a failure here, tells its cause as if it were the reply, and ends the prompt as usual.
        elif isinstance(update, schema.SessionInfoUpdate) and (
            status := dig(update.field_meta, "codex", "threadStatus", "type")
        ):
            self._error_text = (self._error_text or "") if status == "systemError" else None

    # The prompt

    def _has_more_to_say(self) -> bool:
        return bool(self._unsent or self.approvals.notes) and self._last_step is None

    async def _send_prompt(self) -> None:
        session, approvals = self._session, self.approvals
        prompt = [*map(prompts.text, approvals.notes), *self._unsent]
        self._unsent, approvals.notes, approvals.denied = [], [], False
        self._may_interrupt, self._interrupted, self._error_text = True, False, None
        await self._recorder.record_text(partial=self.ending != "end_turn")
        self._prompt = session.request(session.rpc.call("session/prompt", sessionId=session.id, prompt=prompt))
        self._steps.when(self._prompt, self._prompt_ended)
        self._await_steering()

    async def _prompt_ended(self, answer: asyncio.Future[Json]) -> None:
        self._prompt = None
        await self._recorder.record_calls()
        self._recorder.note_usage(usage.tokens(answer.result().get("usage")))
        if self._error_text is not None:
            raise acp.RequestError(acp.RequestError.internal_error().code, self._error_text.strip() or "an error")
        self.ending = str(answer.result().get("stopReason"))
        if self.ending == "cancelled" and self.approvals.denied:
            self.ending = "denied"  # some agents have no other way to take a no
        if self.ending in _GAVE_UP and self._last_step is None:
            raise Unavailable(f"the ACP agent {_GAVE_UP[self.ending]}; retry the turn, or send another message")
        if self._steering:
            self._steps.after(self._patience, partial(self._give_up_steering, self._steering))

    async def _interrupt_if_due(self) -> None:
        """End the prompt between two steps, if its model would go on without a note, or past a finished plan."""
        due = self.approvals.notes or (self.approvals.plan is not None and self.approvals.denied)
        if due and self._prompt and self._may_interrupt and not self._recorder.open_calls():
            self._may_interrupt, self._interrupted = False, True
            await self._session.rpc.cancel(self._session.id)

    async def _stop(self, _: object) -> None:
        self._last_step = self._recorder.open_calls()
        self._steps.after(self._patience, self._end_last_step)

    async def _end_last_step(self) -> None:
        if self._last_step:
            self._last_step.clear()

    # Steering

    def _await_steering(self) -> None:
        if self._turn.steerable:
            self._steps.when(self._turn.steered(), self._steer)

    async def _steer(self, steered: asyncio.Future[None]) -> None:
        prompt, session = self._prompt, self._session
        if prompt is None or prompt.done() or self._steering or self._unsent or self._interrupted:
            return  # what is not taken goes with the next prompt, or opens the next turn
        with suppress(TurnStopped):
            steered.result()
            await self._recorder.record_text()
            self._unsent = await self._prompter.steering()
            if not self._unsent:
                self._await_steering()
            elif not prompt.done():
                self._may_interrupt = False  # a cancel could drop the message before the model has seen it
                meta = {"steering": {"idleBehavior": "promptRequired"}}
                call = session.rpc.call("_session/steering", sessionId=session.id, prompt=self._unsent, _meta=meta)
                self._steering = session.request(call)
                self._steps.when(self._steering, self._steered)

    async def _steered(self, answer: asyncio.Future[Json]) -> None:
        """Only a clear refusal leaves the input for another prompt: after any doubt it would be sent twice."""
        self._steering = None
        error = answer.exception()
        if isinstance(error, acp.RequestError) and error.code in _NOT_CONSUMED:
            return
        outcome = answer.result().get("outcome")
        if outcome == "injected":
            self._unsent = []
            self._await_steering()
        elif outcome != "promptRequired":
            await self._leave_session(f"answered steering with {outcome!r}")

    async def _give_up_steering(self, request: asyncio.Future[Json]) -> None:
        if self._steering is request:
            await self._leave_session("did not answer steering")

    async def _leave_session(self, problem: str) -> None:
        """It may have begun a turn of its own, whose end no client can see."""
        self._session.unusable = True
        await self._session.rpc.cancel(self._session.id)
        raise Unavailable(f"the ACP agent {problem}; retry the turn")
