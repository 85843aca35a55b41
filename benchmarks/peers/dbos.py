import os
import sqlite3
from contextlib import closing, contextmanager

from benchmarks.peers.replies import Replies
from benchmarks.workload import reply_to

GUARANTEES = "syncs each commit; keeps order per session and stores the reply; a crash runs the workflow again"


def on_sqlite(run, pool=1, **settings):
    """One pooled connection, so that writers queue for it rather than sleep in SQLite's busy handler."""
    import sqlalchemy

    with closing(sqlite3.connect(run.store)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")  # DBOS would keep the slower rollback journal
    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", lambda new, _: new.execute("PRAGMA synchronous = FULL"))
    return contender(f"sqlite:///{run.store}", pool, **settings)


def on_postgres(url, pool=20, **settings):
    return contender(url, pool, **settings)


@contextmanager
def contender(url, pool, poll=0.01, wake=True):
    """A client is woken when its workflow's body ends, a little before DBOS has stored the reply."""
    for name in [name for name in os.environ if name.startswith("DBOS")]:
        del os.environ[name]  # these could connect it to its maker's service
    from dbos import DBOS, SetEnqueueOptions

    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url,
            "sys_db_pool_size": pool,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    replies = Replies()

    @DBOS.workflow()
    def handle(text):
        reply = reply_to(text)
        replies.deliver(text, reply)
        return reply

    def submit(session, text):
        wait = replies.expect(text)
        with SetEnqueueOptions(queue_partition_key=session):
            queue.enqueue(handle, text)
        if wake:
            DBOS.wake_queue(queue.name)
        return wait

    DBOS.launch()
    try:
        queue = DBOS.register_queue("turns", partition_concurrency=1, polling_interval_sec=poll)
        yield submit
    finally:
        DBOS.destroy(workflow_completion_timeout_sec=5)
