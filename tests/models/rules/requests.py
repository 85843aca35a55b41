"""The part of the model in which an agent asks a person, and in which a call that waits outlives its run."""

from tests.models.rules.model import EFFECTS, LATER, PERMISSIONS, RETRIES, Line, Refused, Request, Turns
from turnkeeper.models.records import DID_NOT_RUN


class Requests(Turns):
    def approve(self, run, effect, timeout, call):
        turn, earlier = self._own(run, while_stopping=True), self._asked_before(call, effect)
        if effect != "read" and self.planning:
            self._close_requests("denied", lambda request: request is earlier)
            return False
        if earlier:
            return self._collect(earlier, earlier.state == "approved")
        if EFFECTS.index(effect) <= PERMISSIONS.index(turn.permission) or self.tool_allowed:
            self._may_run(call)
            return True
        return False if turn.wish else self._request("tool", self.now + timeout, effect, call)

    def ask(self, run, timeout, call):
        turn = self._own(run, while_stopping=True)
        if earlier := self._asked_before(call, None):
            return self._collect(earlier, earlier.answer or [None])
        return [None] if turn.wish else self._request("question", self.now + timeout, None, call)

    def propose(self, run):
        turn = self._own(run)
        if turn.kind != "prompt" or not (turn.mode == "goal" or self.planning):
            raise Refused("forbidden")
        self._close_requests("cancelled", lambda request: request.kind == "plan")
        self._request("plan", None)

    def _request(self, kind, expires, effect=None, call=None):
        self.requests.append(Request(kind, self.turn.number, expires, effect, call))
        if call:
            self.turn.waiting.add(call)
        return LATER

    def _close_requests(self, state, which):
        for request in filter(which, self.requests):
            request.kept = False
            if request.state == "open":
                request.state = state

    def _decide(self, request, state, answer=None):
        turn = self.turn
        request.state, request.answer = state, answer
        if request.kind == "plan":
            return
        request.kept = bool(request.call and turn.resumable and not turn.wish)
        if not request.kept:
            self._tell_agent(request)
        elif not self.running:
            turn.gave_way = state == "expired"
            self.after_restart |= turn.gave_way and not self.host.auto_resume

    def _asked_before(self, call, effect):
        same = (each for each in self.requests if call and (each.call, each.effect) == (call, effect))
        return next((each for each in same if each.state == "open" or each.kept), None)

    def _collect(self, request, answer):
        if request.state == "open" or (request.state == "approved" and self.host.handing_over):
            return LATER
        request.kept, self.turn.took, self.turn.blind_starts = False, True, 0
        self._tell_agent(request)
        return answer

    def _tell_agent(self, request):
        if request.kind == "question" or request.state == "approved":
            self._may_run(request.call)

    def _may_run(self, call):
        if call in self.turn.waiting:
            self.turn.waiting.remove(call)
            self.turn.took |= self.turn.starts > 1

    def _repeats_a_call(self, call, text):
        """A call that an earlier start left waiting is recorded once. Another with its id takes its place."""
        turn = self.turn
        if turn.starts > 1 and call in turn.waiting and call in turn.open_calls:
            if turn.call_texts[call] == text:
                return True
            self.transcript.append(Line("tool_result", DID_NOT_RUN, turn.number))
            self._close_call(call)
        return False

    def _close_call(self, call):
        self.turn.waiting.discard(call)
        if call in self.turn.open_calls:
            self.turn.open_calls.remove(call)
        self._close_requests(None, lambda request: request.call == call and request.kept)

    def _leave_calls(self, outcome):
        """Close the calls and requests of a run that has ended. Returns whether any outlive it."""
        turn = self.turn
        kept = turn.waiting & {each.call for each in self.requests if each.state == "open" or each.kept}
        may_go_on = outcome == "lost" and (self.host.closing or self.asks_a_person or turn.retries < RETRIES)
        if turn.wish or not turn.resumable or not (turn.gave_way or not turn.took or may_go_on):
            kept = set()
        for call in turn.open_calls:
            if call not in kept:
                waited = call in turn.waiting
                self.transcript.append(Line("tool_result", DID_NOT_RUN if waited else None, turn.number, not waited))
        turn.open_calls, turn.waiting = [call for call in turn.open_calls if call in kept], kept
        self._close_requests("cancelled", lambda request: request.kind != "plan" and request.call not in kept)
        return bool(kept)
