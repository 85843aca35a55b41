"""A session as the guarantees describe it, in plain lists. It shares no code with the product.

This part has turns, holds and what an agent does. `callers.py` adds what callers do, and `past.py` how they
change the past.
Turns and requests are named by their index.
"""

from dataclasses import dataclass, field
from typing import Any

PERMISSIONS = ["ask", "accept_edits", "auto"]
EFFECTS = ["read", "edit", "execute"]
OFFERS, OFFER_PAUSE = 8, 0.15
QUEUE, RETRIES = 5, 2
CLOSES = {
    "assistant": ("text", "reasoning"),
    "summary": ("text", "reasoning"),
    "tool_call": ("tool_input",),
    "tool_result": ("tool_input", "progress"),
}
LATER = "later"
"""The reply to a call that waits."""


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
    open_calls: int = 0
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
    state: str = "open"
    answer: Any = None
    permission: str | None = None
    to_run: bool = False


class Turns:
    def __init__(self):
        self.rows, self.turns, self.requests = {}, [], []
        self.promoted, self.plain, self.sending = [], [], []
        self.missed = []
        self.transcript = []
        self.saved, self.unsaved = [], []  # pieces of open parts: kind, call and text
        self.copied_turns = 0
        self.permission, self.mode, self.tool_allowed = "ask", "default", False
        self.paused = self.after_restart = False
        self.hold = self.until = self.waits_for = self.crash = None
        self.failures = self.reported = 0
        self.now = self.blocked = None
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
        return "paused" if self.paused else self.hold or ("restart" if self.after_restart else self.waits_for)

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

    def step(self, action, args, now, blocked):
        self.now, self.blocked = now, blocked
        self._recover()
        for request in self.requests:
            if request.state == "open" and request.expires is not None and request.expires <= now:
                request.state = "expired"
        self._end_backoff()
        reply = getattr(self, action)(*args)
        self._end_backoff()
        self.after_restart &= bool(self.queue)
        if not self.running:
            self._start_next()
        self._offer()
        return reply

    def tick(self):
        pass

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
                self.after_restart = not auto_resume
            if self.running:
                self._settle("lost")

    # Starting turns

    def _start_next(self):
        approved = [number for number in self.waiting_plans if self.requests[number].to_run]
        self.waits_for = None
        if self.paused or self.hold:
            return
        if not (self.turn or approved):
            if self.after_restart or not self.queue:
                return
            self.waits_for = "plan" if self.waiting_plans else None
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
        for place in (self.promoted, self.plain, self.sending):
            if id in place:
                place.remove(id)

    # Steering

    def _eligible(self, id):
        row = self.rows[id]
        return row.promoter.paired and row.promoter.id == row.author.id and row.permission == self.turn.permission

    def _offer(self):
        turn = self.running
        open_to_it = turn and not (turn.wish or turn.kind == "compact" or self.after_restart or self.waiting_plans)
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

    def take(self, run, seen, steerable):
        turn = self._own(run)
        while steerable and (id := self._offer()):
            self._hand_off(id, steers=True)
        for id in self.missed + self.sending:
            self.rows[id].state = "executed"
            self.transcript = [line for line in self.transcript if line.id != id]
            self.transcript.append(Line("user", self.rows[id].text, turn.number, id=id))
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
        reasoning = self.parts.get(("reasoning", None)) if role == "assistant" else None
        self.transcript.append(Line(role, text, turn.number, partial, reasoning=reasoning, tokens=tokens))
        for pieces in (self.saved, self.unsaved):
            pieces[:] = [
                (kind, call, text) for kind, call, text in pieces if kind not in CLOSES[role] or call == "other"
            ]
        turn.open_calls = max(0, turn.open_calls + {"tool_call": 1, "tool_result": -1}.get(role, 0))

    def approve(self, run, effect, timeout):
        turn = self._own(run, while_stopping=True)
        if effect != "read" and self.planning:
            return False
        if EFFECTS.index(effect) <= PERMISSIONS.index(turn.permission) or self.tool_allowed:
            return True
        return False if turn.wish else self._request("tool", self.now + timeout, effect)

    def ask(self, run, timeout):
        return [None] if self._own(run, while_stopping=True).wish else self._request("question", self.now + timeout)

    def propose(self, run):
        turn = self._own(run)
        if turn.kind != "prompt" or not (turn.mode == "goal" or self.planning):
            raise Refused("forbidden")
        self._close_requests("cancelled", lambda request: request.kind == "plan")
        self._request("plan", None)

    def _request(self, kind, expires, effect=None):
        self.requests.append(Request(kind, self.turn.number, expires, effect))
        return LATER

    def _close_requests(self, state, which):
        for request in self.requests:
            if request.state == "open" and which(request):
                request.state = state

    # Ends

    def end(self, run, outcome, after, received):
        if self._is_running(run):
            turn = self.turn
            self.missed += [id for id in turn.inputs[received:] if not self.rows[id].stopped]
            turn.inputs = [id for id in turn.inputs if id not in self.missed]
            self._settle(outcome, after)

    def report(self):
        self.reported = min(self.reported + 1, len(self.ended))

    def _settle(self, outcome, after=0):
        turn, streamed = self.turn, self.parts
        self.saved, self.unsaved = [], []
        self.transcript += [Line("tool_result", None, turn.number, True) for _ in range(turn.open_calls)]
        turn.open_calls = 0
        self._close_requests("cancelled", lambda request: request.kind != "plan")
        if turn.wish:
            self._finish(turn.wish, streamed)
        elif outcome == "retry" and turn.retries < RETRIES:
            turn.status, turn.retries, turn.blind_starts = "pending", turn.retries + 1, 0
            self.hold, self.until = "backoff", self.now + after
        elif turn.took and outcome == "completed" and turn.kind == "prompt" and not turn.inputs:
            self._finish("failed", streamed)
        elif turn.took:
            self._finish({"completed": "completed", "lost": "interrupted"}.get(outcome, "failed"), streamed)
        else:
            turn.status = "pending"
            if outcome != "lost" or turn.blind_starts == 2:
                turn.blind_starts, self.hold, self.until = 0, "failing", None

    def _finish(self, status, streamed):
        turn = self.turn
        turn.status = status
        if text := streamed.get(("text", None)):
            reasoning = streamed.get(("reasoning", None))
            self.transcript.append(Line("assistant", text, turn.number, status != "completed", reasoning=reasoning))
        if turn.plan is not None:
            self.requests[turn.plan].to_run = False
        if status == "completed":
            self.failures = 0
        elif status in ("failed", "interrupted"):
            self.failures += 1
            if self.failures >= 2:
                self.hold, self.until = "failing", None
        if self.missed or self.sending:
            self._open_prompt(self.missed + self.sending)
