"""Adds to the machine what happens with nobody at hand: deploys, calls that wait, deadlines and timers."""

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from tests.models.rules.machine import SessionMachine, answers, one_of, outcomes, principals, rarely, with_a_turn
from turnkeeper import OWNER
from turnkeeper.models.messages import commands

effects = one_of("execute", "execute", None)


class UnattendedMachine(SessionMachine):
    @rule(who=principals, delays=st.lists(one_of(0.0, 1.0, 60.0), min_size=1, max_size=3), collect=st.booleans())
    def schedule(self, who, delays, collect):
        for delay in delays:
            text = self.text()
            self._submit(who, f"m{self.words}", text, "collect" if collect else "queue", delay=delay)

    @rule(who=principals, burst=st.lists(one_of(0.25, 0.25, 8.0, None), min_size=1, max_size=4), gap=one_of(0.125, 1.0))
    def debounce(self, who, burst, gap):
        for seconds in burst:
            text = self.text()
            self._submit(who, f"m{self.words}", text, "collect", debounce=seconds)
            self.time_passes(gap, timer_is_late=False)

    @with_a_turn
    @rule(stale=rarely)
    def stall(self, stale):
        run, run_id = self.run(stale)
        self.do(commands.Overdue(run_id, "it stalled"), "overdue", run)

    @with_a_turn
    @rule(times=one_of(2, 3, 7))
    def keep_failing(self, times):
        for _ in range(times):
            self.submit(OWNER, ["queue"])
            self.take_and_end("failed", 0.0)

    @with_a_turn
    @rule(takes=st.booleans(), asks=rarely, outcome=one_of("lost", "lost", "failed"), auto_resume=st.booleans())
    def deploy(self, takes, asks, outcome, auto_resume):
        driver = self.driver
        if self.model.crash:  # a closing host recovers nothing
            return
        blocked, driver.blocked = driver.blocked, "unavailable"
        driver.env.closing = driver.env.handing_over = True
        if asks:
            self.approve_or_ask(False, "execute", 60.0, [], "call")
        if takes:
            self.take(stale=False, steerable=True, answer_lost=False)
        self.end(False, outcome, 0.0)
        driver.blocked = blocked
        self.crash_and_reopen("restarted", auto_resume, recovery_waits=False)

    @with_a_turn
    @rule(effect=effects, early=st.lists(answers, max_size=1), late=st.lists(answers, max_size=2), outcome=outcomes)
    def lose_a_run_that_waits(self, effect, early, late, outcome):
        self.take(stale=False, steerable=True, answer_lost=False)
        self.call(effect, "ls", early)
        self.end(False, "lost" if outcome == "completed" else outcome, 0.0)
        for answer in late if self.model.requests else ():
            self.answer(1, answer)

    @precondition(lambda machine: machine.model.turn and machine.model.turn.waiting)
    @rule(effect=effects, text=one_of("ls", "ls", "another call"), then=st.lists(answers, max_size=1))
    def call(self, effect, text, then):
        self.record(False, "tool_call", 0, False, text)
        self.approve_or_ask(False, effect, 60.0, then, "call")
