"""An agent that does all that an agent can, at random, and notes what it was given."""

import asyncio
import contextlib
import os
import random
import subprocess
from functools import cache

import psutil

from tests.chaos.ledger import Pen, noted_call
from turnkeeper import Forbidden, Question, RetryLater, TurnkeeperError
from turnkeeper.models.ids import new_id


class RestlessAgent:
    def __init__(self, note, seed, *, spawns=False):
        self._note, self._random, self._spawns = note, random.Random(seed), spawns

    async def __call__(self, turn):
        await _Run(turn, self._note, self._random, self._spawns).go()


@cache
def _sidecars_agent():
    return RestlessAgent(Pen(os.environ["STORM_LEDGER"]), os.environ["STORM_SEED"], spawns=True)


async def in_sidecar(turn):
    await _sidecars_agent()(turn)


class _Run:
    """One start of one turn. All that it writes bears its `id`."""

    def __init__(self, turn, note, random, spawns):
        self.turn, self.random, self.spawns = turn, random, spawns
        self.id, self.written, self._note = new_id(), 0, note

    def note(self, kind, **fields):
        self._note(kind, session=self.turn.session_id, turn=self.turn.id, run=self.id, **fields)

    def chance(self, odds):
        return self.random.random() < odds

    def token(self):
        self.written += 1
        return f"{self.id}/{self.written}"

    async def go(self):
        self.note("started", start=self.turn.starts, inputs=[message.id for message in self.turn.inputs])
        try:
            await self.work()
        except asyncio.CancelledError:
            if self.chance(0.3):
                await self.haunt()
            raise

    async def work(self):
        turn = self.turn
        if self.chance(0.2):
            await self.think()
        if self.chance(0.01):
            raise RuntimeError("it failed before it took anything")
        await self.take()
        self.note("took")
        if turn.kind == "plan":
            self.note("plan_ran", plan=turn.plan)
        steps = {self.take: 10, self.think: 8, self.stream: 6, self.use_tool: 6, self.wait_for_steering: 6}
        steps |= {self.approve: 2, self.ask: 2, self.call_host_tool: 2, self.follow_up: 1}
        for step in self.random.choices(list(steps), list(steps.values()), k=self.random.randint(0, 5)):
            turn.steerable = self.chance(0.85)
            await step()
        if self.spawns and self.chance(0.03):
            self.spawn()
        if self.chance(0.04):
            raise RuntimeError("it failed")
        if turn.kind != "plan" and self.chance(0.04):
            self.note("asked_to_retry")
            raise RetryLater(self.random.uniform(0, 0.05))
        if turn.kind == "prompt" and turn.mode != "default" and self.chance(0.3):
            request = await turn.propose(self.token())
            self.note("proposed", request=request.id, plan=request.plan)
        await self.record("summary" if turn.kind == "compact" else "assistant")

    async def haunt(self):
        """Ignore a cancellation, and go on writing and taking while the host lets it."""
        with contextlib.suppress(Exception):
            for _ in range(3):
                await asyncio.sleep(self.random.uniform(0, 0.15))
                await self.random.choice([self.use_tool, self.take])()

    async def take(self):
        for message in await self.turn.take():
            self.note("given", id=message.id, text=message.text, revision=message.revision, to=self.turn.kind)

    async def record(self, role, call_id=None):
        entry = await self.turn.record(role, self.token(), call_id=call_id)
        self.note("recorded", text=entry.text)

    async def think(self):
        await asyncio.sleep(self.random.uniform(0, 0.03))

    async def stream(self):
        for _ in range(3):
            self.turn.emit("word ")
            await asyncio.sleep(0.002)

    async def use_tool(self):
        await self.record("tool_call", call_id := self.token())
        await self.think()
        await self.record("tool_result", call_id)

    async def wait_for_steering(self):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.05):
                await self.turn.steered()
        await self.take()

    async def approve(self):
        subject = self.token()
        if await self.turn.approve("shell", {"subject": subject}) and self.turn.permission != "auto":
            self.note("was_answered", subject=subject, answer=True)

    async def ask(self):
        subject = self.token()
        answer = await self.turn.ask([Question(subject)])
        if answer != [None]:
            self.note("was_answered", subject=subject, answer=answer)

    async def call_host_tool(self):
        with contextlib.suppress(Forbidden):
            await self.turn.call("deploy", {"subject": self.token(), "covered": self.turn.permission == "auto"})

    async def follow_up(self):
        id = new_id()
        args = {"id": id, "when_busy": "queue"}
        with contextlib.suppress(TurnkeeperError), noted_call(self._note, "submit", self.turn.session_id, args):
            await self.turn.submit(id, id=id)

    def spawn(self):
        """Leave a process behind, at times in a session of its own. The host must end it with the sidecar."""
        process = subprocess.Popen(["sleep", "900"], start_new_session=self.chance(0.5))
        self.note("spawned", pid=process.pid, born=psutil.Process(process.pid).create_time())
