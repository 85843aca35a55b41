import gc
import sys
import threading
import weakref

from tests.support.waiting import PATIENCE, eventually
from turnkeeper.supervision.dispatcher import Dispatcher, Timer


def test_timers_fire_when_due_in_order_and_cancelled_ones_never(dispatcher):
    fired = []
    for delay, name in ((2, "last"), (1, "first"), (1, "second")):
        dispatcher.later(delay, (fired.append, name))
    dispatcher.later(0.5, (fired.append, "cancelled")).cancel()
    dispatcher.advance(0.75)
    assert fired == []
    dispatcher.advance(0.25)
    assert fired == ["first", "second"]
    dispatcher.advance(1)
    assert fired == ["first", "second", "last"]


def test_cancelled_timers_do_not_pile_up(dispatcher):
    fired = []
    dispatcher.later(1, (fired.append, "kept"))
    alive = sum(type(each) is Timer for each in gc.get_objects())
    for _ in range(10_000):
        dispatcher.later(3600, (fired.append, "cancelled")).cancel()
    assert sum(type(each) is Timer for each in gc.get_objects()) - alive < 1000
    dispatcher.advance(3600)
    assert fired == ["kept"]


def test_stop_runs_what_was_posted_in_order_and_ends_the_thread():
    dispatcher, seen = Dispatcher("test").start(), []
    for number in range(1000):
        dispatcher.post((seen.append, number))
    dispatcher.post((lambda _: seen.append(threading.current_thread()), None))
    dispatcher.stop()
    assert not seen.pop().is_alive()
    assert seen == list(range(1000))


def test_a_task_that_raises_is_reported_and_the_rest_run():
    dispatcher, seen = Dispatcher("test").start(), []
    dispatcher.on_failure = lambda error: seen.append(type(error))
    dispatcher.post((sys.exit, 1))
    dispatcher.post((seen.append, "next"))
    dispatcher.stop()
    assert seen == [SystemExit, "next"]


def test_endless_mail_does_not_starve_a_timer():
    dispatcher, fired = Dispatcher("test"), threading.Event()

    def again(_):
        if not fired.is_set():
            dispatcher.post((again, None))

    dispatcher.later(0.01, (threading.Event.set, fired))
    again(None)
    dispatcher.start()
    assert fired.wait(PATIENCE)
    dispatcher.stop()


def test_an_idle_dispatcher_holds_no_message():
    dispatcher, message = Dispatcher("test").start(), threading.Event()
    reference = weakref.ref(message)
    dispatcher.post((threading.Event.set, message))
    del message
    eventually(lambda: reference() is None)
    dispatcher.stop()
