"""A host in a process of its own, worked from the test, so that it can be killed for real.

The ledger is outside both the store and the victim: the test holds the receipts, and its puppet all that was taken.
"""

import contextlib
import functools
import os
import pickle
import resource
import signal
import subprocess
import sys

from msgspec.structs import replace

from tests.support.faults import FaultyCore
from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE
from turnkeeper import Host, Limits
from turnkeeper.testing import injected


class Killed(Exception):
    """The victim died before it answered."""


class Victim:
    def __init__(self, store, puppet, options):
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT
        )
        # A short lease, so that on PostgreSQL the next host need not wait long for this one's sessions.
        options["limits"] = replace(options.get("limits", Limits()), lease=1)
        try:
            self._call("open", store, puppet.agent, **options)
        except BaseException:
            self.kill()
            raise

    def session(self, id):
        return _RemoteSession(functools.partial(self._call, "call", id))

    def prune(self, **filters):
        return self._call("prune", **filters)

    def cut(self, when, kind):
        """Have the process SIGKILL itself `before` or `after` its next commit of a kind."""
        self._call("cut", when, kind)

    def limit_file_size(self, size):
        self._call("limit_file_size", size)

    def await_death(self):
        assert self._process.wait(PATIENCE) == -signal.SIGKILL

    def kill(self):
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()

    def _call(self, name, /, *args, **kwargs):
        try:
            pickle.dump((name, args, kwargs), self._process.stdin)
            self._process.stdin.flush()
            outcome = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            raise Killed from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


class _RemoteSession:
    def __init__(self, call):
        self._call = call

    def __getattr__(self, name):
        return functools.partial(self._call, name)


class _Inside:
    def open(self, store, agent, cut=None, **options):
        self._core = FaultyCore()
        if cut:
            self.cut(*cut)
        with injected(run_batch=self._core.run_batch):
            self._host = Host(store, agent, **options)

    def call(self, session_id, name, /, *args, **kwargs):
        return getattr(self._host.session(session_id), name)(*args, **kwargs)

    def prune(self, **filters):
        return self._host.prune(**filters)

    def cut(self, when, kind):
        self._core.trap(when, kind, lambda connection: os.kill(os.getpid(), signal.SIGKILL))

    def limit_file_size(self, size):
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most if size is None else size, most))

    def serve(self):
        while sys.stdin.buffer.peek(1):
            name, args, kwargs = pickle.load(sys.stdin.buffer)
            try:
                outcome = getattr(self, name)(*args, **kwargs)
            except Exception as error:
                outcome = error
            pickle.dump(outcome, sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    _Inside().serve()
