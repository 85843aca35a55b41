"""Resumable turns, and closes whose grace passes when the test says so."""

import queue
import threading

from tests.support.helpers import background
from tests.support.waiting import PATIENCE
from turnkeeper.supervision.dispatcher import Dispatcher

GRACE = 12_345.0


def resumable(puppet, session, id="A"):
    """Submit a message, and return its turn, which is resumable and has taken it."""
    session.submit(id, id=id)
    turn = puppet.next_turn()
    turn.set("resumable", True)
    assert turn.texts() == [id]
    return turn


class Grace:
    """Pass `dispatcher` to `injected`. Then each half of a `close` lasts until it is ended, or the host is done."""

    def dispatcher(self, name):
        dispatcher = Dispatcher(name)
        wait = dispatcher.wait

        def wait_out(drained, timeout):
            if timeout != GRACE / 2:
                return wait(drained, timeout)
            over = threading.Event()
            drained.add_done_callback(lambda _: over.set())
            for _ in ("router", "sessions"):
                dispatcher.flush()
            self._halves.put(over)
            over.wait(PATIENCE)
            return drained.done()

        dispatcher.wait = wait_out
        return dispatcher

    def begin(self, host):
        """Begin to close `host`, and return once it is in the first half of the grace."""
        self._halves = halves = queue.SimpleQueue()
        self._closing = background(host.close, GRACE)
        self._closing.add_done_callback(lambda _: halves.put(threading.Event()))  # it may need no second half
        self._half = self._halves.get(timeout=PATIENCE)

    def pass_half(self):
        self._half.set()
        self._half = self._halves.get(timeout=PATIENCE)

    def run_out(self):
        self._half.set()
        self.await_close()

    def await_close(self):
        self._closing.result(PATIENCE)
