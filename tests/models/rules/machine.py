"""Drives the product and the model through a session's queue and turns, with crashes and failed commits."""

from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)

from tests.models.rules.model import EFFECTS, PERMISSIONS
from tests.models.rules.pair import FAILED, Pair
from turnkeeper import OWNER, Draft, Principal, Question, TurnStopped, Usage
from turnkeeper.models.messages import commands, protocol
from turnkeeper.models.rules.settlement import settle

OTHERS = [
    Principal("ann", "approver", ceiling="accept_edits"),
    Principal("ann", "controller"),  # the same person, since demoted
    Principal("bot", paired=False, ceiling="auto"),
    Principal("guest", "viewer"),
]
PARTS = [("text", None), ("text", None), ("reasoning", None), ("tool_input", "call"), ("tool_input", "other")]
PARTS += [("progress", None), ("progress", "other")]


def one_of(*choices):
    """Repeat a choice to make it likelier."""
    return st.sampled_from(choices)


principals = one_of(*[OWNER] * 8, *OTHERS)
picks = st.integers(0, 7)
rarely = one_of(*[False] * 7, True)
outcomes = one_of("completed", "completed", "failed", "retry", "lost")
delays = one_of(0.0, 1.0, 60.0)
answers = st.tuples(principals, one_of(True, True, False), one_of(None, *PERMISSIONS), one_of(False, False, True))

# Steps are few, so none is spent where all that it could show is a refusal.
with_messages = precondition(lambda machine: machine.model.rows)
with_a_queue = precondition(lambda machine: machine.model.queue)
with_a_turn = precondition(lambda machine: machine.model.turn)


class SessionMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.pair = Pair()
        self.driver, self.do = self.pair.driver, self.pair.do
        self.words = 0
        self.resumable = False

    @property
    def model(self):
        return self.pair.model

    def text(self):
        self.words += 1
        return f"text {self.words} \0\u2028\U0001f600"

    def message_id(self, pick):
        """Mostly a queued message, at times one that has left, and at times none."""
        ids = (pick < 6 and self.model.queue + self.model.scheduled) or [*reversed(self.model.rows), "unknown"]
        return ids[pick % len(ids)]

    def run(self, stale=False):
        """The newest run, or the one before it, in the model's terms and in the product's."""
        runs = [(0, 0), (0, 0), *self.pair.seen]
        run = runs[-2 if stale else -1]
        return run, self.pair.run_id(run)

    @initialize(
        permission=one_of(*PERMISSIONS),
        mode=one_of("default", "goal", "plan"),
        queued=st.integers(0, 4),
        resumable=st.booleans(),
    )
    def begin(self, permission, mode, queued, resumable):
        self.resumable = resumable
        self.configure(OWNER, permission, mode)
        for _ in range(queued):
            self.submit(OWNER, ["queue"])

    # Callers

    @rule(
        who=principals,
        ways=st.lists(
            one_of("queue", "queue", "steer", "steer", "collect", "collect", "interrupt", "reject"),
            min_size=1,
            max_size=3,
        ),
    )
    def submit(self, who, ways):
        for when_busy in ways:
            text = self.text()
            id = f"m{self.words}"
            if self._submit(who, id, text, when_busy) and when_busy in ("steer", "interrupt"):
                self.pair.clicks.append(id)

    @with_messages
    @rule(pick=picks, other_author=rarely, other_text=rarely)
    def submit_again(self, pick, other_author, other_text):
        if row := self.model.rows.get(id := self.message_id(pick)):
            self._submit(
                OTHERS[0] if other_author else row.author, id, "other" if other_text else row.original, "steer"
            )

    def _submit(self, who, id, text, when_busy, replacing=None, delay=None, debounce=None):
        command = commands.submit(who, Draft(text), id, when_busy, replacing=replacing, delay=delay, debounce=debounce)
        reply = self.do(command, "submit", who, id, text, when_busy, replacing, delay, debounce)
        if reply is not FAILED:
            self.pair.acknowledged.add(id)
            assert (reply.id, reply.state, reply.text) == (id, self.model.rows[id].state, self.model.rows[id].text)
        return reply is not FAILED

    @with_messages
    @rule(who=principals, clicks=st.lists(picks, min_size=1, max_size=3))
    def send_now(self, who, clicks):
        for id in map(self.message_id, clicks):
            if self.do(commands.SendNow(who, id), "send_now", who, id) is not FAILED:
                self.pair.clicks.append(id)

    @with_a_queue
    @rule(who=principals, pick=picks, direction=one_of("up", "down"))
    def move(self, who, pick, direction):
        id = self.message_id(pick)
        self.do(commands.Move(who, id, direction), "move", who, id, direction)

    @with_messages
    @rule(who=principals, pick=picks, revision=one_of(None, 0, 1))
    def edit(self, who, pick, revision):
        id, text = self.message_id(pick), self.text()
        self.do(commands.Edit(who, id, text, revision), "edit", who, id, text, revision)

    @with_messages
    @rule(who=principals, pick=picks)
    def cancel(self, who, pick):
        id = self.message_id(pick)
        if self.do(commands.Cancel(who, id), "cancel", who, id) is not FAILED:
            self.pair.cancelled.add(id)

    @with_messages
    @rule(who=principals, pick=picks)
    def wait(self, who, pick):
        id = self.message_id(pick)
        self.do(commands.Wait(who, id), "wait", who, id)

    @rule(
        who=principals, abort=st.booleans(), queue=one_of("run", "run", "hold", "clear"), back=one_of(None, None, 1, 2)
    )
    def stop(self, who, abort, queue, back):
        turn = back and max(0, len(self.model.turns) - back)
        turn_id = back and self.pair.turn_id(turn)
        reply = self.do(commands.StopTurn(who, abort, queue, turn_id), "halt", who, abort, queue, turn)
        if reply is not FAILED:
            self.pair.cancelled.update(message.id for message in reply)

    @rule(who=principals, pause=one_of(False, False, True))
    def pause_or_resume(self, who, pause):
        self.do((commands.PauseSession if pause else commands.ResumeSession)(who), "pause" if pause else "resume", who)

    @precondition(lambda machine: machine.model.turns)
    @rule(who=principals, back=one_of(1, 1, 2, 3))
    def retry(self, who, back):
        turn = max(0, len(self.model.turns) - back)
        self.do(commands.Retry(who, self.pair.turn_id(turn)), "retry", who, turn)

    @rule(who=principals)
    def compact(self, who):
        self.do(commands.Compact(who), "compact", who)

    @rule(who=principals, permission=one_of(*PERMISSIONS), mode=one_of("default", "goal", "plan"))
    def configure(self, who, permission, mode):
        self.do(commands.Configure(who, {"permission": permission, "mode": mode}), "configure", who, permission, mode)

    @precondition(lambda machine: machine.model.requests)
    @rule(back=one_of(1, 1, 2), answer=answers)
    def answer(self, back, answer):
        who, yes, grant, remember = answer
        requests = self.model.requests
        number = max(0, len(requests) - back)
        kind = requests[number].kind
        given = ["yes" if yes else "no"] if kind == "question" else yes
        how = (given, grant if kind == "plan" and yes else None, remember and yes and kind == "tool")
        self.do(commands.AnswerRequest(who, self.pair.request_ids[number], *how), "answer", who, number, *how)

    # The agent

    @with_a_turn
    @rule(stale=rarely, steerable=one_of(True, True, False), answer_lost=rarely, cancelled=one_of(False, False, True))
    def take(self, stale, steerable, answer_lost, cancelled=False):
        run, run_id = self.run(stale)
        seen = self.pair.seen.get(run, 0)
        turn = self.model.running
        first = turn and not (turn.took or turn.retries or turn.goes_on)
        take = protocol.Take(run_id, seen, steerable, resumable=self.resumable)
        for _ in range(2 if answer_lost else 1):
            reply = self.do(take, "take", run, seen, steerable, self.resumable)
        if reply is FAILED or isinstance(reply, TurnStopped):
            return
        if not cancelled:
            self.pair.seen[run] += len(reply)
            self.pair.given += [message.id for message in reply]
        if first and (plan := self.driver.state.turn.plan_id):
            self.pair.plans_run.append(plan)

    @precondition(lambda machine: machine.model.offered_id)
    @rule(stale=rarely, accepted=st.booleans(), times=one_of(1, 1, 9))
    def answer_offers(self, stale, accepted, times):
        for _ in range(times):
            run, run_id = self.run(stale)
            id = self.model.offered_id or self.message_id(0)
            self.do(protocol.Offered(run_id, id, accepted), "offered", run, id, accepted)
            if times > 1:
                self.time_passes(0.25, timer_is_late=False)

    @with_a_turn
    @rule(accepted=st.booleans(), times=one_of(9, 1, 2))
    def steer(self, accepted, times):
        self.submit(OWNER, ["steer"])
        self.answer_offers(False, accepted, times)

    @with_a_turn
    @rule(stale=rarely)
    def wait_for_steering(self, stale):
        run, run_id = self.run(stale)
        self.do(protocol.Renew(run_id), "renew", run)

    @with_a_turn
    @rule(parts=st.lists(one_of(*PARTS), min_size=1, max_size=3), checkpoint=st.booleans())
    def emit(self, parts, checkpoint):
        for part in parts if self.model.running and not self.model.crash else ():
            self.driver.emit(*part, text := self.text())
            self.model.unsaved.append((*part, text))
        if checkpoint:
            self.do(commands.Checkpoint(), "checkpoint")

    @with_a_turn
    @rule(
        stale=rarely,
        role=one_of("assistant", "assistant", "tool_call", "tool_call", "tool_result", "summary"),
        tokens=one_of(0, 1, 20),
        partial=rarely,
    )
    def record(self, stale, role, tokens, partial, text=None):
        (run, run_id), text, partial = self.run(stale), text or self.text(), partial and role == "assistant"
        call_id, usage = "call" if "tool" in role else None, Usage(output_tokens=tokens) if tokens else None
        command = protocol.Append(run_id, role, text, None, call_id, usage, partial)
        self.do(command, "record", run, role, text, tokens, partial)

    @with_a_turn
    @rule(
        stale=rarely,
        effect=one_of("execute", None, *EFFECTS),
        timeout=one_of(1.0, 60.0),
        then=st.lists(answers, max_size=2),
        call=one_of(None, "call", "call", "other"),
    )
    def approve_or_ask(self, stale, effect, timeout, then, call):
        run, run_id = self.run(stale)
        if effect:
            asked = protocol.Approve(run_id, "shell", {"line": "ls"}, effect, timeout, call)
            self.do(asked, "approve", run, effect, timeout, call)
        else:
            self.do(
                protocol.Ask(run_id, (Question("Go on?", ("yes", "no")),), timeout, call), "ask", run, timeout, call
            )
        for answer in then if self.model.requests else ():
            self.answer(1, answer)

    @with_a_turn
    @rule(stale=rarely, then=st.lists(answers, max_size=2), ends=st.booleans())
    def propose(self, stale, then, ends):
        run, run_id = self.run(stale)
        if self.do(protocol.Propose(run_id, self.text()), "propose", run) is not FAILED:
            for answer in then:
                self.answer(1, answer)
            if ends:
                self.take_and_end("completed", 0.0)

    @with_a_turn
    @rule(stale=rarely, outcome=outcomes, after=delays, reads_history=rarely)
    def end(self, stale, outcome, after, reads_history=False):
        run, run_id = self.run(stale)
        seen = self.pair.seen.get(run, 0)
        read = self.model.turn.inputs[seen:] if reads_history and not stale and not self.model.crash else []
        self._check_that_settling_twice_changes_nothing(outcome, after)
        error = None if outcome == "completed" else "it broke"
        notice = protocol.End(run_id, outcome, error, after, seen, read[-1] if read else None)
        read = read if self.model.running else []
        if self.do(notice, "end", run, outcome, after, seen + len(read)) is not FAILED:
            self.pair.given += read
            assert self.driver.decide(notice).change is None

    @with_a_turn
    @rule(outcome=outcomes, after=delays, cancelled=one_of(False, False, True))
    def take_and_end(self, outcome, after, cancelled=False):
        self.take(stale=False, steerable=True, answer_lost=False, cancelled=cancelled)
        self.end(False, outcome, after)

    def _check_that_settling_twice_changes_nothing(self, outcome, after):
        if turn := self.driver.state.running():
            decision = self.driver.decision()
            settle(decision, turn, outcome, None, after)
            once, results = decision.state.copy(), decision.results
            settle(decision, turn, outcome, None, after)
            assert (decision.state, decision.results) == (once, results)

    # The host, and what befalls it

    @precondition(lambda machine: machine.model.reported < len(machine.model.ended))
    @rule()
    def report_a_result(self):
        owed = self.do(commands.Reported(self.pair.turn_id(self.model.reported)), "report")
        more = self.model.reported < len(self.model.ended)
        assert owed in (FAILED, self.pair.turn_id(self.model.reported) if more else None)

    @rule(seconds=one_of(0.125, 0.25, 1.0, 100.0), timer_is_late=rarely)
    def time_passes(self, seconds, timer_is_late):
        driver = self.driver
        driver.now += seconds
        deadline = driver.state.deadline()
        if deadline is not None and deadline <= driver.now and not timer_is_late:
            self.do(commands.Tick(), "tick")

    @rule(blocked=one_of(None, None, None, "capacity", "unavailable"))
    def runtime_comes_or_goes(self, blocked):
        self.driver.blocked = blocked
        if blocked == "unavailable":
            self.end(False, "lost", 0.0)
        self.do(commands.Tick(), "tick")

    @rule(mishap=one_of("refused", "resent"))
    def next_commit_goes_wrong(self, mishap):
        self.driver.mishap = mishap

    @rule(how=one_of("restarted", "rebuilt"), auto_resume=st.booleans(), recovery_waits=rarely)
    def crash_and_reopen(self, how, auto_resume, recovery_waits):
        self.driver.reopen(how, auto_resume)
        self.model.lose_memory(how, auto_resume)
        if not recovery_waits:
            self.do(commands.Tick(), "tick")

    @with_a_queue
    @rule(now=rarely)
    def everything_that_waits_can_finish(self, now):
        if now:
            self.driver.mishap = self.driver.blocked = None
            for _ in range(len(self.model.rows) + len(self.model.requests) + 2):
                if not (self.model.turn or self.model.queue or self.model.waiting_plans or self.model.scheduled):
                    break
                self.driver.now += 100  # which outlasts every delay, debounce and request
                self.pause_or_resume(OWNER, pause=False)
                for plan in self.model.waiting_plans:
                    self.answer(len(self.model.requests) - plan, (OWNER, False, None, False))
                self.emit([("text", None)], checkpoint=False)
                self.take_and_end("completed", 0.0)
            assert self.pair.acknowledged == self.pair.settled

    @invariant()
    def all_is_well(self):
        self.pair.check_promise()
        self.pair.check_against_model()
        self.pair.check_store()
        self.pair.check_results()
        self.pair.check_timer()

    def teardown(self):
        self.driver.close()
