"""`AsyncClient` has a host's calls and runs no agent. `Client` blocks on the same ones."""

import os
from typing import Self

from turnkeeper._client.handles import ClientEvents, ClientSession, routed
from turnkeeper._client.wire import HOST_CALLS, Target
from turnkeeper._front import Front
from turnkeeper._waiting import LoopWaiter, ThreadWaiter, Waiter, blocking, finish
from turnkeeper.events import AsyncEvents, Events
from turnkeeper.models.records import OWNER, Principal
from turnkeeper.session import AsyncSession, Session


@routed(HOST_CALLS)
class AsyncClient(Front):
    """Drives the sessions in `store` from any process, and runs no agent. It keeps working as hosts come and go.

    A live host runs its work at once. Otherwise the work waits, and the next host treats it as a restored queue.

    Args:
        store: A SQLite path or a `postgresql://` URL, which a host of this release has opened before.

    Raises:
        StoreError: There is no store there, it needs an upgrade, or it cannot be reached.
        Forbidden: The SQLite file is another user's.
    """

    _target = Target()

    def __init__(self, store: "str | os.PathLike[str]") -> None:
        from turnkeeper._client.route import Route  # loads peewee, which a sidecar does without

        self._route = Route(store)
        self._waiter: Waiter = LoopWaiter()

    async def __aenter__(self) -> Self:
        """Connect now. Otherwise the first call does."""
        try:
            await self._route.link(self._waiter)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def session(self, id: str, principal: Principal = OWNER) -> AsyncSession:
        self._route.check_open()
        return ClientSession(self._route, self._waiter, id, principal)

    def events(self, heartbeat: float | None = None) -> AsyncEvents:
        """Subscribe as on a host. When a SQLite file's host comes or goes, a `snapshot` event says to list the sessions
        again.

        Args:
            heartbeat: Seconds of silence after which a `heartbeat` event comes.
        """
        return ClientEvents(self._route, self._waiter, self._target, None, heartbeat)

    async def close(self) -> None:
        """Refuse new calls, and end this client's waits and events. Its work stays, and no turn is affected."""
        await self._route.close(self._waiter)


class Client:
    """An `AsyncClient` for ordinary code: connected once it is made, and safe from any thread."""

    def __init__(self, store: "str | os.PathLike[str]") -> None:
        self._inner = AsyncClient(store)
        self._inner._waiter = ThreadWaiter()
        finish(self._inner.__aenter__())

    sessions = blocking(AsyncClient.sessions)
    prune = blocking(AsyncClient.prune)
    status = blocking(AsyncClient.status)
    close = blocking(AsyncClient.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def session(self, id: str, principal: Principal = OWNER) -> Session:
        return Session(self._inner.session(id, principal))

    def events(self, heartbeat: float | None = None) -> Events:
        return Events(self._inner.events(heartbeat))
