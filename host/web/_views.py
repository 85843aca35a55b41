"""What a browser gets of a record: no adapter's `data`, no raw error, and a link for each large attachment."""

from typing import Any, Literal

from turnkeeper.models.records import Attachment, Entry, Message, Record, Result, SessionInfo, Trace, TurnInfo
from turnkeeper.models.snapshot import Snapshot
from turnkeeper.web import _errors
from turnkeeper.web._attachments import Links

Secret = Literal["data", "errors"]
"""What browsers get only if the application allows it."""

HIDDEN_ERROR = "The agent could not answer."

# Kinds are named as events name them.
_KINDS: dict[type, str] = {
    Snapshot: "snapshot",
    Message: "message",
    Entry: "entry",
    TurnInfo: "turn",
    SessionInfo: "session",
    Result: "result",
    Trace: "trace",
}
_NESTED = {
    "snapshot": dict.fromkeys(("queue", "sending", "scheduled"), "message")
    | {"turn": "turn", "last_turn": "turn", "hold": "hold", "entries": "entry"},
    "entry": {"message": "message"},
    "session": {"hold": "hold"},
    "result": {"messages": "message", "turn": "turn"},
    "trace": {"message": "message", "turn": "turn"},
    "export": {"session": "session", "entries": "entry", "turns": "turn"},
}
_CAUSES = {"turn": "error", "hold": "cause"}


class Views:
    """Without `links`, attachments stay whole."""

    def __init__(self, reveal: frozenset[Secret], links: Links | None = None) -> None:
        self._reveal, self._links = reveal, links

    def of(self, answer: object) -> Any:
        """What a call returned, as JSON-ready data."""
        if isinstance(answer, list):
            return [self.of(each) for each in answer]
        return self.data(_KINDS.get(type(answer), ""), answer.to_dict()) if isinstance(answer, Record) else answer

    def data(self, kind: str, data: Any) -> Any:
        """A record's `to_dict()`, or a list of them, changed in place."""
        if data is None:
            return None
        if isinstance(data, list):
            return [self.data(kind, each) for each in data]
        for name, nested in _NESTED.get(kind, {}).items():
            data[name] = self.data(nested, data[name])
        if kind in _CAUSES:
            data[_CAUSES[kind]] = self.cause(data[_CAUSES[kind]])
        elif kind == "fault":
            return self.error(data)
        elif kind == "entry" and data["role"] != "tool_call" and "data" not in self._reveal:
            data["data"] = None  # that of a call is its arguments
        elif kind == "message" and self._links:
            data["draft"]["attachments"] = [
                self._links.shown(Attachment(**each), data["id"], data["revision"], number)
                for number, each in enumerate(data["draft"]["attachments"])
            ]
        return data

    def cause(self, text: str | None) -> str | None:
        return text if text is None or "errors" in self._reveal else HIDDEN_ERROR

    def error(self, error: dict[str, Any]) -> dict[str, Any]:
        return _errors.shown(error, raw="errors" in self._reveal)
