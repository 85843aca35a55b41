"""A session as a subscriber sees it, and the events that keep that view current."""

from typing import Any, Literal

from msgspec.structs import replace

from turnkeeper.models.parts import closes
from turnkeeper.models.records import Entry, Hold, Message, Part, Record, Request, Settings, TurnInfo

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
    "part",
    "heartbeat",
    "child",
    "session",
    "deleted",
]


class Event(Record, frozen=True):
    """Something that happened. `data` is plain JSON; pass `cursor` to `events(after=...)` to resume."""

    kind: EventKind
    cursor: str
    data: Any


class Snapshot(Record, frozen=True):
    """All that an interface shows of a session, at one moment. `Snapshot()` is an empty one, to start from."""

    queue: tuple[Message, ...] = ()
    """The queued messages, in the order in which they will go."""
    sending: tuple[Message, ...] = ()
    """The messages that belong to the open turn, and that its agent has not taken yet."""
    turn: TurnInfo | None = None
    """The open turn."""
    last_turn: TurnInfo | None = None
    """The turn that ended last."""
    hold: Hold | None = None
    entries: tuple[Entry, ...] = ()
    """The newest 100 entries, or fewer if they would pass 4 MiB."""
    reply: str = ""
    """The text that has been streamed since the last assistant entry."""
    requests: tuple[Request, ...] = ()
    """The open requests."""
    settings: Settings = Settings()
    cursor: str = ""
    """Pass it to `events(after=...)` to go on from this moment."""
    parts: tuple[Part, ...] = ()
    """What else the agent is streaming."""
    scheduled: tuple[Message, ...] = ()
    """The messages that join the queue later, earliest first."""

    def apply(self, event: Event) -> "Snapshot":
        """Return the snapshot that follows this one.

        Args:
            event: The session's next event.
        """
        if event.kind == "snapshot":
            return Snapshot.from_dict(event.data)
        return replace(self, cursor=event.cursor, **self._changed_by(event.kind, event.data))

    def _changed_by(self, kind: EventKind, data: Any) -> dict[str, Any]:
        match kind:
            case "delta":
                return {"reply": self.reply + data["text"]}
            case "part":
                key, texts = (data["kind"], data["call_id"]), {(p.kind, p.call_id): p.text for p in self.parts}
                texts[key] = texts.get(key, "") + data["text"]
                return {"parts": tuple(Part(*key, text) for key, text in texts.items())}
            case "message":
                message = Message.from_dict(data)
                waits, later = message.state == "accepted", message.due_at is not None
                scheduled = _filed(self.scheduled, message, keep=waits and later)
                return {
                    "queue": _filed(self.queue, message, keep=waits and not later),
                    "scheduled": tuple(sorted(scheduled, key=lambda each: each.due_at)),
                    "sending": _filed(self.sending, message, keep=message.state == "handed_off"),
                    "entries": tuple(replace(e, message=message) if e.id == message.id else e for e in self.entries),
                }
            case "queue":
                known = {message.id: message for message in self.queue + self.sending}
                return {part: tuple(known[id] for id in data[part]) for part in ("queue", "sending")}
            case "turn":
                turn = TurnInfo.from_dict(data)
                if turn.status not in ("pending", "running"):
                    return {"turn": None, "last_turn": turn, "reply": "", "parts": ()}
                return {"turn": turn} if turn.stopping else {"turn": turn, "reply": "", "parts": ()}
            case "entry":
                return self._with_entry(Entry.from_dict(data))
            case "request":
                request = Request.from_dict(data)
                return {"requests": _filed(self.requests, request, keep=request.state == "open")}
            case "hold":
                return {"hold": data and Hold.from_dict(data)}
            case "settings":
                return {"settings": Settings.from_dict(data)}
        return {}

    def _with_entry(self, entry: Entry) -> dict[str, Any]:
        turn = self.turn
        if turn and entry.usage and entry.turn_id == turn.id:
            turn = replace(turn, usage=turn.usage + entry.usage)
        # A message that its turn missed moves to the end when the next one takes it.
        others = (each for each in self.entries if each.id != entry.id) if entry.message else self.entries
        return {
            "entries": (*others, entry)[-PAGE:],
            "reply": "" if closes(entry.role, entry.call_id, ("text", None)) else self.reply,
            "parts": tuple(p for p in self.parts if not closes(entry.role, entry.call_id, (p.kind, p.call_id))),
            "turn": turn,
        }


def _filed(items: tuple[Any, ...], item: Message | Request, *, keep: bool) -> tuple[Any, ...]:
    """`items` with `item` replaced in place or appended, or else removed."""
    by_id = {each.id: each for each in items} | {item.id: item}
    if not keep:
        del by_id[item.id]
    return tuple(by_id.values())
