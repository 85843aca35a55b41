import asyncio

import pykka
import pytest

from turnkeeper.supervision.actor import Actor, Killed


class Recorder(Actor):
    def __init__(self, dispatcher):
        self.seen, self.crashes = [], []
        super().__init__(dispatcher, self.crashes.append)

    def on_start(self):
        self.seen.append("started")

    def on_receive(self, message):
        if isinstance(message, BaseException):
            raise message
        self.seen.append(message)
        return len(self.seen)

    def on_stop(self):
        self.seen.append("stopped")


def test_every_way_of_sending_shares_one_order(dispatcher):
    reference = Recorder.start(dispatcher)
    actor = Recorder(dispatcher).spawn()
    actor.tell("told")
    actor.invoke(actor.seen.append, "invoked")
    actor.actor_ref.tell("through the reference")
    answer = actor.actor_ref.ask("asked", block=False)
    dispatcher.advance()
    assert actor.seen == ["started", "told", "invoked", "through the reference", "asked"]
    assert answer.get(timeout=0) == 5
    assert reference.is_alive() and reference not in pykka.ActorRegistry.get_all()


@pytest.mark.parametrize("error", [ValueError(), asyncio.CancelledError(), SystemExit()], ids=repr)
def test_any_exception_ends_that_actor_alone_and_drops_its_mail(dispatcher, error):
    victim, neighbour = Recorder(dispatcher), Recorder(dispatcher)
    victim.later(1, victim.seen.append, "timer")
    for message in ("before", error, "after"):
        victim.tell(message)
    unanswered = victim.actor_ref.ask("asked", block=False)
    neighbour.tell("fine")
    dispatcher.advance(1)
    assert (victim.seen, victim.crashes, neighbour.seen) == (["before", "stopped"], [error], ["fine"])
    assert not victim.actor_ref.is_alive()
    with pytest.raises(pykka.ActorDeadError):
        unanswered.get(timeout=0)


def test_a_failed_ask_is_the_askers_problem(dispatcher):
    actor = Recorder(dispatcher)
    answer = actor.actor_ref.ask(ValueError("bad question"), block=False)
    dispatcher.advance()
    with pytest.raises(ValueError, match="bad question"):
        answer.get(timeout=0)
    assert actor.actor_ref.is_alive()


def test_kill_comes_after_present_mail_and_is_reported_once(dispatcher):
    actor = Recorder(dispatcher)
    actor.tell("mail")
    actor.kill()
    actor.kill()
    dispatcher.advance()
    assert (actor.seen, list(map(type, actor.crashes))) == (["mail", "stopped"], [Killed])


def test_a_crash_is_reported_even_if_stopping_fails_too(dispatcher):
    actor = Recorder(dispatcher)
    actor.on_stop = lambda: 1 / 0
    actor.kill()
    dispatcher.advance()
    assert list(map(type, actor.crashes)) == [Killed]


def test_a_stop_is_no_crash(dispatcher):
    actor = Recorder(dispatcher)
    actor.actor_ref.stop(block=False)
    dispatcher.advance()
    actor.halt()
    assert (actor.seen, actor.crashes) == (["stopped"], [])
