"""The production rules on a real store, driven as a session actor drives them but with no thread or clock."""

import json
import sqlite3
from itertools import count

from msgspec.structs import replace

from turnkeeper import Event, Part, TurnkeeperError
from turnkeeper.models.messages.operations import Load, ReadTranscript
from turnkeeper.models.messages.protocol import Emit
from turnkeeper.models.rows import SessionRow
from turnkeeper.models.rules import Decision, Environment, Missing, State, decide, views
from turnkeeper.models.snapshot import PAGE
from turnkeeper.models.store.batch import run_batch
from turnkeeper.models.store.location import locate

SESSION = "chat"


class Driver:
    def __init__(self, limits):
        self._location = locate(":memory:")
        self._location.acquire(0)
        self.connection = self._location.connect()
        self._ids = (f"id{number}" for number in count())
        self.env = Environment(next(self._ids), limits, reports_results=True)
        self.now = 1_000_000.0
        self.blocked = None
        self.mishap = None
        """What befalls the next commit: it is `refused`, or it lands and is `resent`."""
        self.events = []
        self.results = []
        self.reopen("rebuilt")

    def close(self):
        self._location.release()

    def reopen(self, how, auto_resume=False):
        """Lose all that is in memory: of the session's actor (`rebuilt`), or of the whole host (`restarted`)."""
        if how == "restarted":
            self.env = replace(self.env, epoch=next(self._ids), auto_resume=auto_resume)
            self.env.closing = self.env.handing_over = False
        self.state = self.stored()
        if owner := self.state.session.owner:
            self.state.orphaned = "rebuilt" if owner == self.env.epoch else "restarted"
        self.streamed = []
        self.folded = self.snapshot()

    def stored(self):
        return State.of(self.read(Load(SESSION)), SessionRow(SESSION, next(self._ids)))

    def read(self, operation):
        (outcome,) = run_batch(self.connection, [operation])
        if isinstance(outcome, TurnkeeperError):
            raise outcome
        return outcome

    def snapshot(self):
        entries = self.read(ReadTranscript(SESSION, None, PAGE))
        return replace(views.snapshot(self.state, self.streamed), entries=tuple(entries))

    def emit(self, kind, call_id, text):
        self.streamed.append(Emit("", text, kind, call_id))
        if kind == "text":
            self._publish("delta", {"text": text})
        else:
            self._publish("part", Part(kind, call_id, text))

    def decision(self, recalled=None):
        return Decision(self.state, self.env, self.now, next(self._ids), self.blocked, self.streamed, recalled or {})

    def decide(self, command):
        recalled = {}
        while True:
            try:
                return decide(self.decision(recalled), command)
            except Missing as missing:
                recalled[missing.query] = self.read(missing.query)

    def do(self, command):
        """Decide, commit, apply, publish and reply."""
        decision = self.decide(command)
        before, after, change = decision.before, decision.state, decision.change
        if change:
            self._commit(change)
        self.state = after
        self.streamed = [each for each in self.streamed if (each.kind, each.call_id) not in decision.taken_parts]
        if after.session.key != before.session.key or after.session.past() != before.session.past():
            self.streamed = self.streamed if after.running() else []
            self.folded = self.snapshot()
        elif change:
            for kind, data in views.events(before, after, change.rows):
                self._publish(kind, data)
        self.results += decision.results
        return decision.reply

    def _commit(self, change):
        mishap, self.mishap = self.mishap, None
        execute = self.connection.execute

        def disk_is_full(sql, *params):
            if sql == "COMMIT":
                raise sqlite3.OperationalError("database or disk is full")
            return execute(sql, *params)

        self.connection.execute = disk_is_full if mishap == "refused" else execute
        try:
            for _ in range(2 if mishap == "resent" else 1):
                assert self.read(change) is True
        finally:
            self.connection.execute = execute

    def _publish(self, kind, data):
        event = Event.from_dict(json.loads(json.dumps(Event(kind, "", data).to_dict())))
        self.events.append(event)
        self.folded = self.folded.apply(event)
