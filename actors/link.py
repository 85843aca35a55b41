"""The way to the core, which outlasts any one core."""

from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from turnkeeper.models.errors import StoreAway, StoreBusy
from turnkeeper.models.messages import Reply
from turnkeeper.models.messages.operations import Change, Operation
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.log import log_failure
from turnkeeper.supervision.supervisor import Child

# A batch of large drafts would keep every other session waiting, and swell the write-ahead log.
BATCH_BYTES = 4 * 1024 * 1024
BATCH_OPERATIONS = 1024
RECONNECT_AFTER = 0.1

WITHDRAWN = object()
"""The outcome of a job that was taken back before any core saw it."""


class Core(Child, Protocol):
    def run(self, batch: list[Operation[Any]], done: Callable[[list[Any]], None]) -> None:
        """Without blocking, have `done` called on any thread with each outcome. If the core dies, it is not."""


class Job:
    __slots__ = ("done", "operation", "sent")

    def __init__(self, operation: Operation[Any], done: Reply) -> None:
        self.operation = operation
        self.done = done
        self.sent = False


class StoreLink:
    """Keeps one batch at the core. What arrives meanwhile forms the next, which is the group commit.

    A batch that a dead core never answered goes to its successor first. Used on the dispatcher's thread.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._core: Core | None = None
        self._waiting: deque[Job] = deque()
        self._batch: list[Job] | None = None
        self._flush_posted = False
        self.away: str | None = None
        """Why the store cannot be reached, while it cannot."""

    def submit(self, operation: Operation[Any], done: Reply) -> Job:
        job = Job(operation, done)
        self._waiting.append(job)
        if self._batch is None and not self._flush_posted:
            self._post_flush()
        return job

    def withdraw(self, job: Job) -> bool:
        if job.sent:
            return False
        if job in self._waiting:
            self._waiting.remove(job)
            job.done(WITHDRAWN)
        return True

    def holds(self, kind: type[Operation[Any]]) -> bool:
        return any(type(job.operation) is kind for job in (*(self._batch or ()), *self._waiting))

    def attach(self, core: Core | None) -> None:
        if self._batch:
            self._waiting.extendleft(reversed(self._batch))
        self._core, self._batch = core, None
        self._post_flush()

    def clear(self) -> None:
        """Forget the core and every job. Whoever waits for one must be told by other means."""
        self._core = self._batch = None
        self._waiting.clear()

    def _post_flush(self) -> None:
        # Posted rather than run, so that the mail already queued can add to this batch.
        self._flush_posted = True
        self._dispatcher.post((self._flush, None))

    def _flush(self, _: None) -> None:
        self._flush_posted = False
        waiting = self._waiting
        if self._core is None or self._batch is not None or not waiting:
            return
        batch: list[Job] = []
        size = 0
        while waiting and size < BATCH_BYTES and len(batch) < BATCH_OPERATIONS:
            job = waiting.popleft()
            job.sent = True
            batch.append(job)
            if isinstance(job.operation, Change):
                size += job.operation.size
        self._batch = batch
        self._send(batch)

    def _send(self, batch: list[Job]) -> None:
        if self._core is None or batch is not self._batch:
            return
        post = self._dispatcher.post
        self._core.run([job.operation for job in batch], lambda outcomes: post((self._finish, (batch, outcomes))))

    def _finish(self, answer: tuple[list[Job], list[Any]]) -> None:
        batch, outcomes = answer
        if batch is self._batch and isinstance(outcomes[0], StoreAway):
            if self.away is None:
                log_failure("the store cannot be reached, and is tried until it can", outcomes[0])
            self.away = str(outcomes[0])
            self._dispatcher.later(RECONNECT_AFTER, (self._send, batch))  # the core lives, so no budget is spent
        elif batch is self._batch:
            self._batch = self.away = None
            for job, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, StoreBusy):
                    self._dispatcher.later(RECONNECT_AFTER, (self._requeue, job))
                else:
                    job.done(outcome)
            self._post_flush()

    def _requeue(self, job: Job) -> None:
        self._waiting.append(job)
        self._post_flush()
