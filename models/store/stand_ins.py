"""What is read in place of a column that cannot be. Each value is the one that lets least happen."""

from typing import Any

from turnkeeper.models.records import Draft, Principal, Request, Settings
from turnkeeper.models.rows import UNREADABLE, DraftRow, EntryRow, MessageRow, RequestRow, SessionRow, TurnRow

BY_COLUMN: dict[type, dict[str, Any]] = {
    SessionRow: {
        "settings": Settings(mode="plan"),
        "version": 1,
        "owner": "unknown",
        "paused": True,
        "hold": "failing",
        "created_at": 1.0,
        "updated_at": 1.0,
    },
    DraftRow: {"draft": Draft(UNREADABLE)},
    MessageRow: {"principal": Principal("unknown", role="viewer", paired=False), "permission": "ask"},
    TurnRow: {"kind": "prompt", "permission": "ask", "ceiling": "ask", "mode": "plan", "proven": True},
    EntryRow: {"role": "assistant"},
}
"""Any other column reads as its default, or as empty."""


def implied(row: Any, damaged: set[str]) -> dict[str, Any]:
    """The fields that must change as well, for a row with stand-ins to make sense."""
    match row:
        case SessionRow() if row.unusable:
            nothing_live = {"owner": None, "turns_ended": 0, "running": False, "paused": False}
            return nothing_live | {"hold": "failing", "hold_cause": row.unusable}
        case MessageRow() if damaged & {"id", "state", "finished_at"}:  # no commit could set it aside
            return {"state": "executed" if row.place else "cancelled"}
        case TurnRow() if "status" in damaged:
            return {"status": "running" if row.ended_at is None else "failed"}
        case TurnRow() if "ended_at" in damaged and row.status not in ("pending", "running"):
            return {"ended_at": row.opened_at}
        case EntryRow():
            return {"partial": True, "text": UNREADABLE if damaged & {"text", "role"} else row.text}
        case RequestRow() if "request" in damaged:
            return {"request": Request(row.id, "tool", turn_id="", state="cancelled")}
    return {}
