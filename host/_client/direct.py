"""A client's link straight to the store: a host's actors and rules, with no agent, no lease and no recovery."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from turnkeeper._calls import CallSpec
from turnkeeper._client.wire import Target
from turnkeeper._engine.listing import Listing
from turnkeeper._front import Front
from turnkeeper._waiting import Caller, Waiter
from turnkeeper.actors.core.thread import REST_AFTER, Core, LocalStore, Store
from turnkeeper.actors.mail import HostsChanged
from turnkeeper.actors.system import ActorSystem, Blueprint
from turnkeeper.events import AsyncEvents
from turnkeeper.models.errors import HostClosed, HostPresent, Unavailable
from turnkeeper.models.hosts import CLIENT, Hosts, Profile
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.messages.notices import PresenceListener, Streamed
from turnkeeper.models.messages.operations import ReadHosts
from turnkeeper.models.records import HostStatus
from turnkeeper.models.rules import Environment
from turnkeeper.models.store.batch import run_batch
from turnkeeper.models.store.location import SharedLocation
from turnkeeper.models.store.migrations import require_readable
from turnkeeper.models.store.profile import read_hosts
from turnkeeper.models.store.sqlite import SqliteFile
from turnkeeper.models.store.sqlite.visitor import LINGER, Visitor
from turnkeeper.supervision.dispatcher import Dispatcher

POLL_FILE_EVERY = 0.2


class DirectLink:
    """Its calls raise `HostClosed` or `HostPresent` if they have changed nothing and should be made elsewhere."""

    inherited = False

    def __init__(
        self,
        location: SqliteFile | SharedLocation,
        absence: Callable[[], str],
        file_has_host: Callable[[], bool | None],
    ) -> None:
        """`absence` says why no host is to be seen."""
        with closing(location.connect_read_only()) as reader, reader.explained(), reader.transaction(write=False):
            require_readable(reader, repr(location.name))
            self._hosts = read_hosts(reader)
        self._location, self._absence, self._file_has_host = location, absence, file_has_host
        self._listing = Listing()
        self._lock = threading.Lock()
        self._closed = False
        env = Environment(CLIENT, shared=True, client=True, living_hosts=self._hosts.living).following(self.profile)
        join = partial(_Polling if isinstance(location, SqliteFile) else location.observer, env.limits.lease)
        self._system = ActorSystem(Blueprint(env, RestartPolicy(), _never, lambda id: None, join, Dispatcher))
        try:
            self._system.open(self._start_core, None, None, lambda _: None)
        except BaseException:
            self._system.stop(lambda: None)
            raise

    @property
    def profile(self) -> Profile:
        return self._hosts.last

    def check_open(self, *, to_write: bool = False) -> None:
        if self._closed:
            raise HostClosed("the client is closed")

    def status(self) -> HostStatus:
        status = self._system.board.status()
        problems = status.problems if self._hosts.living else (*status.problems, self._absence())
        return HostStatus({"core": status.children["core"]}, problems)

    def close(self) -> None:
        self._closed = True
        self._system.drain(0)
        self._system.stop(lambda: None)

    async def invoke(self, waiter: Waiter, target: Target, spec: CallSpec, arguments: dict[str, Any]) -> Any:
        self.check_open()
        caller = Caller(self._system, waiter)
        if spec.writes:
            self._follow(await caller.read(ReadHosts()))
            if self._file_has_host():  # else an import that it cut short would be refused for its own remains
                raise HostPresent(f"a host has {self._location.name!r} open")
        elif spec.name == "status" and self._system.board.reaches_the_store():
            with suppress(Unavailable):  # which is then one of its problems
                self._follow(await caller.read(ReadHosts()))
        handle = Front(self, caller, self._listing)._handle(target.session, target.principal, target.guard)
        return await spec.invoke(handle, arguments)

    def events(self, waiter: Waiter, target: Target, after: str | None, heartbeat: float | None) -> AsyncEvents:
        front = Front(self, Caller(self._system, waiter))
        return front._events(target.session, target.principal, target.guard, after, heartbeat)

    def _follow(self, hosts: Hosts) -> None:
        with self._lock:
            if hosts != self._hosts:
                self._hosts = hosts
                self._system.tell(HostsChanged(hosts))

    def _start_core(self, on_crash: Any) -> Core:
        location = self._location
        store: Store = (
            Visitor(location)
            if isinstance(location, SqliteFile)
            else LocalStore(location.connect_as_client(), run_batch)
        )
        return Core(store, Dispatcher("core"), on_crash, LINGER if isinstance(store, Visitor) else REST_AFTER)


def _never(*_: object) -> Any:
    raise AssertionError("a client runs no agent")


class _Polling:
    """A `Presence` for a file, which has no notifications. Each renewal makes the client look for changes."""

    def __init__(self, lease: float, listener: PresenceListener) -> None:
        self._lease, self._listener = lease, listener
        self._thread = Dispatcher("polling")

    def start(self, epoch: str) -> None:
        self._epoch = epoch
        self._thread.start().post((self._renew, None))

    def become(self, epoch: str) -> None:
        self._epoch = epoch

    def relay(self, delta: Streamed) -> None:
        pass

    def close(self, timeout: float) -> None:
        self._thread.stop(timeout)

    def _renew(self, _: None) -> None:
        self._listener.leased(self._epoch, self._thread.clock() + self._lease)
        self._thread.later(POLL_FILE_EVERY, (self._renew, None))
