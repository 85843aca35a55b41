"""A session's events, as server-sent events that resume."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec
from starlette.responses import Response

from turnkeeper.models.errors import NotFound, TurnkeeperError
from turnkeeper.models.json_values import encode
from turnkeeper.models.snapshot import Event
from turnkeeper.web._access import Visit
from turnkeeper.web._chat import Chat
from turnkeeper.web._endpoint import EVENTS, Endpoint
from turnkeeper.web._streams import KEEP_ALIVE, EventStream
from turnkeeper.web._views import Views


class Resumption(msgspec.Struct):
    after: str | None = None


async def _events(visit: Visit, query: Resumption, session_id: str) -> Response:
    chat = await Chat.enter(visit, session_id)
    return EventStream(_frames(chat, visit.request.headers.get("last-event-id") or query.after))


async def _frames(chat: Chat, after: str | None) -> AsyncGenerator[bytes, None]:
    with suppress(TurnkeeperError):  # the client connects again, and is then told what is wrong
        try:
            async with aclosing(chat.changes(after, chat.visit.site.limits.heartbeat)) as changes:
                async for batch in changes:
                    yield b"".join([_frame(event, chat.views) for event in batch])
                    batch.clear()  # or an idle stream would keep its snapshot
        except NotFound:
            yield _frame(Event("deleted", "", None), chat.views)


def _frame(event: Event, views: Views) -> bytes:
    if event.kind == "heartbeat":
        return KEEP_ALIVE
    if event.kind != "delta":
        event = Event(event.kind, event.cursor, views.data(event.kind, event.data))
    return b"id: %b\ndata: %b\n\n" % (event.cursor.encode(), encode(event))


ENDPOINTS = (
    Endpoint(
        "GET",
        "/sessions/{session_id}/events",
        "events",
        "A `snapshot` event, and then every change.\n\nWith the last cursor as `Last-Event-ID` or `after`, what was "
        "missed comes in place of the snapshot if possible. A `deleted` event ends the stream for good.",
        _events,
        Resumption,
        Event,
        media_type=EVENTS,
        stays_open=True,
    ),
)
