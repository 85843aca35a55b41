"""The calls that a host and a client share, apart from those of a session."""

from collections.abc import Callable
from datetime import timedelta

from turnkeeper._engine import transfer
from turnkeeper._engine.backend import Backend
from turnkeeper._engine.listing import Listing
from turnkeeper._waiting import Caller
from turnkeeper.events import AsyncEvents, HostEvents
from turnkeeper.models.checks import check_id, check_seconds, check_type
from turnkeeper.models.errors import MAX_SECONDS, InvalidArgument
from turnkeeper.models.messages.commands import Guard
from turnkeeper.models.records import OWNER, HostStatus, Principal, SessionInfo, SessionOrder
from turnkeeper.models.snapshot import PAGE
from turnkeeper.session import AsyncSession, needs


class Front:
    def __init__(self, backend: Backend, caller: Caller, listing: Listing | None = None) -> None:
        self._engine, self._caller, self._listing = backend, caller, listing or Listing()

    def session(self, id: str, principal: Principal = OWNER) -> AsyncSession:
        """Return a handle on a session. This is cheap, and stores nothing until the first write.

        Args:
            id: Any id of your choice.
            principal: Who makes the calls on this handle.
        """
        self._engine.check_open()
        return AsyncSession(self._engine, self._caller, id, principal)

    @needs("viewer")
    async def sessions(
        self,
        user: str | None = None,
        order: SessionOrder = "id",
        after: str | SessionInfo | None = None,
        limit: int = PAGE,
    ) -> list[SessionInfo]:
        """Return a page of the stored sessions. While you page, one that does not change appears exactly once.

        Args:
            user: Only this user's sessions.
            order: `id`, or `recent` for the newest activity first.
            after: The last `SessionInfo` of the page before, or its id.
            limit: The most sessions to return.
        """
        self._engine.check_open()
        return await self._listing.page(self._caller, user, order, after, limit)

    @needs("owner")
    async def prune(
        self,
        *,
        idle_for: float | timedelta | None = None,
        user: str | None = None,
        dry_run: bool = False,
        progress: Callable[[SessionInfo], object] = lambda info: None,
    ) -> int:
        """Delete the sessions that match every filter and have no unfinished work, and return their number.

        A SQLite file then shrinks.

        Args:
            idle_for: Only sessions with no activity for this many seconds.
            user: Only this user's sessions.
            dry_run: Count them, and delete nothing.
            progress: Called with each session that is deleted, or would be.

        Raises:
            InvalidArgument: Neither filter was given.
        """
        self._engine.check_open()
        if idle_for is None and user is None:
            raise InvalidArgument("prune needs idle_for, user or both; idle_for=0 matches every idle session")
        seconds = idle_for.total_seconds() if isinstance(idle_for, timedelta) else idle_for
        if seconds is not None:
            check_seconds("idle_for", seconds, most=100 * MAX_SECONDS)
        check_type("dry_run", dry_run, bool)
        user = None if user is None else check_id("user", user)
        return await transfer.prune(self._caller, seconds, user, dry_run, progress)

    @needs("viewer")
    async def status(self) -> HostStatus:
        """Return the health of the host's children, and a sentence for each problem."""
        self._engine.check_open()
        return self._engine.status()

    def events(self, heartbeat: float | None = None) -> AsyncEvents:
        """Subscribe to the host: `session` and `deleted` events for a list of sessions, and `child` events.

        Args:
            heartbeat: Seconds of silence after which a `heartbeat` event comes.
        """
        self._engine.check_open()
        return HostEvents(self._engine, self._caller, heartbeat)

    def _handle(self, session_id: str | None, principal: Principal, guard: Guard | None) -> "Front | AsyncSession":
        return self if session_id is None else self._guarded(session_id, principal, guard)

    def _guarded(self, session_id: str, principal: Principal, guard: Guard | None) -> AsyncSession:
        session = self.session(session_id, principal)
        session._guard = guard
        return session

    def _events(
        self,
        session_id: str | None,
        principal: Principal,
        guard: Guard | None,
        after: str | None,
        heartbeat: float | None,
    ) -> AsyncEvents:
        """A host's events cannot be resumed, so with any `after` they begin with a snapshot."""
        if session_id is None:
            return HostEvents(self._engine, self._caller, heartbeat, afresh=after is not None)
        return self._guarded(session_id, principal, guard).events(after, heartbeat)
