"""Other programs, and hosts that die."""

import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.waiting import PATIENCE

_PRELUDE = """
import os, shutil, sqlite3, sys
from turnkeeper import *
from turnkeeper.testing import ScriptedAgent
path = sys.argv[1]
def die(*_): os.kill(os.getpid(), 9)
"""


def command(script, *args):
    return [sys.executable, "-W", "ignore", "-c", _PRELUDE + textwrap.dedent(script), *map(str, args)]


def run(script, *args, killed=False, within=()):
    """The words that the script prints. Its first argument is `path`, and `die()` is a SIGKILL."""
    ended = subprocess.run([*within, *command(script, *args)], capture_output=True, text=True, timeout=3 * PATIENCE)
    assert ended.returncode == (-signal.SIGKILL if killed else 0), ended.stderr
    return ended.stdout.split()


def run_with_mounts(script, *args):
    """As `run`, with mounts of its own, which `mount(...)` makes."""
    within = ("unshare", "-rm")
    if sys.platform != "linux" or subprocess.run(["env", *within, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    mount = "import subprocess\ndef mount(*args): subprocess.check_call(['mount', *args])\n"
    return run(mount + textwrap.dedent(script), *args, within=within)


def crash_after_queueing(path, *ids):
    """Leave `ids` queued in the session `chat`, and in the log alone."""
    script = """
        chat = Host(path, ScriptedAgent()).session("chat")
        chat.pause()
        for id in sys.argv[2:]:
            chat.submit(id, id=id)
        die()
    """
    run(script, path, *ids, killed=True)


def names(folder):
    return sorted(file.name for file in Path(folder).iterdir())
