import threading
from contextlib import contextmanager, suppress

from benchmarks.peers.replies import Replies
from benchmarks.workload import reply_to

GUARANTEES = "syncs 3 commits an item; no order per session, no stored reply, and a crash runs the item again"


@contextmanager
def contender(run, workers=1):
    from persistqueue import Empty, SQLiteAckQueue

    queue = SQLiteAckQueue(str(run.folder), multithreading=True)
    queue._putter.execute("PRAGMA synchronous = FULL")  # it leaves this to how SQLite was built
    replies = Replies()
    stopping = threading.Event()

    def work():
        after = {}
        while not stopping.is_set():
            with suppress(Empty):  # `get` can miss a wake-up, so it must not wait long
                item = queue.get(raw=True, timeout=0.05, **after)
                reply = reply_to(item["data"])
                queue.ack(id=item["pqid"])
                replies.deliver(item["data"], reply)
                after = {"id": item["pqid"], "next_in_order": True}  # or it scans all that was acknowledged

    def submit(session, text):
        wait = replies.expect(text)
        queue.put(text)
        return wait

    threads = [threading.Thread(target=work) for _ in range(workers)]
    for thread in threads:
        thread.start()
    try:
        yield submit
    finally:
        stopping.set()
        for thread in threads:
            thread.join()
