"""Reads a transcript as a history that a provider accepts, whoever wrote the entries and wherever they were cut.

An entry's `data` has an adapter's own form of it under that adapter's name, and ours under `toolkit`:

| Key        | On          |                                                                            |
|------------|-------------|----------------------------------------------------------------------------|
| `calls`    | assistant   | the response's calls, in order                                             |
| `more`     | assistant   | the run went on after it, though it has no calls                           |
| `prompt`   | assistant   | the entry is no response, but what the model was told in the user's voice  |
| `output`   | assistant   | the entry is the run's result, which the model did not say in those words  |
| `left_out` | assistant   | the entry says what later requests leave out; see `omissions`              |
| `outcome`  | tool_result | anything but `success`                                                     |
| `kept`     | summary     | the drafts that it follows word for word, and `authors`, who had written   |
| `state`    | either      | what an adapter keeps between turns, under its name                        |
"""

from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from turnkeeper.agents.toolkit import mending, wording
from turnkeeper.agents.toolkit.authors import Authors
from turnkeeper.agents.toolkit.inline import is_inline, read_inline
from turnkeeper.agents.toolkit.items import File, Item, Outcome, Prompt, Step, ToolCall, ToolResult
from turnkeeper.agents.toolkit.omissions import Omission, leave_out
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.records import Attachment, Draft, Entry

KEY = "toolkit"
REMEMBERED_SESSIONS = 256
REMEMBERED_CHARACTERS = 32_000_000


class Declared(msgspec.Struct):
    id: str
    name: str
    args: dict[str, Any]


class Marks(msgspec.Struct, omit_defaults=True):
    calls: list[Declared] = []
    more: bool = False
    prompt: str | None = None
    output: bool = False
    left_out: list[Omission] = []
    outcome: Outcome = "success"
    kept: list[Draft] = []
    authors: list[str] = []
    state: dict[str, Any] = {}

    def data(self, name: str = "", native: Any = None) -> dict[str, Any] | None:
        """An entry's `data`."""
        both = {name: native, KEY: msgspec.to_builtins(self) or None}
        return mending.as_json({key: value for key, value in both.items() if value is not None}, 62) or None


