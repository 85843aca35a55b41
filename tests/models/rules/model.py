"""A session as the guarantees describe it, in plain lists. It shares no code with the product.

This part has turns, holds and what an agent does. `requests.py` adds what it asks of a person, `callers.py` what
callers do, and `past.py` how they change the past.
Turns and requests are named by their index.
"""

from dataclasses import dataclass, field
from typing import Any

PERMISSIONS = ["ask", "accept_edits", "auto"]
EFFECTS = ["read", "edit", "execute"]
OFFERS, OFFER_PAUSE = 8, 0.15
QUEUE, RETRIES, SCHEDULED = 5, 2, 3
CLOSES = {
    "assistant": ("text", "reasoning"),
    "summary": ("text", "reasoning"),
    "tool_call": ("tool_input",),
    "tool_result": ("tool_input", "progress"),
}
LATER = "later"
"""The reply to a call that waits."""
GIVE_WAY = "give way"


class Refused(Exception):
    """Its arguments are the error's code, and its reason if it has one."""


def strictest(*permissions):
    return min(permissions, key=PERMISSIONS.index)


@dataclass
class Row:
    original: str
    text: str
    author: Any
    permission: str
    collect: bool
    state: str = "accepted"
    reason: str | None = None
    promoter: Any = None
    revision: int = 0
    turn: int | None = None
    steers: bool = False
    stopped: bool = False
    accepted: float = 0
    due: float | None = None
    debounce: float | None = None


@dataclass
class Turn:
    number: int
    kind: str
    permission: str
    mode: str
    plan: int | None = None
    inputs: list = field(default_factory=list)
    status: str = "pending"
    tightened: str = "auto"
    starts: int = 0
    blind_starts: int = 0
    retries: int = 0
    took: bool = False
    wish: str | None = None
    open_calls: list = field(default_factory=list)
    call_texts: dict = field(default_factory=dict)
    waiting: set = field(default_factory=set)
    resumable: bool = False
    gave_way: bool = False
    goes_on: bool = False
    retry_of: int | None = None
    retried_by: int | None = None


@dataclass
class Line:
    role: str
    text: str | None
    turn: int
    partial: bool = False
    id: str | None = None
    reasoning: str | None = None
    tokens: int = 0
    superseded: bool = False


@dataclass
class Request:
    kind: str
    turn: int
    expires: float | None
    effect: str | None = None
    call: str | None = None
    kept: bool = False
    state: str = "open"
    answer: Any = None
    permission: str | None = None
    to_run: bool = False


