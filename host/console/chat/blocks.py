"""What the transcript shows of an entry, and of what is being streamed."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

from turnkeeper import Entry, Part
from turnkeeper.console import wording
from turnkeeper.console.chat.markdown import markdown
from turnkeeper.console.chat.paragraphs import Paragraph, plain
from turnkeeper.console.wording import MUTED, one_line

RESULT_LINES = 6
RESULT_WIDTH = 400
REASONING_WIDTH = 120
LIVE_LINES = 4
LIVE_WIDTH = 600
"""How much of the end of a tool's input or progress is shown."""

_ASIDE = f"italic {MUTED}"
_LABELS = {
    "user": ("you", "$text-primary"),
    "assistant": ("agent", "$text-success"),
    "reasoning": ("think", MUTED),
    "tool_call": ("tool", "$text-accent"),
    "tool_input": ("tool", "$text-accent"),
    "progress": ("  …", "$text-accent"),
    "tool_result": ("  →", "$text-accent"),
    "summary": ("recap", "$text-secondary"),
}


class Block:
    """An entry, which is put into paragraphs only once it is looked at. `in_full` folds nothing away."""

    def __init__(self, entry: Entry, in_full: bool) -> None:
        self.entry = entry
        self._in_full = in_full

    @cached_property
    def paragraphs(self) -> list[Paragraph]:
        entry, shown = self.entry, []
        if entry.reasoning:
            reasoning = entry.reasoning if self._in_full else one_line(entry.reasoning, REASONING_WIDTH)
            shown += _labelled("reasoning", plain(reasoning, _ASIDE))
        if not wording.is_silent(entry):
            shown += _labelled(entry.role, self._body())
        if entry.usage and self._in_full:
            shown += plain(wording.usage_text(entry.usage), MUTED)
        return shown

    def _body(self) -> Iterator[Paragraph]:
        entry = self.entry
        if entry.role == "tool_call":
            yield from plain(wording.call_line(entry.text, entry.data), MUTED)
        elif entry.role == "tool_result":
            yield from self._result(wording.entry_text(entry), "$text-warning" if entry.partial else MUTED)
        else:
            yield from plain(entry.text, "bold") if entry.role == "user" else markdown(entry.text)
            if entry.partial:
                yield from plain("(cut short)", "italic $text-warning")
        for name in wording.attachment_names(entry.message.draft) if entry.message else ():
            yield from plain(f"attached: {name}", MUTED)

    def _result(self, text: str, style: str) -> Iterator[Paragraph]:
        text = text.strip("\n")
        start = "\n".join(line[:RESULT_WIDTH] for line in islice(text.split("\n", RESULT_LINES), RESULT_LINES))
        yield from plain(text if self._in_full else start, style)
        if start != text and not self._in_full:
            yield from plain("… F3 shows all of it", _ASIDE)


def live(parts: Iterable[Part], reply: list[Paragraph]) -> list[Paragraph]:
    """In the order that their entries will have: the reasoning, the reply, and then the tools."""
    reasoning, tools = [], []
    for part in parts:
        if part.kind == "reasoning":
            reasoning += _labelled(part.kind, plain(part.text, _ASIDE))
        else:
            tools += _labelled(part.kind, plain(_end_of(part.text), MUTED))
    if reply:
        *earlier, last = reply
        reply = _labelled("assistant", [*earlier, last._replace(pieces=(*last.pieces, ("▍", "")))])
    return reasoning + reply + tools


def _end_of(text: str) -> str:
    """A progress bar draws its line again after each carriage return."""
    lines = text[-LIVE_WIDTH:].rstrip("\n").split("\n")[-LIVE_LINES:]
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def _labelled(kind: str, paragraphs: Iterable[Paragraph]) -> list[Paragraph]:
    first, *rest = list(paragraphs) or [Paragraph()]
    gap = [] if kind in ("tool_result", "progress") else [Paragraph()]
    return [*gap, first._replace(label=_LABELS[kind]), *rest]
