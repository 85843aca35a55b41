"""The third part of the model: what callers do to a session."""

from tests.models.rules.model import LATER, QUEUE, SCHEDULED, Refused, Row, strictest
from tests.models.rules.requests import Requests

ROLES = ["viewer", "controller", "approver", "owner"]


def need(role, who):
    if ROLES.index(who.role) < ROLES.index(role):
        raise Refused("forbidden")


class Callers(Requests):
    # The queue

    def submit(self, who, id, text, when_busy, replacing=None, delay=None, debounce=None):
        need("controller", who)
        if row := self.rows.get(id):
            if (row.author.id, row.original) != (who.id, text):
                raise Refused("conflict", "id_reused")
            self.after_restart = False
            return
        if replacing:
            self.rewind(who, replacing)
        if when_busy == "reject" and (self._has_work() or self.paused or self.hold == "backoff" or self.blocked):
            raise Refused("busy")
        excess = len(self.queue) + sum(self.rows[each].steers for each in self.sending) - QUEUE
        if excess >= 0 if delay is None else len(self.scheduled) + max(0, excess) >= SCHEDULED:
            raise Refused("queue_full")
        row = self.rows[id] = Row(text, text, who, strictest(self.permission, who.ceiling), when_busy == "collect")
        row.accepted, row.debounce = self.now, debounce
        if delay is not None:
            row.due = self.now + delay
            self.scheduled = sorted([*self.scheduled, id], key=lambda each: self.rows[each].due)
            self._join_due()
            return
        self.plain.append(id)
        self._go_on(who)
        if when_busy in ("steer", "interrupt"):
            self.send_now(who, id)
        if when_busy == "interrupt" and self.turn:
            self._wish("aborted")

    def send_now(self, who, id):
        need("controller", who)
        row = self._row(id)
        if row.promoter and row.state != "cancelled":
            raise Refused("conflict", "already_promoted")
        self._must_be_queued(row)
        row.promoter = who
        self._remove(id)
        self.promoted.append(id)
        self._go_on(who)

    def move(self, who, id, direction):
        need("controller", who)
        if id not in self.plain:
            return False
        here = self.plain.index(id)
        there = here + (1 if direction == "down" else -1)
        if not 0 <= there < len(self.plain):
            return False
        self.plain[here], self.plain[there] = self.plain[there], id
        return True

    def edit(self, who, id, text, revision):
        need("controller", who)
        row = self._row(id)
        if row.author.id != who.id:
            raise Refused("forbidden")
        self._must_be_queued(row)
        if row.promoter:
            raise Refused("conflict", "already_promoted")
        if revision not in (None, row.revision):
            raise Refused("conflict", "stale")
        row.text, row.revision, row.permission = text, row.revision + 1, strictest(row.permission, who.ceiling)

    def cancel(self, who, id):
        need("controller", who)
        row = self._row(id)
        if row.state != "cancelled":
            self._must_be_queued(row)
            if self.reserved == id:
                raise Refused("conflict", "reserved")
            self._cancel(id, "retracted")

    def wait(self, who, id):
        if id not in self.queue + self.sending + self.missed + self.scheduled + (self.turn.inputs if self.turn else []):
            return None
        if self.shown_hold == "failing":
            raise Refused("unavailable")
        if (
            id in self.queue or (self.turn and self.turn.gave_way and id not in self.scheduled)
        ) and who.role != "viewer":
            self.after_restart = False
        return LATER

    def _row(self, id):
        if id not in self.rows:
            raise Refused("not_found")
        return self.rows[id]

    def _must_be_queued(self, row):
        if row.state != "accepted":
            raise Refused("conflict", "cancelled" if row.state == "cancelled" else "delivered")

    def _cancel(self, id, reason):
        self._remove(id)
        self.rows[id].state, self.rows[id].reason = "cancelled", reason

    def _has_work(self):
        return self.turn or self.queue or self.waiting_plans

    # Stopping and going on

    def halt(self, who, abort, queue, turn):
        need("controller", who)
        if turn is not None and not (self.turn and self.turn.number == turn):
            return []
        doomed = [id for id in self.sending if not self.rows[id].steers]
        if queue == "clear":
            doomed = self.sending + self.queue
            for number in self.waiting_plans:
                self.requests[number].state, self.requests[number].to_run = "cancelled", False
        for id in doomed:
            self._cancel(id, "stopped")
        if queue == "hold":
            self.hold, self.until = "stopped", None
        if self.turn:
            for id in self.turn.inputs + self.missed:
                self.rows[id].stopped |= queue == "clear" or not self.rows[id].steers
            self.turn.inputs += [id for id in self.missed if self.rows[id].stopped]
            self.missed = [id for id in self.missed if not self.rows[id].stopped]
            self._wish("aborted" if abort else "stopped")
        return doomed

    def _wish(self, end):
        turn = self.turn
        turn.wish = turn.wish or end
        for request in self.requests if self.running and end == "stopped" else ():
            if request.state == "open" and request.kind != "plan":
                self._decide(request, "denied")
        self._close_requests("denied", lambda request: request.turn == turn.number)
        if not self.running:
            self._settle("lost")

    def pause(self, who):
        need("controller", who)
        self.paused = True

    def resume(self, who):
        need("controller", who)
        if self.paused or self.hold:
            self._released_by(who)
        self.paused = self.after_restart = False
        self.hold = self.until = None

    def _go_on(self, who):
        self.after_restart = False
        if self.hold and self.hold != "backoff":
            self.hold = self.until = None
            self._released_by(who)

    def _released_by(self, who):
        if self.turn and (self.turn.inputs or self.turn.retries):
            self._limit_to(who)

    def _limit_to(self, who):
        if not self.running:
            self.turn.permission = strictest(self.turn.permission, who.ceiling)

    # Settings, compaction and requests

    def compact(self, who):
        need("controller", who)
        if self._has_work():
            raise Refused("busy")
        self._go_on(who)
        self._open("compact", strictest(self.permission, who.ceiling))

    def configure(self, who, permission, mode):
        need("owner", who)
        if strictest(permission, self.permission) != self.permission:
            if self.turn:
                self.turn.tightened = strictest(self.turn.tightened, permission)
            for plan in self.requests:
                if plan.to_run:
                    plan.permission = strictest(plan.permission, permission)
        self.permission, self.mode = permission, mode

    def delete(self, who):
        need("owner", who)
        self.__init__()

    def answer(self, who, number, answer, permission, remember):
        need("approver", who)
        request = self.requests[number]
        runs = request.kind == "plan" and answer
        if runs and permission and strictest(permission, who.ceiling) != permission:
            raise Refused("forbidden")
        if remember:
            need("owner", who)
        if request.state == "open":
            if answer and request.effect not in (None, "read") and self.planning:
                raise Refused("forbidden")
            state = "answered" if request.kind == "question" else "approved" if answer else "denied"
            self._decide(request, state, answer)
            if runs:
                request.to_run, request.permission = True, permission or strictest(self.permission, who.ceiling)
        elif request.answer != answer or permission not in (None, request.permission):
            raise Refused("conflict", "settled")
        if remember:
            self._allow_tool()

    def _allow_tool(self):
        self.tool_allowed = True
        for request in self.requests:
            if request.kind == "tool" and request.state == "open" and not self.planning:
                self._decide(request, "approved", True)
