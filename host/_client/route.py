"""Chooses a client's link for each call, and makes the call again elsewhere when hosts come and go."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, cast

from turnkeeper._calls import CallSpec
from turnkeeper._client import socket_file
from turnkeeper._client.direct import DirectLink
from turnkeeper._client.remote import RemoteLink
from turnkeeper._client.wire import Target
from turnkeeper._engine.transfer import check_progress
from turnkeeper._waiting import Waiter
from turnkeeper.events import AsyncEvents
from turnkeeper.models.errors import (
    Forbidden,
    HostClosed,
    HostPresent,
    InvalidArgument,
    StoreError,
    TurnkeeperError,
    Unavailable,
    Unsupported,
)
from turnkeeper.models.limits import Limits
from turnkeeper.models.log import load_logger
from turnkeeper.models.messages import T
from turnkeeper.models.records import SessionInfo
from turnkeeper.models.store.location import SharedLocation, locate
from turnkeeper.models.store.sqlite import SqliteFile
from turnkeeper.models.store.sqlite.lock import has_host
from turnkeeper.supervision.dispatcher import Dispatcher

Link = RemoteLink | DirectLink

LOOK_EVERY = 0.1
TRY_AGAIN_AFTER = 0.02
GREETING = 1.0
NO_HOST = "no host has the store open, so no turn runs until one does"
UNREACHABLE = "a host has the store open, but does not answer on its socket; see that host's status()"


class Route:
    """Links are made and closed on one thread of its own, which starts with the first call."""

    def __init__(self, store: "str | os.PathLike[str]") -> None:
        location = locate(store)
        if not (isinstance(location, SqliteFile) or location.shared):
            raise InvalidArgument(
                "a ':memory:' store can be reached only through its host; give a file's path or a URL"
            )
        self._location = cast("SqliteFile | SharedLocation", location)
        self._remote: RemoteLink | None = None
        self._direct: DirectLink | None = None
        self._thread = Dispatcher("client")
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._started = False
        self._finding: Future[Link] | None = None
        self._subscribing: Future[None] | None = None
        self._closing: Future[None] | None = None

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._pid

    @property
    def closed(self) -> bool:
        return self._closing is not None

    def check_open(self) -> None:
        if self.inherited:
            raise Unsupported("this client was inherited through fork; open a new one in the child process")
        if self.closed:
            raise HostClosed("the client is closed")

    async def link(self, waiter: Waiter) -> Link:
        if link := self._at_hand():
            return link
        with self._lock:
            if self._finding is None or self._finding.done():
                self._finding = self._start_and_run(self._find)
            finding = self._finding
        return await waiter.result(finding)

    def subscribe(self, open_stream: Callable[[Link], AsyncEvents]) -> "Future[AsyncEvents]":
        """This does not wait, and yet no later call overtakes it."""
        if link := self._at_hand():
            return _outcome_of(lambda: open_stream(link), Future())
        with self._lock:
            stream = self._start_and_run(lambda: open_stream(self._find()))
            self._finding, self._subscribing = None, self._run(lambda: None)  # which keeps no stream alive
            return stream

    async def invoke(self, waiter: Waiter, target: Target, spec: CallSpec, arguments: dict[str, Any]) -> Any:
        began = waiting_since = time.monotonic()
        timeout, pruned = arguments.get("timeout"), dict[str, None]()
        if spec.name == "prune":
            arguments = arguments | _counting(arguments, pruned)
        while True:
            link = await self.link(waiter)
            try:
                answer = await link.invoke(waiter, target, spec, arguments)
                return len(pruned) if spec.name == "prune" else answer
            except TimeoutError:
                if timeout is None:
                    raise
                raise TimeoutError(f"no result within {timeout:g} s") from None
            except (HostClosed, HostPresent) as error:
                self.check_open()
                now = time.monotonic()
                # A host that is closing lets go of the file by itself, however long its grace is.
                if isinstance(error, HostClosed) or not spec.writes or (self._remote and self._remote.is_connected()):
                    waiting_since = now
                if now - waiting_since > link.profile.limits.call_timeout:
                    raise Unavailable(UNREACHABLE) from None
            if timeout is not None:
                if now - began > timeout + GREETING:
                    raise TimeoutError(f"no result within {timeout:g} s")
                arguments = arguments | {"timeout": max(0.0, began + timeout - now)}
            await waiter.sleep(TRY_AGAIN_AFTER)

    async def close(self, waiter: Waiter) -> None:
        if self.inherited:
            return
        with self._lock:
            if self._closing is None:
                self._closing = self._run(self._close_links) if self._started else _outcome_of(lambda: None, Future())
        await waiter.result(self._closing)
        self._thread.stop()

    def _at_hand(self) -> Link | None:
        """The link to use, unless it must be looked for."""
        self.check_open()
        remote = self._remote
        if self._subscribing and not self._subscribing.done():
            return None
        if remote and remote.is_connected():
            return self._direct if remote.closing else remote
        return None if self._has_host() else self._direct

    def _start_and_run(self, step: Callable[[], T]) -> "Future[T]":
        self.check_open()
        if not self._started:
            self._thread.start().post((self._watch, None))
            self._started = True
        return self._run(step)

    def _run(self, step: Callable[[], T]) -> "Future[T]":
        future: Future[T] = Future()
        self._thread.post((partial(_outcome_of, step), future))
        return future

    def _has_host(self) -> bool | None:
        if not isinstance(self._location, SqliteFile):
            return False
        try:
            return has_host(self._location.path) if os.path.isfile(self._location.path) else False
        except PermissionError:
            raise self._forbidden() from None
        except OSError:
            return False

    def _forbidden(self) -> Forbidden:
        return Forbidden(f"only the owner of {self._location.name!r} can be its client; run as that user")

    # On the thread

    def _find(self) -> Link:
        load_logger()
        deadline = time.monotonic() + Limits().call_timeout
        while True:
            self.check_open()
            if (remote := self._connect()) and not remote.closing:
                return remote
            try:
                self._direct = self._direct or DirectLink(self._location, self._absence, self._has_host)
                return self._direct
            except StoreError:
                if not self._has_host() or time.monotonic() > deadline:  # one that is opening may yet make it usable
                    raise
            time.sleep(TRY_AGAIN_AFTER)

    def _connect(self) -> RemoteLink | None:
        if self._remote and self._remote.is_connected():
            return self._remote
        if not socket_file.AVAILABLE or self._has_host() is False:
            return None
        if (remote := self._dial(cast(SqliteFile, self._location).path)) is None:
            return None
        earlier, self._remote, self._direct = self._links(), remote, None
        for link in earlier:  # which sends its waits and streams here
            self._run(link.close)
        return remote

    def _dial(self, path: str) -> RemoteLink | None:
        try:
            connection = socket_file.connect(path, GREETING)
        except PermissionError:
            raise self._forbidden() from None
        except OSError:
            return None
        remote = RemoteLink(connection, self._thread)
        try:
            if os.geteuid() not in (0, os.stat(path).st_uid):
                raise self._forbidden()
            if not socket_file.peer_owns(connection, path):
                raise Forbidden(f"the socket of {self._location.name!r} is not served by the file's owner")
            remote.greet(GREETING)
        except BaseException as error:
            remote.close()
            if not isinstance(error, HostClosed | OSError):
                raise
            return None
        return remote

    def _watch(self, _: None) -> None:
        if self.closed or not isinstance(self._location, SqliteFile):
            return
        try:
            if self._remote and self._remote.is_connected():
                self._remote.check_pulse()
            elif self._direct:
                with suppress(TurnkeeperError):  # the next call says so
                    self._connect()
        finally:
            self._thread.later(LOOK_EVERY, (self._watch, None))  # only now, or a slow look would starve the calls

    def _absence(self) -> str:
        if self._remote and self._remote.is_connected():
            return "the host is closing, so changes wait until it has let go of the store"
        return UNREACHABLE if self._has_host() else NO_HOST

    def _links(self) -> list[Link]:
        return [link for link in (self._remote, self._direct) if link]

    def _close_links(self) -> None:
        for link in self._links():
            link.close()


def _outcome_of(step: Callable[[], T], future: "Future[T]") -> "Future[T]":
    try:
        future.set_result(step())
    except Exception as error:
        future.set_exception(error)
    return future


def _counting(arguments: dict[str, Any], pruned: dict[str, None]) -> dict[str, Any]:
    """A `progress` that counts each session once, though the prune may be begun again on another link."""
    given = arguments.get("progress", lambda info: None)

    def progress(info: SessionInfo) -> None:
        if info.id not in pruned:
            pruned[info.id] = None
            given(info)

    check_progress(given)
    return {"progress": progress}
