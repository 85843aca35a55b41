"""The small process between a host and each child, and all the code that differs by platform.

A host that is killed cannot clean up, so it does not start a child itself. It starts this script,
which starts the child and waits. When the child ends, the host dies or the host hangs up, the keeper
kills all that descends from it, reports the child's exit code, and exits.

On Linux the keeper adopts every orphan below it, so nothing can slip away, and it only ever signals
its own unreaped children, whose ids cannot have been reused. Elsewhere it goes by its session and by
the descendants that it has seen.

It runs without `site`, and imports nothing from this package.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psutil

SUPPORTED = os.name == "posix"
POLL = 0.25
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def kill_session(leader: int, seen: Iterable["psutil.Process"] = ()) -> None:
    """Kill `seen`, the session of `leader` but for `leader` itself, and their descendants.

    `leader` must be alive or unreaped, which keeps the session's id from being reused.
    psutil checks each process's start time before it signals.
    """
    import psutil

    found = set(seen)
    while True:
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                process = psutil.Process(pid)
                if pid != leader and os.getsid(pid) == leader:
                    found.add(process)
        for process in list(found):
            with suppress(psutil.Error):
                found.update(process.children(recursive=True))
        found = {process for process in found if _kill(process)}
        if not found:
            return
        time.sleep(0.005)


def _kill(process: "psutil.Process") -> bool:
    """Whether `process` was alive and could be signalled."""
    import psutil

    with suppress(psutil.Error):
        process.kill()
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _prctl(option: int, value: int) -> bool:
    if sys.platform != "linux":
        return False
    import ctypes

    return bool(ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) == 0)


class Keeper:
    def __init__(self, lifeline: socket.socket, spec: dict[str, Any]) -> None:
        self._lifeline = lifeline
        self._spec = spec
        self._adopts = _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self._seen: set[psutil.Process] = set()
        self._code: int | None = None

    def run(self) -> None:
        signals = self._catch_signals()
        spec = self._spec
        try:
            self._child = subprocess.Popen(
                spec["command"],
                env=spec["env"],
                cwd=spec["cwd"],
                process_group=0,  # so that a `kill 0` in the child spares the keeper
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        except OSError as error:
            self._report(errno=error.errno, filename=error.filename)
            return
        try:
            os.close(0)
            os.close(1)
            self._report(pid=self._child.pid)
            self._wait(signals)
        finally:
            self._sweep()
        self._report(code=self._code)

    def _catch_signals(self) -> int:
        """A pipe that gets the number of each signal."""
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        _prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)  # a stopped keeper must wake up to its host's death
        return signals

    def _wait(self, signals: int) -> None:
        poll = select.poll()
        poll.register(self._lifeline, select.POLLIN)
        poll.register(signals, select.POLLIN)
        # A fork of the host would hold the lifeline open, so the parent's id is watched too.
        while self._reap() and self._code is None and os.getppid() == self._spec["host"]:
            self._look_around()
            for ready, _ in poll.poll(POLL * 1000):
                if ready != signals or set(os.read(signals, 256)) != {signal.SIGCHLD}:
                    return

    def _look_around(self) -> None:
        import psutil  # only now, so that the child does not wait for it

        if not self._adopts:
            self._seen = {*filter(psutil.Process.is_running, self._seen), *psutil.Process().children(recursive=True)}

    def _sweep(self) -> None:
        import psutil

        self._look_around()
        if self._code is None:
            with suppress(PermissionError):
                os.kill(self._child.pid, signal.SIGKILL)  # first, because a core must stop writing
        if not self._adopts:
            kill_session(os.getpid(), self._seen)
        while self._reap():
            children, refused = psutil.Process().children(), 0
            for child in children:
                try:
                    os.kill(child.pid, signal.SIGKILL)
                except PermissionError:
                    refused += 1
            if children and refused == len(children):
                return  # what is left runs as another user
            time.sleep(0.001)

    def _reap(self) -> bool:
        """Collect the children that have ended, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child.pid and self._code is None:
                    self._code = self._child.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _report(self, **news: object) -> None:
        with suppress(OSError):  # the host is dead
            self._lifeline.sendall(json.dumps(news).encode() + b"\n")


def main() -> None:
    with socket.socket(fileno=int(sys.argv[1])) as connection, connection.makefile("rb") as lines:
        if line := lines.readline():
            given = json.loads(line)
            sys.path.append(given["psutil"])
            Keeper(connection, given).run()


if __name__ == "__main__":
    main()
