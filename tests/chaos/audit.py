"""Holds the ledger against the store, once the storm is over and every queue has drained."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby, pairwise
from math import inf
from operator import itemgetter
from typing import Any

from tests.chaos import past
from tests.chaos.clients import DOOMED

CLOCKS_DIFFER = 0.1


@dataclass
class Call:
    """`began` and `ended` are places in the ledger. A caller that was killed has no `outcome`."""

    method: str
    session: str
    subject: str | None
    args: dict
    began: int
    ended: int | None = None
    outcome: str | None = None
    value: Any = None

    @property
    def returned(self):
        return self.outcome == "returned"

    @property
    def in_doubt(self):
        return self.outcome in (None, "OutcomeUnknown")

    @property
    def id(self):
        return self.args.get("id")


class Audit:
    def __init__(self, notes, stored):
        self.stored = stored
        self.notes, self.calls, calls = defaultdict(list), defaultdict(list), {}
        # A delete destroys the evidence, so the session that gets deleted is held to other tests.
        self.doomed_notes, self.doomed_calls = defaultdict(list), defaultdict(list)
        for place, note in enumerate(notes):
            note["place"], doomed = place, note.get("session") == DOOMED
            (self.doomed_notes if doomed else self.notes)[note["kind"]].append(note)
            if note["kind"] == "called":
                calls[note["call"]] = call = Call(*itemgetter("method", "session", "subject", "args")(note), place)
                (self.doomed_calls if doomed else self.calls)[call.method].append(call)
            elif note["kind"] in ("returned", "raised"):
                call = calls[note["call"]]
                call.ended, call.outcome, call.value = place, note.get("error", "returned"), note.get("value")
        self.errors = Counter(call.outcome or "killed" for call in calls.values() if not call.returned)
        self.halts = self.calls["stop"] + self.calls["abort"]
        self.tries = Counter(call.id for call in self.calls["submit"])
        self.given = {note["id"]: note for note in self.notes["given"]}
        self.acknowledged = {call.id for call in self.returned("submit")}
        self.cancelled = {call.id for call in self.returned("cancel")}
        self.cancelled |= {id for call in self.halts if call.returned for id in call.value}

    def returned(self, method):
        return [call for call in self.calls[method] if call.returned]

    def possible(self, method):
        """The calls that may have changed something."""
        return [call for call in self.calls[method] if call.returned or call.in_doubt]

    def breaches(self):
        """For each promise, how it was broken."""
        found = {
            "lost": self.lost(),
            "given twice": _repeats(note["id"] for note in self.notes["given"]),
            "seen after a cancel": sorted(self.cancelled & self.given.keys()),
            "plans run twice": _repeats(
                plan for plan, _ in {(n["plan"], n["turn"]): n for n in self.notes["plan_ran"]}
            ),
            "tools run twice": _repeats(note["subject"] for note in self.notes["tool_ran"]),
            "turns replayed": self.replayed(),
            "out of order": self.out_of_order(),
            "changed by a refused call": self.uncaused(),
            "wrong answers": self.wrong_answers(),
            "rival or repeated writes": self.wrong_writes(),
            "stale answers": self.stale_answers(),
            "wrong histories": past.wrong_histories(self),
            "wrong copies": past.wrong_copies(self),
            "run early": self.early(),
            "wrong deletes": self.wrong_deletes(),
            "unreported results": self.unreported(),
            "stuck": self.unfinished(),
            "orphans": [],
            "leaks": [],
            "wrong event streams": [],
            "unplanned errors": [],
            "broken invariants": self.stored.faults,
        }
        found = {promise: list(details) for promise, details in found.items()}
        for note in self.notes["breach"]:
            found[note["promise"]].append(note["detail"])
        return found

    def counts(self):
        turns = self.stored.turns.values()
        return {
            "calls": len(self.notes["called"]),
            "messages acknowledged": len(self.acknowledged),
            "given to an agent": len(self.given),
            "cancelled": len(self.cancelled),
            "Send now clicks": len(self.returned("send_now")),
            "turns": len(turns),
            "interrupted": sum(turn.status == "interrupted" for turn in turns),
            "requests answered": len({call.subject for call in self.returned("answer")}),
            "host tools run": len(self.notes["tool_ran"]),
            "plans run": len(self.notes["plan_ran"]),
            "compactions": sum(turn.kind == "compact" for turn in turns),
            "sessions deleted": sum(call.returned for call in self.doomed_calls["delete"]),
            "pasts changed": len(past.changes(self)),
            "histories read": len(self.notes["read"]),
            "forks and imports": len(self.returned("fork") + self.returned("import_transcript")),
            "messages scheduled": sum("delay" in call.args for call in self.returned("submit")),
            "turns resumed": len(self.resumed()),
            "calls that waited": len(self.notes["waited"]),
            "turns that stalled": sum(map(_stalled, turns)),
            "calls in doubt": self.errors["OutcomeUnknown"] + self.errors["killed"],
            "calls refused by the store": self.errors["StoreError"],
        }

    def lost(self):
        messages, turns = self.stored.messages, self.stored.turns
        yield from (f"message {id} is gone" for id in (self.acknowledged | self.given.keys()) - messages.keys())
        answered_again = {id for note in self.notes["started"] for id in note["inputs"]}
        for id in messages.keys() - self.given.keys() - answered_again:
            # Only a turn that was cut short can have taken a message without its agent seeing it.
            turn = messages[id].state == "executed" and turns[messages[id].turn_id]
            if turn and turn.status in ("completed", "failed") and not _stalled(turn):
                yield f"message {id} was executed, but no agent saw it"
        for id in self.cancelled & messages.keys():
            if messages[id].state != "cancelled":
                yield f"the cancel of {id} was undone"
        for call in self.returned("send_now"):
            if call.id in messages and not messages[call.id].promoted_by:
                yield f"the promotion of {call.id} was undone"
        for call in self.returned("edit"):
            seen = self.given.get(call.id)
            if seen and not (seen["revision"] > call.value or seen["text"] == call.args["draft"]):
                yield f"the agent missed an edit of {call.id}"
        for note in self.notes["proposed"]:
            if note["request"] not in self.stored.requests:
                yield f"the proposal {note['request']} is gone"
        begun = {turn.plan_id for turn in turns.values()}
        for id, row in self.stored.requests.items():
            if row.request.kind == "plan" and row.request.state == "approved" and id not in begun:
                yield f"the approved plan {id} got no turn"

    def replayed(self):
        """Each start happens once, and none follows one that took input, unless it asked for that or allowed it."""
        started = self.notes["started"]
        starts = map(itemgetter("turn", "start"), started + self.doomed_notes["started"])
        yield from (f"start {n} of {turn}" for turn, n in _repeats(starts))
        final = {note["run"] for note in self.notes["took"]} - {note["run"] for note in self.notes["asked_to_retry"]}
        yield from (f"turn {note['turn']} was started again" for note in self.followed(final - self.between_steps()))

    def between_steps(self):
        """The resumable runs that ended in `take()`, or while a call waited for a person."""
        return {note["run"] for note in _last_of_each_run(self.notes["resumable"]) if note["now"]}

    def resumed(self):
        return self.followed(self.between_steps() & {note["run"] for note in self.notes["took"]})

    def followed(self, runs):
        turns, started = self.stored.turns, (note for note in self.notes["started"] if note["run"] in runs)
        return [note for note in started if note["turn"] in turns and turns[note["turn"]].starts > note["start"]]

    def early(self):
        for call in self.possible("submit"):
            row = self.stored.messages.get(call.id)
            waited = row.handed_off_at - row.accepted_at if row and row.handed_off_at and not row.promoted_by else inf
            if waited + CLOCKS_DIFFER < call.args.get("delay", 0) and self.tries[call.id] == 1:
                yield f"{call.id} ran before its time"

    def uncaused(self):
        """Everything in the store must come from a call that returned, or whose outcome is unknown."""
        submits, edits = self.possible("submit"), Counter(call.id for call in self.possible("edit"))
        submitted = {call.id for call in submits}
        promoted = {call.id for call in self.possible("send_now")}
        promoted |= {call.id for call in submits if call.args["when_busy"] in ("steer", "interrupt")}
        retracted = {call.id for call in self.possible("cancel")}
        unsure = {call.session for call in self.halts if call.in_doubt}
        for id, row in self.stored.messages.items():
            stopped = row.reason == "stopped" and (id in self.cancelled or row.session_id in unsure)
            faults = {
                "stored": id not in submitted,
                "promoted": row.promoted_by and id not in promoted,
                "edited": row.revision > edits[id],
                "cancelled": row.state == "cancelled" and not (stopped or id in retracted),
            }
            yield from (f"{id} was {what}" for what, wrong in faults.items() if wrong)

    def out_of_order(self):
        """Of two clicks, or of two plain submits, one that returned before the other began is delivered first."""
        messages = self.stored.messages
        submits = [call for call in self.returned("submit") if self.tries[call.id] == 1 and call.id in messages]
        moved = {call.id for call in self.possible("move")} | {call.id for call in submits if "delay" in call.args}
        plain = [call for call in submits if not messages[call.id].promoted_by and call.id not in moved]
        clicks = self.returned("send_now") + [c for c in submits if c.args["when_busy"] in ("steer", "interrupt")]
        for calls in (plain, clicks):
            delivered = [call for call in calls if call.id in messages and messages[call.id].place]
            latest = {}
            for call in sorted(delivered, key=lambda call: messages[call.id].place):
                ahead = latest.setdefault(call.session, call)
                if call.ended < ahead.began:
                    yield f"{ahead.id} overtook {call.id}"
                latest[call.session] = max(ahead, call, key=lambda each: each.began)
        yield from (f"{id} went into a compaction" for id, note in self.given.items() if note["to"] == "compact")

    def wrong_answers(self):
        offered, accepted = defaultdict(list), {}
        for call in self.possible("answer"):
            offered[call.subject].append(answer := call.args["answer"])
            if call.returned and accepted.setdefault(call.subject, answer) != answer:
                yield f"{call.subject} was settled twice"
        acted_on = [(note["subject"], note["answer"]) for note in self.notes["was_answered"]]
        for subject, answer in acted_on + [(note["plan"], True) for note in self.notes["plan_ran"]]:
            if answer not in offered[subject] or accepted.get(subject, answer) != answer:
                yield f"an agent acted on {answer!r} for {subject}, which nobody answered"
        yield from (f"wait({c.id}) got another result" for c in self.returned("wait") if c.id not in c.value)

    def wrong_writes(self):
        """Each record is stored once, under its own turn, and no run writes after its successor has."""
        turn_of = {note["run"]: note["turn"] for note in self.notes["started"]}
        texts = set()
        for entries in self.stored.transcripts.values():
            for before, after in pairwise(entries):
                if after.turn_id < before.turn_id:
                    yield f"turn {after.turn_id} wrote after turn {before.turn_id}"
            recorded = [(entry.text.partition("/")[0], entry) for entry in entries]
            recorded = [(run, entry) for run, entry in recorded if run in turn_of]
            yield from (f"{e.text} is under another turn" for run, e in recorded if e.turn_id != turn_of[run])
            yield from (
                f"run {run} had a rival" for run in _repeats(run for run, _ in groupby(recorded, itemgetter(0)))
            )
            yield from (f"{text} landed twice" for text in _repeats(entry.text for _, entry in recorded))
            texts.update(entry.text for _, entry in recorded)
        yield from (f"{note['text']} is gone" for note in self.notes["recorded"] if note["text"] not in texts)
        for id, note in self.given.items():
            if id in self.stored.messages and self.stored.messages[id].turn_id != note["turn"]:
                yield f"{id} was given to a turn that does not hold it"

    def stale_answers(self):
        """A snapshot from any host shows the last turn that had started when it was asked for, or a later one."""
        events = [(note["place"], note) for note in self.notes["started"]]
        events += [(call.began, call) for call in self.returned("snapshot")]
        latest = defaultdict(str)
        for _, event in sorted(events, key=itemgetter(0)):
            if not isinstance(event, Call):
                latest[event["session"]] = max(latest[event["session"]], event["turn"])
            elif (event.value or "") < latest[event.session]:
                yield f"a snapshot of {event.session} lacked turn {latest[event.session]}"

    def wrong_deletes(self):
        """A delete removes every message that came before it, for good, and none that came after."""
        survivors, deletes = self.stored.survivors, self.doomed_calls["delete"]
        tries = Counter(call.id for call in self.doomed_calls["submit"])  # an id is free again after a delete
        submits = [call for call in self.doomed_calls["submit"] if call.returned and tries[call.id] == 1]
        last_delete = max((call.began for call in deletes if call.returned), default=-1)
        safe_from = min(
            [
                max((inf if call.in_doubt else call.ended for call in deletes), default=-1),
                *(call.ended for call in submits if call.id in survivors),
            ]
        )
        for call in submits:
            if call.id in survivors and call.ended < last_delete:
                yield f"{call.id} outlived a delete"
            if call.id not in survivors and call.began > safe_from:
                yield f"{call.id} is gone, though no delete came after it"
        given = _repeats(note["id"] for note in self.doomed_notes["given"])
        yield from (f"{id} was given twice" for id in given if tries[id] == 1)

    def unreported(self):
        first = {}
        for note in self.notes["reported"]:
            first.setdefault(note["turn"], note)
            turn = self.stored.turns.get(note["turn"])
            if turn is None or (note["status"], tuple(note["ids"])) != (turn.status, turn.inputs):
                yield f"turn {note['turn']} was reported wrongly"
        yield from (f"turn {id}" for id, turn in self.stored.turns.items() if turn.ended_at and id not in first)
        for before, after in pairwise(sorted(first.values(), key=itemgetter("session"))):
            if before["session"] == after["session"] and after["turn"] < before["turn"]:
                yield f"turn {after['turn']} was reported after its successor"

    def unfinished(self):
        yield from (f"message {id}" for id, row in self.stored.messages.items() if row.finished_at is None)
        yield from (f"turn {id}" for id, turn in self.stored.turns.items() if turn.ended_at is None)
        yield from (f"request {id}" for id, row in self.stored.requests.items() if row.live)


def _stalled(turn):
    return "stall_timeout" in (turn.error or "")


def _last_of_each_run(notes):
    return {note["run"]: note for note in notes}.values()


def _repeats(items):
    return [item for item, count in Counter(items).items() if count > 1]
