"""Conversations and running unattended: times, users, usage, superseded entries, deadlines and resumable turns.

What the first format did not store is filled in from its proofs.
"""

import json
import time
from contextlib import suppress
from typing import Any

from peewee import BigIntegerField, BooleanField, DoubleField, Field, TextField

from turnkeeper.models.store.migrations.schema import Schema

_NEW_COLUMNS: dict[str, dict[str, Field]] = {
    "meta": {"document": TextField(null=True)},
    "session": {
        "user": TextField(null=True),
        "created_at": DoubleField(null=True),
        "updated_at": DoubleField(null=True),
        "open_requests": BigIntegerField(default=0),
        "superseded": TextField(default="[]"),
        "imported": BigIntegerField(default=0),
        "filling": TextField(null=True),
        "erasing": BooleanField(default=False),
        "scheduled": BigIntegerField(default=0),
        "wake_at": DoubleField(null=True),
        "mend_attempts": BigIntegerField(default=0),
    },
    "message": {
        "due_at": DoubleField(null=True),
        "debounce": DoubleField(null=True),
        "traceparent": TextField(null=True),
    },
    "turn": {
        "principal": TextField(null=True),
        "first_place": BigIntegerField(null=True),
        "started_at": DoubleField(null=True),
        "usage": TextField(null=True),
        "partial": BooleanField(default=False),
        "resumable": BooleanField(default=False),
        "yielded": BooleanField(default=False),
        "waiting_calls": TextField(default="[]"),
    },
    "entry": {"created_at": DoubleField(null=True), "reasoning": TextField(null=True), "usage": TextField(null=True)},
    "chunk": {"kind": TextField(default="text"), "call_id": TextField(null=True)},
    "request": {"principal": TextField(null=True)},
}

_ITS_MESSAGES = "FROM message m WHERE m.session_id = session.id"
_ITS_TURNS = "FROM turn t WHERE t.session_id = session.id"
_FROM_PROOFS = (
    """UPDATE turn SET
        first_place = (SELECT min(place) FROM entry e WHERE e.session_id = turn.session_id AND e.turn_id = turn.id),
        started_at = CASE WHEN starts > 0 THEN opened_at END,
        partial = EXISTS (
            SELECT 1 FROM entry e WHERE e.session_id = turn.session_id AND e.place = turn.reply_place AND e.partial)""",
    """UPDATE entry SET created_at = coalesce(
        (SELECT finished_at FROM message m WHERE m.session_id = entry.session_id AND m.id = entry.id),
        (SELECT coalesce(ended_at, opened_at) FROM turn t
            WHERE t.session_id = entry.session_id AND t.id = entry.turn_id))""",
    f"""UPDATE session SET
        created_at = coalesce((SELECT min(accepted_at) {_ITS_MESSAGES}), (SELECT min(opened_at) {_ITS_TURNS})),
        updated_at = (SELECT max(moment) FROM (
            SELECT max(coalesce(finished_at, accepted_at)) AS moment {_ITS_MESSAGES}
            UNION ALL SELECT max(coalesce(ended_at, opened_at)) {_ITS_TURNS}) AS moments),
        open_requests = (
            SELECT count(*) FROM request r WHERE r.session_id = session.id AND r.live AND r.permission IS NULL),
        "user" = (
            SELECT principal {_ITS_MESSAGES}
            AND substr(principal, 1, 14) <> '{{"id":"owner",' AND substr(principal, 1, 18) <> '{{"id":"extension",'
            ORDER BY accepted_at, position LIMIT 1)""",
)


def upgrade(schema: Schema) -> None:
    schema.rename_column("session", "positions", "last_position")
    schema.rename_column("session", "places", "entry_count")
    for table, columns in _NEW_COLUMNS.items():
        for name, field in columns.items():
            schema.add_column(table, name, field)

    schema.create_index("entry_by_turn", "entry", ["session_id", "turn_id", "place"])
    for statement in _FROM_PROOFS:
        schema.execute(statement)
    schema.drop_index("entry_by_turn")
    now = time.time()
    for column in ("created_at", "updated_at"):  # a `datetime` must be able to name them exactly
        schema.backfill("session", column, lambda at: round(at if isinstance(at, float) else now, 6), using=[column])
    schema.backfill("session", "user", _id_of, using=["user"])

    has_user = '"user" IS NOT NULL'
    schema.create_index("session_recent", "session", ["updated_at", "id"])
    schema.create_index("session_of_user", "session", ["user", "id"], where=has_user)
    schema.create_index("session_recent_of_user", "session", ["user", "updated_at", "id"], where=has_user)
    schema.create_index("session_deadline", "session", ["wake_at", "id"], where='"wake_at" IS NOT NULL')
    schema.create_index("entry_summary", "entry", ["session_id", "place"], where="\"role\" = 'summary'")


def _id_of(principal: Any) -> str | None:
    with suppress(TypeError, ValueError, KeyError):
        return str(json.loads(principal)["id"])
    return None
