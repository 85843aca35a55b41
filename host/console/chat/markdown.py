"""A model's Markdown as paragraphs. HTML stays text, and a link is only its words with its address beside them."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from rich.cells import cell_len

from turnkeeper.console.chat.paragraphs import Paragraph, Piece, plain
from turnkeeper.console.wording import MUTED, inert, one_line

LONGEST = 50_000
"""Longer text is shown as it was written, because parsing it would freeze the screen."""
DEEPEST = 20

_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": DEEPEST + 2})
_PARSER.enable(["table", "strikethrough"]).disable("reference")
_CODE = "$text-accent"
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "code_inline": _CODE}
_BREAK: Piece = ("\n", "")


def markdown(text: str) -> list[Paragraph]:
    tokens = _parsed(text := inert(text))
    return list(_blocks(SyntaxTreeNode(tokens).children) if tokens else plain(text))


class GrowingMarkdown:
    """A reply that is being streamed. Only its last blocks, which more text could change, are parsed again."""

    def __init__(self) -> None:
        self._settled = ""
        self._paragraphs: list[Paragraph] = []

    def paragraphs(self, text: str) -> list[Paragraph]:
        if not (text := inert(text)).startswith(self._settled):
            self._settled, self._paragraphs = "", []
        rest = text[len(self._settled) :]
        starts = [token.map[0] for token in _parsed(rest) if token.level == 0 and token.map]
        if len(starts) > 2:
            done = "".join(f"{line}\n" for line in rest.split("\n")[: starts[-2]])
            self._settled += done
            self._paragraphs += [*markdown(done), Paragraph()]
        return self._paragraphs + markdown(text[len(self._settled) :])


def _parsed(text: str) -> list[Token]:
    """Nothing, if the text is too long, or so deeply nested that the parser would drop some of it."""
    tokens = _PARSER.parse(text) if len(text) <= LONGEST else []
    levels = (each.level for token in tokens for each in (token, *(token.children or ())))
    return tokens if max(levels, default=0) < DEEPEST else []


def _blocks(nodes: list[SyntaxTreeNode], *, tight: bool = False) -> Iterator[Paragraph]:
    for number, node in enumerate(nodes):
        if number and not tight:
            yield Paragraph()
        yield from _block(node)


def _block(node: SyntaxTreeNode) -> Iterator[Paragraph]:
    match node.type:
        case "bullet_list" | "ordered_list":
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                bullet = "• " if node.type == "bullet_list" else f"{number}. "
                yield from _indented(_blocks(item.children, tight=True), bullet, " " * len(bullet))
        case "blockquote":
            yield from _indented(_blocks(node.children), "│ ", "│ ")
        case "fence" | "code_block":
            yield from _indented(plain(node.content, _CODE), "  ", "  ")
        case "table":
            yield from _table([row for part in node.children for row in part.children])
        case "hr":
            yield from plain("─" * 20, MUTED)
        case _:
            pieces = _inline(node, "bold $text-primary" if node.type == "heading" else "")
            yield from (Paragraph(tuple(line)) for is_break, line in groupby(pieces, _BREAK.__eq__) if not is_break)


def _indented(paragraphs: Iterable[Paragraph], lead: str, indent: str) -> Iterator[Paragraph]:
    for each in list(paragraphs) or [Paragraph()]:
        yield each._replace(lead=lead + each.lead, indent=indent + each.indent)
        lead = indent


def _table(rows: list[SyntaxTreeNode]) -> Iterator[Paragraph]:
    cells = [[list(_inline(cell, "bold" if cell.type == "th" else "")) for cell in row.children] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pieces: list[Piece] = []
        for cell, width in zip(row, widths, strict=True):
            pieces += [*cell, (" " * (width - _width(cell)) + " │ ", MUTED)]
        yield Paragraph(tuple(pieces[:-1]))


def _width(pieces: list[Piece]) -> int:
    return sum(cell_len(text) for text, _ in pieces)


def _inline(node: SyntaxTreeNode, style: str) -> Iterator[Piece]:
    style = f"{style} {_STYLES.get(node.type, '')}".strip()
    if node.type in ("softbreak", "hardbreak"):
        yield _BREAK
    elif node.type in ("text", "text_special", "code_inline"):
        yield inert(node.content).replace("\n", " ").expandtabs(4), style  # `&#x202e;` has just been decoded
    for child in node.children:
        yield from _inline(child, style)
    if node.type in ("link", "image") and node.markup != "autolink":
        yield f" ({one_line(str(node.attrs.get('href') or node.attrs.get('src', '')), 2000)})", MUTED
