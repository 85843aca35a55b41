"""A loopback proxy in front of a database, which can be slow or go silent."""

import contextlib
import socket
import threading
import time
from urllib.parse import urlsplit


def at_port(url, port):
    """`url`, but leading to a loopback port."""
    parts = urlsplit(url)
    user, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{user}{at}127.0.0.1:{port}").geturl()


class Proxy:
    """A context manager. Connect to its `url`.

    A silent connection stays open at both ends and takes what it is sent, but passes nothing on, not even a close.
    `rate` limits each direction of each connection, in bytes a second. While `dark`, new connections are silent too.
    """

    def __init__(self, url, rate=None):
        parts = urlsplit(url)
        self._target = parts.hostname, parts.port or 5432
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._links = []
        self._trap = None
        self.port = self._listener.getsockname()[1]
        self.url = at_port(url, self.port)
        self.rate = rate
        self.dark = False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in (self._listener, *(end for link in list(self._links) for end in link.ends)):
            _hang_up(each)

    @property
    def connections(self):
        """How many there have been."""
        return len(self._links)

    def silence(self):
        """Go silent on every connection that is open now."""
        for link in list(self._links):
            link.silent = True

    def silence_at(self, marker, *, delivered=False):
        """Go silent on the next connection whose client sends `marker`, and return an event that is set then.

        The server gets the piece with the marker only if it is `delivered`. Its answer is lost either way.
        """
        sprung = threading.Event()
        self._trap = marker, delivered, sprung
        return sprung

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(self._target)
                except OSError:
                    client.close()
                    continue
                self._links.append(link := _Link(client, server, self.dark))
                for source, sink in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(link, source, sink), daemon=True).start()

    def _pump(self, link, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if link.silent:
                    continue
                if (trap := self._trap) and source is link.ends[0] and trap[0] in data:
                    self._trap, link.silent = None, True
                    trap[2].set()
                    if not trap[1]:
                        continue
                if self.rate:
                    time.sleep(len(data) / self.rate)
                sink.sendall(data)
        if not link.silent:
            for end in link.ends:
                _hang_up(end)


class _Link:
    def __init__(self, client, server, silent):
        self.ends = client, server
        self.silent = silent


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
