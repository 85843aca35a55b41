"""What the storm does to real hosts."""

import contextlib
import itertools
import os
import resource
import subprocess
import sys
import threading
import time

import psutil

from tests.chaos.application import LEASE
from tests.chaos.clients import SESSIONS
from tests.chaos.rig import ROOT


class Faults:
    """`replace` kills a host and starts its successor. `close` closes one. `proxies` has each host's, on PostgreSQL."""

    def __init__(self, random, store, server, proxies, replace, close):
        self._random, self._store, self._server, self._proxies = random, store, server, proxies
        self._replace, self._close = replace, close
        self.frozen, self._starved, self._timers = set(), set(), []
        self.fatal = {self.kill_host: 2, self.kill_host_after_a_commit: 1, self.close_host: 1}
        self.weights = self.fatal | {
            self.kill_session_actor: 16,
            self.kill_delivery_actor: 14,
            self.kill_router: 4,
            self.kill_core: 14,
            self.kill_sidecar: 12,
            self.freeze_core: 4,
            self.freeze_sidecar: 4,
            self.kill_core_after_a_commit: 10,
            self.kill_session_after_a_commit: 10,
            self.use_up_descriptors: 4,
            self.read_from_outside: 4,
            self.delete_session: 4,
        }
        if server:
            self.weights |= {self.freeze_host: 6, self.restart_database: 4, self.drop_connections: 6}
            self.weights |= {self.silence_connections: 5}
        else:
            self.weights |= {self.fill_disk: 12, self.read_files_in_process: 6}

    def let_up(self):
        """Wait until every fault that lasts a while is over."""
        for timer in self._timers:
            timer.join()

    # Faults. Each says whether it found something to hit.

    def kill_session_actor(self, host):
        return host.order("kill", "session", self._random.choice(SESSIONS))

    def kill_delivery_actor(self, host):
        return host.order("kill", "delivery", self._random.choice(SESSIONS))

    def kill_router(self, host):
        return host.order("kill", "router")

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
        if host in self._starved:  # it could not count what it holds
            return False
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

    def use_up_descriptors(self, host):
        """Lower the host's limit to its first free descriptor, so that it can open nothing."""
        if host in self._starved:
            return False
        used = set(map(int, os.listdir(f"/proc/{host.process.pid}/fd")))
        limits = host.process.rlimit(resource.RLIMIT_NOFILE)
        host.process.rlimit(resource.RLIMIT_NOFILE, (next(n for n in itertools.count() if n not in used), limits[1]))
        self._starved.add(host)

        def relent():
            host.process.rlimit(resource.RLIMIT_NOFILE, limits)
            self._starved.discard(host)

        self._later(self._random.uniform(0.05, 1), relent)
        return True

    def delete_session(self, host):
        return host.order("delete_session")

    def read_files_in_process(self, host):
        return host.order("read_files")

    def read_from_outside(self, host):
        """The reader stays for a while, so that it meets the faults that follow."""
        tool = "inspector" if self._server else self._random.choice(["sqlite3", "inspector"])
        command = [sys.executable, "-m", "tests.chaos.reader", tool, self._store, str(self._random.uniform(0, 0.5))]
        reader = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        first = reader.stdout.readline()

        def hear_it_out():
            with reader:
                if found := (first + reader.stdout.read()).removeprefix("reading\n"):
                    host.note("breach", promise="broken invariants", detail=f"{tool} found: {found[-1000:]}")

        self._later(0, hear_it_out)
        return first == "reading\n"

    def silence_connections(self, host):
        """All of the host's at once, or the next that commits, before or after the server has got the commit."""
        proxy = self._proxies[host]
        if self._random.random() < 0.5:
            proxy.silence()
            return True
        struck = proxy.silence_at(b"COMMIT", delivered=self._random.random() < 0.5)
        return struck.wait(2 * LEASE)

    def freeze_host(self, host):
        """Past the takeover time, alone or with its children. One host is always left awake."""
        if len(self.frozen) == len(self._proxies) - 1:
            return False
        self.frozen.add(host)
        host.process.suspend()
        children = host.process.children(recursive=True) if self._random.random() < 0.5 else []
        _signal_all(children, psutil.Process.suspend)

        def thaw():
            _signal_all([*children, host.process], psutil.Process.resume)
            self.frozen.discard(host)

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


def _signal_all(processes, send):
    """Whether any of them was still there."""
    reached = False
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            send(process)
            reached = True
    return reached
