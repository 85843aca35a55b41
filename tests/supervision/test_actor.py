import asyncio
from types import SimpleNamespace

import pykka
import pytest

from turnkeeper.supervision.actor import Actor, Crash, Killed


class Recorder(Actor):
    def __init__(self, dispatcher, log):
        super().__init__(dispatcher, log.crashes.append)
        self._log = log

    def on_receive(self, message):
        if isinstance(message, BaseException):
            raise message
        if message == "set a timer":
            self.later(1, "timer")
        self._log.seen.append(message)
        return len(self._log.seen)

    def on_dead_letter(self, message):
        self._log.dead_letters.append(message)

    def on_stop(self):
        self._log.seen.append("stopped")
        if "fail to stop" in self._log.seen:
            raise OSError


@pytest.fixture
def start(dispatcher):
    def start():
        log = SimpleNamespace(seen=[], crashes=[], dead_letters=[])
        return Recorder.start(dispatcher, log), log

    return start


def test_telling_and_asking_share_one_order(start, dispatcher):
    actor, log = start()
    actor.tell("set a timer")
    answer = actor.ask("asked", block=False)
    dispatcher.advance(1)
    assert (log.seen, answer.get(timeout=0)) == (["set a timer", "asked", "timer"], 2)
    assert isinstance(actor, pykka.ActorRef) and actor not in pykka.ActorRegistry.get_all()


@pytest.mark.parametrize("error", [ValueError(), asyncio.CancelledError(), SystemExit()], ids=repr)
def test_any_exception_ends_that_actor_alone_and_makes_its_mail_dead_letters(start, dispatcher, error):
    (victim, log), (neighbour, neighbours_log) = start(), start()
    for message in ("before", error, "in the mailbox"):
        victim.tell(message)
    unanswered = victim.ask("asked", block=False)
    neighbour.tell("fine")
    dispatcher.advance()
    victim.tell("too late")
    dispatcher.advance()
    assert (log.seen, log.crashes, neighbours_log.seen) == (["before", "stopped"], [error], ["fine"])
    assert (log.dead_letters, victim.is_alive()) == (["in the mailbox", "too late"], False)
    with pytest.raises(pykka.ActorDeadError):
        unanswered.get(timeout=0)


def test_a_failed_ask_is_the_askers_problem(start, dispatcher):
    actor, _ = start()
    answer = actor.ask(ValueError("bad question"), block=False)
    dispatcher.advance()
    with pytest.raises(ValueError, match="bad question"):
        answer.get(timeout=0)
    assert actor.is_alive()


@pytest.mark.parametrize("mail", ["mail", "fail to stop"])
def test_a_crash_comes_after_present_mail_and_is_reported_once(start, dispatcher, mail):
    actor, log = start()
    for message in (mail, Crash(Killed()), Crash(Killed())):
        actor.tell(message)
    dispatcher.advance()
    assert (log.seen, list(map(type, log.crashes))) == ([mail, "stopped"], [Killed])


def test_a_stop_is_no_crash(start, dispatcher):
    actor, log = start()
    actor.stop(block=False)
    actor.stop(block=False)
    dispatcher.advance()
    assert (log.seen, log.crashes) == (["stopped"], [])
