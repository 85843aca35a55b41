import threading
from queue import SimpleQueue

import pytest

from tests.support.waiting import PATIENCE
from turnkeeper.supervision import wakeups as module
from turnkeeper.supervision.dispatcher import Dispatcher
from turnkeeper.supervision.wakeups import Wakeups


@pytest.fixture
def dispatcher():
    dispatcher = Dispatcher("test").start()
    yield dispatcher
    dispatcher.stop()


@pytest.fixture
def wakeups(dispatcher):
    return Wakeups(dispatcher)


@pytest.fixture
def woken():
    return SimpleQueue()


def run(dispatcher, *steps):
    """As the handling of one message. Returns once the mail that it leads to is handled too."""
    dispatcher.post((lambda _: [step() for step in steps], None))
    for _ in range(module.ROUNDS_OF_MAIL + 2):
        dispatcher.flush()


def test_another_thread_wakes_at_once_even_if_the_dispatcher_is_stuck(dispatcher, wakeups, woken):
    stuck = threading.Event()
    dispatcher.post((lambda _: (wakeups.add(woken.put, "due"), stuck.wait(PATIENCE)), None))
    wakeups.add(woken.put, "at once")
    first = woken.get_nowait()
    stuck.set()
    assert (first, woken.get(timeout=PATIENCE)) == ("at once", "due")


def test_the_dispatchers_mail_goes_first(dispatcher, wakeups, woken):
    run(dispatcher, lambda: wakeups.add(woken.put, "answer"), lambda: dispatcher.post((woken.put, "mail")))
    assert (woken.get_nowait(), woken.get_nowait()) == ("mail", "answer")


def test_endless_mail_keeps_nobody_asleep(dispatcher, wakeups):
    awake = threading.Event()

    def again(_=None):
        if not awake.is_set():
            dispatcher.post((again, None))

    run(dispatcher, again, lambda: wakeups.add(threading.Event.set, awake))
    woke = awake.wait(PATIENCE)
    awake.set()
    assert woke


def test_a_deferral_lasts_until_its_release_and_no_longer(dispatcher, wakeups, woken, monkeypatch):
    monkeypatch.setattr(module, "LONGEST_DELAY", 3600)
    run(dispatcher, lambda: wakeups.add(woken.put, 1), wakeups.defer)
    run(dispatcher, lambda: wakeups.add(woken.put, 2))
    assert woken.empty()

    wakeups.release()
    run(dispatcher, lambda: wakeups.add(woken.put, 3))
    assert [woken.get_nowait() for _ in range(3)] == [1, 2, 3]


def test_a_deferral_that_is_never_released_ends_by_itself(dispatcher, wakeups, woken):
    run(dispatcher, lambda: wakeups.add(woken.put, "answer"), wakeups.defer)
    assert woken.get(timeout=PATIENCE) == "answer"


def test_a_deferral_keeps_back_nothing_unless_somebody_was_due(dispatcher, wakeups, woken, monkeypatch):
    monkeypatch.setattr(module, "LONGEST_DELAY", 3600)
    run(dispatcher, wakeups.defer, lambda: wakeups.add(woken.put, "answer"))
    assert woken.get_nowait() == "answer"
