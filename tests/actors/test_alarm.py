"""Deadlines of sessions that are not in memory."""

from contextlib import suppress

from tests.support.waiting import eventually
from turnkeeper import Limits, OutcomeUnknown
from turnkeeper.actors.mail import Answered
from turnkeeper.actors.session.actor import SessionActor
from turnkeeper.models.messages.operations import Change
from turnkeeper.supervision.actor import Crash, Killed
from turnkeeper.testing import ScriptedAgent


def test_a_deadline_is_kept_though_its_session_never_heard_that_it_was_stored(spy, open_host):
    def crash_at_the_answer(actor, message, deliver):
        if isinstance(actor, SessionActor) and isinstance(message, Answered) and isinstance(message.question, Change):
            spy.intercept, message = None, Crash(Killed("before it knew"))
        deliver(message)

    agent = ScriptedAgent()
    host = open_host(agent, limits=Limits(idle_unload=0.01))
    spy.intercept = crash_at_the_answer
    with suppress(OutcomeUnknown):
        host.session("chat").submit("A", delay=0.5)
    eventually(lambda: agent.seen == ["A"], "the message to run")
