"""The conversation. Only what is on the screen is laid out, so a session's length costs nothing.

The place in it is a paragraph and a line of that paragraph. A scrollbar would need the height of all
of them, and so there is none.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import filterfalse, islice
from typing import NamedTuple

from textual import events
from textual.content import Content
from textual.widget import Widget

from turnkeeper import AsyncSession, Entry, TurnkeeperError
from turnkeeper.console import wording
from turnkeeper.console.wording import MUTED, inert, one_line

GUTTER = 7
PAGE = 500
LONGEST_PARAGRAPH = 4000
RESULT_LINES = 6
RESULT_WIDTH = 400
WHEEL_LINES = 3

_LABELS = {
    "user": ("you", "$text-primary"),
    "assistant": ("agent", "$text-success"),
    "tool_call": ("tool", "$text-accent"),
    "tool_result": ("  →", "$text-accent"),
    "summary": ("recap", "$text-secondary"),
}

Place = tuple[int, int]


class Paragraph(NamedTuple):
    text: str
    style: str = ""
    role: str = ""
    """Set on an entry's first paragraph, which carries its label."""


class Transcript(Widget):
    """Follows the end of the conversation until it is scrolled away from there."""

    def __init__(self, welcome: str) -> None:
        super().__init__()
        self._welcome = welcome
        self._session: AsyncSession | None = None
        self._paragraphs: list[Paragraph] = []
        self._stored = 0
        """How many of the paragraphs come from entries. The rest are the reply being streamed."""
        self._earliest: Entry | None = None
        """The first entry that is loaded, while there may be ones before it."""
        self._top: Place | None = None

    def open(self, session: AsyncSession, entries: tuple[Entry, ...]) -> None:
        self._session, self._paragraphs, self._stored = session, [], 0
        self._earliest = entries[0] if entries else None
        self.append(entries)
        self.follow()

    def append(self, entries: Iterable[Entry]) -> None:
        self._paragraphs[self._stored :] = _of_entries(entries)
        self._stored = len(self._paragraphs)
        self._move_to(self._top)

    def stream(self, reply: str) -> None:
        self._paragraphs[self._stored :] = [Paragraph(""), *_split(f"{reply}▍", role="assistant")] if reply else []
        self.refresh()

    def follow(self) -> None:
        self._move_to(None)

    async def scroll_lines(self, lines: int) -> None:
        top = self._top or self._last_top()
        if lines < 0 and top[0] < -lines:
            top = (top[0] + await self._load_earlier(), top[1])
        *_, place = top, *islice(self._places(top, backwards=lines < 0), abs(lines) + 1)
        self._move_to(place)

    async def scroll_to_start(self) -> None:
        while await self._load_earlier():
            pass
        self._move_to((0, 0))

    async def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        await self.scroll_lines(-WHEEL_LINES)

    async def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        await self.scroll_lines(WHEEL_LINES)

    def render(self) -> Content:
        if not self._paragraphs:
            return Content("\n").join(Content.from_markup(self._welcome).wrap(max(self.size.width, 10)))
        last = self._last_top()
        places = islice(self._places(min(self._top or last, last)), self.size.height)
        return Content("\n").join(self._lines(paragraph)[line] for paragraph, line in places)

    def _move_to(self, top: Place | None) -> None:
        self._top = top if top and top < self._last_top() else None
        self.border_subtitle = f"{self._place_in_words(self._top)}. ctrl+end goes to the end" if self._top else None
        self.refresh()

    def _place_in_words(self, top: Place) -> str:
        last_seen, _ = max(islice(self._places(top), self.size.height), default=top)
        below = sum(bool(each.role) for each in self._paragraphs[last_seen + 1 :])
        return f"{below:,} more below" if below else "More below"

    def _last_top(self) -> Place:
        if not self._paragraphs:
            return 0, 0
        last = len(self._paragraphs) - 1
        end = (last, len(self._lines(last)) - 1)
        return min(islice(self._places(end, backwards=True), self.size.height), default=end)

    def _places(self, start: Place, *, backwards: bool = False) -> Iterator[Place]:
        """Each line from `start` on, itself included."""
        count = len(self._paragraphs)
        for paragraph in range(min(start[0], count - 1), -1, -1) if backwards else range(start[0], count):
            places = [(paragraph, line) for line in range(len(self._lines(paragraph)))]
            if backwards:
                yield from (place for place in reversed(places) if place <= start)
            else:
                yield from (place for place in places if place >= start)

    def _lines(self, paragraph: int) -> list[Content]:
        return _wrapped(self._paragraphs[paragraph], max(self.size.width - GUTTER, 10))

    async def _load_earlier(self) -> int:
        """Put the page before in front, and return how many paragraphs that was."""
        earliest = self._earliest
        if self._session is None or earliest is None:
            return 0
        try:
            page = await self._session.transcript(before=earliest, limit=PAGE)
        except TurnkeeperError as error:
            self.notify(one_line(str(error)), severity="error", markup=False)
            return 0
        if self._earliest is not earliest:  # another session was opened meanwhile, or another load won
            return 0
        self._earliest = page[0] if page else None
        self._paragraphs[:0] = earlier = list(_of_entries(page))
        self._stored += len(earlier)
        self._top = self._top and (self._top[0] + len(earlier), self._top[1])
        return len(earlier)


def _of_entries(entries: Iterable[Entry]) -> Iterator[Paragraph]:
    for entry in filterfalse(wording.is_silent, entries):
        if entry.role != "tool_result":
            yield Paragraph("")
        if entry.role == "tool_call":
            yield Paragraph(wording.call_line(entry.text, entry.data), MUTED, entry.role)
        elif entry.role == "tool_result":
            style = "$text-warning" if entry.partial else MUTED
            result = list(_split(wording.entry_text(entry), style, entry.role))
            yield from (each._replace(text=each.text[:RESULT_WIDTH]) for each in result[:RESULT_LINES])
            if len(result) > RESULT_LINES or any(len(each.text) > RESULT_WIDTH for each in result):
                yield Paragraph("… `turnkeeper show` prints all of it", f"italic {MUTED}")
        else:
            yield from _split(entry.text, "bold" if entry.message else "", entry.role)
            if entry.partial:
                yield Paragraph("(cut short)", "italic $text-warning")
        if entry.message:
            for name in wording.attachment_names(entry.message.draft):
                yield Paragraph(f"attached: {name}", MUTED)


def _split(text: str, style: str = "", role: str = "") -> Iterator[Paragraph]:
    for line in inert(text).strip("\n").split("\n"):
        for start in range(0, len(line) or 1, LONGEST_PARAGRAPH):
            yield Paragraph(line[start : start + LONGEST_PARAGRAPH], style, role)
            role = ""


@lru_cache(maxsize=1024)
def _wrapped(paragraph: Paragraph, width: int) -> list[Content]:
    label, colour = _LABELS.get(paragraph.role, ("", ""))
    first, *rest = Content.styled(paragraph.text.expandtabs(4), paragraph.style).wrap(width) or [Content()]
    return [
        Content.assemble((label.ljust(GUTTER), f"bold {colour}"), first),
        *(line.pad_left(GUTTER) for line in rest),
    ]
