"""A host's lease in PostgreSQL, and its ear for what other hosts do. One thread, one connection."""

import selectors
import socket
import threading
import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from typing import Any

import psycopg
from psycopg.sql import quote

from turnkeeper.models.errors import StoreAway, StoreError
from turnkeeper.models.messages.notices import Left, PresenceListener, Streamed
from turnkeeper.models.store.postgres.address import Address
from turnkeeper.models.store.postgres.driver import (
    BRIEF_CONNECT_TIMEOUT,
    COMMIT,
    CONNECT_TIMEOUT,
    SILENCE,
    Driver,
    Selector,
    dial,
)
from turnkeeper.models.store.postgres.listening import Ear
from turnkeeper.models.store.postgres.notices import CHANNEL, RELAY_BYTES, RELAY_DELTAS, notify, pieces

BEATS_PER_LEASE = 6
LONGEST_BEAT = 5.0  # a beat is also what finds a silent connection
RECONNECT_AFTER = 0.2
RELAY_EVERY = 0.02
POLL_EVERY = 0.2

DEAF = (
    "notifications from PostgreSQL do not reach this host, as behind a pooler in transaction mode, "
    f"so it polls every {POLL_EVERY:g} s for what other hosts do"
)

_NOW = "extract(epoch FROM clock_timestamp())"


