"""The caller's sessions, and their changes."""

import time
from collections.abc import AsyncGenerator
from contextlib import suppress

import msgspec
from starlette.responses import Response

from turnkeeper.models.errors import TurnkeeperError
from turnkeeper.models.records import SessionInfo
from turnkeeper.models.snapshot import PAGE, Event
from turnkeeper.web._access import Visit
from turnkeeper.web._chat import Batches
from turnkeeper.web._endpoint import EVENTS, Endpoint, json_response
from turnkeeper.web._sessions import PageSize
from turnkeeper.web._streams import KEEP_ALIVE, EventStream, frame
from turnkeeper.web._views import Views

# A client may have read further pages. Each stream notes this many, which bounds its memory.
NOTED_SESSIONS = 4 * PAGE


class Selection(msgspec.Struct):
    shared: bool = False


class Paging(Selection):
    after: str | None = None
    limit: PageSize = PAGE


async def _page(visit: Visit, query: Paging) -> list[SessionInfo]:
    user = None if query.shared and visit.site.authorize else visit.principal.id
    found: list[SessionInfo] = []
    after: str | SessionInfo | None = query.after
    size = query.limit if user else max(query.limit, PAGE)
    while True:
        page = await visit.site.host.sessions(user, "recent", after, size)
        found += [info for info in page if await visit.may_reach(info)]
        if len(found) >= query.limit or len(page) < size:
            return found[: query.limit]
        after = page[-1]


async def _sessions(visit: Visit, query: Paging) -> Response:
    return json_response(Views(visit.site.reveal).of(await _page(visit, query)))


class _List:
    """What one stream's client may have, so that it can take back a session whose event no longer names its user.

    That is one that has become somebody else's, or that another host deleted while this one did not have it loaded.
    """

    def __init__(self, visit: Visit, shared: bool) -> None:
        self._visit, self._shared, self._views = visit, shared, Views(visit.site.reveal)
        self._shown: set[str] = set()

    async def afresh(self) -> bytes:
        page = await _page(self._visit, Paging(self._shared))
        self._shown.update(info.id for info in page)
        if len(page) == PAGE:
            older = await self._visit.site.host.sessions(self._visit.principal.id, "recent", None, NOTED_SESSIONS)
            self._shown.update(info.id for info in older)
        return frame(Event("snapshot", "", self._views.of(page)))

    async def change(self, event: Event) -> bytes:
        if event.kind == "snapshot":
            return await self.afresh()
        if event.kind not in ("session", "deleted"):
            return b""
        id, visible = event.data["id"], event.data["user"] == self._visit.principal.id
        if self._shared and not visible and event.data["created_at"]:  # or nothing is known of it but its id
            visible = await self._visit.may_reach(SessionInfo.from_dict(event.data))
        if visible and event.kind == "session":
            self._shown.add(id)
            return frame(Event("session", "", self._views.data("session", event.data)))
        if visible or id in self._shown:
            self._shown.discard(id)
            return frame(Event("deleted", "", {"id": id}))
        return b""


async def _events(visit: Visit, query: Selection) -> Response:
    heartbeat, shown = visit.site.limits.heartbeat, _List(visit, query.shared)
    batches = Batches(visit.site.host.events(heartbeat), visit.stay)  # before the list is read, to miss nothing

    async def frames(body: bytes) -> AsyncGenerator[bytes, None]:
        with batches, suppress(TurnkeeperError):
            yield body
            sent_at = time.monotonic()
            async for batch in batches:
                body = b"".join([await shown.change(event) for event in batch])
                # Other users' changes keep the host's own heartbeat from coming.
                if body or batch[0].kind == "heartbeat" or time.monotonic() - sent_at >= heartbeat:
                    yield body or KEEP_ALIVE
                    sent_at = time.monotonic()

    return EventStream(frames(await shown.afresh()))


ENDPOINTS = (
    Endpoint(
        "GET",
        "/sessions",
        "sessions",
        "The caller's sessions, newest first.\n\n`after` is the last id of the page before. `shared` adds the sessions "
        "of others that the caller may reach.",
        _sessions,
        Paging,
        list[SessionInfo],
    ),
    Endpoint(
        "GET",
        "/events",
        "session_list_events",
        "Changes to the caller's sessions.\n\nA `snapshot` event has the first page of them, a `session` event one "
        "that has changed, and a `deleted` event the `id` of one that has gone.",
        _events,
        Selection,
        Event,
        media_type=EVENTS,
        stays_open=True,
    ),
)
