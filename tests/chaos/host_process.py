"""A `Rig` in a process of its own: the storm's end, and the process's `main`."""

import contextlib
import faulthandler
import json
import select
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import psutil

from tests.chaos.ledger import UNPLANNED
from tests.chaos.rig import ROOT, Rig
from tests.support.waiting import PATIENCE, eventually


class Breach(Exception):
    """A broken promise after which the storm cannot go on. Its arguments are the promise and the detail."""


def lives(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def end_orphans(processes, note):
    """Wait for `processes` to end. Any that does not is a breach, and is killed."""
    with contextlib.suppress(AssertionError):
        eventually(lambda: not any(map(lives, processes)), timeout=PATIENCE / 3)
    for process in filter(lives, processes):
        note("breach", promise="orphans", detail=f"{process.cmdline()[:5]} outlived its host")
        process.kill()


class HostProcess:
    def __init__(self, log, note, **options):
        self.options, self.note = options, note
        self._popen = subprocess.Popen(
            [sys.executable, "-m", __name__, json.dumps(options)],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.process = psutil.Process(self._popen.pid)
        self._logger = threading.Thread(target=self._keep_log, args=(log,), daemon=True)
        self._logger.start()

    def order(self, name, *args):
        """Call a method of its `Tenant`, or else of its `Rig`."""
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([name, *args]), file=self._popen.stdin, flush=True)
        if not select.select([self._popen.stdout], [], [], 2 * PATIENCE)[0]:
            raise Breach("stuck", f"a host did not answer the order {name!r}")
        if not (line := self._popen.stdout.readline()):
            raise Breach("unplanned errors", f"host {self._popen.pid} ended with code {self._popen.wait()}")
        answer = json.loads(line)
        if "error" in answer:
            raise Breach("stuck", f"{name}: {answer['error']}")
        return answer["value"]

    def show_threads(self):
        """Have it log where each thread is."""
        self._popen.send_signal(signal.SIGUSR1)
        time.sleep(0.5)

    def kill(self):
        """SIGKILL the host alone, and see that its descendants follow."""
        descendants = []
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.suspend()  # so that it starts nothing after the count
            descendants = self.process.children(recursive=True)
        self._popen.kill()
        self._popen.wait()
        end_orphans(descendants, self.note)
        self._logger.join()
        for pipe in (self._popen.stdin, self._popen.stdout, self._popen.stderr):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()

    def _keep_log(self, log):
        with open(log, "a", buffering=1) as file:
            for line in self._popen.stderr:
                file.write(f"[{self._popen.pid}] {line}")
                if UNPLANNED.search(line):
                    self.note("breach", promise="unplanned errors", detail=line.strip()[-500:])


class Tenant:
    """Opens and closes the rig, and counts what the process holds."""

    def __init__(self, options):
        self._options = options
        self._process = psutil.Process()

    def open(self):
        self._before = self._census()
        self.rig = Rig(**self._options)
        self._fresh = self._census()

    def growth(self, allowed):
        """How many more threads and descriptors it holds than when it had just opened."""
        self.rig.wait_for_children()
        return self._excess_over(self._fresh + Counter(allowed))

    def close(self, grace, allowed):
        """What is left after the close."""
        self.rig.close(grace)
        return self._excess_over(self._before + Counter(allowed))

    def _census(self):
        process = self._process
        children = [child for child in process.children() if lives(child)]
        return Counter(threads=process.num_threads(), descriptors=process.num_fds(), children=len(children))

    def _excess_over(self, baseline):
        def excess():
            return self._census() - baseline

        with contextlib.suppress(AssertionError):
            return eventually(lambda: not excess(), timeout=PATIENCE / 3) and {}
        return excess()


def main():
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    tenant = Tenant(json.loads(sys.argv[1]))
    for line in sys.stdin:
        name, *args = json.loads(line)
        try:
            answer = {"value": getattr(tenant if hasattr(tenant, name) else tenant.rig, name)(*args)}
        except Exception as error:
            answer = {"error": repr(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
