"""How a transcript names an agent's own session, and whether a turn may go on in that session."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from turnkeeper.agents.acp._rpc import dig
from turnkeeper.models.records import Entry
from turnkeeper.runtime.turn import Turn


class Link(msgspec.Struct, frozen=True):
    """`defaults` are the mode and model that the session began with, and `cost` is what it has cost so far."""

    session_id: str
    cwd: str
    defaults: dict[str, str] = {}
    cost: float = 0.0
    superseded: int = 0
    """`Turn.superseded` when the session began."""

    def as_data(self) -> dict[str, Any]:
        return {"acp": msgspec.to_builtins(self)}

    @classmethod
    def of(cls, entry: Entry) -> "Link | None":
        if entry.role in ("user", "assistant") and not entry.imported:
            with suppress(msgspec.ValidationError):
                return msgspec.convert(dig(entry.data, "acp"), cls)
        return None


def latest_linked(history: Sequence[Entry]) -> Entry | None:
    """The entry that says where the conversation last went, which may be to another kind of agent."""
    return next((entry for entry in reversed(history) if entry.role == "user" or Link.of(entry)), None)


def link_to_follow(turn: Turn, history: Sequence[Entry], cwd: str) -> Link | None:
    """The agent's session that holds this history. ACP cannot make one forget, so it must hold nothing more."""
    latest = latest_linked(history)
    link = Link.of(latest) if latest else None
    return link if link and (link.cwd, link.superseded) == (cwd, turn.superseded) else None
