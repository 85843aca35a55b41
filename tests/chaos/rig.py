"""One host with its clients, and the faults that must be done from inside its process."""

import contextlib
import sys
import threading
import time
from pathlib import Path

from msgspec.structs import replace

from tests.chaos.agent import RestlessAgent
from tests.chaos.application import LIMITS, Application
from tests.chaos.clients import DOOMED, SESSIONS, Client, Crowd
from tests.chaos.ledger import Pen
from tests.support.spy import Spy
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Host, RestartPolicy, Sidecar, Snapshot, TurnkeeperError
from turnkeeper.actors.core.batcher import Batch
from turnkeeper.actors.mail import Answered
from turnkeeper.actors.router.actor import RouterActor
from turnkeeper.supervision.actor import Crash, Killed
from turnkeeper.testing import injected, kill_actor

ROOT = Path(__file__).parents[2]
HEARTBEAT_TIMEOUT = 1.0
CLIENTS = 3


class Rig:
    def __init__(self, store, pipe, seed, sidecar=False, core="thread", auto_resume=False, slots=None, restarts=1000):
        self._note, self._store = Pen(pipe), store
        agent = RestlessAgent(self._note, seed)
        if sidecar:
            agent = Sidecar(
                "tests.chaos.agent:in_sidecar",
                env={"STORM_LEDGER": pipe, "STORM_SEED": seed},
                cwd=ROOT,
                on_stderr=lambda line: print(line, file=sys.stderr),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
            )
        self._spy, self._has_sidecar = Spy(), sidecar
        open_host = injected(dispatcher=self._spy.dispatcher)(Host)
        self.host = open_host(
            store,
            agent,
            core=core,
            auto_resume=auto_resume,
            limits=replace(LIMITS, running_turns=slots),
            restart=RestartPolicy(restarts, window=1, base_delay=0.005, max_delay=0.05),
            **Application(self._note, seed).options(),
        )
        self._crowd = Crowd(self.host, self._note, seed, CLIENTS)
        self._releaser = Client(self.host, self._note, seed)
        self._closing = threading.Event()
        self._folded = Snapshot()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._revive_children, self._watch)]
        for thread in self._threads:
            thread.start()

    # Orders

    def go(self):
        self._crowd.go()

    def rest(self):
        assert self._crowd.rest(PATIENCE), "a caller was left hanging"

    def release(self, session):
        with contextlib.suppress(TurnkeeperError):
            self._releaser.release(session)

    def pid(self, child):
        return self.host.status().children[child].pid

    def wait_for_children(self):
        status = self.host.status
        eventually(lambda: all(each.state == "running" for each in status().children.values()), "all children running")

    def check_events(self):
        def agree():
            with contextlib.suppress(TurnkeeperError):
                self._shown = self.host.session(SESSIONS[0]).snapshot()
                return replace(self._folded, cursor="") == replace(self._shown, cursor="")

        try:
            eventually(agree, "the events folding to the snapshot", PATIENCE / 3)
        except AssertionError:
            folded, shown = self._folded.to_dict(), self._shown.to_dict()
            parts = {part: (folded[part], shown[part]) for part in shown if folded[part] != shown[part]}
            print(f"folded and shown: {parts}", file=sys.stderr)
            self._note("breach", promise="wrong event streams", detail=f"they differ in {sorted(parts)}")

    def close(self, grace):
        """Close under the clients' feet."""
        self._closing.set()
        self.host.close(grace)
        self._crowd.leave(PATIENCE)
        for thread in self._threads:
            thread.join(PATIENCE)
        self._note.close()

    # Faults. Each says whether it found something to hit.

    def kill(self, actor, session=None):
        if actor == "router":
            routers = self._spy.living(RouterActor)
            for router in routers:
                router.tell(Crash(Killed("the router was killed")))
            return bool(routers)
        if session:
            alive = session in self._spy.loaded()
        else:
            alive = (self._has_sidecar or actor != "sidecar") and self.host.status().children[actor].state == "running"
        if alive:
            kill_actor(self.host, actor, session)
        return alive

    def delete_session(self):
        self._releaser.session = DOOMED
        return not self._releaser.delete()

    def read_files(self):
        """As an agent's search tool would. Closing a file drops every POSIX lock that the process has on it."""
        store, read = Path(self._store), False
        with contextlib.suppress(OSError):  # a file may go, or no descriptor be free
            for path in store.parent.glob(f"{store.name}*"):
                path.read_bytes()
                read = True
        return read

    def lose_an_answer(self, victim):
        """Let the next commit land, and kill the `core` or a `session` before the session hears of it.

        With `host` the answer just never comes, and the caller is to kill the process.
        """
        struck, once = threading.Event(), threading.Lock()

        def intercept(actor, message, deliver):
            landed = []
            if isinstance(message, Answered) and isinstance(message.question, Batch):
                outcomes = zip(message.question.operations, message.outcome, strict=True)
                landed = [operation for operation, outcome in outcomes if outcome is True]
            if not (landed and once.acquire(blocking=False)):
                return deliver(message)
            if victim == "session":
                kill_actor(self.host, "session", landed[0].session.id)
                self._spy.sessions_thread.later(0.005, (deliver, message))
            elif victim == "core":
                kill_actor(self.host, "core")
            return struck.set()

        self._spy.intercept = intercept
        struck.wait(1)
        self._spy.intercept = None
        return not once.acquire(blocking=False)

    # What an application does

    def _revive_children(self):
        while not self._closing.wait(0.1):
            for name, child in self.host.status().children.items():
                if child.state == "failed":
                    with contextlib.suppress(TurnkeeperError):
                        self.host.restart(name)

    def _watch(self):
        while not self._closing.is_set():
            with contextlib.suppress(TurnkeeperError), self.host.session(SESSIONS[0]).events() as events:
                for event in events:
                    self._folded = self._folded.apply(event)
            time.sleep(0.01)
