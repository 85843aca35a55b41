"""Starts hosts, strikes them with one fault after another, and has the outcome audited."""

import contextlib
import random
from collections import Counter, defaultdict

import psutil

from tests.chaos import stored
from tests.chaos.audit import Audit
from tests.chaos.clients import Crowd
from tests.chaos.faults import Faults
from tests.chaos.host_process import Breach, HostProcess, end_orphans
from tests.chaos.ledger import Ledger
from tests.support.proxy import Proxy
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Client

FAULTS_BETWEEN_LULLS = 20
OUTSIDERS = 2
# For a client, a host has a loop and two threads. Once closed, it keeps descriptors on files that the client locks.
HELD_FOR_A_CLIENT = {"while open": {"threads": 3, "descriptors": 4}, "after close": {"descriptors": 4}}
# The last hosts live through this share of the faults, so that a slow leak has time to show.
LONG_LIFE = 0.25


class Storm:
    """The seed fixes the choices of faults, clients and agents. How they interleave is up to the machine."""

    def __init__(self, folder, seed, server=None, client=False):
        """With a PostgreSQL `server`, three hosts share it. Otherwise one host has a SQLite file.

        With `client`, this process clicks too, through one `Client` that outlives every host.
        """
        self.faults = Counter()
        self._folder, self._seed, self._server, self._has_client = folder, seed, server, client
        self._store = server.url if server else str(folder / "agent.db")
        self._random = random.Random(seed)
        self._hosts = []
        self._lives, self._calm = 0, False
        self._proxies = {}
        self._faults = Faults(self._random, self._store, server, self._proxies, self._replace, self._close)

    def run(self, total, progress=lambda done: None):
        """Strike `total` times, and return the `Audit`."""
        self._ledger = Ledger(self._folder)
        self._note = self._ledger.note
        try:
            self._rage(total, progress)
        except (Breach, AssertionError) as error:
            promise, detail = error.args if isinstance(error, Breach) else ("stuck", str(error))
            self._note("breach", promise=promise, detail=detail[:3000])
            for host in self._hosts:
                host.show_threads()
        finally:
            self._faults.let_up()
            for host in self._hosts:
                self._kill(host)
        return self._audit()

    def _rage(self, total, progress):
        self._hosts += [self._new_host() for _ in range(3 if self._server else 1)]
        self._begin(self._hosts)
        weights, fatal = self._faults.weights, self._faults.fatal
        with self._outside_client():
            self._strike_until(total - int(total * LONG_LIFE), weights, progress)
            self._replace(self._hosts[0], sidecar=True, core="process")
            self._strike_until(total, {f: weight for f, weight in weights.items() if f not in fatal}, progress)
            self._settle()
        stored.drain(self._store, lambda session: self._random.choice(self._hosts).order("release", session))
        for host in self._hosts:
            self._close(host, grace=5)

    @contextlib.contextmanager
    def _outside_client(self):
        with Client(self._store) if self._has_client else contextlib.nullcontext() as client:
            self._outsiders = Crowd(client, self._note, f"{self._seed} outside", OUTSIDERS if client else 0)
            self._outsiders.go()
            try:
                yield
            finally:
                self._outsiders.leave(PATIENCE)

    def _strike_until(self, total, weights, progress):
        while (done := self.faults.total()) < total:
            # Some faults come on each other's heels, and others after the hosts have done some work.
            enough = self._ledger.length + self._random.choice([0, 5, 20, 60]) * len(self._hosts)
            eventually(lambda enough=enough: self._ledger.length >= enough, "any sign of life")
            if (done + 1) % FAULTS_BETWEEN_LULLS:
                self._strike(weights)
            else:
                with self._lull():
                    self._strike(dict.fromkeys(weights, 1))  # the rare ones strand the most
            progress(done + 1)

    def _strike(self, weights):
        while True:
            untried = [fault for fault in weights if not self.faults[fault.__name__] and self._random.random() < 0.5]
            fault = self._random.choice(untried or self._random.choices(list(weights), list(weights.values())))
            host = self._random.choice([host for host in self._hosts if host not in self._faults.frozen])
            self._note("fault", fault=fault.__name__, host=host.process.pid)
            if fault(host):
                self.faults[fault.__name__] += 1
                return

    @contextlib.contextmanager
    def _lull(self):
        """Stop the clients. With no call to nudge it, each session must get over the last fault by itself."""
        self._note("lull")
        self._calm = True
        self._rest()
        yield
        self._settle()
        self._calm = False
        self._order_all("go")
        self._outsiders.go()

    def _rest(self):
        self._faults.let_up()
        self._order_all("rest")
        assert self._outsiders.rest(PATIENCE), "a call through the `Client` was left hanging"

    def _settle(self):
        self._rest()
        self._order_all("wait_for_children")
        stored.wait_for_rest(self._store)
        self._order_all("check_events")

    def _audit(self):
        notes, left_behind = self._ledger.close(), []
        for note in notes:
            with contextlib.suppress(psutil.NoSuchProcess):
                if note["kind"] == "spawned" and (process := psutil.Process(note["pid"])).create_time() == note["born"]:
                    left_behind.append(process)
        end_orphans(left_behind, lambda kind, **fields: notes.append({"kind": kind, **fields}))
        return Audit(notes, stored.Stored.read(self._store))

    # Hosts

    def _new_host(self, **fixed):
        self._lives += 1
        choose = self._random.choice
        options = {
            "sidecar": choose([True, True, False]),
            "core": choose(["thread", "process"]),
            "auto_resume": choose([True, False]),
            "slots": choose([None, None, 3]),
            "restarts": choose([1000, 1000, 1]),  # with 1, children fail for good and sessions are given up on
        }
        seed = f"{self._seed} {self._lives}"
        proxy = self._server and Proxy(self._store).__enter__()
        host = HostProcess(
            self._folder / "hosts.log",
            self._note,
            store=proxy.url if proxy else self._store,
            pipe=self._ledger.pipe,
            seed=seed,
            **options | fixed,
        )
        self._note("host", host=host.process.pid, **options | fixed)
        if proxy:
            self._proxies[host] = proxy
        return host

    def _kill(self, host):
        host.kill()
        if proxy := self._proxies.pop(host, None):
            proxy.__exit__()

    def _begin(self, hosts):
        for host in hosts:
            host.order("open")
            host.order("rest" if self._calm else "go")

    def _replace(self, host, **fixed):
        self._kill(host)
        if self._calm and self._server:
            stored.wait_for_rest(self._store)  # the others must take over, with no new host to do it for them
        self._hosts[self._hosts.index(host)] = successor = self._new_host(**fixed)
        self._begin([successor])
        return True

    def _close(self, host, grace):
        allowed = HELD_FOR_A_CLIENT if self._has_client and not self._server else defaultdict(dict)
        for when, *order in (("while open", "growth"), ("after close", "close", grace)):
            if excess := host.order(*order, allowed[when]):
                self._note("breach", promise="leaks", detail=f"{excess} too many {when}")

    def _order_all(self, order):
        for host in self._hosts:
            host.order(order)
