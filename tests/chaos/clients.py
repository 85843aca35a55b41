"""Threads that click on whatever they last saw, and note each call before it is made and after."""

import contextlib
import random
import threading
import time
import traceback
import zlib

from tests.chaos.ledger import noted_call
from turnkeeper import OWNER, OutcomeUnknown, Principal, Snapshot, TurnkeeperError
from turnkeeper.models.ids import new_id

SESSIONS = [f"chat-{number}" for number in range(6)]
DOOMED = "doomed"
"""One more session, which clients also delete."""
COPIER = Principal("copier", "owner")
"""Forks and imports are this user's, so that a prune takes them alone."""
IMPORTED = [{"role": role, "text": f"imported {role}"} for role in ("user", "assistant")] * 2
AUTHORS = [OWNER, OWNER, OWNER, Principal("ann", "approver", ceiling="accept_edits"), Principal("bot", paired=False)]


def author_of(id):
    """A message's author and text follow from its id, so that any client can submit it again."""
    return AUTHORS[zlib.crc32(id.encode()) % len(AUTHORS)]


class Client:
    """To add a command, write a method that makes it through `call`, and give it a weight."""

    def __init__(self, host, note, seed, sleep=time.sleep):
        self._host, self._note, self._random, self._sleep = host, note, random.Random(seed), sleep
        self._weights = {
            self.submit: 40,
            self.submit_again: 3,
            self.send_now: 10,
            self.move: 6,
            self.edit: 8,
            self.cancel: 8,
            self.stop: 3,
            self.wait: 2,
            self.retry: 2,
            self.resume: 3,
            self.pause: 0.3,
            self.compact: 4,
            self.configure: 1,
            self.delete: 8,
            self.schedule: 3,
            self.change_the_past: 4,
            self.copy: 2,
            self.prune: 1,
        }

    def visit(self):
        """Look at one session, and act on a view that grows stale."""
        self.session = self._random.choice([*SESSIONS, DOOMED])
        view = self.call("snapshot")
        self.view = view if isinstance(view, Snapshot) else Snapshot()
        for request in self.view.requests:
            self.answer(request)
        for action in self._random.choices(list(self._weights), list(self._weights.values()), k=3):
            self._sleep(self._random.uniform(0, 0.02))
            action()

    def submit(self, id=None):
        id = id or new_id()
        when_busy = self._random.choices(["queue", "steer", "collect", "interrupt", "reject"], [20, 6, 4, 1, 1])[0]
        if isinstance(self.call("submit", author_of(id), draft=id, id=id, when_busy=when_busy), OutcomeUnknown):
            self.call("submit", author_of(id), draft=id, id=id, when_busy=when_busy)

    def schedule(self):
        id, seconds = new_id(), self._random.uniform(0, 0.3)
        later = {"when_busy": "queue", "delay": seconds}
        quiet = {"when_busy": "collect", "debounce": seconds / 5 + 0.001}
        self.call("submit", author_of(id), draft=id, id=id, **self._random.choice([later, later, quiet]))

    def change_the_past(self):
        if not (said := [entry for entry in self.view.entries if entry.role == "user"][-3:]):
            return
        if self._random.random() < 0.7:  # a session is seldom idle by itself
            self.call("abort", queue="clear")
            self._sleep(0.02)
        entry, id = self._random.choice(said), new_id()
        match self._random.choice(["rewind", "regenerate", "replace"]):
            case "rewind":
                self.call("rewind", entry_id=entry.id)
            case "regenerate":
                self.call("regenerate", turn_id=entry.turn_id)
            case "replace":
                self.call("submit", draft=id, id=id, when_busy="queue", replacing=entry.id)

    def copy(self):
        source, copy = self.session, f"copy-{new_id()}"
        if source != DOOMED and self.view.entries and self._random.random() < 0.7:
            self.call("fork", Principal(COPIER.id), new_id=copy, before=self._random.choice(self.view.entries).id)
        else:
            self.session = copy
            self.call("import_transcript", COPIER, entries=IMPORTED)
            self.session = source

    def prune(self):
        with contextlib.suppress(TurnkeeperError), noted_call(self._note, "prune", None, {}):
            self._host.prune(user=COPIER.id)

    def submit_again(self):
        ids = [entry.id for entry in self.view.entries[-10:] if entry.message]
        self.submit(self._random.choice([*ids, *(message.id for message in self.view.queue), None]))

    def send_now(self):
        queued = [message.id for message in self.view.queue]
        for id in self._random.sample(queued, min(len(queued), self._random.randint(1, 3))):
            self.call("send_now", self._random.choice([author_of(id)] * 4 + [OWNER]), id=id)

    def move(self):
        if id := self._pick():
            self.call("move", id=id, direction=self._random.choice(["up", "down"]))

    def edit(self):
        if id := self._pick():
            self.call("edit", author_of(id), id=id, draft=f"edit {new_id()}")

    def cancel(self):
        if id := self._pick():
            self.call("cancel", id=id)

    def stop(self):
        turn_id = self._random.choice([None, self.view.turn and self.view.turn.id])
        queue = self._random.choice(["run", "run", "run", "hold", "clear"])
        self.call(self._random.choice(["stop", "abort"]), queue=queue, turn_id=turn_id)

    def wait(self):
        if id := self._pick():
            self.call("wait", id=id, timeout=0.05)

    def retry(self):
        if self.view.last_turn:
            self.call("retry", turn_id=self.view.last_turn.id)

    def resume(self):
        self.call("resume")

    def pause(self):
        self.call("pause")

    def compact(self):
        self.call("compact")

    def configure(self):
        permission = self._random.choice(["ask", "ask", "accept_edits", "auto"])
        self.call("configure", permission=permission, mode=self._random.choice(["default", "goal", "goal", "plan"]))
        self.call("configure", title=new_id())

    def delete(self):
        """Returns the error, if there is one."""
        return self.call("delete") if self.session == DOOMED else None

    def answer(self, request):
        answer = [new_id()] if request.kind == "question" else self._random.random() < 0.7
        subject = request.args["subject"] if request.kind == "tool" else request.plan or request.questions[0].text
        self.call("answer", subject=subject, request_id=request.id, answer=answer)

    def release(self, session):
        """Lift whatever holds the session."""
        self.session = session
        self.resume()
        for request in self._host.session(session).snapshot().requests:
            self.answer(request)

    def _pick(self):
        messages = self.view.queue + self.view.sending
        return self._random.choice(messages).id if messages else None

    def call(self, method, principal=OWNER, subject=None, **args):
        try:
            with noted_call(self._note, method, self.session, args, subject) as outcome:
                reply = getattr(self._host.session(self.session, principal), method)(**args)
                outcome["value"] = _gist(method, reply)
        except (TurnkeeperError, TimeoutError) as error:
            return error
        return reply


