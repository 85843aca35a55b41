"""Starts hosts, strikes them with one fault after another, and has the outcome audited."""

import contextlib
import random
import resource
import threading
import time
from collections import Counter

import psutil

from tests.chaos import stored
from tests.chaos.application import LEASE
from tests.chaos.audit import Audit
from tests.chaos.clients import SESSIONS
from tests.chaos.host_process import Breach, HostProcess, end_orphans
from tests.chaos.ledger import Ledger
from tests.support.waiting import eventually

FAULTS_BETWEEN_LULLS = 20
# The last hosts live through this share of the faults, so that a slow leak has time to show.
LONG_LIFE = 0.25


class Storm:
    """The seed fixes the choices of faults, clients and agents. How they interleave is up to the machine."""

    def __init__(self, folder, seed, server=None):
        """With a PostgreSQL `server`, three hosts share it. Otherwise one host has a SQLite file."""
        self.faults = Counter()
        self._folder, self._seed, self._server = folder, seed, server
        self._store = server.url if server else str(folder / "agent.db")
        self._random = random.Random(seed)
        self._hosts, self._frozen, self._timers = [], set(), []
        self._lives, self._calm = 0, False
        self._fatal = {self.kill_host: 2, self.kill_host_after_a_commit: 1, self.close_host: 1}
        self._weights = self._fatal | {
            self.kill_session_actor: 16,
            self.kill_delivery_actor: 14,
            self.kill_core: 14,
            self.kill_sidecar: 12,
            self.freeze_core: 4,
            self.freeze_sidecar: 4,
            self.kill_core_after_a_commit: 10,
            self.kill_session_after_a_commit: 10,
        }
        on_postgres = {self.freeze_host: 6, self.restart_database: 4, self.drop_connections: 6}
        self._weights |= on_postgres if server else {self.fill_disk: 12}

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
            self._let_up()
            for host in self._hosts:
                host.kill()
        return self._audit()

    def _rage(self, total, progress):
        self._hosts += [self._new_host() for _ in range(3 if self._server else 1)]
        self._begin(self._hosts)
        self._strike_until(total - int(total * LONG_LIFE), self._weights, progress)
        self._replace(self._hosts[0], sidecar=True, core="process")
        self._strike_until(total, {f: weight for f, weight in self._weights.items() if f not in self._fatal}, progress)
        self._settle()
        stored.drain(self._store, lambda session: self._random.choice(self._hosts).order("release", session))
        for host in self._hosts:
            self._close(host, grace=5)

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
            host = self._random.choice([host for host in self._hosts if host not in self._frozen])
            self._note("fault", fault=fault.__name__, host=host.process.pid)
            if fault(host):
                self.faults[fault.__name__] += 1
                return

    @contextlib.contextmanager
    def _lull(self):
        """Stop the clients. With no call to nudge it, each session must get over the last fault by itself."""
        self._note("lull")
        self._calm = True
        self._let_up()
        self._order_all("rest")
        yield
        self._settle()
        self._calm = False
        self._order_all("go")

    def _settle(self):
        self._let_up()
        self._order_all("rest")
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
        host = HostProcess(
            self._folder / "hosts.log",
            self._note,
            store=self._store,
            pipe=self._ledger.pipe,
            seed=seed,
            **options | fixed,
        )
        self._note("host", host=host.process.pid, **options | fixed)
        return host

    def _begin(self, hosts):
        for host in hosts:
            host.order("open")
            host.order("rest" if self._calm else "go")

    def _replace(self, host, **fixed):
        host.kill()
        if self._calm and self._server:
            stored.wait_for_rest(self._store)  # the others must take over, with no new host to do it for them
        self._hosts[self._hosts.index(host)] = successor = self._new_host(**fixed)
        self._begin([successor])
        return True

    def _close(self, host, grace):
        for when, excess in (("while open", host.order("growth")), ("after close", host.order("close", grace))):
            if excess:
                self._note("breach", promise="leaks", detail=f"{excess} too many {when}")

    def _order_all(self, order):
        for host in self._hosts:
            host.order(order)

    def _child(self, host, name):
        with contextlib.suppress(psutil.NoSuchProcess):
            pid = host.order("pid", name)
            child = pid and psutil.Process(pid)
            return child if child and host.process in child.parents() else None

    def _later(self, seconds, undo):
        def quietly():
            with contextlib.suppress(psutil.NoSuchProcess):
                undo()

        self._timers = [*filter(threading.Timer.is_alive, self._timers), threading.Timer(seconds, quietly)]
        self._timers[-1].start()

    def _let_up(self):
        for timer in self._timers:
            timer.join()

    # Faults. Each says whether it found something to hit.

    def kill_session_actor(self, host):
        return host.order("kill", "session", self._random.choice(SESSIONS))

    def kill_delivery_actor(self, host):
        return host.order("kill", "delivery", self._random.choice(SESSIONS))

    def kill_core(self, host):
        return self._kill_child(host, "core") if host.options["core"] == "process" else host.order("kill", "core")

    def kill_sidecar(self, host):
        return self._kill_child(host, "sidecar")

    def kill_core_after_a_commit(self, host):
        return host.order("lose_an_answer", "core")

    def kill_session_after_a_commit(self, host):
        return host.order("lose_an_answer", "session")

    def kill_host_after_a_commit(self, host):
        return host.order("lose_an_answer", "host") and self._replace(host)

    def kill_host(self, host):
        return self._replace(host)

    def close_host(self, host):
        self._close(host, grace=self._random.choice([0, 0.05, 1]))
        return self._replace(host)

    def freeze_core(self, host):
        return self._freeze_child(host, "core")

    def freeze_sidecar(self, host):
        return self._freeze_child(host, "sidecar")

    def fill_disk(self, host):
        """Have the kernel refuse the writer's writes: all of them, or those past some point of its log."""
        writer = self._child(host, "core") if host.options["core"] == "process" else host.process
        room = self._random.choice([0, self._random.randrange(2_000_000)])
        with contextlib.suppress(psutil.NoSuchProcess):
            if writer:
                _, most = writer.rlimit(resource.RLIMIT_FSIZE)
                writer.rlimit(resource.RLIMIT_FSIZE, (room, most))
                self._later(self._random.uniform(0.02, 0.2), lambda: writer.rlimit(resource.RLIMIT_FSIZE, (most, most)))
                return True
        return False

    def freeze_host(self, host):
        """Past the takeover time, alone or with its children. One host is always left awake."""
        if len(self._frozen) == len(self._hosts) - 1:
            return False
        self._frozen.add(host)
        host.process.suspend()
        children = host.process.children(recursive=True) if self._random.random() < 0.5 else []
        _signal_all(children, psutil.Process.suspend)

        def thaw():
            _signal_all([*children, host.process], psutil.Process.resume)
            self._frozen.discard(host)

        self._later(LEASE * self._random.uniform(1, 2), thaw)
        return True

    def restart_database(self, host):
        self._server.stop(self._random.choice(["fast", "immediate"]))
        time.sleep(self._random.choice([0, 0, 0, 1.5 * LEASE]))
        self._server.start()
        return True

    def drop_connections(self, host):
        import psycopg  # the SQLite storm does without

        with psycopg.connect(self._server.url, autocommit=True) as connection:
            found = connection.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'turnkeeper'")
            backends = [pid for (pid,) in found if self._random.random() < 0.5]
            for pid in backends:
                connection.execute("SELECT pg_terminate_backend(%s)", [pid])
        return bool(backends)

    def _kill_child(self, host, name):
        child = self._child(host, name)
        return child and _signal_all([child], psutil.Process.kill)

    def _freeze_child(self, host, name):
        """For a moment, or until its host finds out."""
        child = self._child(host, name)
        if not (child and _signal_all([child], psutil.Process.suspend)):
            return False
        if self._random.random() < 0.5:
            self._later(self._random.uniform(0.05, 0.5), child.resume)
        return True


def _signal_all(processes, send):
    """Whether any of them was still there."""
    reached = False
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            send(process)
            reached = True
    return reached
