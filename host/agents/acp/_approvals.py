"""An ACP agent's permission requests, put to the host. ACP's answer has no room for words, so those are kept."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from acp import schema

from turnkeeper.agents.acp import _prompts as prompts
from turnkeeper.agents.acp._choices import planning
from turnkeeper.agents.acp._recorder import Recorder
from turnkeeper.agents.acp._steps import Steps
from turnkeeper.agents.acp._tools import ReportedCall, as_name
from turnkeeper.models.errors import Unavailable
from turnkeeper.models.records import Approval
from turnkeeper.runtime.turn import Turn

DENIED = "The call was not approved."
PLAN_TAKEN = "The agent stays in plan mode until the user approves a plan."

Answer = asyncio.Future[str | None]
"""The id of the chosen option, or `None` for no choice."""


class Approvals:
    """`before_denial` runs while the agent still waits for that answer."""

    def __init__(
        self, turn: Turn, folder: str, steps: Steps, recorder: Recorder, before_denial: Callable[[], Awaitable[None]]
    ) -> None:
        self.denied = False
        """A request of the present prompt was denied."""
        self.notes: list[str] = []
        """What the model has yet to be told about denials."""
        self.plan: str | None = None
        """What the agent offered when it asked to leave plan mode, which may be empty."""
        self._turn = turn
        self._folder = folder
        self._steps = steps
        self._recorder = recorder
        self._before_denial = before_denial
        self._open: set[Answer] = set()

    def open(self, report: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> Answer:
        answer: Answer = asyncio.get_running_loop().create_future()
        self._open.add(answer)
        answer.add_done_callback(self._open.discard)
        self._steps.add(lambda: self._ask(report, options, answer))
        return answer

    def close(self) -> None:
        for answer in self._open:
            _resolve(answer, None)

    async def _ask(self, report: schema.ToolCallUpdate, options: list[schema.PermissionOption], answer: Answer) -> None:
        call = await self._recorder.note(report)
        if planning(self._turn) and call.plan == "":
            # Claude's request can overtake the report of its plan, which it drops once it is cancelled.
            self._steps.when(call.await_input(), lambda _: self._decide(call, options, answer))
        else:
            await self._decide(call, options, answer)

    async def _decide(self, call: ReportedCall, options: list[schema.PermissionOption], answer: Answer) -> None:
        turn = self._turn
        await self._recorder.record_call(call)
        offered = {option.kind: option.option_id for option in reversed(options)}

        async def deny(result: str) -> None:
            self.denied = True
            await self._recorder.close_call(call, result, "denied")
            await self._before_denial()
            _resolve(answer, offered.get("reject_once"))

        async def reply(decided: asyncio.Future[Approval]) -> None:
            approval = decided.result()
            if approval.approved:
                call.approved = True
                _resolve(answer, offered["allow_once"])
                return
            if approval.reason:
                self.notes.append(prompts.denial(call.name, approval.reason))
            await deny(f"{DENIED} The reason: {approval.reason}" if approval.reason else DENIED)

        if planning(turn) and call.plan is not None:
            self.plan = call.plan or self.plan or ""
            await deny(PLAN_TAKEN)
        elif "allow_once" not in offered or turn.kind == "compact" or turn.stopping:
            # An "always" option would outlast this turn's permission, so it is never chosen.
            await deny(DENIED)
        else:
            self._steps.when(self._approval(call), reply)

    async def _approval(self, call: ReportedCall) -> Approval:
        name = as_name(self._recorder.safe(call.request_name(self._folder)))
        ask = partial(self._turn.approval, name, effect=call.effect(self._folder))
        with suppress(Unavailable):  # too many requests are open
            return await self._recorder.fitted(
                call.details(), partial(ask, call_id=call.id if call.untouched else None)
            )
        return Approval(False)


def _resolve(answer: Answer, option_id: str | None) -> None:
    if not answer.done():  # the agent may have withdrawn its request
        answer.set_result(option_id)
