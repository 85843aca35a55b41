"""The server's history, and the few changes that a request may make to it.

These clients keep a message's id when they edit it, while a stored id stands for one draft for ever. So an edit is
stored under the client's id and a suffix, which clients never see.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

from turnkeeper.models.errors import NotFound
from turnkeeper.models.json_values import encode
from turnkeeper.models.messages.commands import digest_of
from turnkeeper.models.records import Draft, Entry, Message
from turnkeeper.models.snapshot import PAGE, Snapshot
from turnkeeper.web._chat import Chat
from turnkeeper.web._protocols.narrator import Narrator, Piece

REPLY = "reply-"
_EDITED = re.compile(r"(?<=.)~[0-9a-f]{16}\Z")


def client_id(stored_id: str) -> str:
    return _EDITED.sub("", stored_id)


def reply_id(stored_id: str) -> str:
    return REPLY + client_id(stored_id)


def mark(*facts: object) -> str:
    return blake2b(encode(facts), digest_size=8).hexdigest()


def content(draft: Draft) -> list[str]:
    """Names and media types do not survive every client."""
    return [draft.text, *(each.uri for each in draft.attachments)]


def same_content(one: Draft, other: Draft) -> bool:
    return content(one) == content(other)


@dataclass
class Exchange:
    """A message and its reply. Entries that no message precedes have the id `""`."""

    id: str
    message: Message | None
    pieces: list[Piece]


@dataclass
class Exchanges:
    view: Snapshot
    entries: list[Entry]

    @classmethod
    async def read(
        cls, chat: Chat, view: Snapshot | None = None, back_to: Callable[[Entry], bool] = lambda entry: False
    ) -> Self:
        """All of it, or the pages as far back as one entry."""
        view = view or await chat.call("snapshot")
        page = entries = list(view.entries)
        while page and not any(map(back_to, page)):
            page = await chat.call("transcript", before=page[0].id, limit=10 * PAGE)
            entries = page + entries
        return cls(view, entries)

    @property
    def is_replying(self) -> bool:
        """Whether the open turn adds to the last reply, as opposed to compacting or being about to take a message."""
        turn = self.view.turn
        if turn is None or turn.kind == "compact":
            return False
        return (
            turn.kind == "plan" or bool(turn.retry_of) or (bool(self.entries) and self.entries[-1].turn_id == turn.id)
        )

    @property
    def latest(self) -> str:
        """The id of the message that is being answered, or was last."""
        if self.view.sending and not self.is_replying:
            return self.view.sending[-1].id
        return next((entry.id for entry in reversed(self.entries) if entry.role == "user"), "")

    def find(self, id: str) -> Message | None:
        """The present form of the message that a client knows by `id`."""
        messages = (*(entry.message for entry in self.entries), *pending(self.view))
        return next((each for each in reversed(messages) if each and client_id(each.id) == id), None)

    def exchanges(self) -> Iterator[Exchange]:
        id, message, narrator = "", None, Narrator()
        for entry in self.entries:
            if entry.role == "user":
                narrator.pause()
                yield Exchange(id, message, narrator.take())
                id, message, narrator = entry.id, entry.message, Narrator()
            else:
                narrator.entry(entry)
        if self.is_replying:
            narrator.streaming(self.view)
        for request in self.view.requests:
            narrator.request(request)
        if self.view.requests:
            narrator.end("asking")
        narrator.pause()
        yield Exchange(id, message, narrator.take())
        if not self.is_replying:
            yield from (Exchange(each.id, each, []) for each in self.view.sending)


def pending(view: Snapshot) -> tuple[Message, ...]:
    return (*view.sending, *view.queue, *view.scheduled)


# Each of these returns the stored id of the message whose reply comes next.


async def send(chat: Chat, id: str, draft: Draft) -> str:
    await chat.call("submit", draft=draft, id=id)
    return id


async def send_again(chat: Chat, id: str, draft: Draft, unless: Callable[[Message], bool] = lambda _: False) -> str:
    """For a message that the history lacks. An id stays taken for ever, so it goes anew under a derived one.

    That is `unless` a withdrawn message shows this to be a repeat, or one that was not withdrawn says the same.
    """
    free = id
    with suppress(NotFound):
        while True:
            found = await chat.call("message", id=free)
            if unless(found) if found.state == "cancelled" else same_content(found.draft, draft):
                return free
            free = f"{id}~{mark(free) if found.state == 'cancelled' else mark(free, digest_of(draft))}"
    return await send(chat, free, draft)


async def edit(chat: Chat, old: Message, draft: Draft) -> str:
    id = client_id(old.id)
    if old.id != id and same_content(old.draft, draft):
        return old.id  # this very edit, once more
    if old.state == "accepted":
        if not same_content(old.draft, draft):
            await chat.call("edit", id=old.id, draft=draft)
        return old.id
    id += "~" + mark(old.id, digest_of(draft))
    await chat.call("submit", draft=draft, id=id, replacing=old.id)
    return id


async def regenerate(chat: Chat, history: Exchanges, message: Message) -> str:
    if message.state != "executed":
        return message.id
    await chat.call("regenerate", turn_id=message.turn_id)
    # A turn answers all its input again, so the reply follows the last of it.
    inputs = (entry.message for entry in reversed(history.entries))
    return next(each.id for each in inputs if each and each.turn_id == message.turn_id)
