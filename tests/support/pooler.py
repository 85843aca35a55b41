"""A throwaway PgBouncer on loopback, in front of a database."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tests.support.proxy import at_port
from tests.support.waiting import eventually


class Pooler:
    """A context manager. Connect to its `url`. `settings` are PgBouncer's own."""

    def __init__(self, url, mode="transaction", **settings):
        self._target = url
        self._settings = {"pool_mode": mode, "max_client_conn": 500, **settings}

    def __enter__(self):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if not program:
            raise RuntimeError("PgBouncer is not installed; install the package `pgbouncer`")
        target = urlsplit(self._target)
        self._folder = Path(tempfile.mkdtemp(prefix="turnkeeper-pooler-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = at_port(self._target, self.port)
        (users := self._folder / "users").write_text(f'"{target.username}" "{unquote(target.password or "")}"\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256" if target.password else "trust",
            "auth_file": users,
            **self._settings,
        }
        lines = ["[databases]", f"* = host={target.hostname} port={target.port or 5432}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (config := self._folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(self._folder, user)
        self._process = subprocess.Popen([program, "--quiet", config], user=user, cwd=self._folder)
        try:
            eventually(self._listens, "PgBouncer's start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _listens(self):
        assert self._process.poll() is None, "PgBouncer has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
