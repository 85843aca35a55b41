"""The rules of a queue above a composer, for any client. Nothing here draws, or imports what does."""

import asyncio
import uuid
from collections.abc import Callable, Coroutine
from typing import Any, Literal, NamedTuple, Protocol

from turnkeeper import (
    AsyncSession,
    Conflict,
    Draft,
    Event,
    Message,
    NotFound,
    OutcomeUnknown,
    Snapshot,
    TurnkeeperError,
)
from turnkeeper.console.wording import when

Action = Literal["up", "down", "edit", "send_now", "remove"]

WAITING = "Waiting to send"
SENDING = "Sending"
COMPOSER_IN_USE = "Send or clear what is in the composer before you edit a message."
DELIVERED = "That message was already delivered to the agent."


class Editor(Protocol):
    """The live composer. `draft` is read each time that it matters, and never cached."""

    draft: Draft


class Row(NamedTuple):
    message: Message
    status: str
    actions: frozenset[Action]
    """The ones that are enabled."""


class QueueModel:
    """Give each of the session's events to `apply`, draw `rows`, and call `act` and `submit` for the user.

    Only events change `rows`. Calls reach the host in the order they were made, and `tell` gets each refusal.
    """

    def __init__(self, session: AsyncSession, editor: Editor, tell: Callable[[str], object]) -> None:
        self.session = session
        self.snapshot = Snapshot()
        self.replacing: Message | None = None
        """The message in the transcript that the next `submit` replaces, along with all that came after it."""
        self._editor = editor
        self._tell = tell
        self._in_order = asyncio.Lock()
        self._in_doubt: tuple[Draft, str] | None = None

    def apply(self, event: Event) -> None:
        self.snapshot = self.snapshot.apply(event)

    @property
    def rows(self) -> list[Row]:
        """All that the agent has not taken yet, in delivery order. Scheduled messages come last."""
        plain = [message for message in self.snapshot.queue if not message.promoted]
        rows = [
            Row(message, WAITING, frozenset({"remove"})) if message.promoted else Row(message, SENDING, frozenset())
            for message in (*self.snapshot.sending, *(each for each in self.snapshot.queue if each.promoted))
        ]
        for place, message in enumerate(plain):
            enabled: dict[Action, bool] = {
                "up": place > 0,
                "down": place < len(plain) - 1,
                "edit": message.principal.id == self.session.principal.id,
                "send_now": True,
                "remove": True,
            }
            rows.append(Row(message, "", frozenset(action for action in enabled if enabled[action])))
        for message in self.snapshot.scheduled:  # an edit would take it back, and lose its time
            due = f"Due {when(message.due_at)}" if message.due_at else ""
            rows.append(Row(message, due, frozenset({"send_now", "remove"})))
        return rows

    @property
    def can_go_back(self) -> bool:
        """Whether there is a past to change, and no work that forbids it."""
        now = self.snapshot
        return not (now.turn or now.queue or now.sending or now.requests) and any(each.message for each in now.entries)

    async def regenerate(self) -> None:
        """Have the latest message answered again."""
        async with self._in_order:
            latest = next((entry for entry in reversed(self.snapshot.entries) if entry.message), None)
            try:
                if latest and latest.turn_id:
                    await self.session.regenerate(latest.turn_id)
                else:
                    self._tell("No turn of this session answered its latest message. Edit it, and send it again.")
            except TurnkeeperError as error:
                self._tell(str(error))

    def edit_earlier(self) -> None:
        """Put the user's latest message in the composer, to be sent again. Each further call goes one further back."""
        own = [each.message for each in self.snapshot.entries if each.message]
        own = [message for message in own if message.principal.id == self.session.principal.id]
        ids = [message.id for message in own]
        if self.replacing and self.replacing.id in ids:
            own = own[: ids.index(self.replacing.id)]
        if _holds_anything(self._editor.draft) and not self._is_unedited():
            self._tell(COMPOSER_IN_USE)
        elif own:
            self.replacing, self._editor.draft = own[-1], own[-1].draft
        else:
            self._tell("There is no earlier message of yours to edit.")

    def cancel_edit(self) -> None:
        """Leave the transcript as it is. Whatever the user has typed stays, as a new message."""
        if self._is_unedited():
            self._editor.draft = Draft()
        self.replacing = None

    def _is_unedited(self) -> bool:
        return self.replacing is not None and self._editor.draft == self.replacing.draft

    async def act(self, action: Action, id: str) -> None:
        async with self._in_order:
            row = next((row for row in self.rows if row.message.id == id), None)
            if row and action not in row.actions:
                return
            try:
                await self._perform(action, id)
            except TurnkeeperError as error:
                self._tell(DELIVERED if isinstance(error, Conflict) and error.reason == "delivered" else str(error))

    def submit(self, when_busy: Literal["queue", "steer"] = "queue") -> Coroutine[Any, Any, None]:
        """Empty the composer at once, so that the next keys begin a new draft. A refused draft goes back."""
        draft, self._editor.draft = self._editor.draft, Draft()
        replacing, self.replacing = self.replacing, None
        return self._submit(draft, when_busy, replacing)

    async def stop(self, *, abort: bool = False, hold: bool = False) -> None:
        """End the turn that is shown. Input that its agent had not taken goes back to the composer."""
        if (turn := self.snapshot.turn) is None:
            return
        halt = self.session.abort if abort else self.session.stop
        try:
            for message in reversed(await halt(queue="hold" if hold else "run", turn_id=turn.id)):
                self._give_back(message.draft)
        except TurnkeeperError as error:
            self._tell(str(error))

    async def _perform(self, action: Action, id: str) -> None:
        match action:
            case "up" | "down":
                if not await self.session.move(id, action) and (await self.session.message(id)).turn_id:
                    self._tell(DELIVERED)
            case "send_now":
                await self.session.send_now(id)
            case "remove":
                await self.session.cancel(id)
            case "edit" if _holds_anything(self._editor.draft):
                self._tell(COMPOSER_IN_USE)
            case "edit":
                await self._take_back(id)

    async def _take_back(self, id: str) -> None:
        draft = (await self.session.message(id)).draft
        try:
            self._give_back((await self.session.cancel(id)).draft)
        except OutcomeUnknown:
            self._give_back(draft)  # the row may be gone, and a spare copy is better than none
            raise

    async def _submit(self, draft: Draft, when_busy: Literal["queue", "steer"], replacing: Message | None) -> None:
        if not (draft.text.strip() or draft.attachments):
            return
        async with self._in_order:
            # A draft that may have been stored is sent again under the same id, so that it cannot run twice.
            id = self._in_doubt[1] if self._in_doubt and self._in_doubt[0] == draft else uuid.uuid4().hex[:16]
            try:
                await self.session.submit(
                    draft, id=id, when_busy=when_busy, replacing=replacing.id if replacing else None
                )
            except TurnkeeperError as error:
                self._give_back(draft)
                if not isinstance(error, Conflict | NotFound):  # or else there is nothing left to replace
                    self.replacing = self.replacing or replacing
                if isinstance(error, OutcomeUnknown):
                    self._in_doubt = draft, id
                    self._tell("The store did not answer in time. Send the message again: it will not run twice.")
                else:
                    self._tell(str(error))
            else:
                if self._in_doubt == (draft, id):
                    self._in_doubt = None

    def _give_back(self, draft: Draft) -> None:
        typed = self._editor.draft
        if _holds_anything(typed):  # typed while the host was answering; neither may be lost
            files = tuple(dict.fromkeys(draft.attachments + typed.attachments))
            draft = Draft(f"{draft.text}\n{typed.text}", files, draft.metadata)
        self._editor.draft = draft


def _holds_anything(draft: Draft) -> bool:
    return bool(draft.text or draft.attachments)
