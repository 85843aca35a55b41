"""The last part of the model: answering again, going back, copying and pruning."""

from dataclasses import replace

from tests.models.rules.callers import Callers, need
from tests.models.rules.model import Line, Refused, Row, strictest


class Model(Callers):
    def retry(self, who, number):
        turn = self._named_turn(who, number)
        if turn is self.running:
            raise Refused("conflict", "running")
        if turn.status == "completed":
            raise Refused("conflict", "completed")
        if self.turn and self.turn.number in (number, turn.retried_by):
            self._limit_to(who)
            self._go_on(who)
        elif turn.retried_by is None:
            if turn is not self.turns[-1]:
                raise Refused("conflict", "not_latest")
            if turn.kind == "plan":
                raise Refused("conflict", "plan")
            inputs = self._inputs_left(turn) if turn.kind == "prompt" else []
            for line in reversed(self.transcript):
                if (line.role, line.turn) != ("assistant", number):
                    break
                line.superseded = True
            self._answer_again(who, turn, inputs)

    def regenerate(self, who, number):
        turn = self._named_turn(who, number)
        if turn is self.turn:
            raise Refused("busy")
        if self.turn and self.turn.retry_of == number:
            self._limit_to(who)
            return self._go_on(who)
        if turn.kind != "prompt":
            raise Refused("conflict", turn.kind)
        if self._has_work():
            raise Refused("busy")
        inputs = self._inputs_left(turn)
        self._must_have_written(who, self.transcript[min(map(self._place, inputs)) :])
        for line in self.transcript:
            line.superseded |= line.turn >= number and line.id not in inputs
        return self._answer_again(who, turn, inputs)

    def rewind(self, who, id):
        need("controller", who)
        doomed = self.transcript[self._place(id) :]
        if self._has_work():
            raise Refused("busy")
        if doomed[0].superseded:
            raise Refused("conflict", "superseded")
        self._must_have_written(who, doomed)
        for line in doomed:
            line.superseded = True
        if self.hold == "failing":
            self.hold = self.until = None

    def prune(self, idle):
        if idle and not (self._has_work() or self.scheduled) and self.reported == len(self.turns):
            self.__init__()

    def _named_turn(self, who, number):
        need("controller", who)
        if number >= len(self.turns):
            raise Refused("not_found")
        return self.turns[number]

    def _place(self, id):
        for place, line in enumerate(self.transcript):
            if line.id == id:
                return place
        raise Refused("not_found")

    def _inputs_left(self, turn):
        if inputs := [id for id in turn.inputs if not self.transcript[self._place(id)].superseded]:
            return inputs
        raise Refused("conflict", "superseded" if turn.inputs else "no_input")

    def _must_have_written(self, who, lines):
        authors = {self.rows[line.id].author.id for line in lines if line.id and not line.superseded}
        if who.role != "owner" and authors - {who.id}:
            raise Refused("forbidden")

    def _answer_again(self, who, turn, inputs):
        again = self._open(turn.kind, strictest(turn.permission, self.permission, who.ceiling))
        again.inputs, again.retry_of = inputs, turn.number
        for number in (turn.number, *(self.rows[id].turn for id in inputs)):
            self.turns[number].retried_by = again.number
        self._go_on(who)

    # Forks and imports

    def fill(self, source, lines):
        """Become a copy of `lines`, which are from the model `source`."""
        open_calls = []
        for last, line in zip([None, *lines], lines, strict=False):
            if not last or (line.turn != last.turn and (line.role in ("user", "summary") or last.superseded)):
                self._close_copied(open_calls)
                self._open_copied(line)
            turn = self.turns[-1]
            self.transcript.append(replace(line, turn=turn.number))
            if line.id:
                row = source.rows[line.id]
                self.rows[line.id] = Row(row.text, row.text, row.author, row.permission, False, "executed")
                self.rows[line.id].turn = turn.number
                turn.inputs, turn.permission = [*turn.inputs, line.id], strictest(turn.permission, row.permission)
            elif line.role == "tool_call":
                open_calls.append(line)
            elif line.role == "tool_result":
                del open_calls[-1:]
        self._close_copied(open_calls)
        self.reported = self.copied_turns = len(self.turns)

    def _open_copied(self, line):
        asked = [each.turn for each in self.transcript if each.id and not each.superseded]
        turn = self._open("compact" if line.role == "summary" else "prompt", "auto" if line.id else "ask")
        turn.status = "completed"
        if asked and not (line.superseded or line.role in ("user", "summary")):
            earlier = self.turns[asked[-1]]
            while earlier.retried_by:
                earlier = self.turns[earlier.retried_by]
            turn.inputs, turn.permission = earlier.inputs, earlier.permission
            turn.retry_of, earlier.retried_by = earlier.number, turn.number

    def _close_copied(self, calls):
        for call in calls:
            self.transcript.append(Line("tool_result", None, len(self.turns) - 1, True, superseded=call.superseded))
        calls.clear()
