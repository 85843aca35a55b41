"""The program on a simulated machine: a real `AsyncHost`, with the storm's agent, tools and clients."""

import asyncio
import contextlib
from functools import partial

from msgspec.structs import replace

from tests.chaos.agent import RestlessAgent
from tests.chaos.application import LIMITS, Application
from tests.chaos.clients import SESSIONS, Client
from turnkeeper import OWNER, AsyncHost, RestartPolicy, Snapshot, TurnkeeperError
from turnkeeper.testing import injected

LEASE = 0.4


class _Blocking:
    """The calls of `target()`, for a thread that waits for each."""

    def __init__(self, wait_for, target):
        self._wait_for, self._target = wait_for, target

    def __getattr__(self, name):
        return lambda *args, **kwargs: self._wait_for(getattr(self._target(), name)(*args, **kwargs))

    def session(self, id, principal=OWNER):
        return _Blocking(self._wait_for, partial(self._target().session, id, principal))


class Program:
    """`phase` goes from `opening` to `open`, and at times to `closing`, before its machine dies."""

    def __init__(self, machine, is_calm):
        self.machine, self.phase = machine, "opening"
        self._scheduler, self._is_calm = machine.scheduler, is_calm
        random, note = self._scheduler.random, machine.note
        self._grace, self._busy, self._folded = None, 0, Snapshot()
        options = {
            "auto_resume": random.choice([True, False]),
            "limits": replace(LIMITS, running_turns=random.choice([None, None, 1, 3]), lease=LEASE, call_timeout=0.5),
            "restart": RestartPolicy(random.choice([1000, 1000, 1]), window=0.3, base_delay=0.002, max_delay=0.02),
        }
        agent, application = RestlessAgent(note, random.random()), Application(note, random.random())
        with injected(dispatcher=machine.dispatcher, run_batch=machine.run_batch):
            machine.host = AsyncHost(machine.process.name, agent, **application.options(), **options)
        self._host = _Blocking(self._wait_for, lambda: machine.host)
        self._spawn(self._live)

    def close(self, grace):
        self._grace = grace

    def release(self, session):
        with contextlib.suppress(TurnkeeperError):
            self._new_client().release(session)

    def is_settled(self):
        """Whether it has ended, or else is open and well, with no client at work."""
        if self.machine.process.dead:
            return True
        return self.phase == "open" and self._grace is None and not self._busy and self._is_well

    def shows(self, snapshot):
        """Whether the events of the first session fold to `snapshot`."""
        return replace(self._folded, cursor="") == replace(snapshot, cursor="")

    @property
    def _is_well(self):
        return all(child.state == "running" for child in self._children().values())

    def _children(self):
        """`status` never waits, so any thread may ask."""
        try:
            self.machine.host.status().send(None)
        except StopIteration as returned:
            return returned.value.children

    def _live(self):
        with contextlib.suppress(TurnkeeperError):  # a fault may strike while it opens
            self._wait_for(self.machine.host.__aenter__())
            self.phase = "open"
        if self.phase == "open":
            self.machine.loop.create_task(self._watch())
            for _ in range(self._scheduler.random.randint(1, 3)):
                self._spawn(partial(self._click, self._new_client()))
            while self._grace is None:
                self._scheduler.sleep(0.03)
                self._revive_children()
            self.phase = "closing"
            self._host.close(self._grace)
        self._check_nothing_is_left()
        self.machine.die()

    def _revive_children(self):
        for name, child in self._children().items():
            if child.state == "failed":
                try:
                    self._host.restart(name)
                except TurnkeeperError as error:
                    if "open a new host" in str(error):
                        self.close(0)

    def _check_nothing_is_left(self):
        machine = self.machine
        try:
            # Only this thread and the loop's remain.
            self._scheduler.until(
                lambda: len(machine.process.threads) == 2 and not machine.owed and not machine.loop.tasks
            )
        except AssertionError:
            calls = [type(call.command).__name__ for call in machine.owed]
            tasks = [task.get_coro().__qualname__ for task in machine.loop.tasks]
            left = f"{len(machine.process.threads) - 2} threads, the tasks {tasks} and the calls {calls}"
            machine.breach("stuck" if calls else "leaks", f"a close left {left}")

    def _click(self, client):
        while self.phase == "open":
            if self._is_calm():
                self._scheduler.sleep(0.05)
            else:
                self._busy += 1
                client.visit()
                self._busy -= 1

    async def _watch(self):
        while self.phase == "open":
            with contextlib.suppress(TurnkeeperError):
                async with self.machine.host.session(SESSIONS[0]).events() as events:
                    async for event in events:
                        self._folded = self._folded.apply(event)
            await asyncio.sleep(0.02)

    def _new_client(self):
        return Client(self._host, self.machine.note, self._scheduler.random.random(), self._scheduler.sleep)

    def _spawn(self, function):
        def run():
            try:
                function()
            except Exception as error:
                self.machine.unplanned(error)

        self._scheduler.spawn(self.machine.process, run)

    def _wait_for(self, coroutine):
        self._scheduler.wait(task := self.machine.loop.create_task(coroutine))
        return task.result()
