"""What the program around a host gives it, in the storm and in the simulation."""

import asyncio
import random

from turnkeeper import Limits, Tool, ToolContext

LEASE = 1.5
LIMITS = Limits(
    call_timeout=2,
    abort_grace=0.1,
    offer_timeout=0.2,
    request_timeout=0.2,
    stall_timeout=0.5,
    lease=LEASE,
    idle_unload=0.05,
)


class Application:
    def __init__(self, note, seed):
        self._note, self._random = note, random.Random(seed)

    def options(self):
        return {"on_result": self._on_result, "tools": [Tool(self._deploy, name="deploy")]}

    async def _deploy(self, subject: str, covered: bool, context: ToolContext):
        self._note("tool_ran", subject=subject)
        if not covered:
            self._note("was_answered", session=context.session_id, subject=subject, answer=True)
        await asyncio.sleep(0.01)

    async def _on_result(self, result):
        if self._random.random() < 0.02:
            raise RuntimeError("the application failed")
        ids = [message.id for message in result.messages]
        self._note("reported", session=result.session_id, turn=result.turn.id, status=result.turn.status, ids=ids)
