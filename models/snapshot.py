"""A session as a client sees it, and the events that keep that view current."""

from typing import Any, Literal

from msgspec.structs import replace

from turnkeeper.models.records import Entry, Hold, Message, Record, Request, Settings, TurnInfo

PAGE = 100
PAGE_BYTES = 4 * 1024 * 1024
"""The most that the entries of a snapshot, or of a page of history, take in the store. One entry always fits."""

EventKind = Literal[
    "snapshot",
    "message",
    "queue",
    "turn",
    "entry",
    "request",
    "hold",
    "settings",
    "fault",
    "delta",
    "heartbeat",
    "child",
    "session",
]


class Event(Record, frozen=True):
    """Something that happened. `data` is plain JSON; pass `cursor` to `events(after=...)` to resume."""

    kind: EventKind
    cursor: str
    data: Any


class Snapshot(Record, frozen=True):
    """A session at one moment. `Snapshot()` is an empty one, ready for the first event."""

    queue: tuple[Message, ...] = ()
    sending: tuple[Message, ...] = ()
    turn: TurnInfo | None = None
    last_turn: TurnInfo | None = None
    hold: Hold | None = None
    entries: tuple[Entry, ...] = ()
    reply: str = ""
    requests: tuple[Request, ...] = ()
    settings: Settings = Settings()
    cursor: str = ""

    def apply(self, event: Event) -> "Snapshot":
        """The snapshot after `event`."""
        if event.kind == "snapshot":
            return Snapshot.from_dict(event.data)
        return replace(self, cursor=event.cursor, **self._changed_by(event.kind, event.data))

    def _changed_by(self, kind: EventKind, data: Any) -> dict[str, Any]:
        match kind:
            case "delta":
                return {"reply": self.reply + data["text"]}
            case "message":
                message = Message.from_dict(data)
                return {
                    "queue": _filed(self.queue, message, keep=message.state == "accepted"),
                    "sending": _filed(self.sending, message, keep=message.state == "handed_off"),
                    "entries": tuple(replace(e, message=message) if e.id == message.id else e for e in self.entries),
                }
            case "queue":
                known = {message.id: message for message in self.queue + self.sending}
                return {part: tuple(known[id] for id in data[part]) for part in ("queue", "sending")}
            case "turn":
                turn = TurnInfo.from_dict(data)
                if turn.status not in ("pending", "running"):
                    return {"turn": None, "last_turn": turn, "reply": ""}
                return {"turn": turn, "reply": self.reply if turn.stopping else ""}
            case "entry":
                entry = Entry.from_dict(data)
                reply = "" if entry.role in ("assistant", "summary") else self.reply
                # A message that its turn missed moves to the end when the next one takes it.
                others = (each for each in self.entries if each.id != entry.id) if entry.message else self.entries
                return {"entries": (*others, entry)[-PAGE:], "reply": reply}
            case "request":
                request = Request.from_dict(data)
                return {"requests": _filed(self.requests, request, keep=request.state == "open")}
            case "hold":
                return {"hold": data and Hold.from_dict(data)}
            case "settings":
                return {"settings": Settings.from_dict(data)}
        return {}


def _filed(items: tuple[Any, ...], item: Message | Request, *, keep: bool) -> tuple[Any, ...]:
    """`items` with `item` replaced in place or appended, or else removed."""
    by_id = {each.id: each for each in items} | {item.id: item}
    if not keep:
        del by_id[item.id]
    return tuple(by_id.values())
