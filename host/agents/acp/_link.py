"""How a transcript names an agent's own session, and whether a turn may go on in that session."""

from collections.abc import Container, Iterator, Sequence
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


def link_to_follow(turn: Turn, history: Sequence[Entry], cwd: str, unsent: Container[str]) -> Link | None:
    """The agent's session that holds this history. ACP cannot make one forget, so it must hold nothing more.

    `unsent` has turns that are known to have taken no input.
    """
    latest = latest_linked(history)
    link = Link.of(latest) if latest else None
    if not (latest and latest.turn_id and link and link.cwd == cwd):
        return None
    # A rewind leaves a gap between the turns, and a retry or a regeneration begins with inputs.
    if latest.turn_id == turn.id:
        return link
    return link if not turn.inputs and all(id in unsent for id in _turns_between(latest.turn_id, turn.id)) else None


def _turns_between(earlier: str, later: str) -> Iterator[str]:
    (session, _, first), last = earlier.rpartition("-t"), later.rpartition("-t")[2]
    return (f"{session}-t{number:0{len(first)}}" for number in range(int(first) + 1, int(last)))
