"""Pages of sessions."""

from collections import OrderedDict
from datetime import datetime

from turnkeeper._engine.transfer import END_OF_TIME, Reader
from turnkeeper.models.checks import check_choice, check_count, check_id
from turnkeeper.models.errors import NotFound
from turnkeeper.models.messages.operations import FindSession, ListSessions
from turnkeeper.models.records import SessionInfo, SessionOrder

REMEMBERED_PAGES = 4096


class Listing:
    """A session moves to the top when it changes, so an id alone stands for where it was when it ended a page."""

    def __init__(self) -> None:
        self._page_ends: OrderedDict[tuple[str | None, str], datetime | None] = OrderedDict()

    async def page(
        self, reader: Reader, user: str | None, order: SessionOrder, after: str | SessionInfo | None, limit: int
    ) -> list[SessionInfo]:
        check_choice("order", order, SessionOrder)
        check_count("limit", limit, least=1)
        user = None if user is None else check_id("user", user)
        id = "" if after is None else check_id("after", after.id if isinstance(after, SessionInfo) else after)
        if order == "id":
            return await reader.read(ListSessions(id, limit, user))
        at = after.updated_at if isinstance(after, SessionInfo) else self._page_ends.get((user, id))
        if id and at is None:
            if (session := await reader.read(FindSession(id))) is None:
                raise NotFound(f"there is no session {id!r}; pass the last SessionInfo as `after`, and not its id")
            at = session.info().updated_at
        page = await reader.read(ListSessions(id, limit, user, at.timestamp() if at else END_OF_TIME))
        if page:
            self._page_ends.pop((user, page[-1].id), None)
            self._page_ends[user, page[-1].id] = page[-1].updated_at
            if len(self._page_ends) > REMEMBERED_PAGES:
                self._page_ends.popitem(last=False)
        return page
