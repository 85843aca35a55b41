"""Runs `turnkeeper serve`, on a loopback port that the system picks."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE

EXECUTABLE = str(Path(sys.executable).with_name("turnkeeper"))


class Served:
    """Keeps its token, and by default its store, in `folder`. `agent` is as for `--agent`."""

    def __init__(self, folder, agent=None, *, store=None, options=(), **env):
        self.command = [EXECUTABLE, "serve", store or str(folder / "agent.db"), *options]
        self.command += [] if "BROWSER" in env else ["--no-open"]
        self.env = os.environ | {"XDG_STATE_HOME": str(folder / "state")} | env
        self.process = None
        if agent:
            self.command += ["--agent", agent]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self, *options):
        self.process = subprocess.Popen(
            [*self.command, *options], cwd=ROOT, env=self.env, stdout=subprocess.PIPE, text=True
        )
        try:
            self.url, self.origin = re.search(r"((http://[^/]+)/\S+)", self.process.stdout.readline()).groups()
            self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, verify=False)
            self.http.get("about.json").raise_for_status()
        except BaseException:
            self.process.kill()
            raise
        return self

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        code = self.process.wait(PATIENCE)
        self.process.stdout.close()
        self.http.close()
        return code
