"""The queries that read the store. Each is compiled once; `value` stands for its parameters, in order."""

from typing import Any

from peewee import JOIN, SQL, Tuple, fn

from turnkeeper.models.store.tables import Chunk, Draft, Entry, Host, Message, Request, Session, Turn


def session(value: SQL) -> Any:
    return Session.select().where(Session.id == value)


def session_is_hidden(value: SQL) -> Any:
    return Session.select(Session.id).where(Session.id == value, Session.erasing | SQL('"filling" IS NOT NULL'))


def sessions_after(value: SQL, of_user: bool, recent: bool, finished_only: bool) -> Any:
    query = Session.select().limit(value)
    if of_user:
        query = query.where(Session.user == value)
    if finished_only:
        query = query.where(SQL('"owner" IS NULL AND "scheduled" = 0'))
    if not recent:
        return query.where(Session.id > value, SQL('"created_at" IS NOT NULL')).order_by(Session.id)
    before = Tuple(Session.updated_at, Session.id) < Tuple(value, value)
    return query.where(before).order_by(Session.updated_at.desc(), Session.id.desc())


def sessions_among(value: SQL, count: int) -> Any:
    return Session.select().where(Session.id.in_(SQL(f"({', '.join([value.sql] * count)})")))


def orphaned_sessions(value: SQL) -> Any:
    return Session.select(Session.id).where(SQL('"owner" IS NOT NULL'), Session.owner.not_in(Host.select(Host.id)))


def active_sessions(value: SQL, unfinished: bool) -> Any:
    query = Session.select(Session.id, Session.commit_id, Session.updated_at).limit(value)
    if unfinished:
        return query.where(SQL('"owner" IS NOT NULL')).order_by(Session.owner)
    return query.where(Session.updated_at >= value).order_by(Session.updated_at.desc())


def host(value: SQL) -> Any:
    return Host.select(Host.id).where(Host.id == value)


def turn(value: SQL) -> Any:
    return Turn.select().where(Turn.session_id == value, Turn.id == value)


def chunks(value: SQL) -> Any:
    return Chunk.select().where(Chunk.session_id == value).order_by(Chunk.number)


def request(value: SQL) -> Any:
    return Request.select().where(Request.session_id == value, Request.id == value)


def live_requests(value: SQL) -> Any:
    return Request.select().where(Request.session_id == value, Request.live)


def message(value: SQL) -> Any:
    return _messages().where(Message.session_id == value, Message.id == value)


def unfinished_messages(value: SQL) -> Any:
    return _messages().where(Message.session_id == value, SQL('"finished_at" IS NULL'))


def _messages() -> Any:
    return Message.select(Message, Draft.draft).join(Draft, JOIN.LEFT_OUTER, on=_is_draft_of_message())


def _is_draft_of_message() -> Any:
    return (Draft.session_id == Message.session_id) & (Draft.id == Message.id)


def message_place(value: SQL) -> Any:
    return Message.select(Message.place).where(Message.session_id == value, Message.id == value)


def entry(value: SQL) -> Any:
    return Entry.select().where(Entry.session_id == value, Entry.place == value)


def entries_of_turn(value: SQL) -> Any:
    """Scans the session's transcript, so it is only for mending a damaged turn."""
    query = Entry.select(Entry.id, Entry.role, Entry.call_id).where(Entry.session_id == value, Entry.turn_id == value)
    return query.order_by(Entry.place)


def last_place(value: SQL) -> Any:
    return Entry.select(fn.max(Entry.place)).where(Entry.session_id == value, Entry.place <= value)


def entries_between(value: SQL) -> Any:
    """Each entry, then the message and draft of a user entry."""
    is_its_message = (Message.session_id == Entry.session_id) & (Message.id == Entry.id) & (Entry.role == SQL("'user'"))
    return (
        Entry.select(Entry, Message, Draft.draft)
        .join(Message, JOIN.LEFT_OUTER, on=is_its_message)
        .join(Draft, JOIN.LEFT_OUTER, on=_is_draft_of_message())
        .where(*_entries_from_to(value))
        .order_by(Entry.place)
    )


def entry_sizes(value: SQL, newest_first: bool, has_octet_length: bool) -> Any:
    """Each entry's place and stored bytes. `octet_length` does not read the value that it measures."""
    columns = Entry.text, Entry.data, Entry.reasoning, Draft.draft
    text, data, reasoning, draft = (stored_bytes(column, has_octet_length) for column in columns)
    is_its_draft = (Draft.session_id == Entry.session_id) & (Draft.id == Entry.id) & (Entry.role == SQL("'user'"))
    return (
        Entry.select(Entry.place, text + data + reasoning + draft)
        .join(Draft, JOIN.LEFT_OUTER, on=is_its_draft)
        .where(*_entries_from_to(value))
        .order_by(Entry.place.desc() if newest_first else Entry.place)
    )


def stored_bytes(column: Any, has_octet_length: bool) -> Any:
    return fn.coalesce(fn.octet_length(column) if has_octet_length else fn.length(column.cast("BLOB")), SQL("0"))


def assistant_texts(value: SQL) -> Any:
    columns = [SQL("NULL") if each.name in ("data", "reasoning") else each for each in Entry._meta.sorted_fields]
    query = Entry.select(*columns).where(*_entries_from_to(value), Entry.role == SQL("'assistant'"))
    return query.order_by(Entry.place)


def authors_between(value: SQL) -> Any:
    is_its_message = (Message.session_id == Entry.session_id) & (Message.id == Entry.id)
    is_its_message &= Message.place == Entry.place  # not a place that a missed message has left
    query = Entry.select(Message.principal).join(Message, on=is_its_message)
    return query.where(*_entries_from_to(value), Entry.role == SQL("'user'")).distinct()


def summary_places(value: SQL) -> Any:
    return Entry.select(Entry.place).where(Entry.session_id == value, Entry.role == SQL("'summary'"))


def last_place_but_replies(value: SQL) -> Any:
    """The last entry that is not an assistant entry of the given turn."""
    query = Entry.select(Entry.place).where(Entry.session_id == value)
    query = query.where((Entry.role != SQL("'assistant'")) | (Entry.turn_id != value))
    return query.order_by(Entry.place.desc()).limit(SQL("1"))


def _entries_from_to(value: SQL) -> tuple[Any, ...]:
    return Entry.session_id == value, Entry.place >= value, Entry.place <= value


def calls_with_id(value: SQL) -> Any:
    return Entry.select().where(*_entries_from_to(value), Entry.role == SQL("'tool_call'"), Entry.call_id == value)


def deadlines_after(value: SQL) -> Any:
    after = Tuple(Session.wake_at, Session.id) > Tuple(value, value)
    query = Session.select(Session.wake_at, Session.id).where(SQL('"wake_at" IS NOT NULL'), after)
    return query.order_by(Session.wake_at, Session.id).limit(value)
