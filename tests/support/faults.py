"""Faults at the one door to the store, each aimed at a chosen commit."""

import threading

from tests.support.waiting import PATIENCE
from turnkeeper import StoreError
from turnkeeper.models.messages.operations import Change
from turnkeeper.models.rows import ChunkRow, DraftRow, EntryRow, MessageRow, TurnRow
from turnkeeper.models.store.batch import run_batch

# The kinds of commit, each known by a row that it writes.
_MARKS = {
    "admission": lambda row: isinstance(row, DraftRow),
    "handoff": lambda row: isinstance(row, MessageRow) and row.state == "handed_off",
    "take": lambda row: isinstance(row, MessageRow) and row.state == "executed",
    "record": lambda row: isinstance(row, EntryRow) and row.role != "user",
    "checkpoint": lambda row: isinstance(row, ChunkRow),
    "end": lambda row: isinstance(row, TurnRow) and row.ended_at is not None,
}


def is_commit(operation, kind):
    return isinstance(operation, Change) and (kind == "any" or any(map(_MARKS[kind], operation.rows)))


class Trap:
    """Springs once, `before` or `after` the next commit of a kind."""

    def __init__(self, when, kind, action):
        self.when, self.kind, self.action = when, kind, action
        self.sprung = threading.Event()
        self.released = threading.Event()

    def reached(self):
        assert self.sprung.wait(PATIENCE), f"no {self.kind} was committed"

    def release(self):
        self.released.set()


class FaultyCore:
    """Its `run_batch` stands in for the core's."""

    def __init__(self):
        self.batches = []
        self.refusals = 0
        self._traps = []
        self._refused = None

    def trap(self, when, kind, action):
        self._traps.append(Trap(when, kind, action))
        return self._traps[-1]

    def stall(self, when, kind):
        """Hang until the trap is released."""
        trap = self.trap(when, kind, lambda connection: trap.released.wait())
        return trap

    def die(self, when, kind):
        """Crash without an answer."""

        def crash(connection):
            raise OSError("the core was unplugged")

        return self.trap(when, kind, crash)

    def refuse(self, kind):
        """Fail every commit of a kind, until `mend`."""
        self._refused = kind

    def mend(self):
        self._refused = None
        traps, self._traps = self._traps, []
        for trap in traps:
            trap.release()

    def commits(self, kind):
        return [operation for batch in list(self.batches) for operation in batch if is_commit(operation, kind)]

    def run_batch(self, connection, batch, *args, **kwargs):
        kind = self._refused
        refused = [kind is not None and is_commit(operation, kind) for operation in batch]
        allowed = [operation for operation, no in zip(batch, refused, strict=True) if not no]
        self._spring("before", allowed, connection)
        outcomes = iter(run_batch(connection, allowed, *args, **kwargs))
        self.batches.append(allowed)
        self.refusals += sum(refused)
        self._spring("after", allowed, connection)
        return [StoreError("the disk is full") if no else next(outcomes) for no in refused]

    def _spring(self, when, batch, connection):
        for trap in list(self._traps):
            if trap.when == when and not trap.sprung.is_set() and any(is_commit(each, trap.kind) for each in batch):
                trap.sprung.set()
                trap.action(connection)
