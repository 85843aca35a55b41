"""A simulated process: it carries a host's mail and its batches, and springs the faults that are set in them."""

import traceback
from math import inf

from greenlet import GreenletExit, getcurrent

from tests.simulation.scheduler import Process
from tests.simulation.threads import SimulatedDispatcher, SimulatedLoop, actor_of
from turnkeeper.actors.mail import Call
from turnkeeper.models.errors import HostClosed, StoreAway, StoreBusy, StoreError
from turnkeeper.models.messages.operations import Change
from turnkeeper.models.store.batch import run_batch
from turnkeeper.supervision.actor import Crash, Killed
from turnkeeper.testing import kill_actor

REACTION_TIME = 0.1
"""Ample for a host to act on something, while none of its threads is held up."""


class _CountedReply:
    def __init__(self, machine, call):
        self._machine, self._call, self._reply = machine, call, call.reply
        machine.owed[call] = None

    def __call__(self, outcome):
        # Whoever calls as the host stops may be told so by both its own thread and the router's.
        if self._machine.owed.pop(self._call, "answered") and not isinstance(outcome, HostClosed):
            self._machine.breach("wrong answers", f"{type(self._call.command).__name__} was answered twice")
        self._reply(outcome)


class Machine:
    host = None

    def __init__(self, world, name):
        self.scheduler, self.process, self._world = world.scheduler, Process(name), world
        self._random = random = self.scheduler.random
        self.clock_error = random.choice([0, random.uniform(-0.05, 0.05)])
        self.disorder = random.choice([0, 0.1, 0.5, 1])
        self.overtakings, self.leased_until, self._held_until = 0, inf, 0
        self.owed = {}
        """The calls that have no answer yet."""
        self._crashes, self._spells, self._lost_answer = {}, {}, None
        self._unwitnessed, self._cut_short = set(), None
        self.loop = SimulatedLoop(self).start()

    def dispatcher(self, name):
        return SimulatedDispatcher(name, self)

    def note(self, kind, **fields):
        if not self.process.dead:
            self._world.note(kind, **fields)
        if kind == "started" and self.scheduler.time > max(self.leased_until, self._held_until) + REACTION_TIME:
            self.breach("rival or repeated writes", f"turn {fields['turn']} was started without a lease")

    def breach(self, promise, detail):
        self.note("breach", promise=promise, detail=f"{self.process.name}: {detail}")

    def unplanned(self, error):
        self.breach("unplanned errors", "".join(traceback.format_exception(error))[-2000:])

    def die(self):
        self.scheduler.kill(self.process)

    def struck(self, fault):
        if not self.process.dead:
            self._world.struck(fault, self)

    # Setting faults. Each is counted only once it has hit something.

    def crash_at(self, kind, skip, moment, *, whole_host=False):
        """Crash `before`, `amid` or `after` a message for an actor of a `kind`, once `skip` others have passed."""
        self._crashes[kind] = [skip, moment, whole_host]

    def lose_an_answer(self, victim):
        """Let the next commit land, and lose the `connection`, `core`, `session` or `host` before it is known."""
        self._lost_answer = victim

    def hold_up(self, seconds, thread=None):
        """Stall one `thread`, or else freeze them all."""
        until = self.scheduler.time + seconds
        self._held_until = max(self._held_until, until)
        if thread:
            thread.stalled_until = until
        else:
            self.process.frozen_until = until
        self.struck("thread stalled" if thread else "host frozen")

    def afflict(self, trouble, seconds):
        self._spells[trouble] = self.scheduler.time + seconds
        self._unwitnessed.add(trouble)

    def suffers(self, trouble):
        if self._spells.get(trouble, 0) <= self.scheduler.time:
            return False
        if trouble in self._unwitnessed:
            self._unwitnessed.remove(trouble)
            self.struck(trouble)
        return True

    def disarm(self):
        """Take back the faults that have not sprung. Returns when the others will be over."""
        self._crashes, self._lost_answer = {}, None
        return max([self._held_until, *self._spells.values()])

    # Mail

    def posted(self, task):
        message = task[1]
        if self._cut_short and self._cut_short[0] is getcurrent() and self._cut_short[1].is_alive() and actor_of(task):
            (*_, fault), self._cut_short = self._cut_short, None
            self.struck(fault)
            raise Killed(fault)
        if type(message) is Call and message.reply and type(message.reply) is not _CountedReply:
            message.reply = _CountedReply(self, message)

    def run(self, thread, task):
        function, message = task
        if (actor := actor_of(task)) is None:
            return function(message)
        kind = type(actor).__name__
        what = type(message.command if type(message) is Call else message).__name__
        self.scheduler.trace(f"{self.process.name} {kind} {getattr(actor, 'id', '')} gets {what}")
        crash = self._crashes.get(kind)
        if crash and actor.ref.is_alive() and what not in ("Crash", "Envelope"):
            crash[0] -= 1
            if crash[0] < 0:
                return self._crash(actor, task, *self._crashes.pop(kind)[1:])
        return function(message)

    def _crash(self, actor, task, moment, whole_host):
        function, message = task
        fault = "host killed" if whole_host else f"{type(actor).__name__} crashed"
        if moment == "amid":  # as if it raised where it first sends mail
            self._cut_short = getcurrent(), actor.ref, fault
        if moment != "before":
            function(message)
        if moment == "amid" and not self._cut_short:
            return
        self._cut_short = None
        if whole_host:
            self.struck(fault)
            self.die()
        elif actor.ref.is_alive():
            self.struck(fault)
            actor.actor_inbox.handle(Crash(Killed(fault)))
            if moment == "before":
                function(message)

    # Batches

    def run_batch(self, connection, batch):
        if self.suffers("store away") or self.suffers("host cut off"):
            return [StoreAway("the connection was refused")] * len(batch)
        refusals = [self._refusal(operation) for operation in batch]
        outcomes = iter(run_batch(connection, [each for each, no in zip(batch, refusals, strict=True) if not no]))
        outcomes = [refusal or next(outcomes) for refusal in refusals]
        landed = [
            each for each, outcome in zip(batch, outcomes, strict=True) if isinstance(each, Change) and outcome is True
        ]
        if landed and (victim := self._lost_answer):
            self._lost_answer = None
            self.struck(f"commit's answer lost with the {victim}")
            if victim == "connection":
                return [StoreAway("the connection was lost")] * len(batch)
            if victim == "core":
                raise Killed("the core was killed")
            if victim == "host":
                self.die()
                raise GreenletExit
            kill_actor(self.host, "session", landed[0].session.id)
        self._world.store.travel()
        return outcomes

    def _refusal(self, operation):
        is_change = isinstance(operation, Change)
        if is_change and self._random.random() < 0.5 and self.suffers("rows locked"):
            return StoreBusy("somebody else has locked the session's rows")
        if (is_change and self.suffers("writes fail")) or (self._random.random() < 0.3 and self.suffers("store flaky")):
            return StoreError("the store failed; nothing was changed")
        return None
