"""Follows the reply to one message through a session's events, from its beginning to where a response must end."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from turnkeeper.models.errors import Conflict, TurnkeeperError
from turnkeeper.models.records import Entry, Request, TurnInfo
from turnkeeper.models.snapshot import Event, Snapshot
from turnkeeper.web._chat import Chat
from turnkeeper.web._protocols.history import Exchanges, pending
from turnkeeper.web._protocols.narrator import AlreadyShown, Narrator, Piece, Status

QUIET = 1.0
"""How long a request waits for the calls beside it. A client sends no answer while its response is open."""

_CUT = "The connection ended before the reply did. Load the conversation again."
_INTERRUPTED = "The server stopped during the reply."
_GONE = "The message is no longer in the conversation. Load it again."


class FollowedReply:
    """`id` is the stored id of the message, which may still wait in the queue."""

    def __init__(self, chat: Chat, id: str, known: AlreadyShown | None = None) -> None:
        self._chat, self.id, self._narrator = chat, id, Narrator(known)
        self._view = Snapshot()
        self._turn_id: str | None = None  # of the turn that took the message, once one has
        self._over = False

    async def answer(self, request_id: str, answer: Any, reason: str | None) -> None:
        """If it has expired or another tab was first, the reply goes on, and shows what came of it."""
        try:
            reason = reason if answer is False else None
            self._narrator.request(await self._chat.call("answer", request_id=request_id, answer=answer, reason=reason))
        except Conflict as conflict:
            self._narrator.result(request_id, str(conflict), "failed")

    async def pieces(self) -> AsyncGenerator[list[Piece], None]:
        """They finish with `Ended`. An empty list says that nothing has happened for a while."""
        chat, narrator = self._chat, self._narrator
        try:
            async with aclosing(chat.changes(None, min(QUIET, chat.visit.site.limits.heartbeat))) as changes:
                async for batch in changes:
                    for event in batch:
                        if not self._over:
                            await self._follow(event)
                    quiet = batch[0].kind == "heartbeat"
                    self._end_if_stuck(quiet)
                    if self._over:
                        break
                    pieces = [] if self._turn_id is None else narrator.take()
                    if pieces or quiet:
                        yield pieces
        except TurnkeeperError as error:
            self._end("failed", chat.views.error(error.to_dict())["message"])
        self._end("failed", _CUT)
        yield narrator.take()

    async def _follow(self, event: Event) -> None:
        view = self._view = self._view.apply(event)
        if event.kind == "snapshot":
            await self._catch_up(view)
        elif self._turn_id is None:
            if event.kind == "entry" and event.data["id"] == self.id:
                self._begin(event.data["turn_id"])
            elif event.kind == "message" and event.data["id"] == self.id and event.data["state"] == "cancelled":
                self._end("stopped")
        elif event.kind in ("delta", "part"):
            self._narrator.streaming(view)
        elif event.kind == "entry":
            self._tell(view.entries[-1])
        elif event.kind == "request":
            self._narrator.request(Request.from_dict(event.data))
        elif event.kind == "turn" and view.turn is None and event.data["id"] >= self._turn_id:
            self._end_as(view.last_turn)
        if event.kind != "delta" and self._turn_id is not None and not self._over:
            self._narrator.tools_at_work(view)

    async def _catch_up(self, view: Snapshot) -> None:
        if any(message.id == self.id for message in pending(view)):
            return
        history = await Exchanges.read(self._chat, view, lambda entry: entry.id == self.id)
        ids = [entry.id for entry in history.entries]
        if self.id and self.id not in ids:
            cancelled = (await self._chat.call("message", id=self.id)).state == "cancelled"
            self._end("stopped" if cancelled else "failed", _GONE)
            return
        first = ids.index(self.id) + 1 if self.id else 0
        if self._turn_id is None:
            self._begin(history.entries[first - 1].turn_id if first else None)
        for entry in history.entries[first:]:
            self._tell(entry)
            if self._over:
                return
        if history.is_replying:
            self._narrator.streaming(view)
        self._narrator.caught_up()
        for request in view.requests:
            self._narrator.request(request)
        if not history.is_replying:
            self._end_as(view.last_turn if view.last_turn and view.last_turn.kind != "compact" else None)

    def _begin(self, turn_id: str | None) -> None:
        self._turn_id = turn_id or ""
        self._narrator.begin()

    def _tell(self, entry: Entry) -> None:
        if entry.role == "user":
            self._end("completed")
        else:
            self._narrator.entry(entry)

    def _end_if_stuck(self, quiet: bool) -> None:
        view = self._view
        asks = self._turn_id is not None and any(request.kind != "plan" for request in view.requests)
        if asks and (quiet or not self._narrator.running):
            self._end("asking")
        elif view.hold and view.hold.reason == "failing":
            self._end("failed", self._chat.views.cause(view.hold.cause or "The agent keeps failing."))

    def _end_as(self, turn: TurnInfo | None) -> None:
        if turn is None or turn.status == "completed":
            self._end("completed")
        elif turn.status == "failed":
            self._end("failed", self._chat.views.cause(turn.error or "The turn failed."))
        elif turn.status == "interrupted":
            self._end("failed", _INTERRUPTED)
        else:
            self._end("stopped")

    def _end(self, status: Status, error: str | None = None) -> None:
        if not self._over:
            self._over = True
            self._narrator.end(status, error or "")