def _gist(method, reply):
    if method in ("stop", "abort"):
        return [message.id for message in reply]
    if method == "snapshot":
        return (turn := reply.turn or reply.last_turn) and turn.id
    if method == "wait":
        return [message.id for message in reply.messages]
    return reply.revision if method == "edit" else None


class Crowd:
    """Clients, each on a thread. They begin at rest."""

    def __init__(self, host, note, seed, size):
        self._note = note
        self._changed = threading.Condition()
        self._state, self._busy = "rest", 0
        clients = [Client(host, note, f"{seed} {number}") for number in range(size)]
        self._threads = [threading.Thread(target=self._run, args=(client,), daemon=True) for client in clients]
        for thread in self._threads:
            thread.start()

    def go(self):
        self._become("go")

    def rest(self, timeout):
        """Whether every call that was under way came back in time."""
        self._become("rest")
        with self._changed:
            return self._changed.wait_for(lambda: not self._busy, timeout)

    def leave(self, timeout):
        self._become("leave")
        for thread in self._threads:
            thread.join(timeout)

    def _become(self, state):
        with self._changed:
            self._state = state
            self._changed.notify_all()

    def _run(self, client):
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._state != "rest")
                if self._state == "leave":
                    return
                self._busy += 1
            try:
                client.visit()
            except Exception:
                self._note("breach", promise="unplanned errors", detail=traceback.format_exc()[-2000:])
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()
