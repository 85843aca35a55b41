"""A host's lease in PostgreSQL, and its ear for what other hosts do. One thread, one connection."""

import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress

import msgspec
import peewee
import psycopg

from turnkeeper.models.errors import StoreError
from turnkeeper.models.messages.notices import Left, Notice, PresenceListener, Streamed
from turnkeeper.models.store.postgres import PostgresConnection, PostgresDatabase

BEATS_PER_LEASE = 6
RECONNECT_AFTER = 0.2
RELAY_EVERY = 0.02
RELAY_PIECE = 1000  # characters, so that a piece fits a notification however it is escaped
RELAY_BACKLOG = 10_000  # deltas; what is dropped reaches other hosts with the next checkpoint

_NOW = "extract(epoch FROM clock_timestamp())"
# Right after the server starts, no host has had the chance to renew.
_EVICT = f"""DELETE FROM host WHERE expires_at < {_NOW}
    AND extract(epoch FROM pg_postmaster_start_time()) + $1 < {_NOW}"""

_decode = msgspec.json.Decoder(list[Notice]).decode


class PostgresPresence:
    """A host is alive for as long as it has a row in `host`. Any host evicts one whose lease has run out."""

    def __init__(self, location: PostgresDatabase, lease: float, listener: PresenceListener) -> None:
        self._location = location
        self._lease = lease
        self._listener = listener
        self._epoch = ""
        self._registered = ""
        self._outbox: deque[Streamed] = deque(maxlen=RELAY_BACKLOG)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="turnkeeper-presence", daemon=True)

    def start(self, epoch: str) -> None:
        self._epoch = epoch
        try:
            self._connection = self._listen()
        except (psycopg.Error, peewee.PeeweeException) as error:
            raise StoreError(f"cannot open {self._location.name}: {self._location.explain(error)}") from None
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._thread.start()

    def become(self, epoch: str) -> None:
        self._epoch = epoch
        self._ring()

    def relay(self, delta: Streamed) -> None:
        was_empty = not self._outbox
        self._outbox.append(delta)
        if was_empty:
            self._ring()

    def close(self, timeout: float) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._ring()
            self._thread.join(timeout)

    def _ring(self) -> None:
        with suppress(OSError):  # it is already ringing, or closed
            self._bell.send(b".")

    def _listen(self) -> PostgresConnection:
        connection = PostgresConnection(self._location)
        try:
            connection.execute(f'LISTEN "{connection.channel}"')
            self._beat(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _run(self) -> None:
        connection: PostgresConnection | None = self._connection
        with self._alarm, self._bell:
            while True:
                with suppress(psycopg.Error, peewee.PeeweeException, OSError):
                    with closing(connection or self._listen()) as connection:
                        self._serve(connection)
                        self._leave(connection)
                    return
                connection = None
                if self._closing.wait(RECONNECT_AFTER):
                    return  # its lease runs out instead

    def _serve(self, connection: PostgresConnection) -> None:
        beat_every = self._lease / BEATS_PER_LEASE
        beat_at, relay_at = time.monotonic() + beat_every, 0.0
        with selectors.DefaultSelector() as selector:
            selector.register(connection.driver.fileno(), selectors.EVENT_READ)
            selector.register(self._alarm, selectors.EVENT_READ)
            while not self._closing.is_set():
                now = time.monotonic()
                if now >= beat_at or self._epoch != self._registered:
                    beat_at = now + beat_every
                    self._beat(connection)
                if self._outbox and now >= relay_at:
                    relay_at = now + RELAY_EVERY
                    connection.notify(self._pieces())
                self._hear(connection)
                due = min(beat_at, relay_at) if self._outbox else beat_at
                if any(key.fileobj is self._alarm for key, _ in selector.select(due - time.monotonic())):
                    self._alarm.recv(4096)

    def _beat(self, connection: PostgresConnection) -> None:
        epoch, sent_at = self._epoch, time.monotonic()
        if epoch != self._registered:
            self._leave(connection)
            sql = f"INSERT INTO host (expires_at, id) VALUES ({_NOW} + $1, $2) ON CONFLICT DO NOTHING"
            connection.execute(sql, [self._lease, epoch])
            self._registered = epoch
        sql = f"UPDATE host SET expires_at = {_NOW} + $1 WHERE id = $2"
        if connection.execute(sql, [self._lease, epoch]).rowcount:
            connection.execute(_EVICT, [self._lease])
            self._listener.leased(epoch, sent_at + self._lease)
        else:
            self._listener.evicted(epoch)

    def _leave(self, connection: PostgresConnection) -> None:
        if self._registered:
            connection.execute("DELETE FROM host WHERE id = $1", [self._registered])
            connection.notify([Left()])

    def _hear(self, connection: PostgresConnection) -> None:
        notices: list[Notice] = []
        own_pid = connection.driver.info.backend_pid
        for notification in connection.driver.notifies(timeout=0):
            if notification.pid != own_pid:
                with suppress(msgspec.DecodeError):  # from a newer host; polling covers what is missed
                    notices += _decode(notification.payload)
        if notices:
            self._listener.heard(notices)

    def _pieces(self) -> Iterator[Streamed]:
        joined: dict[tuple[str, str], tuple[int, list[str]]] = {}
        ends: dict[tuple[str, str], int] = {}
        for _ in range(len(self._outbox)):
            delta = self._outbox.popleft()
            key = delta.session_id, delta.segment
            if ends.get(key) != delta.offset:
                joined[key] = delta.offset, []
            joined[key][1].append(delta.text)
            ends[key] = delta.offset + len(delta.text)
        for (session_id, segment), (offset, parts) in joined.items():
            text = "".join(parts)
            for at in range(0, len(text), RELAY_PIECE):
                yield Streamed(session_id, segment, offset + at, text[at : at + RELAY_PIECE])
