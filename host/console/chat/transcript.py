"""The conversation. Only what is on the screen is laid out, so a session's length costs nothing.

The place in it is a block, a paragraph of that block, and a line of that paragraph. A scrollbar would need the
height of all of them, and so there is none.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from textual import events
from textual.content import Content
from textual.widget import Widget

from turnkeeper import AsyncSession, Entry, Part, Snapshot, TurnkeeperError
from turnkeeper.console import wording
from turnkeeper.console.chat.blocks import Block, live
from turnkeeper.console.chat.markdown import GrowingMarkdown
from turnkeeper.console.chat.paragraphs import Paragraph, wrapped
from turnkeeper.console.wording import MUTED, one_line

PAGE = 500
WHEEL_LINES = 3

Place = tuple[int, int, int]
START: Place = (0, 0, 0)


class Transcript(Widget):
    """Follows the end of the conversation until it is scrolled away from there."""

    def __init__(self, welcome: str) -> None:
        super().__init__()
        self._welcome = welcome
        self._session: AsyncSession | None = None
        self._blocks: list[Block] = []
        self._live: list[Paragraph] = []
        """What is being streamed. It counts as one more block, after the last."""
        self._streamed: tuple[tuple[Part, ...], str] = ((), "")
        self._reply = GrowingMarkdown()
        self._earliest: Entry | None = None
        """The first entry that is loaded, while there may be ones before it."""
        self._top: Place | None = None
        self._in_full = False
        self._usage = ""

    def open(self, session: AsyncSession, snapshot: Snapshot) -> None:
        self._session, self._blocks, self._top = session, self._blocks_of(snapshot.entries), None
        self._earliest = snapshot.entries[0] if snapshot.entries else None
        self.stream(snapshot)

    def append(self, entry: Entry) -> None:
        """A message that its turn missed moves to the end when the next turn takes it."""
        if entry.role == "user":
            for number in [number for number, block in enumerate(self._blocks) if block.entry.id == entry.id]:
                del self._blocks[number]
                if self._top and self._top[0] >= number:
                    self._top = (self._top[0] - 1, *self._top[1:]) if self._top[0] > number else (number, 0, 0)
            if self._earliest and self._earliest.id == entry.id:
                self._earliest = self._blocks[0].entry if self._blocks else entry
        self._blocks += self._blocks_of([entry])

    def stream(self, snapshot: Snapshot) -> None:
        if self._streamed != (streamed := (snapshot.parts, snapshot.reply)):
            self._streamed = streamed
            self._live = live(snapshot.parts, self._reply.paragraphs(snapshot.reply) if snapshot.reply else [])
        turn = snapshot.turn or snapshot.last_turn
        usage = wording.usage_text(turn.usage) if turn else ""
        self._usage = usage and f"{'This' if snapshot.turn else 'Last'} turn: {usage}"
        self._move_to(self._top)

    def toggle_details(self) -> None:
        self._in_full = not self._in_full
        self._blocks = self._blocks_of(block.entry for block in self._blocks)
        self._move_to(self._top and (self._top[0], 0, 0))

    def follow(self) -> None:
        self._move_to(None)

    async def scroll_lines(self, lines: int) -> None:
        top = self._top or self._last_top()
        if lines < 0 and top[0] < -lines:
            top = (top[0] + await self._load_earlier(), *top[1:])
        *_, place = top, *islice(self._places(top, backwards=lines < 0), abs(lines) + 1)
        self._move_to(place)

    async def scroll_to_start(self) -> None:
        while await self._load_earlier():
            pass
        self._move_to(START)

    async def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        await self.scroll_lines(-WHEEL_LINES)

    async def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        await self.scroll_lines(WHEEL_LINES)

    def render(self) -> Content:
        if not (self._blocks or self._live):
            return Content("\n").join(Content.from_markup(self._welcome).wrap(max(self.size.width, 10)))
        last = self._last_top()
        places = islice(self._places(min(self._top or last, last)), self.size.height)
        return Content("\n").join(self._lines(block, paragraph)[line] for block, paragraph, line in places)

    def _blocks_of(self, entries: Iterable[Entry]) -> list[Block]:
        return [Block(entry, self._in_full) for entry in entries if entry.reasoning or not wording.is_silent(entry)]

    def _move_to(self, top: Place | None) -> None:
        self._top = top if top and top < self._last_top() else None
        if self._top:
            self.border_subtitle = f"{self._place_in_words(self._top)}. ctrl+end goes to the end"
        else:
            self.border_subtitle = Content.styled(self._usage, MUTED) if self._usage else None
        self.refresh()

    def _place_in_words(self, top: Place) -> str:
        last_seen, *_ = max(islice(self._places(top), self.size.height), default=top)
        below = len(self._blocks) - last_seen - 1
        return f"{below:,} more below" if below > 0 else "More below"

    def _last_top(self) -> Place:
        past_the_end = (len(self._blocks), len(self._live), 0)
        return min(islice(self._places(past_the_end, backwards=True), self.size.height), default=START)

    def _places(self, start: Place, *, backwards: bool = False) -> Iterator[Place]:
        """Each line from `start` on, itself included."""

        def onward(count: int, first: int | None) -> range:
            if backwards:
                return range(count - 1 if first is None else min(first, count - 1), -1, -1)
            return range(first or 0, count)

        for block in onward(len(self._blocks) + 1, start[0]):
            for paragraph in onward(len(self._paragraphs(block)), start[1] if block == start[0] else None):
                first_line = start[2] if (block, paragraph) == start[:2] else None
                yield from ((block, paragraph, line) for line in onward(len(self._lines(block, paragraph)), first_line))

    def _paragraphs(self, block: int) -> list[Paragraph]:
        return self._blocks[block].paragraphs if block < len(self._blocks) else self._live

    def _lines(self, block: int, paragraph: int) -> list[Content]:
        return wrapped(self._paragraphs(block)[paragraph], self.size.width)

    async def _load_earlier(self) -> int:
        """Put the page before in front, and return how many blocks that was."""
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
        self._blocks[:0] = earlier = self._blocks_of(page)
        self._top = self._top and (self._top[0] + len(earlier), *self._top[1:])
        return len(earlier)
