"""One store and its hosts, from a seed to an audit."""

import contextlib
import gc
import random
from collections import Counter
from dataclasses import dataclass
from unittest.mock import patch

from greenlet import getcurrent

from tests.chaos import stored
from tests.chaos.audit import Audit
from tests.chaos.clients import SESSIONS
from tests.chaos.ledger import UNPLANNED
from tests.simulation import faults
from tests.simulation.machine import Machine
from tests.simulation.program import Program
from tests.simulation.scheduler import Process, Scheduler
from tests.simulation.store import Location, Store
from turnkeeper import Inspector, NotFound, Snapshot
from turnkeeper.models import ids

FAULTS_IN_A_WORLD = 200
STORE = "the store"


@dataclass
class Report:
    name: str
    faults: Counter
    work: Counter
    breaches: dict
    digest: str


class _Logger:
    """As much of loguru's as a host uses."""

    def __init__(self, write):
        self.warning = lambda template, *values: write(template.format(*values))
        self.bind = self.opt = lambda **options: self


class World:
    """All that happens in it follows from its `name`. `echo` is given each line of the trace."""

    def __init__(self, name, echo=None):
        self._name, self._random = name, random.Random(name)
        self.scheduler = Scheduler(self._random, echo)
        self._size = self._random.choice([1, 3])
        self._faults, self._notes = Counter(), []
        self._machines, self._programs, self._calm = {}, [], False
        self._audit, self._breached = None, False

    def run(self):
        with self._in_place_of_the_real_world():
            self.store = Store(self.scheduler, shared=self._size > 1)
            self.scheduler.spawn(Process("world"), self._direct)
            self.scheduler.run()
            for machine in self._machines.values():
                machine.loop.abandon_tasks()
            self.store.connection.database.close()
        work = Counter(self._audit.counts())
        work["messages served out of turn"] = sum(machine.overtakings for machine in self._machines.values())
        work["simulated seconds"] = round(self.scheduler.time)
        work["worlds of one host" if self._size == 1 else "worlds of three hosts"] = 1
        return Report(self._name, self._faults, work, self._audit.breaches(), self.scheduler.digest.hexdigest())

    def note(self, kind, **fields):
        self._breached |= kind == "breach"
        self._notes.append({"kind": kind, **fields})
        self.scheduler.trace(f"{kind} {fields}")

    def struck(self, fault, machine):
        self._faults[fault] += 1
        self.note("fault", fault=fault, host=machine.process.name)

    @contextlib.contextmanager
    def _in_place_of_the_real_world(self):
        with contextlib.ExitStack() as stack:
            for name, stand_in in {
                "turnkeeper.models.store.location.locate": lambda name: Location(self.store, self._machines.get(name)),
                "loguru.logger": _Logger(self._log),
                "atexit.register": lambda function: None,  # a killed host would be woken when Python exits
            }.items():
                stack.enter_context(patch(name, stand_in))
            stack.callback(ids.reseed)
            ids.reseed(f"{self._random.getrandbits(32):08x}")
            yield

    def _log(self, text):
        machine = self._machines.get(getattr(getattr(getcurrent(), "process", None), "name", None))
        if machine and UNPLANNED.search(text):
            machine.breach("unplanned errors", text[-2000:])

    def _direct(self):
        try:
            self._rage()
            stored.drain(STORE, self._release, self.scheduler.until)
            for program in self._programs:
                program.close(grace=1)
            self.scheduler.sleep(0.05)
            while self._living():
                self.scheduler.sleep(0.1)
        except AssertionError as error:
            self.note("breach", promise="stuck", detail=str(error)[:3000])
        finally:
            for machine in self._machines.values():
                machine.die()
        self._audit = Audit(self._notes, stored.Stored.read(STORE))

    def _rage(self):
        choose = self._random
        # Each world has its own mix, so that a rare fault is common somewhere, and a common one is absent.
        usual = faults.ON_A_SHARED_STORE if self.store.shared else faults.ON_ANY_STORE
        weights = [weight * choose.choice([0.01, 1, 1, 3]) for weight in usual.values()]
        pace = choose.choice([0.003, 0.008, 0.02]) / self._size
        while self._faults.total() < FAULTS_IN_A_WORLD and not self._breached:
            self._calm = False
            for left in reversed(range(choose.randint(20, 120))):
                self._replace_the_dead()
                self.scheduler.sleep(choose.expovariate(1 / pace))
                if living := self._living():
                    # The rare faults strand the most, so any is as likely to be the last before a lull.
                    (fault,) = choose.choices(list(usual), weights if left else None)
                    fault(choose.choice(living), choose)
            self._lull()

    def _lull(self):
        """Stop the clients. With no call to nudge it, each session must get over the last faults by itself."""
        until = self.scheduler.until
        self.scheduler.sleep(self._random.uniform(0, 0.02))
        self.note("lull")
        self._calm = True
        over = max(program.machine.disarm() for program in self._programs)
        self.scheduler.sleep(max(0, over - self.scheduler.time))
        self._settle()
        while not self._living():  # otherwise the survivors must take over, with no new host to do it for them
            self._replace_the_dead()
            self._settle()
        stored.wait_for_rest(STORE, until)
        self._settle()
        for program in self._living():
            owed = program.machine.owed
            try:
                until(lambda owed=owed: not owed)
            except AssertionError:
                raise AssertionError(f"no answer to {[call.command for call in owed]}") from None
            try:
                until(lambda program=program: program.shows(_stored_snapshot()))
            except AssertionError:
                program.machine.breach("wrong event streams", "the events do not fold to what is stored")
        with Inspector(STORE) as inspector:
            for fault in inspector.check():
                self.note("breach", promise="broken invariants", detail=fault)

    def _settle(self):
        self.scheduler.until(
            lambda: all(each.is_settled() for each in self._programs), "every host being well and idle"
        )

    def _release(self, session):
        self._random.choice(self._living()).release(session)

    def _living(self):
        return [program for program in self._programs if not program.machine.process.dead]

    def _replace_the_dead(self):
        self._programs = self._living()
        while len(self._programs) < self._size:
            name = f"host-{len(self._machines) + 1}"
            self._machines[name] = Machine(self, name)
            self._programs.append(Program(self._machines[name], lambda: self._calm))


def _stored_snapshot():
    """Asking a host would make it catch up, and hide that it had missed something."""
    with contextlib.suppress(NotFound), Inspector(STORE) as inspector:
        return inspector.snapshot(SESSIONS[0])
    return Snapshot()


def simulate(name, echo=None):
    gc.disable()  # it would run finalizers at moments that no seed decides
    try:
        return World(name, echo).run()
    finally:
        gc.collect(0)  # the whole world is still in the youngest generation
        gc.enable()
