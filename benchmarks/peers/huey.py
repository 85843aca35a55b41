from contextlib import contextmanager

from benchmarks.peers.replies import Replies
from benchmarks.workload import reply_to

GUARANTEES = "syncs 2 commits a task; no order per session, no stored reply, and a crash loses the running task"
GUARANTEES_WITH_REPLIES = "the same, but a third synced commit stores the reply, as Turnkeeper does"


@contextmanager
def contender(run, store_replies=False, workers=1, poll=0.0002):
    """Workers are threads, as Turnkeeper's agents are in process, and share the clients' connection."""
    from huey import SqliteHuey, signals

    huey = SqliteHuey(filename=run.store, fsync=True, results=store_replies)
    replies, made = Replies(), {}

    @huey.task()
    def handle(text):
        made[text] = reply_to(text)
        return made[text]

    @huey.signal(signals.SIGNAL_COMPLETE)
    def completed(_, task):
        (text,) = task.args
        replies.deliver(text, made.pop(text))

    def submit(session, text):
        wait = replies.expect(text)
        handle(text)
        return wait

    consumer = huey.create_consumer(workers=workers, periodic=False, initial_delay=poll, max_delay=poll, backoff=1)
    consumer.start()
    try:
        yield submit
    finally:
        consumer.stop(graceful=True)
