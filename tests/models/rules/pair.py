"""Does each thing to the product and to the model, and compares them."""

import pickle

from msgspec.structs import replace

from tests.models.rules.driver import SESSION, Driver
from tests.models.rules.model import GIVE_WAY, LATER, QUEUE, RETRIES, SCHEDULED, Line, Refused
from tests.models.rules.past import Model
from turnkeeper import Approval, Limits, Message, StoreError, TurnkeeperError, TurnStopped
from turnkeeper.models.messages.commands import Tick
from turnkeeper.models.messages.operations import ReadHistory, ReadMessage, ReadTranscript, ReadTurnResult
from turnkeeper.models.rules import Pending
from turnkeeper.models.snapshot import PAGE
from turnkeeper.models.store import invariants

FAILED = object()


class Pair:
    """Beside the model it keeps what callers and agents were told, so that the promise is checked directly."""

    def __init__(self):
        self.driver = Driver(Limits(queue=QUEUE, retries=RETRIES, scheduled=SCHEDULED))
        self.model = Model()
        self.forget()

    def forget(self):
        self.acknowledged, self.cancelled = set(), set()
        self.cut_short = set()
        """Taken and never received, by a turn that a stop or a crash ended."""
        self.clicks, self.given, self.plans_run = [], [], []
        self.turn_ids, self.request_ids = [], []
        self.seen = {}
        """How many inputs the agent of each run knows."""
        self.driver.results.clear()

    @property
    def settled(self):
        return self.cancelled | set(self.given) | self.cut_short

    @property
    def in_flight(self):
        """Taken, but not yet received."""
        return {*self.driver.state.missed, *self.driver.state.inputs} - self.settled

    def run_id(self, run):
        return f"{self.turn_id(run[0])}.{run[1]}"

    def turn_id(self, number):
        return self.turn_ids[number] if number < len(self.turn_ids) else "unknown"

    def do(self, command, action, *args):
        """The product's reply to `command`, which must be the model's to `action`. `FAILED` if both refuse."""
        driver, model = self.driver, pickle.loads(pickle.dumps(self.model))
        try:
            expected = model.step(action, args, driver.now, driver.blocked, replace(driver.env))
        except Refused as refusal:
            expected = refusal
        untouched, doomed = pickle.dumps(driver.state), driver.mishap == "refused"
        try:
            reply = driver.do(command)
        except TurnkeeperError as error:
            if not (doomed and isinstance(error, StoreError)):
                assert isinstance(expected, Refused), f"the model allows what raised {error!r}"
                assert expected.args == ((error.code, error.reason) if error.code == "conflict" else (error.code,))
            assert pickle.loads(untouched) == driver.state
            return FAILED
        assert not isinstance(expected, Refused), f"the model refuses with {expected.args}"
        if expected is not None:
            assert _plain(reply) == expected
        if model.rows and (self.model.crash or action in ("halt", "end")):
            for id in self.model.turn.inputs + self.model.missed if self.model.turn else ():
                crashed = self.model.crash and id not in self.model.missed
                if id not in self.given and (crashed or model.rows[id].stopped):
                    self.cut_short.add(id)
        self.model = model
        self.learn_ids()
        return reply

    def learn_ids(self):
        session = self.driver.state.session
        self.turn_ids = [session.turn_id(number + 1) for number in range(session.turns_opened)]
        for event in self.driver.events:
            if event.kind == "request" and event.data["id"] not in self.request_ids:
                self.request_ids.append(event.data["id"])
        self.driver.events.clear()
        if turn := self.model.running:
            self.seen.setdefault((turn.number, turn.starts), len(turn.inputs))

    def check_against_model(self):
        model, shown = self.model, self.driver.snapshot()
        assert _plain(shown.queue) == model.queue
        assert _plain(shown.sending) == model.sending
        assert (shown.hold and shown.hold.reason) == model.shown_hold
        if shown.hold:
            ends = {"backoff": model.until, "failing": model.until, "debounce": model.quiet_at}
            assert (shown.hold.until and shown.hold.until.timestamp()) == ends.get(shown.hold.reason)
        assert _plain(shown.scheduled) == model.scheduled
        parts = model.parts
        assert shown.reply == parts.pop(("text", None), "")
        assert {(part.kind, part.call_id): part.text for part in shown.parts} == parts
        assert (shown.settings.permission, shown.settings.mode) == (model.permission, model.mode)
        for info, turn in ((shown.turn, model.turn), (shown.last_turn, model.ended[-1] if model.ended else None)):
            assert (info and (info.id, info.kind, info.status, info.starts)) == (
                turn and (self.turn_id(turn.number), turn.kind, turn.status, turn.starts)
            )
            if turn:
                assert info.usage.output_tokens == sum(line.tokens for line in model.lines_of(turn))
                assert info.retry_of == (None if turn.retry_of is None else self.turn_id(turn.retry_of))
        if model.turn:
            assert self.driver.state.turn.permission == model.turn.permission
            assert set(self.driver.state.turn.waiting_calls) == model.turn.waiting
        offering = self.driver.state.offering
        assert (offering.message_id if offering and offering.retry_at is None else None) == model.reserved
        requests = zip(self.request_ids, model.requests, strict=True)
        assert [each.id for each in shown.requests] == [id for id, each in requests if each.state == "open"]
        for id, row in model.rows.items():
            message = self.driver.read(ReadMessage(SESSION, id))
            assert (message.state, message.reason, message.promoted) == (row.state, row.reason, bool(row.promoter))
            assert (message.text, message.revision, message.permission) == (row.text, row.revision, row.permission)
            assert message.turn_id == (None if row.turn is None else self.turn_id(row.turn))
        history = self.driver.read(ReadHistory(SESSION, None))
        assert list(map(self._line, history)) == model.history
        assert list(map(self._line, self.entries(superseded=True))) == model.transcript
        assert (
            list(map(self._line, shown.entries)) == [each for each in model.transcript if not each.superseded][-PAGE:]
        )

    def entries(self, superseded):
        return self.driver.read(ReadTranscript(SESSION, None, 10_000, superseded=superseded))

    def _line(self, entry):
        return Line(
            entry.role,
            None if entry.partial and entry.role == "tool_result" else entry.text,
            self.turn_ids.index(entry.turn_id),
            entry.partial,
            entry.message and entry.id,
            entry.reasoning,
            entry.usage.output_tokens if entry.usage else 0,
            entry.superseded,
        )

    def check_promise(self):
        assert len(self.given) == len(set(self.given)), "a message was given twice"
        assert len(self.plans_run) == len(set(self.plans_run)), "a plan ran twice"
        assert not self.cancelled & set(self.given), "a cancelled message was seen"
        clicked = [id for id in self.given if id in self.clicks and id not in self.cut_short]
        assert clicked == [id for id in self.clicks if id not in self.cancelled | self.cut_short][: len(clicked)], (
            "click order broke"
        )
        shown = self.driver.folded
        waiting = {message.id for message in shown.queue + shown.sending}
        later = {message.id for message in shown.scheduled}
        assert self.acknowledged == waiting | later | self.settled | self.in_flight, "a message was lost or invented"
        if waiting or shown.turn:
            assert shown.hold or (shown.turn and shown.turn.status == "running"), "work waits for no reason"

    def check_store(self):
        driver = self.driver
        assert driver.folded == driver.snapshot(), "the events do not fold to the snapshot"
        stored, live = driver.stored(), replace(driver.state, offering=None, orphaned=None)
        if stored.session.version or live.session.version:
            assert stored == live
            for part in ("queue", "sending", "inputs", "missed", "requests"):  # equal dicts may differ in order
                assert list(getattr(stored, part)) == list(getattr(live, part))
        assert invariants.check(driver.connection) == []

    def check_timer(self):
        """The actor sets one timer, for the deadline. Time alone must change nothing before then."""
        driver = self.driver
        if self.model.crash or self.model.blocked != driver.blocked:
            return  # a `Tick` is owed already
        now, deadline = driver.now, driver.state.deadline()
        if deadline is None or deadline > now:
            driver.now = now + 1e6 if deadline is None else deadline - 0.001
            assert driver.decide(Tick()).state == driver.state, "no timer would have woken it"
            driver.now = now

    def check_results(self):
        """Each ended turn was announced once, as the model has it and as the store gives it back."""
        announced = [each for each in self.driver.results if all(m.state == "executed" for m in each.messages)]
        for result, turn in zip(announced, self.model.ended[self.model.copied_turns :], strict=True):
            assert (result.turn.status, _plain(result.messages)) == (turn.status, turn.inputs)
            replies = self.model.lines_of(turn, "assistant")
            assert result.texts == tuple(line.text for line in replies)
            assert result.reply == (replies[-1].text if replies and turn.status == "completed" else None)
            assert result.partial == (bool(replies) and replies[-1].partial)
            assert result == self.driver.read(ReadTurnResult(SESSION, result.turn.id))


def _plain(reply):
    """A reply in the model's terms."""
    if isinstance(reply, list | tuple):
        return [each.id if isinstance(each, Message) else each for each in reply]
    if isinstance(reply, TurnStopped):
        return GIVE_WAY
    if isinstance(reply, Approval):
        return reply.approved
    return LATER if isinstance(reply, Pending) else reply
