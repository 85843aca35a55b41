"""Watches and disturbs a host's mail, through the seam for its dispatchers."""

import contextlib
import threading
import weakref

from tests.support.waiting import eventually
from turnkeeper.actors.mail import Call
from turnkeeper.actors.session.actor import SessionActor
from turnkeeper.supervision.actor import Actor
from turnkeeper.supervision.dispatcher import Dispatcher


class Spy:
    """Pass `dispatcher` to `injected`. It sees the sessions' thread of each host that is then made."""

    def __init__(self):
        self.intercept = None
        """`(actor, message, deliver)`, called in place of each delivery while it is set."""
        self._actors = weakref.WeakSet()
        self._calls = weakref.WeakSet()
        self._lock = threading.Lock()

    def dispatcher(self, name):
        dispatcher = Dispatcher(name)
        if name == "sessions":
            self.sessions_thread, post = dispatcher, dispatcher.post
            dispatcher.post = lambda task: post((self._deliver, task))
        return dispatcher

    def loaded(self):
        """The sessions that have an actor, by id."""
        with self._lock:
            return {actor.id: actor.ref for actor in self._living(SessionActor)}

    def living(self, kind):
        """A reference to each actor of a kind that has had mail."""
        with self._lock:
            return [actor.ref for actor in self._living(kind)]

    def _living(self, kind):
        return [actor for actor in self._actors if isinstance(actor, kind) and actor.ref.is_alive()]

    def await_calls(self, count):
        """Wait until the host owes `count` answers, so that calls made on other threads have surely arrived."""
        eventually(lambda: self._owed() == count, f"{count} calls")
        for _ in ("router", "session", "batcher"):
            self.sessions_thread.flush()

    @contextlib.contextmanager
    def lagging(self):
        """Keep the sessions' thread from doing anything."""
        lag = threading.Event()
        self.sessions_thread.post((threading.Event.wait, lag))
        try:
            yield
        finally:
            lag.set()

    def _owed(self):
        with self._lock:
            return sum(not call.done for call in self._calls)

    def _deliver(self, task):
        function, message = task
        actor = getattr(function, "__self__", None)
        with self._lock:
            if isinstance(actor, Actor):
                self._actors.add(actor)
            if isinstance(message, Call) and message.reply:
                self._calls.add(message)
        if intercept := self.intercept:
            intercept(actor, message, function)
        else:
            function(message)
