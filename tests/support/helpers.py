"""Short ways to say what many tests say. A message's id is its text, unless a test needs otherwise."""

import contextlib
import threading
from concurrent.futures import Future

import pytest

from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Conflict, RestartPolicy

QUICK_RESTARTS = RestartPolicy(base_delay=0.01)
NO_RESTARTS = RestartPolicy(max_restarts=0)

in_process = pytest.mark.parametrize("puppet", ["in_process"], indirect=True)


class Results(list):
    """An `on_result` that keeps what it is given."""

    async def __call__(self, result):
        self.append(result)


def submit(session, ids, **options):
    return [session.submit(id, id=id, **options) for id in ids]


def converse(session, ids):
    """Have each message answered in turn, and return the turns."""
    return [session.wait(session.submit(id, id=id).id, PATIENCE).turn for id in ids]


def dialogue(count, size=0):
    """Entries to import. Copying or erasing 600 takes several commits."""
    return [{"role": ("user", "assistant")[number % 2], "text": f"{number:<{size or 1}}"} for number in range(count)]


def texts(items):
    return [item.text for item in items]


def queued(session):
    return texts(session.snapshot().queue)


def hold(session):
    shown = session.snapshot().hold
    return shown and shown.reason


def lines(session):
    return [(entry.role, entry.text) for entry in session.transcript()]


def reply(session, id):
    return session.wait(id, PATIENCE).reply


def status(session, id):
    return session.wait(id, PATIENCE).turn.status


def await_hold(session, reason):
    eventually(lambda: hold(session) == reason, f"the hold {reason!r}")


def await_state(session, id, state):
    eventually(lambda: session.message(id).state == state, f"the state {state!r} of {id!r}")


def await_child(host, name, state):
    return eventually(lambda: (child := host.status().children[name]).state == state and child, f"{name} {state}")


def hand_off(session, id):
    """Steer with a new message, and wait until the running turn holds it untaken."""
    session.submit(id, id=id, when_busy="steer")
    await_state(session, id, "handed_off")


@contextlib.contextmanager
def conflict(reason):
    with pytest.raises(Conflict) as raised:
        yield
    assert raised.value.reason == reason


def background(function, *args, **kwargs):
    """Call `function` on a thread of its own, and return its `Future`."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def together(*functions):
    """Call the functions at once, each on its own thread, and return what each returned or raised."""
    barrier = threading.Barrier(len(functions))

    def run(function):
        barrier.wait()
        return function()

    futures = [background(run, function) for function in functions]
    return [future.exception(PATIENCE) or future.result() for future in futures]


def problems(host):
    """Without the one that a host behind a pooler always has."""
    return [each for each in host.status().problems if "pooler" not in each]
