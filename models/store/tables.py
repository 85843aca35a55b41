"""The schema. Each table's columns are the fields of its row class, in the same order.

Whatever a user or a model wrote is stored as JSON text, which keeps NUL out of PostgreSQL's way.
Tables keep SQLite's rowid, so that a batch's rows share a few pages, whichever sessions they belong to.
The models are never bound to a database, because a binding is global and a process may have many hosts.
"""

from typing import TypeVar

from peewee import SQL, BigIntegerField, BooleanField, CompositeKey, DoubleField, Field, Model, TextField

from turnkeeper.models import rows

F = TypeVar("F", bound=Field)


class JsonText(TextField):
    """A column that holds its field as JSON."""


def rare(column: F) -> F:
    """Mark a column that seldom differs from its default. A write binds none of these unless one does."""
    vars(column)["rare"] = True
    return column


class Meta(Model):
    """The schema's version, the name of the store's notification channel, and the last host's profile."""

    name = TextField(primary_key=True)
    value = BigIntegerField()
    document = JsonText(null=True)


class Host(Model):
    """The living hosts of a shared store, by epoch. In SQLite it stays empty: any other host is dead."""

    id = TextField(primary_key=True)
    expires_at = DoubleField()


class Session(Model):
    id = TextField(primary_key=True)
    key = TextField()
    version = BigIntegerField()
    commit_id = TextField()
    overtaken = JsonText(null=True)
    owner = TextField(null=True)
    settings = JsonText()
    paused = rare(BooleanField())
    hold = rare(TextField(null=True))
    hold_until = rare(DoubleField(null=True))
    hold_cause = rare(TextField(null=True))
    restart_held = rare(BooleanField())
    blocked = rare(TextField(null=True))
    failures = rare(BigIntegerField())
    queue_length = BigIntegerField()
    running = BooleanField()
    turns_opened = BigIntegerField()
    turns_ended = BigIntegerField()
    turns_reported = BigIntegerField()
    last_position = BigIntegerField()
    entry_count = BigIntegerField()
    history_from = BigIntegerField()
    user = TextField(null=True)
    created_at = DoubleField(null=True)
    updated_at = DoubleField(null=True)
    open_requests = rare(BigIntegerField())
    superseded = JsonText()
    imported = rare(BigIntegerField())
    filling = rare(TextField(null=True))
    erasing = rare(BooleanField())
    scheduled = rare(BigIntegerField())
    wake_at = rare(DoubleField(null=True))
    mend_attempts = rare(BigIntegerField())


class InSession(Model):
    session_id = TextField(constraints=[SQL('REFERENCES "session" ("id") ON DELETE CASCADE')])

    class Meta:
        primary_key = False


class Draft(InSession):
    id = TextField()
    draft = JsonText()

    class Meta:
        primary_key = CompositeKey("session_id", "id")


class Message(InSession):
    id = TextField()
    principal = JsonText()
    permission = TextField()
    digest = TextField()
    position = BigIntegerField()
    accepted_at = DoubleField()
    collect = rare(BooleanField())
    sender = rare(TextField(null=True))
    hops = rare(BigIntegerField())
    state = TextField()
    reason = rare(TextField(null=True))
    revision = rare(BigIntegerField())
    promoted_by = rare(JsonText(null=True))
    promoted_at = rare(DoubleField(null=True))
    turn_id = TextField(null=True)
    steering = rare(BooleanField())
    handed_off_at = DoubleField(null=True)
    place = BigIntegerField(null=True)
    finished_at = DoubleField(null=True)
    due_at = rare(DoubleField(null=True))
    debounce = rare(DoubleField(null=True))
    traceparent = TextField(null=True)

    class Meta:
        primary_key = CompositeKey("session_id", "id")


class Turn(InSession):
    id = TextField()
    kind = TextField()
    permission = TextField()
    mode = TextField()
    provider = TextField(null=True)
    model = TextField(null=True)
    opened_at = DoubleField()
    hops = rare(BigIntegerField())
    inputs = JsonText()
    plan_id = rare(TextField(null=True))
    retry_of = rare(TextField(null=True))
    retried_by = rare(TextField(null=True))
    status = TextField()
    error = rare(TextField(null=True))
    ceiling = rare(TextField())
    starts = BigIntegerField()
    unproven_starts = BigIntegerField()
    retries = rare(BigIntegerField())
    proven = BooleanField()
    ending = rare(TextField(null=True))
    aborting = rare(BooleanField())
    open_calls = JsonText()
    reply_place = BigIntegerField(null=True)
    ended_at = DoubleField(null=True)
    principal = JsonText(null=True)
    first_place = BigIntegerField(null=True)
    started_at = DoubleField(null=True)
    usage = JsonText(null=True)
    partial = rare(BooleanField())
    resumable = BooleanField()
    yielded = rare(BooleanField())
    waiting_calls = rare(JsonText())

    class Meta:
        primary_key = CompositeKey("session_id", "id")


class Entry(InSession):
    place = BigIntegerField()
    id = TextField()
    role = TextField()
    turn_id = TextField()
    text = JsonText()
    data = JsonText(null=True)
    call_id = TextField(null=True)
    partial = BooleanField()
    created_at = DoubleField(null=True)
    reasoning = JsonText(null=True)
    usage = JsonText(null=True)

    class Meta:
        primary_key = CompositeKey("session_id", "place")


class Chunk(InSession):
    number = BigIntegerField()
    text = JsonText()
    kind = TextField()
    call_id = TextField(null=True)

    class Meta:
        primary_key = CompositeKey("session_id", "number")


class Request(InSession):
    id = TextField()
    request = JsonText()
    live = BooleanField()
    permission = TextField(null=True)
    principal = JsonText(null=True)

    class Meta:
        primary_key = CompositeKey("session_id", "id")


TABLE_OF: dict[type, type[Model]] = {
    rows.SessionRow: Session,
    rows.DraftRow: Draft,
    rows.MessageRow: Message,
    rows.TurnRow: Turn,
    rows.EntryRow: Entry,
    rows.ChunkRow: Chunk,
    rows.RequestRow: Request,
}

ALL: tuple[type[Model], ...] = (Meta, Host, *TABLE_OF.values())

# Finding unfinished work, a page of sessions or a summary costs the same however large the store is.
INDEXES = (
    'CREATE INDEX "session_unfinished" ON "session" ("owner") WHERE "owner" IS NOT NULL',
    'CREATE INDEX "message_unfinished" ON "message" ("session_id", "finished_at") WHERE "finished_at" IS NULL',
    'CREATE INDEX "request_live" ON "request" ("session_id", "live") WHERE "live"',
    'CREATE INDEX "session_recent" ON "session" ("updated_at", "id")',
    'CREATE INDEX "session_of_user" ON "session" ("user", "id") WHERE "user" IS NOT NULL',
    'CREATE INDEX "session_recent_of_user" ON "session" ("user", "updated_at", "id") WHERE "user" IS NOT NULL',
    'CREATE INDEX "session_deadline" ON "session" ("wake_at", "id") WHERE "wake_at" IS NOT NULL',
    'CREATE INDEX "entry_summary" ON "entry" ("session_id", "place") WHERE "role" = \'summary\'',
)