class History:
    """The items of one session for the adapter `name`. Each entry is read once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._clear()

    def _clear(self) -> None:
        self.authors = Authors()
        self.call_ids: set[str] = set()
        self.answered_in: str | None = None
        """The turn whose final reply the history ends with."""
        self.prompted_in: set[str | None] = set()
        self.state: dict[str, Any] = {}
        self.size = 0
        self._entries: list[Entry] = []
        self._items: list[Item] = []
        self._places: dict[str, int] = {}
        self._open: dict[str | None, list[tuple[int, int]]] = {}
        """For each `call_id` that has no result, the places of its step and of the call in that."""
        self._unrecorded: set[str | None] = set()
        self._grouped = self._declared = False

    def update(self, entries: Sequence[Entry]) -> None:
        if entries[: len(self._entries)] != self._entries:  # rewound, or compacted
            self._clear()
        for entry in entries[len(self._entries) :]:
            self._read(entry)
            self._entries.append(entry)
            self.size += len(entry.text) + 500

    def items(self, turn_id: str) -> list[Item]:
        """Only the calls of this turn's last step can lack a result."""
        items = list(self._items)
        for place in {place for places in self._open.values() for place, _ in places}:
            step = items[place]
            if isinstance(step, Step) and (step.turn_id != turn_id or step is not self.last_step()):
                skipped = ToolResult(wording.NOT_RUN, "skipped")
                items[place] = replace(step, calls=tuple(replace(c, result=c.result or skipped) for c in step.calls))
        items = [each for each in items if isinstance(each, Prompt) or each.text or each.calls or each.native]
        while items and isinstance(last := items[-1], Step) and not last.calls and last.turn_id != turn_id:
            items.pop()  # this turn answers again
        return items if items and isinstance(items[0], Prompt) else [Prompt("", (wording.BEGINNING,)), *items]

    def everything(self) -> list[Item]:
        return list(self._items)

    def last_step(self) -> Step | None:
        return next((each for each in reversed(self._items) if isinstance(each, Step)), None)

    def outlasting(self) -> Marks:
        """What a summary has to carry on."""
        return Marks(authors=self.authors.known, state=self.state)

    def has_entry(self, call: ToolCall) -> bool:
        return call.id not in self._unrecorded

    def _read(self, entry: Entry) -> None:
        data = entry.data if isinstance(entry.data, dict) and entry.role != "tool_call" else {}
        marks, native = Marks(), data.get(self._name)
        if KEY in data:
            with suppress(msgspec.ValidationError):  # anyone can make an entry to import
                marks = msgspec.convert(mending.as_json(data[KEY]), Marks)
        if entry.role == "user":
            label = self.authors.label(entry.message.principal.id) if entry.message else ""
            self._add(prompt_of(entry.id, entry.message.draft if entry.message else Draft(entry.text), entry, label))
            self.size += sum(len(each.uri) for each in entry.message.draft.attachments) if entry.message else 0
        elif entry.role == "summary":
            self.authors, self.state = Authors(marks.authors), marks.state
            self.prompted_in.add(entry.turn_id)
            self._add(Prompt(entry.id, (f"{wording.SUMMARY}\n\n{entry.text}",)))
            for number, draft in enumerate(marks.kept):
                self._add(prompt_of(f"{entry.id}/{number}", draft, entry))
        elif entry.role == "tool_call":
            self._read_call(entry)
        elif entry.role == "tool_result":
            outcome = "interrupted" if entry.partial else "failed" if "error" in data else marks.outcome
            self._read_result(entry, result_of(entry.text, outcome, native))
        elif marks.left_out or isinstance(data.get("refused_attachments"), list):
            older = [Omission(str(id), "attachments") for id in data.get("refused_attachments") or ()]
            for omission in marks.left_out or older:
                if (place := self._places.get(omission.id)) is not None:
                    self._items[place] = leave_out(self._items[place], omission)
        elif marks.prompt is not None:
            self.prompted_in.add(entry.turn_id)
            self._add(replace(prompt_of(entry.id, Draft(marks.prompt), entry), native=native))
        else:
            if marks.state:
                self.state = self.state | marks.state
                self.size += len(str(marks.state))
            if not marks.output:
                self._add(Step(entry.id, entry.text if entry.text.strip() else "", (), native, entry.turn_id))
                # The release before the toolkit listed no calls, and recorded one response's calls among its results.
                self._grouped = "pydantic_ai" in data and not marks.calls
                self._declared = bool(marks.calls)
                for each in marks.calls:
                    self._add_call(each.id, each.name, each.args)
                    self._unrecorded.add(each.id)
            self.answered_in = None if marks.calls or marks.more else entry.turn_id

    def _add(self, item: Item) -> None:
        self._places[item.id] = len(self._items)
        self._items.append(item)
        self.answered_in = None
        self._grouped = self._declared = False

    def _read_call(self, entry: Entry) -> None:
        if entry.call_id in self._unrecorded:
            self._unrecorded.remove(entry.call_id)
            return
        last = self._items[-1] if self._items else None
        step = last if isinstance(last, Step) and last.turn_id == entry.turn_id else None
        if step and any(_is_within(entry, call, self._declared) for call in step.calls):
            return
        if not step or (not self._grouped and any(call.result for call in step.calls)):
            self._add(Step(entry.id, "", turn_id=entry.turn_id))
        self._add_call(entry.call_id, entry.text, entry.data if isinstance(entry.data, dict) else {})
        self.answered_in = None

    def _add_call(self, recorded_id: str | None, name: str, args: dict[str, Any]) -> None:
        step = self._items[-1]
        assert isinstance(step, Step)
        id = mending.call_id(recorded_id, self.call_ids)
        self.call_ids.add(id)
        self._open.setdefault(recorded_id, []).append((len(self._items) - 1, len(step.calls)))
        call = ToolCall(id, mending.tool_name(name), mending.as_json(args), recorded_id=recorded_id)
        self._items[-1] = replace(step, calls=(*step.calls, call))

    def _read_result(self, entry: Entry, result: ToolResult) -> None:
        if not (places := self._open.get(entry.call_id)):
            return
        place, index = places.pop(0)
        if not places:
            del self._open[entry.call_id]
        step = self._items[place]
        if isinstance(step, Step) and index < len(step.calls):
            calls = (*step.calls[:index], replace(step.calls[index], result=result), *step.calls[index + 1 :])
            self._items[place] = replace(step, calls=calls)


def _is_within(entry: Entry, call: ToolCall, declared: bool) -> bool:
    """Whether a running tool or a subagent made this call, so that the model knows nothing of it."""
    return call.result is None and (declared or (entry.call_id or "").startswith(f"{call.recorded_id}/"))


def result_of(text: str, outcome: Outcome = "success", native: Any = None) -> ToolResult:
    return ToolResult(text if text.strip() else wording.NO_OUTPUT, outcome, native)


def prompt_of(id: str, draft: Draft, entry: Entry, label: str = "") -> Prompt:
    text = "\n".join(each for each in (label, draft.text) if each.strip())
    parts = [*([text] if text else []), *map(_opened, draft.attachments)]
    said = tuple(parts) or ("[An empty message]",)
    return Prompt(id, said, None, entry.turn_id, len(draft.attachments), entry.role == "user")


def _opened(attachment: Attachment) -> str | File | Attachment:
    if not is_inline(attachment):
        return attachment
    try:
        media_type, content = read_inline(attachment)
    except InvalidArgument:
        return wording.mention(attachment)
    if isinstance(content, str):
        return f"[Attachment: {attachment.name or 'unnamed'}]\n{mending.as_text(content)}"
    return File(media_type, content, attachment) if content else wording.mention(attachment)


class Histories:
    """The histories of the sessions that had a turn last, so that the next one reads only what is new."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, str], History] = OrderedDict()
        self._size = 0

    def borrow(self, name: str, session_id: str) -> History:
        history = self._kept.pop((name, session_id), None) or History(name)
        self._size -= history.size
        return history

    def give_back(self, name: str, session_id: str, history: History) -> None:
        self.borrow(name, session_id)
        self._kept[name, session_id] = history
        self._size += history.size
        while self._kept and (len(self._kept) > REMEMBERED_SESSIONS or self._size > REMEMBERED_CHARACTERS):
            self._size -= self._kept.popitem(last=False)[1].size
