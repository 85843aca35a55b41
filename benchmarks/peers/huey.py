from contextlib import contextmanager

from benchmarks.peers.replies import Replies
from benchmarks.workload import reply_to

GUARANTEES = "syncs 2 commits a task; no order per session, no stored reply, and a crash loses the running task"


@contextmanager
def contender(run, workers=1, poll=0.0002):
    """Worker threads share the clients' connection, which is quicker than processes that fight for the file."""
    from huey import SqliteHuey

    huey = SqliteHuey(filename=run.store, fsync=True, results=False)
    replies = Replies()

    @huey.task()
    def handle(text):
        replies.deliver(text, reply_to(text))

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