class Turns:
    def __init__(self):
        self.rows, self.turns, self.requests = {}, [], []
        self.promoted, self.plain, self.sending = [], [], []
        self.missed, self.scheduled = [], []
        self.transcript = []
        self.saved, self.unsaved = [], []  # pieces of open parts: kind, call and text
        self.copied_turns = 0
        self.permission, self.mode, self.tool_allowed = "ask", "default", False
        self.paused = self.after_restart = False
        self.hold = self.until = self.waits_for = self.crash = None
        self.failures = self.reported = 0
        self.now = self.blocked = self.host = self.quiet_at = None
        self.failing_for = 30
        self.offered_id, self.offers, self.offer_again = None, 0, None

    @property
    def queue(self):
        return self.promoted + self.plain

    @property
    def turn(self):
        return self.turns[-1] if self.turns and self.turns[-1].status in ("pending", "running") else None

    @property
    def running(self):
        return self.turn if self.turn and self.turn.status == "running" else None

    @property
    def ended(self):
        return self.turns[:-1] if self.turn else self.turns

    @property
    def shown_hold(self):
        restored = self.after_restart and self.waits_for != "waiting"
        return "paused" if self.paused else self.hold or ("restart" if restored else self.waits_for)

    @property
    def restorable(self):
        return bool(self.queue or (self.turn and self.turn.gave_way))

    @property
    def asks_a_person(self):
        return any(request.state == "open" and request.kind != "plan" for request in self.requests)

    @property
    def reserved(self):
        return self.offered_id if self.offer_again is None else None

    @property
    def waiting_plans(self):
        """The plans that are open, or approved and not yet begun."""
        begun = self.turn.plan if self.turn else None
        plans = [(number, each) for number, each in enumerate(self.requests) if each.kind == "plan"]
        return [number for number, plan in plans if (plan.state == "open" or plan.to_run) and number != begun]

    @property
    def planning(self):
        return self.turn.kind != "plan" and "plan" in (self.turn.mode, self.mode)

    def step(self, action, args, now, blocked, host):
        self.now, self.blocked, self.host = now, blocked, host
        self._recover()
        for request in self.requests:
            if request.state == "open" and request.expires is not None and request.expires <= now:
                self._decide(request, "expired")
        self._join_due()
        self._end_backoff()
        reply = getattr(self, action)(*args)
        self._end_backoff()
        self.after_restart &= self.restorable
        if not self.running:
            self._start_next()
        self._offer()
        return reply

    def tick(self):
        pass

    def _join_due(self):
        while self.scheduled and self.rows[self.scheduled[0]].due <= self.now:
            self.plain.append(self.scheduled.pop(0))

    def _waits_for_quiet(self):
        rows = [self.rows[id] for id in self.queue]
        head = rows[0]
        if head.debounce and not self.promoted and len(rows) < QUEUE:
            quiet = max(row.accepted + (row.debounce or head.debounce) for row in rows)
            self.quiet_at = min(quiet, head.accepted + 10 * head.debounce)
            return self.quiet_at > self.now
        return False

    def _end_backoff(self):
        if self.until is not None and self.until <= self.now:
            self.hold = self.until = None

    # Crashes

    def lose_memory(self, how, auto_resume):
        self.unsaved, self.offered_id = [], None
        if how == "restarted" or self.crash is None:
            self.crash = how, auto_resume

    def _recover(self):
        if self.crash:
            (how, auto_resume), self.crash = self.crash, None
            if how == "restarted":
                self.after_restart = self.restorable and not auto_resume
            if self.running:
                self._settle("lost", killed_the_host=how == "restarted")

    # Starting turns

    def _start_next(self):
        approved = [number for number in self.waiting_plans if self.requests[number].to_run]
        self.waits_for = "waiting" if self.asks_a_person else None
        if self.paused or self.hold or self.waits_for or (self.after_restart and self.turn and self.turn.gave_way):
            return
        if not (self.turn or approved):
            if self.after_restart or not self.queue:
                return
            self.waits_for = "plan" if self.waiting_plans else "debounce" if self._waits_for_quiet() else None
        self.waits_for = self.waits_for or self.blocked
        if self.waits_for:
            return
        if not self.turn and approved:
            self._open("plan", self.requests[approved[0]].permission).plan = approved[0]
            self.turn.mode = "default"
        elif not self.turn:
            self._open_from_queue()
        turn = self.turn
        turn.status, turn.took, turn.permission = "running", False, strictest(turn.permission, turn.tightened)
        turn.gave_way = False
        turn.starts += 1
        turn.blind_starts += 1
        self.offered_id = None

    def _open(self, kind, permission):
        self.turns.append(Turn(len(self.turns), kind, permission, self.mode))
        return self.turn

    def _open_prompt(self, ids):
        self._open("prompt", strictest(self.permission, *(self.rows[id].permission for id in ids)))
        for id in ids:
            if id in self.missed:
                self.rows[id].turn, self.rows[id].steers = self.turn.number, False
            else:
                self._hand_off(id, steers=False)

    def _open_from_queue(self):
        if self.promoted:
            self._open_prompt(self.promoted[:1])
            while self.promoted and self._eligible(self.promoted[0]):
                self._hand_off(self.promoted[0], steers=True)
            return
        head, together = self.rows[self.plain[0]], self.plain[:1]
        for id in self.plain[1:]:
            row = self.rows[id]
            if not (head.collect and row.collect and (row.author, row.permission) == (head.author, head.permission)):
                break
            together.append(id)
        self._open_prompt(together)

    def _hand_off(self, id, steers):
        self._remove(id)
        self.sending.append(id)
        row = self.rows[id]
        row.state, row.turn, row.steers = "handed_off", self.turn.number, steers

    def _remove(self, id):
        for place in (self.promoted, self.plain, self.sending, self.scheduled):
            if id in place:
                place.remove(id)

    # Steering

    def _eligible(self, id):
        row = self.rows[id]
        return row.promoter.paired and row.promoter.id == row.author.id and row.permission == self.turn.permission

    def _offer(self):
        turn = self.running
        open_to_it = turn and not (
            self.host.closing or turn.wish or turn.kind == "compact" or self.after_restart or self.waiting_plans
        )
        if not (open_to_it and self.promoted and self._eligible(self.promoted[0])):
            self.offered_id = None
        elif self.offered_id != self.promoted[0]:
            self.offered_id, self.offers, self.offer_again = self.promoted[0], 1, None
        elif self.offer_again is not None and self.offer_again <= self.now and self.offers < OFFERS:
            self.offers, self.offer_again = self.offers + 1, None
        return self.reserved

    def offered(self, run, id, accepted):
        if self._is_running(run) and self.reserved == id:
            if accepted:
                self._hand_off(id, steers=True)
            else:
                self.offer_again = self.now + OFFER_PAUSE

    def renew(self, run):
        if self._is_running(run):
            self.offered_id = None

    # What an agent does. A run is a turn's number and the number of one of its starts.

    def _is_running(self, run):
        return self.running and run == (self.turn.number, self.turn.starts)

    def _own(self, run, while_stopping=False):
        if not self._is_running(run) or (self.turn.wish and not while_stopping):
            raise Refused("turn_stopped")
        return self.turn

    def take(self, run, seen, steerable, resumable):
        turn = self._own(run)
        turn.resumable = turn.resumable if turn.took else resumable
        turn.gave_way |= turn.resumable and self.host.handing_over
        if turn.gave_way:
            return GIVE_WAY
        while steerable and (id := self._offer()):
            self._hand_off(id, steers=True)
        for id in self.missed + self.sending:
            self.rows[id].state = "executed"
            self.transcript = [line for line in self.transcript if line.id != id]
            self.transcript.append(Line("user", self.rows[id].text, turn.number, id=id))
        if self.missed or self.sending or not turn.took:
            turn.inputs += self.missed + self.sending
            self.missed, self.sending, turn.took, turn.blind_starts = [], [], True, 0
        return turn.inputs[seen:]

    @property
    def history(self):
        lines = [line for line in self.transcript if not line.superseded and line.id not in self.missed]
        return lines[max((at for at, line in enumerate(lines) if line.role == "summary"), default=0) :]

    def lines_of(self, turn, role=None):
        return [line for line in self.transcript if line.turn == turn.number and role in (None, line.role)]

    @property
    def parts(self):
        parts = {}
        for kind, call, text in self.saved + self.unsaved:
            parts[kind, call] = parts.get((kind, call), "") + text
        return parts

    def checkpoint(self):
        self.saved, self.unsaved = self.saved + self.unsaved, []

    def record(self, run, role, text, tokens, partial):
        turn = self._own(run, while_stopping=True)
        if role == "summary" and (turn.kind != "compact" or turn.open_calls):
            raise Refused("invalid_argument")
        if role == "tool_call" and self._repeats_a_call("call", text):
            return
        reasoning = self.parts.get(("reasoning", None)) if role == "assistant" else None
        self.transcript.append(Line(role, text, turn.number, partial, reasoning=reasoning, tokens=tokens))
        for pieces in (self.saved, self.unsaved):
            pieces[:] = [
                (kind, call, text) for kind, call, text in pieces if kind not in CLOSES[role] or call == "other"
            ]
        if role == "tool_call":
            turn.open_calls.append("call")
            turn.call_texts["call"] = text
        elif role == "tool_result":
            self._close_call("call")

    # Ends

    def end(self, run, outcome, after, received):
        if self._is_running(run):
            turn = self.turn
            self.missed += [id for id in turn.inputs[received:] if not self.rows[id].stopped]
            turn.inputs = [id for id in turn.inputs if id not in self.missed]
            self._settle(outcome, after)

    def report(self):
        self.reported = min(self.reported + 1, len(self.ended))

    def overdue(self, run):
        if self._is_running(run):
            self._wish("failed")

    def _settle(self, outcome, after=0, killed_the_host=False):
        turn, streamed = self.turn, self.parts
        self.saved, self.unsaved = [], []
        waits, closed = self._leave_calls(outcome), outcome == "lost" and self.host.closing
        if turn.wish:
            self._finish(turn.wish, streamed)
        elif turn.gave_way:
            turn.status, turn.blind_starts, turn.gave_way, turn.goes_on = "pending", 0, not waits, True
            self._keep_text(streamed, partial=False)
        elif outcome == "retry" and turn.retries < RETRIES:
            turn.status, turn.retries, turn.blind_starts = "pending", turn.retries + 1, 0
            self.hold, self.until = "backoff", self.now + after
        elif turn.took and waits:
            turn.status, turn.goes_on = "pending", True
            turn.retries += not (closed or self.asks_a_person)
        elif turn.took and outcome == "completed" and turn.kind == "prompt" and not turn.inputs:
            self._finish("failed", streamed)
        elif turn.took:
            self._finish({"completed": "completed", "lost": "interrupted"}.get(outcome, "failed"), streamed, closed)
        else:
            turn.status = "pending"
            if closed:
                turn.blind_starts -= 1
            elif outcome != "lost" or turn.blind_starts == 2:
                turn.blind_starts = 0
                self._hold_as_failing(mends=not killed_the_host)

    def _hold_as_failing(self, mends=True):
        self.hold, self.until = "failing", None
        if mends and self.host.auto_resume:
            self.until, self.failing_for = self.now + self.failing_for, min(2 * self.failing_for, 900)

    def _keep_text(self, streamed, partial):
        if text := streamed.get(("text", None)):
            reasoning = streamed.get(("reasoning", None))
            self.transcript.append(Line("assistant", text, self.turn.number, partial, reasoning=reasoning))

    def _finish(self, status, streamed, blameless=False):
        turn = self.turn
        self._keep_text(streamed, partial=status != "completed")
        turn.status = status
        if turn.plan is not None:
            self.requests[turn.plan].to_run = False
        if status == "completed":
            self.failures, self.failing_for = 0, 30
        elif status in ("failed", "interrupted") and not blameless:
            self.failures += 1
            if self.failures >= 2:
                self._hold_as_failing()
        if self.missed or self.sending:
            self._open_prompt(self.missed + self.sending)
