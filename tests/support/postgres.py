"""A throwaway PostgreSQL server on loopback.

`python -m tests.support.postgres COMMAND...` runs the command with TURNKEEPER_TEST_POSTGRES naming one,
unless that variable already names a server.
"""

import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid

import psycopg
import pytest

VARIABLE = "TURNKEEPER_TEST_POSTGRES"
PASSWORD = "planted-pg-password"


def program(name):
    """Debian keeps the server's programs off the PATH."""
    found = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))
    return found[-1] if found else shutil.which(name)


class Server:
    """A context manager. `url` stays the same through `stop`, `start` and `restart`.

    Given a `primary`, it is a streaming standby of that server.
    """

    def __init__(self, primary=None):
        self._primary = primary

    def __enter__(self):
        if not program("initdb"):
            raise SystemExit(f"PostgreSQL is not installed; install it, or set {VARIABLE} to a server's URL")
        self._user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        self._folder = tempfile.mkdtemp(prefix="turnkeeper-pg-")
        self._data = os.path.join(self._folder, "data")
        if self._user:
            shutil.chown(self._folder, self._user)
        if self._primary:
            self._run("pg_basebackup", "-d", self._primary.url, "-R", "--checkpoint=fast", "--no-sync")
        else:
            with open(secret := os.path.join(self._folder, "password"), "w") as file:
                file.write(PASSWORD)
            self._run("initdb", "-U", "tester", "-A", "scram-sha-256", "--pwfile", secret, "-E", "UTF8", "--no-sync")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self.start()
        return self

    def __exit__(self, *_):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "-l", os.path.join(self._folder, "log"), "-o", options)

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start has to recover."""
        self._run("pg_ctl", "stop", "--wait", "-m", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def _run(self, name, *args):
        command = [program(name), *args, "-D", self._data]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


def server_url():
    return os.environ.get(VARIABLE) or pytest.skip("needs PostgreSQL: run `make test-postgres`")


def run_sql(store, *statements):
    """Run statements beside a store of `new_database`, whose schema is `{schema}`, and return the last one's rows."""
    schema = store.rpartition("schema=")[2]
    with psycopg.connect(server_url(), autocommit=True) as connection:
        for statement in statements:
            cursor = connection.execute(statement.format(schema=schema))
        return cursor.fetchall() if cursor.description else None


@contextlib.contextmanager
def new_database():
    """The URL of a store of its own: a new schema on the named server."""
    url, schema = server_url(), f"test_{uuid.uuid4().hex}"
    yield f"{url}{'&' if '?' in url else '?'}schema={schema}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the server is stopped then too
    with contextlib.ExitStack() as stack:
        if not os.environ.get(VARIABLE):
            os.environ[VARIABLE] = stack.enter_context(Server()).url
        sys.exit(subprocess.call(sys.argv[1:]))
