"""Makes entries from elsewhere fit to be a session's own: checked, grouped into turns, and with no call left open."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from turnkeeper.models.checks import (
    check_choice,
    check_draft,
    check_id,
    check_principal,
    check_size,
    check_type,
    check_usage,
    json_size,
    text_size,
)
from turnkeeper.models.errors import InvalidArgument, TurnkeeperError
from turnkeeper.models.ids import new_id
from turnkeeper.models.limits import MIB, Limits
from turnkeeper.models.records import UNKNOWN_RESULT, Draft, Entry, Message, Permission, Principal

PAGE_ENTRIES = 256
PAGE_BYTES = 2 * MIB
# A turn's row lists its inputs, so a long run of messages without a reply is split.
TURN_INPUTS = 256


class Imported(NamedTuple):
    entry: Entry
    opens_turn: bool = False
    retry_of: int | None = None
    """The number of the turn whose input the opened turn answers again."""


class ImportedEntries:
    """Groups entries into turns. A user's entry, a summary or a regenerated answer opens one."""

    def __init__(self) -> None:
        self._last: Entry | None = None
        self._open_calls: dict[str | None, list[Entry]] = {}
        self._turns = self._inputs = 0
        self._asking: int | None = None  # the latest turn with input that is not superseded

    def add(self, entries: Iterable[Entry]) -> Iterator[Imported]:
        for entry in entries:
            retry_of = None
            if opens_turn := self._opens_turn(entry):
                yield from self.finish()
                self._turns, self._inputs = self._turns + 1, 0
                retry_of = None if entry.superseded or entry.role in ("user", "summary") else self._asking
            if retry_of or (entry.role == "user" and not entry.superseded):
                self._asking = self._turns
            self._last = entry
            yield Imported(entry, opens_turn, retry_of)
            if entry.role == "user":
                self._inputs += 1
            elif entry.role == "tool_call":
                self._open_calls.setdefault(entry.call_id, []).append(entry)
            elif entry.role == "tool_result" and (calls := self._open_calls.get(entry.call_id)):
                calls.pop()

    def finish(self) -> Iterator[Imported]:
        open_calls, self._open_calls = self._open_calls, {}
        for call in chain.from_iterable(open_calls.values()):
            yield Imported(replace(call, role="tool_result", text=UNKNOWN_RESULT, data=None, usage=None, partial=True))

    def _opens_turn(self, entry: Entry) -> bool:
        last = self._last
        if last is None or (entry.role == "user" and self._inputs >= TURN_INPUTS):
            return True
        if entry.turn_id is not None and entry.turn_id == last.turn_id:
            return False
        if entry.role == "user":
            return entry.turn_id is not None or last.role != "user" or last.superseded != entry.superseded
        return entry.role == "summary" or (last.superseded and (entry.turn_id is not None or not entry.superseded))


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
    size += text_size("its text", entry.text)
    reasoning = text_size("its reasoning", entry.reasoning or "")
    check_size("its reasoning", reasoning, limits.entry_bytes, "entry_bytes")  # by itself, as when it was streamed
    if entry.call_id is not None:
        check_id("its call_id", entry.call_id)
    if entry.usage is not None:
        check_usage(entry.usage)
    if entry.created_at and (entry.created_at.tzinfo is None or not 0 <= entry.created_at.timestamp() <= 2e11):
        raise InvalidArgument("its created_at must have a time zone, and be from 1970 or later")
    if entry.role != "user":
        check_size("it", size, limits.entry_bytes, "entry_bytes")
        return replace(entry, message=None), size + reasoning
    check_size("its data", size - text_size("its text", entry.text), limits.entry_bytes, "entry_bytes")
    message = _checked_message(entry, by, limits)
    size += json_size("its metadata", message.draft.metadata, limits.draft_bytes)
    return replace(entry, message=message), size + reasoning + sum(len(each.uri) for each in message.draft.attachments)


def _checked_message(entry: Entry, by: Principal, limits: Limits) -> Message:
    given, id = entry.message, check_id("its id", entry.id or new_id())
    draft, author, permission = (given.draft, given.principal, given.permission) if given else (Draft(), by, by.ceiling)
    check_type("its draft", draft, Draft)
    draft = check_draft(replace(draft, text=entry.text), limits.draft_bytes)
    check_principal(author)
    check_choice("its permission", permission, Permission)
    sender = check_id("its sender", given.sender) if given and given.sender is not None else None
    return Message(id, "", draft, draft.text, "executed", None, False, 0, None, author, permission, sender)
