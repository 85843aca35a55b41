"""The way to the core, which outlasts any one core."""

from collections import deque
from typing import Any

from msgspec.structs import replace

from turnkeeper.actors.mail import Answered, ChildChanged, Inquiry, Job
from turnkeeper.actors.status import StatusBoard
from turnkeeper.models.errors import StoreAway, StoreBusy, StoreError
from turnkeeper.models.log import log_failure
from turnkeeper.models.messages.operations import Change, Operation
from turnkeeper.runtime.telemetry import instruments
from turnkeeper.supervision.actor import Actor, Mail, OnCrash, Ref
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.wakeups import Wakeups

# A batch of large drafts would keep every other session waiting, and swell the write-ahead log.
BATCH_BYTES = 4 * 1024 * 1024
BATCH_OPERATIONS = 1024
TRY_AGAIN_AFTER = 0.1
LONGEST_PAUSE = 1.0


class Batch(Inquiry[list[Any]], frozen=True):
    """To the core, which answers with each operation's outcome, unless it dies."""

    operations: list[Operation[Any]]
    reply_to: Ref[Answered[list[Any]]]


class _Flush(Mail, frozen=True): ...


BatcherMail = Job | Answered[list[Any]] | ChildChanged | _Flush


class BatcherActor(Actor[BatcherMail]):
    """Keeps one batch at the core. What arrives meanwhile forms the next, which is the group commit.

    Jobs that a dead core never answered go to its successor first. A job whose call has expired is dropped,
    and its session is answered with `False`.
    """

    def __init__(self, dispatcher: Dispatcher, board: StatusBoard, wakeups: Wakeups | None, on_crash: OnCrash) -> None:
        super().__init__(dispatcher, on_crash)
        self._board, self._wakeups = board, wakeups
        self._core: Ref[Batch] | None = None
        self._waiting: deque[Job] = deque()
        self._prune_at = BATCH_OPERATIONS
        self._batch: Batch | None = None
        self._jobs: list[Job] = []
        self._will_flush = False

    def on_receive(self, message: BatcherMail) -> None:
        if type(message) is Job:
            self._waiting.append(message)
            if len(self._waiting) > self._prune_at:  # or callers who give up on an absent store would fill memory
                self._waiting = deque(filter(_is_wanted, self._waiting))
                self._prune_at = BATCH_OPERATIONS + 2 * len(self._waiting)
        elif type(message) is _Flush:
            self._flush()
        elif type(message) is Answered and message.question is self._batch:
            assert isinstance(message.outcome, list)  # each operation's error is inside it
            self._finish(message.outcome)
        elif type(message) is ChildChanged and message.status.name == "core":
            self._core = message.ref
            self._take_back()
        if self._waiting and self._batch is None and self._core and not self._will_flush:
            self._will_flush = True
            self.ref.tell(_Flush())  # behind the mail that is already queued, which can still join the batch

    def on_stop(self) -> None:
        if self._wakeups:
            self._wakeups.release()  # or the dispatcher could stop before a deferral ends

    def _flush(self) -> None:
        self._will_flush = False
        if self._core is None:
            return
        waiting, jobs, size, writes = self._waiting, self._jobs, 0, False
        while waiting and size < BATCH_BYTES and len(jobs) < BATCH_OPERATIONS:
            if _is_wanted(job := waiting.popleft()):
                jobs.append(job)
                if type(job.operation) is Change:
                    size, writes = size + job.operation.size, True
                    if job.call:
                        job.call.sent += 1
        if jobs:
            self._batch = Batch([job.operation for job in jobs], self.ref)
            self._sent_at = self.dispatcher.clock()
            self._board.note_batch(self._sent_at)
            if self._wakeups and writes:
                self._wakeups.defer()
            self._core.tell(self._batch)

    def _finish(self, outcomes: list[Any]) -> None:
        if isinstance(away := outcomes[0], StoreAway):
            if not self._board.problem("store"):
                log_failure("the store cannot be reached, and is tried until it can", away)
            self._board.note("store", f"the store cannot be reached: {away}")
            self._take_back()
            self._will_flush = True
            self.later(TRY_AGAIN_AFTER, _Flush())  # the core lives, so no budget is spent
            return
        self._board.note("store", None)
        self._board.note_batch(None)
        if (meters := instruments()) and (changes := sum(type(job.operation) is Change for job in self._jobs)):
            meters.commits.add(changes)
            meters.commit_time.record(self.dispatcher.clock() - self._sent_at)
        jobs, self._jobs, self._batch = self._jobs, [], None
        for job, outcome in zip(jobs, outcomes, strict=True):
            if job.call and job.call.sent and outcome is not True:
                job.call.sent = 0 if outcome is False else job.call.sent - 1
            if isinstance(outcome, StoreError) and job.call and job.call.sent:
                # An earlier try may have landed, and its session cannot go on until it knows.
                if job.call.expires:
                    job.call.abandon(outcome)
                self.later(TRY_AGAIN_AFTER, job)
            elif isinstance(outcome, StoreBusy):
                self.later(
                    min(TRY_AGAIN_AFTER * 2**job.tries, LONGEST_PAUSE), replace(job, tries=min(job.tries + 1, 9))
                )
            elif job.reply_to:
                job.reply_to.tell(Answered(job.operation, outcome))
            elif job.call:
                job.call.answer(outcome)

    def _take_back(self) -> None:
        self._board.note_batch(None)
        self._waiting.extendleft(reversed(self._jobs))
        self._jobs, self._batch = [], None


def _is_wanted(job: Job) -> bool:
    call, session = job.call, job.reply_to
    if call and call.done and not call.sent:
        if session:
            session.tell(Answered(job.operation, False))
        return False
    return session is None or session.is_alive()
