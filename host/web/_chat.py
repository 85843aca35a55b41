"""A session as one visitor may use it.

Whose session it is can change at any moment. So each command carries a `Guard`, which the session checks in the
step that carries it out. A read of the store has no such step, so its answer counts only if the session is the
same afterwards.
"""

from collections.abc import AsyncGenerator
from typing import Any, Self

from msgspec.structs import replace

from turnkeeper._calls import SESSION_CALLS
from turnkeeper.events import AsyncEvents
from turnkeeper.models.errors import Forbidden, NotFound, TooLarge
from turnkeeper.models.messages.commands import Guard
from turnkeeper.models.records import Attachment, Draft, Message, Principal, SessionInfo
from turnkeeper.models.rules.permissions import has_role
from turnkeeper.models.snapshot import Event
from turnkeeper.session import AsyncSession
from turnkeeper.web import _attachments
from turnkeeper.web._access import Visit
from turnkeeper.web._streams import Stay
from turnkeeper.web._views import Views


class Chat:
    def __init__(self, visit: Visit, info: SessionInfo) -> None:
        self.visit, self.id, self._info = visit, info.id, info
        self._guard = Guard(info.user if self._stored else visit.principal.id)
        self._session = self._handle(visit.principal)
        self.links = _attachments.Links(visit.request.scope.get("root_path", ""), self.id)
        self.views = Views(visit.site.reveal, self.links)

    @classmethod
    async def enter(cls, visit: Visit, id: str) -> Self:
        info = await visit.site.host.session(id, visit.principal).info()
        if info.created_at and not await visit.may_reach(info):
            raise _no_session(id)
        return cls(visit, info)

    async def call(self, name: str, /, **arguments: Any) -> Any:
        spec = SESSION_CALLS[name]
        if name == "info":
            return self._info
        if name == "snapshot" or (spec.writes and name != "fork"):
            return await spec.invoke(self._handle_for(name, arguments), arguments)
        if not (self._stored or await self._look_again()):
            if name == "transcript":
                return []
            raise _no_session(self.id)
        answer = await spec.invoke(self._session, arguments)
        if not spec.writes:
            await self._look_again()
        return answer

    async def changes(self, after: str | None, heartbeat: float) -> AsyncGenerator[list[Event], None]:
        """Its events, until the visit ends. Raises `NotFound` when it is deleted or changes its user."""
        with Batches(self._session.events(after if self._stored else None, heartbeat), self.visit.stay) as batches:
            async for batch in batches:
                await self._check_all(batch)
                yield batch

    async def with_files(self, draft: Draft) -> Draft:
        """`draft`, with the stored file in place of each of our own links."""
        attachments, size, most = list[Attachment](), 0, self.visit.site.limits.upload_bytes
        messages: dict[str, Message] = {}
        for each in draft.attachments:
            if link := self.links.parse(each.uri):
                id, number = link
                messages[id] = messages.get(id) or await self.call("message", id=id)
                stored = _attachments.numbered(messages[id], number)
                each = replace(stored, name=each.name or stored.name)
            elif _attachments.is_local(each) and not has_role(self.visit.principal, "owner"):
                raise Forbidden("only an owner may attach a file of the server; send its content as a data: URI")
            if (size := size + len(each.uri)) > most:
                raise TooLarge(f"the attachments are larger than {most} bytes; send fewer")
            attachments.append(each)
        return replace(draft, attachments=tuple(attachments))

    @property
    def _stored(self) -> bool:
        return self._info.created_at is not None

    def _handle(self, principal: Principal) -> AsyncSession:
        return self.visit.site.host._guarded(self.id, principal, self._guard)

    def _handle_for(self, name: str, arguments: dict[str, Any]) -> AsyncSession:
        """A session's own user may rename and delete it, which otherwise only an owner may."""
        principal = self.visit.principal
        is_its_user = self._guard.user == principal.id and (self._stored or has_role(principal, "controller"))
        if is_its_user and (name == "delete" or (name == "configure" and arguments.keys() <= {"title"})):
            return self._handle(replace(principal, role="owner"))
        return self._session

    async def _look_again(self) -> bool:
        """Whether it is stored. Raises `NotFound` if it is no longer the session that the visitor was let into."""
        now = await self._session.info()
        if (now.created_at and now.user != self._guard.user) or self._info.created_at not in (None, now.created_at):
            raise _no_session(self.id)
        self._info = now
        return self._stored

    async def _check_all(self, events: list[Event]) -> None:
        for event in events:
            if event.kind in ("snapshot", "settings") or not self._stored:
                await self._check(event)

    async def _check(self, event: Event) -> None:
        """A commit that gives a session to somebody says so before all else. One for nobody says nothing."""
        if event.kind in ("heartbeat", "fault"):
            return
        settings = event.data["settings"] if event.kind == "snapshot" else event.data
        if event.kind == "snapshot" and settings["user"] is None and not self._stored:
            return
        if event.kind not in ("snapshot", "settings") or settings["user"] != self._guard.user:
            raise _no_session(self.id)
        if not await self._look_again():
            raise _no_session(self.id)


class Batches:
    """Events in the groups in which they are ready, so that a burst costs one write."""

    def __init__(self, events: AsyncEvents, stay: Stay) -> None:
        self._events = events
        stay.on_end(events.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._events.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Event]:
        return [await anext(self._events), *iter(self._events._fetched, None)]


def _no_session(id: str) -> NotFound:
    return NotFound(f"there is no session {id!r}")
