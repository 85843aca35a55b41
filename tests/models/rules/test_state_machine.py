"""The production rules against an independent model, through crashes and failed commits.

For a long run: `RULES_EXAMPLES=1500 RULES_SEED=7 pytest tests/models/rules --timeout=0`.
"""

import os
from itertools import takewhile

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule, run_state_machine_as_test

from tests.models.rules.driver import SESSION
from tests.models.rules.machine import one_of, picks, principals, rarely
from tests.models.rules.pair import FAILED
from tests.models.rules.past import Model
from tests.models.rules.unattended import UnattendedMachine
from turnkeeper import OWNER, Busy, Snapshot, Unavailable
from turnkeeper.models.imports import ImportedEntries
from turnkeeper.models.messages import commands
from turnkeeper.models.messages.operations import ListSessions, ReadHistory
from turnkeeper.models.store import slices

crashes = one_of(None, None, "restarted", "rebuilt")
usually = one_of(True, True, True, False)
with_a_past = precondition(lambda machine: machine.model.transcript)


class ConversationMachine(UnattendedMachine):
    """Adds what changes, copies or erases a session's past."""

    def entry_id(self, pick):
        """Mostly a message that is shown, at times a superseded one, and at times one that is no entry."""
        ids = [line.id for line in reversed(self.model.transcript) if line.id and (pick > 5 or not line.superseded)]
        return ids[pick % len(ids)] if ids and pick < 7 else self.message_id(pick)

    @with_a_past
    @rule(who=principals, backs=st.lists(one_of(1, 1, 2, 3, 5, 0), min_size=1, max_size=3), idle=usually)
    def regenerate(self, who, backs, idle):
        for back in backs:
            self.everything_that_waits_can_finish(idle)
            turn = max(0, len(self.model.turns) - back)
            self.do(commands.Regenerate(who, self.pair.turn_id(turn)), "regenerate", who, turn)

    @with_a_past
    @rule(who=principals, pick=picks, idle=usually, replacing=one_of(None, None, "queue", "reject"))
    def rewind(self, who, pick, idle, replacing):
        self.everything_that_waits_can_finish(idle)
        entry, text = self.entry_id(pick), self.text()
        if replacing:
            self._submit(who, f"m{self.words}", text, replacing, entry)
        else:
            self.do(commands.Rewind(who, entry), "rewind", who, entry)

    @rule(who=principals, really=rarely, crash=crashes)
    def delete(self, who, really, crash):
        if really and self.do(commands.Delete(who), "delete", who) is not FAILED:
            self._erase_the_rest(crash)

    @rule(finished=rarely, idle=usually, crash=crashes)
    def prune(self, finished, idle, crash):
        self.everything_that_waits_can_finish(finished)
        while finished and self.model.reported < len(self.model.ended):
            self.report_a_result()
        command = commands.Prune(OWNER, self.driver.now + 1 if idle else 0, None)
        if self.do(command, "prune", idle) not in (FAILED, False):
            self._erase_the_rest(crash)

    @with_a_past
    @rule(fork=st.booleans(), before=one_of(None, None, 0, 1, 2), size=one_of(2, 100), cut=rarely, crash=crashes)
    def go_on_in_a_copy(self, fork, before, size, cut, crash):
        """The driver has one session, so the copy takes the place of its source."""
        driver, source = self.driver, self.model
        driver.mishap = None
        end = self.entry_id(before) if fork and before is not None else "none"
        entries = list(takewhile(lambda entry: entry.id != end, self.pair.entries(superseded=not fork)))
        lines = [line for line in source.transcript if not (fork and line.superseded)][: len(entries)]
        copied = driver.state.session.public_settings() if fork else None
        self.delete(OWNER, True, None)

        turns = ImportedEntries()
        ready = [*turns.add(entries), *turns.finish()]
        for at in range(0, max(len(ready), 1), size):
            ends = at + size >= len(ready)
            driver.do(commands.Fill(OWNER, "token", tuple(ready[at : at + size]), copied, at == 0, ends))
            if not ends:
                self._check_that_nothing_shows(Busy)
            if cut and not ends:
                if crash:
                    driver.reopen(crash)
                driver.do(commands.Tick() if crash else commands.AbandonFill("token"))
                return self._erase_the_rest(None)
        model = self.pair.model = Model()
        model.fill(source, lines)
        if fork:
            model.permission, model.mode, model.tool_allowed = source.permission, source.mode, source.tool_allowed
        self.pair.acknowledged, self.pair.given = set(model.rows), list(model.rows)
        return self.pair.learn_ids()

    def _erase_the_rest(self, crash):
        driver = self.driver
        driver.mishap = driver.mishap if driver.mishap == "resent" else None
        while driver.state.session.erasing:
            if crash:
                driver.reopen(crash)
            self._check_that_nothing_shows(Unavailable)
            driver.do(commands.Erase())
        self.pair.forget()
        assert driver.stored().session.version == 0

    def _check_that_nothing_shows(self, refusal):
        driver = self.driver
        assert driver.snapshot() == Snapshot()
        assert driver.read(ReadHistory(SESSION, None)) == driver.read(ListSessions("", 10)) == []
        with pytest.raises(refusal):
            driver.decide(commands.PauseSession(OWNER))


def test_the_rules_keep_the_promise_and_agree_with_the_model(monkeypatch):
    monkeypatch.setattr(slices, "SLICE_ROWS", 8)  # so that most deletes take several commits
    options = settings(
        max_examples=int(os.environ.get("RULES_EXAMPLES", "60")),
        stateful_step_count=150,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(int(os.environ.get("RULES_SEED", "1")))(ConversationMachine), settings=options)