class PostgresPresence:
    """A host is alive for as long as it has a row in `host`. Any host evicts one whose lease has run out."""

    _trouble = "the host cannot renew its lease on the store"
    _deaf = DEAF

    def __init__(self, address: Address, lease: float, listener: PresenceListener) -> None:
        self._address = address
        self._lease = lease
        self._listener = listener
        self._beat_every = min(lease / BEATS_PER_LEASE, LONGEST_BEAT)
        self._patience = min(max(1.0, lease / 4), SILENCE)  # which leaves time to renew on a new connection
        self._epoch = ""
        self._registered = ""
        self._channel = ""
        self._beat_at = 0.0
        self._leased_until: float | None = None
        self._problem: str | None = None
        self._outbox: deque[Streamed] = deque(maxlen=RELAY_DELTAS)
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, epoch: str) -> None:
        self._epoch = epoch
        try:
            with ExitStack() as undo:
                self._alarm, self._bell = map(undo.enter_context, socket.socketpair())
                self._bell.setblocking(False)
                # No turn runs yet, so there is time for a slow server.
                driver = undo.enter_context(closing(self._connect(CONNECT_TIMEOUT, 2 * SILENCE)))
                ear = self._join(driver)
                thread = threading.Thread(target=self._run, args=(driver, ear), name="turnkeeper-presence", daemon=True)
                thread.start()
                self._thread = thread
                undo.pop_all()
            return
        except (StoreAway, psycopg.Error, OSError, RuntimeError) as error:
            cause = self._address.explain(error)
        raise StoreError(f"cannot open {self._address.name}: {cause}")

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
        if self._thread:
            self._ring()
            self._thread.join(timeout)

    def _ring(self) -> None:
        with suppress(OSError):  # it is already ringing, or closed
            self._bell.send(b".")

    def _connect(self, timeout: int, patience: float) -> Driver:
        driver = dial(self._address, timeout)
        # A renewal that is stuck behind notifications is as bad as a lost one, and a new connection has none.
        driver.patience, driver.allows_slow_transfers = patience, False
        return driver

    def _join(self, driver: Driver) -> Ear:
        self._beat(driver)
        self._channel = self._channel or self._commit(driver, CHANNEL)[0]
        driver.patience = self._patience
        ear = Ear(self._address, driver, self._channel)
        self._hear(ear)
        return ear

    def _run(self, driver: Driver, ear: Ear | None) -> None:
        with self._alarm, self._bell:
            while True:
                last_try = self._closing.is_set() and driver.closed
                try:
                    if driver.closed:
                        driver, ear = self._connect(BRIEF_CONNECT_TIMEOUT, self._patience), None
                    if not self._closing.is_set():
                        self._serve(driver, ear or self._join(driver))
                    self._leave(driver)
                    return
                except BaseException as error:  # nothing may end this thread while the host lives
                    with suppress(Exception):
                        self._outbox.clear()
                        self._report(f"{self._trouble}: {self._address.explain(error)}")
                finally:
                    driver.close()
                if last_try:
                    return  # its lease runs out instead
                self._closing.wait(RECONNECT_AFTER)

    def _serve(self, driver: Driver, ear: Ear) -> None:
        relay_at, poll_at = 0.0, 0.0
        with Selector() as selector:
            selector.register(driver.fileno(), selectors.EVENT_READ)
            selector.register(self._alarm, selectors.EVENT_READ)
            while not self._closing.is_set():
                now = time.monotonic()
                if now >= self._beat_at or self._epoch != self._registered:
                    if self._beat(driver) != ear.pid and ear.pid:
                        raise StoreAway("the pooler no longer keeps a server connection for it")
                    poll_at = now + POLL_EVERY
                elif not ear.hears and now >= poll_at:
                    poll_at = now + POLL_EVERY
                    if self._leased_until:
                        self._listener.leased(self._registered, self._leased_until)  # which makes the host poll
                elif self._outbox and now >= relay_at:
                    relay_at = now + RELAY_EVERY
                    notify(driver, self._channel, pieces(self._outbox), RELAY_BYTES)
                self._hear(ear)
                never = self._beat_at
                due = min(self._beat_at, relay_at if self._outbox else never, never if ear.hears else poll_at)
                if any(key.fileobj is self._alarm for key, _ in selector.select(due - time.monotonic())):
                    self._alarm.recv(4096)

    def _hear(self, ear: Ear) -> None:
        if notices := ear.notices():
            self._listener.heard(notices)
        self._report(None if ear.hears else self._deaf)

    def _report(self, problem: str | None) -> None:
        if problem != self._problem:
            self._listener.troubled(problem)
            self._problem = problem

    def _beat(self, driver: Driver) -> int:
        """Renew the lease and evict the dead. Returns the server's process that did it."""
        epoch, sent_at, lease = self._epoch, time.monotonic(), float(self._lease)
        self._beat_at = sent_at + self._beat_every
        if epoch != self._registered:
            self._leave(driver)
            row = f"({quote(epoch)}, {_NOW} + {lease})"
            self._commit(driver, f"INSERT INTO host (id, expires_at) VALUES {row} ON CONFLICT DO NOTHING")
            self._registered = epoch
        # Right after the server starts, no host has had the chance to renew.
        renewed, pid = self._commit(
            driver,
            f"""WITH renewed AS (UPDATE host SET expires_at = {_NOW} + {lease} WHERE id = {quote(epoch)} RETURNING id),
            evicted AS (DELETE FROM host WHERE id IN (
                SELECT id FROM host WHERE id <> {quote(epoch)} AND expires_at < {_NOW} AND EXISTS (TABLE renewed)
                AND extract(epoch FROM pg_postmaster_start_time()) + {lease} < {_NOW} FOR UPDATE SKIP LOCKED))
            SELECT EXISTS (TABLE renewed), pg_backend_pid()""",
        )
        self._leased_until = sent_at + lease if renewed else None
        if self._leased_until:
            self._listener.leased(epoch, self._leased_until)
        else:
            self._listener.evicted(epoch)
        return int(pid)

    def _leave(self, driver: Driver) -> None:
        if self._registered:
            (channel,) = self._commit(driver, f"DELETE FROM host WHERE id = {quote(self._registered)}; {CHANNEL}")
            notify(driver, channel, [Left()])

    def _commit(self, driver: Driver, sql: str) -> Any:
        """One message holds the whole transaction, so a connection that goes silent leaves no row locked."""
        opening = driver.begin(self._address.schema, write=True, idle=self._patience, lock=driver.patience / 2)
        return driver.last_row(*opening, sql, *COMMIT)


class PostgresObserver(PostgresPresence):
    """A client's ear. It has no row in `host`, so no takeover or migration waits for it."""

    _trouble = "the client cannot listen to the store"
    _deaf = DEAF.replace("this host", "this client").replace("other hosts", "hosts")

    def _beat(self, driver: Driver) -> int:
        self._beat_at, self._registered = time.monotonic() + self._beat_every, self._epoch
        (pid,) = driver.last_row("SELECT pg_backend_pid()")
        self._leased_until = time.monotonic() + self._lease
        self._listener.leased(self._registered, self._leased_until)
        return int(pid)

    def _leave(self, driver: Driver) -> None:
        pass
