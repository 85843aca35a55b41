"""An agent that does all that an agent can, at random, and notes what it was given."""

import asyncio
import contextlib
import os
import random
import subprocess
from functools import cache

import psutil

from tests.chaos.ledger import Pen, noted_call
from turnkeeper import Forbidden, Question, RetryLater, TurnkeeperError, Usage
from turnkeeper.models.ids import new_id


class RestlessAgent:
    def __init__(self, note, seed, *, spawns=False):
        self._note, self._random, self._spawns = note, random.Random(seed), spawns

    async def __call__(self, turn):
        await Run(turn, self._note, self._random, self._spawns).go()


@cache
def _sidecars_agent():
    return RestlessAgent(Pen(os.environ["STORM_LEDGER"]), os.environ["STORM_SEED"], spawns=True)


async def in_sidecar(turn):
    await _sidecars_agent()(turn)


class Run:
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
        turn.resumable = self.chance(0.7)
        await self.take()
        self.note("took")
        for call in turn.waiting_calls:
            self.note("waited", call=call.call_id)
            await (self.call_host_tool if call.text == "deploy" else self.use_tool_if_approved)(call)
        if turn.kind == "plan":
            self.note("plan_ran", plan=turn.plan)
        steps = {self.take: 10, self.think: 8, self.stream: 6, self.use_tool: 6, self.wait_for_steering: 6}
        steps |= {self.approve: 2, self.ask: 2, self.call_host_tool: 2, self.follow_up: 1}
        steps |= {self.read_history: 6, self.use_tool_if_approved: 5, self.compact: 0.3, self.hang: 0.1}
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
        with self.between_steps():
            for message in await self.turn.take():
                self.note("given", id=message.id, text=message.text, revision=message.revision, to=self.turn.kind)

    @contextlib.contextmanager
    def between_steps(self):
        """If a resumable run ends in here, and only then, its turn may start again."""
        if self.turn.resumable:
            self.note("resumable", now=True)
        yield
        if self.turn.resumable:
            self.note("resumable", now=False)

    async def read_history(self):
        history = await self.turn.history()
        self.note("read", ids=[entry.id for entry in history[-30:]], then=f"{self.id}/{self.written + 1}")
        await self.record("assistant")  # which shows that the run was still the session's own

    async def compact(self):
        await self.turn.compact(self.token())

    async def hang(self):
        await asyncio.sleep(2)

    async def record(self, role, call_id=None):
        entry = await self.turn.record(role, self.token(), call_id=call_id, usage=Usage(1, 1))
        self.note("recorded", text=entry.text)

    async def think(self):
        await asyncio.sleep(self.random.uniform(0, 0.03))

    async def stream(self):
        for _ in range(3):
            self.turn.emit("word ", kind=self.random.choice(["text", "reasoning"]))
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

    async def use_tool_if_approved(self, waiting=None):
        turn, subject = self.turn, waiting.call_id if waiting else self.token()
        if not waiting:
            await self.record("tool_call", subject)
        with self.between_steps():
            approved = await turn.approve("shell", {"subject": subject}, call_id=subject)
        if approved:
            self.note("tool_ran", subject=subject)
            if turn.permission != "auto":
                self.note("was_answered", subject=subject, answer=True)
        await self.record("tool_result", subject)

    async def call_host_tool(self, waiting=None):
        args = waiting.data if waiting else {"subject": self.token(), "covered": self.turn.permission == "auto"}
        with self.between_steps(), contextlib.suppress(Forbidden):
            await self.turn.call("deploy", args, call_id=waiting and waiting.call_id)

    async def follow_up(self):
        id = new_id()
        args = {"id": id, "when_busy": "queue"}
        with contextlib.suppress(TurnkeeperError), noted_call(self._note, "submit", self.turn.session_id, args):
            await self.turn.submit(id, id=id)

    def spawn(self):
        """Leave a process behind, at times in a session of its own. The host must end it with the sidecar."""
        process = subprocess.Popen(["sleep", "900"], start_new_session=self.chance(0.5))
        self.note("spawned", pid=process.pid, born=psutil.Process(process.pid).create_time())
