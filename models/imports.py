"""Makes entries from elsewhere fit to be a session's own: checked, grouped into turns, and with no call left open."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from turnkeeper.models.checks import (
    check_draft,
    check_id,
    check_principal,
    check_size,
    check_usage,
    json_size,
    text_size,
)
from turnkeeper.models.errors import InvalidArgument, TurnkeeperError
from turnkeeper.models.ids import new_id
from turnkeeper.models.limits import MIB, Limits
from turnkeeper.models.records import UNKNOWN_RESULT, Draft, Entry, Message, Principal

PAGE_ENTRIES = 256
PAGE_BYTES = 2 * MIB


class ImportedEntries:
    """Gives each entry with whether it opens a turn. A user's entry or a summary does, unless it shares its turn."""

    def __init__(self) -> None:
        self._last: Entry | None = None
        self._open_calls: list[Entry] = []

    def add(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, bool]]:
        for entry in entries:
            last, self._last = self._last, entry
            if last is None:
                opens_turn = True
            elif entry.turn_id is None:
                opens_turn = entry.role == "summary" or (entry.role == "user" and last.role != "user")
            else:
                opens_turn = entry.role in ("user", "summary") and entry.turn_id != last.turn_id
            if opens_turn:
                yield from self.finish()
            yield entry, opens_turn
            if entry.role == "tool_call":
                self._open_calls.append(entry)
            elif entry.role == "tool_result":
                answered = [call for call in self._open_calls if call.call_id == entry.call_id][:1]
                self._open_calls = [call for call in self._open_calls if not (answered and call is answered[0])]

    def finish(self) -> Iterator[tuple[Entry, bool]]:
        calls, self._open_calls = self._open_calls, []
        for call in calls:
            yield replace(call, role="tool_result", text=UNKNOWN_RESULT, data=None, usage=None, partial=True), False


def checked_pages(given: Any, by: Principal, limits: Limits) -> Iterator[list[Entry]]:
    """What a caller handed to `import_transcript`, a little at a time."""
    entries = given.get("entries") if isinstance(given, Mapping) else given
    if not isinstance(entries, list | tuple):
        raise InvalidArgument("entries must be a list of Entry or of dicts, or what export() returned")
    page, size, ids = list[Entry](), 0, set[str]()
    for number, each in enumerate(entries, 1):
        try:
            entry, entry_size = _checked(each, by, limits)
            if entry.message and entry.message.id in ids:
                raise InvalidArgument(f"an earlier entry has its id, {entry.message.id!r}")
        except TurnkeeperError as error:
            raise type(error)(f"entry {number}: {error}") from None
        ids.update([entry.message.id] if entry.message else ())
        page.append(entry)
        if (size := size + entry_size) >= PAGE_BYTES or len(page) >= PAGE_ENTRIES:
            yield page
            page, size = [], 0
    yield page


def _checked(given: Any, by: Principal, limits: Limits) -> tuple[Entry, int]:
    if isinstance(given, Entry):  # nothing has checked the types of its fields
        given = {name: getattr(given, name) for name in given.__struct_fields__}
    if not isinstance(given, dict):
        raise InvalidArgument(f"it must be an Entry or a dict, not a {type(given).__name__}")
    if unknown := set(given) - set(Entry.__struct_fields__):
        raise InvalidArgument(f"an entry has no field {min(map(str, unknown))[:40]!r}; it needs `role` and `text`")
    size = json_size("its data", given.get("data"), limits.entry_bytes)
    entry = Entry.from_dict({"id": ""} | given)
    size += text_size("its text", entry.text) + text_size("its reasoning", entry.reasoning or "")
    if entry.call_id is not None:
        check_id("its call_id", entry.call_id)
    if entry.usage is not None:
        check_usage(entry.usage)
    if entry.created_at and (entry.created_at.tzinfo is None or not 0 <= entry.created_at.timestamp() <= 2e11):
        raise InvalidArgument("its created_at must have a time zone, and be from 1970 or later")
    if entry.role != "user":
        check_size("it", size, limits.entry_bytes, "entry_bytes")
        return replace(entry, message=None), size
    id, author = check_id("its id", entry.id or new_id()), entry.message.principal if entry.message else by
    draft = check_draft(replace(entry.message.draft if entry.message else Draft(), text=entry.text), limits.draft_bytes)
    check_principal(author)
    permission = entry.message.permission if entry.message else by.ceiling
    message = Message(id, "", draft, draft.text, "executed", None, False, 0, None, author, permission)
    return replace(entry, message=message), size + sum(len(each.uri) for each in draft.attachments)
