"""Lets the tests of a host drive a client in its place, and finds a host's socket."""

import os
import sys
from pathlib import Path


def address_of(store):
    status, token = os.stat(store), Path(f"{store}-address").read_text()
    return ("\0" if sys.platform == "linux" else "/tmp/") + f"turnkeeper-{status.st_dev:x}-{status.st_ino:x}-{token}"


def tests_of(module, beginnings=("",)):
    """A module's fixtures, and its tests whose names begin so, to be collected again with another `open_host`."""
    found = {name: value for name, value in vars(module).items() if "fixture" in type(value).__name__.lower()}
    for beginning in beginnings:
        names = [name for name in vars(module) if name.startswith(f"test_{beginning}")]
        assert names, f"no test begins with {beginning}"
        found |= {name.replace("test", module.__name__.rpartition(".")[2], 1): vars(module)[name] for name in names}
    return found


tests_of.__test__ = False


class BesideAHost:
    """A live host, whose sessions are reached only through a client."""

    def __init__(self, host, client):
        self.session, self.sessions, self.prune, self.events = (
            client.session,
            client.sessions,
            client.prune,
            client.events,
        )
        self._host, self._client = host, client

    def __getattr__(self, name):
        return getattr(self._host, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self, grace=None):
        self._host.close(grace)
        self._client.close()


class BetweenHosts(BesideAHost):
    """A host is open only while somebody waits for a result, so the client does all else by itself."""

    def __init__(self, closed_host, client, open_host):
        super().__init__(closed_host, client)
        self.session = lambda *args, **kwargs: _Session(client.session(*args, **kwargs), open_host)


class _Session:
    def __init__(self, session, open_host):
        self._session, self._open_host = session, open_host

    def __getattr__(self, name):
        return getattr(self._session, name)

    def wait(self, *args, **kwargs):
        with self._open_host():
            return self._session.wait(*args, **kwargs)
