"""Styled text that is not yet fitted to a width. Styles come from the console, and never from the text."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from textual.content import Content

from turnkeeper.console.wording import MUTED, inert

GUTTER = 7
LONGEST_PARAGRAPH = 4000

Piece = tuple[str, str]
"""Inert text, and its style."""


class Paragraph(NamedTuple):
    pieces: tuple[Piece, ...] = ()
    lead: str = ""
    """What its first line starts with, such as a bullet."""
    indent: str = ""
    """What its other lines start with. It is as wide as `lead`."""
    label: Piece = ("", "")
    """What stands beside it, in the gutter."""


def plain(text: str, style: str = "") -> Iterator[Paragraph]:
    for line in inert(text).strip("\n").expandtabs(4).split("\n"):
        for start in range(0, len(line) or 1, LONGEST_PARAGRAPH):
            yield Paragraph(((line[start : start + LONGEST_PARAGRAPH], style),))


@lru_cache(maxsize=1024)
def wrapped(paragraph: Paragraph, width: int) -> list[Content]:
    room = max(width - GUTTER - len(paragraph.lead), 10)
    first, *rest = Content.assemble(*paragraph.pieces).wrap(room) or [Content()]
    label, colour = paragraph.label
    return [
        Content.assemble((label.ljust(GUTTER), f"bold {colour}"), (paragraph.lead, MUTED), first),
        *(Content.assemble(" " * GUTTER, (paragraph.indent, MUTED), line) for line in rest),
    ]
