"""A psycopg connection that never waits without bound, and that keeps nothing on the server between transactions.

Behind a transaction pooler, the next transaction may get another server connection, and the application this one.
"""

import os
import selectors
import socket
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import psycopg

from turnkeeper.models.errors import StoreAway
from turnkeeper.models.store.postgres.address import Address

SILENCE = 3.0
CONNECT_TIMEOUT = 5
BRIEF_CONNECT_TIMEOUT = 2  # the least that psycopg takes
# psycopg wakes ten times a second. A longer gap means that this process stood still, not the server.
LONGEST_GAP = 0.25
SHORTEST_GAP = 0.05
UNSENT_BYTES = 128 * 1024

# The connection string, a service file and the PG* variables all come before these.
_DEFAULTS = {
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# psycopg acts on these itself, and would not look for them in a service file.
_READ_BY_PSYCOPG = ("host", "hostaddr", "port", "connect_timeout", "target_session_attrs", "load_balance_hosts")

# Unlike epoll, this needs no file descriptor of its own.
Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Silent(psycopg.OperationalError):
    """No answer came in time, and the connection is now closed."""


class Unreachable(StoreAway):
    """An attempt to connect got no answer at all, not even a refusal."""


class Driver(psycopg.Connection[Any]):
    """TCP cannot tell that a proxy has gone silent, because the proxy still acknowledges what it is sent."""

    named = False
    """Whether the user chose an `application_name`."""
    patience = SILENCE
    """How long a statement may wait."""
    allows_slow_transfers = True
    """Whether that time starts anew whenever bytes move."""
    extension: Callable[[float], float] | None = None
    """Is told how long nothing has moved, when patience runs out, and says how much longer to wait."""

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        except Silent:
            self.close()
            raise

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        waited, limit, final, last = 0.0, self.patience, False, time.monotonic()
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                # Older psycopg releases call the socket ready when they have merely woken.
                moved = ready and (time.monotonic() - last < SHORTEST_GAP or self._is_ready(wanted))
                wanted = steps.send(ready)
                now = time.monotonic()
                waited, last = waited + min(now - last, LONGEST_GAP), now
                if moved and self.allows_slow_transfers:
                    waited, limit, final = 0.0, self.patience, False
                elif final:
                    raise Silent(f"the server did not answer for {waited:.0f} s")
                elif waited >= limit:
                    more = self.extension(waited) if self.extension else 0.0
                    limit, final = waited + more, more <= 0  # after one more look, as the answer may have just come
        except StopIteration as done:
            return done.value

    def _is_ready(self, events: int) -> bool:
        with Selector() as selector:
            selector.register(self.fileno(), events)
            return bool(selector.select(0))

    def last_row(self, *statements: str) -> Any:
        """Run several statements in one round trip, and return the last row that any of them gave."""
        cursor = self.execute("; ".join(statements))
        row = cursor.fetchone() if cursor.description else None
        while cursor.nextset():
            row = cursor.fetchone() if cursor.description else row
        return row

    def begin(self, schema: str, *, write: bool, idle: float, lock: float) -> list[str]:
        """The statements that open a transaction, with settings that end with it. Their one row identifies it.

        The server ends the transaction once it has been `idle`, and a statement once it has waited `lock` for a lock,
        in seconds. Zero means never. No statement has a timeout, since the time to transfer its rows would count.
        """
        # PgBouncer would pass a name given at connection on to other clients. It lasts only on a direct connection.
        name = f"set_config('application_name', 'turnkeeper', pg_backend_pid() <> {self.pgconn.backend_pid}),"
        settings = f"""SELECT pg_backend_pid(), extract(epoch FROM now())::text, {"" if self.named else name}
            set_config('search_path', '"{schema}", pg_temp', true),
            set_config('idle_in_transaction_session_timeout', '{idle * 1000:.0f}', true),
            set_config('lock_timeout', '{lock * 1000:.0f}', true),
            set_config('statement_timeout', '0', true),
            CASE current_setting('synchronous_commit') WHEN 'off'
                THEN set_config('synchronous_commit', 'on', true) END"""
        return [f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if write else 'REPEATABLE READ, READ ONLY'}", settings]


# Commits that notify queue for one lock, which is no reason to fail.
COMMIT = ("SET LOCAL lock_timeout = 0", "COMMIT")


def dial(address: Address, timeout: int = CONNECT_TIMEOUT) -> Driver:
    """Connect, to the primary if there is a choice, or raise `StoreAway`. The user's own timeout comes first."""
    try:
        return _dial(address, timeout)
    except Exception as error:
        failure = (Unreachable if isinstance(error, psycopg.errors.ConnectionTimeout) else StoreAway)(
            address.explain(error)
        )
    raise failure  # out here, so that it does not lead to psycopg's error, which carries the password


def _dial(address: Address, timeout: int) -> Driver:
    os.close(os.open(os.devnull, os.O_RDONLY))  # libpq may not say that no file descriptor is free
    found = address.resolved()
    options = {name: value for name, value in (_DEFAULTS | {"connect_timeout": timeout}).items() if name not in found}
    options |= {name: found[name] for name in _READ_BY_PSYCOPG if name in found} | address.options
    driver = _open(options)
    writable = all(
        driver.info.parameter_status(name) == "off" for name in ("in_hot_standby", "default_transaction_read_only")
    )
    if not writable and found.get("target_session_attrs", "any") == "any":
        with suppress(psycopg.OperationalError):  # a standby still serves a reader, and tells a writer what is wrong
            standby, driver = driver, _open(options | {"target_session_attrs": "read-write"})
            standby.close()
    driver.named = bool(found.keys() & {"application_name", "fallback_application_name"})
    return driver


def _open(options: dict[str, Any]) -> Driver:
    options = options | {"client_encoding": "utf8"}
    driver = Driver.connect(**options, autocommit=True, prepare_threshold=None)
    # Or the kernel would take megabytes at once, and their slow way to the server would look like silence.
    with suppress(OSError, AttributeError):  # a Unix socket, or a system without the option
        borrowed = socket.socket(fileno=driver.fileno())
        try:
            borrowed.setblocking(False)
            borrowed.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
        finally:
            borrowed.detach()
    return driver
