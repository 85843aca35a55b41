"""Iterators over a session's events and a host's."""

from abc import ABC, abstractmethod
from collections import deque
from concurrent.futures import Future
from typing import Self, cast

from turnkeeper._engine.backend import Backend
from turnkeeper._waiting import Caller, finish
from turnkeeper.actors.feed import Feed, Published
from turnkeeper.actors.mail import Call
from turnkeeper.actors.session.subscribers import View
from turnkeeper.models.checks import check_seconds
from turnkeeper.models.errors import HostClosed
from turnkeeper.models.messages import Respond
from turnkeeper.models.messages.commands import Watch
from turnkeeper.models.snapshot import Event


class AsyncEvents(ABC):
    """An iterator of each `Event` from the moment that `events()` was called, until it or the host is closed.

    It is also a context manager, which closes it.
    """

    _waiting: Respond | None = None
    _closed = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        event = self._fetched() or await self._next()
        if event is None:
            raise StopAsyncIteration
        return event

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None:
        """End the iteration, from any thread, even while a reader waits."""

    async def aclose(self) -> None:
        """The same as `close`, for `contextlib.aclosing`. Only `AsyncEvents` has it."""
        self.close()

    @abstractmethod
    def _fetched(self) -> Event | None:
        """The next event, if it has already been fetched."""

    @abstractmethod
    async def _next(self) -> Event | None:
        """`None` once it has ended."""


class _FeedEvents(AsyncEvents):
    def __init__(self, engine: Backend, caller: Caller, heartbeat: float | None) -> None:
        engine.check_open()
        if heartbeat is not None:
            check_seconds("heartbeat", heartbeat, positive=True)
        self._engine = engine
        self._caller = caller
        self._heartbeat = heartbeat
        self._feed: Feed | None = None
        self._position: int | None = None
        self._ready: deque[tuple[Published, str]] = deque()

    def close(self) -> None:
        self._closed = True
        self._leave()
        if waiting := self._waiting:
            waiting(None)

    def _fetched(self) -> Event | None:
        return Published.event(*self._ready.popleft()) if self._ready and not self._closed else None

    async def _next(self) -> Event | None:
        if self._engine.inherited:
            self._engine.check_open()
        while not (self._ready or self._closed):
            try:
                await self._fill()
            except HostClosed:
                self.close()
        return self._fetched()

    async def _fill(self) -> None:
        promise = self._waiting = self._caller.promise()
        feed, position = self._feed, self._position
        if feed is None or position is None or (events := feed.read(self, position, promise)) is None:
            await self._start_afresh()
        elif events:
            self._position = position + len(events)
            self._ready += [(each, feed.cursor(at)) for at, each in enumerate(reversed(events), position + 1)]
        elif not self._closed:
            try:
                await self._caller.outcome(promise, self._heartbeat)
            except TimeoutError:
                self._ready.append((Published("heartbeat", None), feed.cursor(position)))

    def _join(self, feed: Feed, position: int | None) -> None:
        if feed is not self._feed:
            self._leave()
        self._feed, self._position = feed, position
        feed.readers.add(self)
        if self._closed:
            self._leave()

    def _leave(self) -> None:
        feed, self._feed = self._feed, None
        if feed:
            feed.leave(self)

    @abstractmethod
    async def _start_afresh(self) -> None:
        """Join a feed, after falling behind or at the beginning."""


class SessionEvents(_FeedEvents):
    def __init__(self, engine: Backend, caller: Caller, heartbeat: float | None, session_id: str, watch: Watch) -> None:
        super().__init__(engine, caller, heartbeat)
        self._session_id = session_id
        self._watch_afresh = Watch(watch.principal, guard=watch.guard)
        # Asked for now, so that nothing is missed between this call and the first read.
        first: Future[View | Exception] = Future()
        self._first: Future[View | Exception] | None = first

        def arrived(view: View | Exception) -> None:
            if not first.done():
                if isinstance(view, View):
                    self._join(view.feed, None)  # keeps the session loaded until the first read
                first.set_result(view)

        caller.system.tell(Call(session_id, watch, arrived, expires=True))

    async def _start_afresh(self) -> None:
        if self._first:
            try:
                view = cast(View, await self._caller.result(self._first))
            except Exception:
                self._first = None
                raise
        else:
            view = await self._caller.ask(self._session_id, self._watch_afresh)
        if view.snapshot:
            self._ready.append((view.event, view.snapshot.cursor))
        self._first = None
        self._join(view.feed, view.position)


class HostEvents(_FeedEvents):
    def __init__(self, engine: Backend, caller: Caller, heartbeat: float | None, *, afresh: bool = False) -> None:
        super().__init__(engine, caller, heartbeat)
        board = caller.system.board
        if not board.feed.readers:
            board.watched_since = caller.system.dispatcher.now()
        self._join(board.feed, None if afresh else board.feed.position)

    async def _start_afresh(self) -> None:
        self._engine.check_open()
        feed = self._caller.system.board.feed
        position = feed.position
        self._join(feed, position)
        self._ready.append((Published("snapshot", self._engine.status()), feed.cursor(position)))


class Events:
    """An `AsyncEvents` for ordinary code: an iterator of events that blocks, and a context manager."""

    def __init__(self, inner: AsyncEvents) -> None:
        self._inner = inner

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if event := self._inner._fetched():
            return event
        try:
            return finish(self._inner.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the iteration, from any thread, even while a reader waits."""
        self._inner.close()
