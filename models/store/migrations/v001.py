"""The first schema. No new store is made from it; the backup of a store that still has it is."""

from peewee import BigIntegerField, BooleanField, DoubleField, Field, TextField

from turnkeeper.models.store.migrations.schema import Schema, session_reference

_KINDS = {"text": TextField, "integer": BigIntegerField, "real": DoubleField, "boolean": BooleanField}

# Each table's key, and its columns. One is text unless it says otherwise, and may be null if it ends in `?`.
_TABLES = {
    "meta": ("name", "name value:integer"),
    "host": ("id", "id expires_at:real"),
    "session": (
        "id",
        """id key version:integer commit_id overtaken? owner? settings paused:boolean hold? hold_until:real?
        hold_cause? restart_held:boolean blocked? failures:integer queue_length:integer running:boolean
        turns_opened:integer turns_ended:integer turns_reported:integer positions:integer places:integer
        history_from:integer""",
    ),
    "draft": ("session_id id", "session_id id draft"),
    "message": (
        "session_id id",
        """session_id id principal permission digest position:integer accepted_at:real collect:boolean sender?
        hops:integer state reason? revision:integer promoted_by? promoted_at:real? turn_id? steering:boolean
        handed_off_at:real? place:integer? finished_at:real?""",
    ),
    "turn": (
        "session_id id",
        """session_id id kind permission mode provider? model? opened_at:real hops:integer inputs plan_id?
        retry_of? retried_by? status error? ceiling starts:integer unproven_starts:integer retries:integer
        proven:boolean ending? aborting:boolean open_calls reply_place:integer? ended_at:real?""",
    ),
    "entry": ("session_id place", "session_id place:integer id role turn_id text data? call_id? partial:boolean"),
    "chunk": ("session_id number", "session_id number:integer text"),
    "request": ("session_id id", "session_id id request live:boolean permission?"),
}


def upgrade(schema: Schema) -> None:
    for table, (key, columns) in _TABLES.items():
        schema.create_table(table, dict(map(_column, columns.split())), key=key.split())
    schema.create_index("session_unfinished", "session", ["owner"], where='"owner" IS NOT NULL')
    schema.create_index("message_unfinished", "message", ["session_id", "finished_at"], where='"finished_at" IS NULL')
    schema.create_index("request_live", "request", ["session_id", "live"], where='"live"')


def _column(description: str) -> tuple[str, Field]:
    name, _, kind = description.removesuffix("?").partition(":")
    return name, session_reference() if name == "session_id" else _KINDS[kind or "text"](null=description.endswith("?"))
