"""Summarizes a history, even one that is many times the model's window."""

import re
from collections.abc import Awaitable, Callable

from turnkeeper.agents.toolkit.failures import classify
from turnkeeper.agents.toolkit.items import Response
from turnkeeper.agents.toolkit.mending import as_text
from turnkeeper.agents.toolkit.wording import SUMMARIZE
from turnkeeper.models.records import NO_USAGE

Summarize = Callable[[str, str], Awaitable[Response]]
"""Makes one request with these instructions and this text, and no tools."""

SMALLEST_PIECE = 1_000  # a model that refuses this few characters has some other trouble
ATTEMPTS = 2
MOST_REFUSALS = 16
MOST_ROUNDS = 4
_LEFT_OUT = "[A part is left out here, because the model's provider refused it.]"
_DECLINES = re.compile(r"\W*(sorry|I('m| am) (sorry|unable|not able)|I (can't|cannot|won't|apologi[sz]e))\b", re.I)


class UselessSummary(Exception):
    """The history stays as it is."""


def is_useful(summary: str) -> bool:
    """Whether it says anything, and is no refusal."""
    declines = len(summary) < 400 and _DECLINES.match(summary.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    return any(character.isalnum() for character in summary) and not declines


class Summarizer:
    """Finds the size that fits by halving. Pieces are summarized in order, and then their summaries."""

    def __init__(self, summarize: Summarize) -> None:
        self.usage = NO_USAGE
        self._summarize = summarize
        self._too_long = float("inf")
        self._refusals = 0
        self._answered = False

    async def summary_of(self, text: str) -> str:
        for _ in range(MOST_ROUNDS):
            before, text = len(text), await self._piece(text)
            if len(text) <= max(self._too_long / 4, SMALLEST_PIECE) or len(text) >= before:
                break
        if not self._answered:
            raise UselessSummary("the model's provider refused to summarize the history, so it is kept")
        return text

    async def _piece(self, text: str) -> str:
        if len(text) < self._too_long * 0.9 or len(text) <= SMALLEST_PIECE:
            try:
                return await self._request(text)
            except Exception as error:
                kind = classify(error).kind
                if kind == "overflow" and len(text) > SMALLEST_PIECE:
                    self._too_long = len(text)
                elif kind in ("content", "unexplained") and self._refusals < MOST_REFUSALS:
                    self._refusals += 1
                    if len(text) <= SMALLEST_PIECE:
                        return _LEFT_OUT
                else:
                    raise
        middle = _middle(text)
        return f"{await self._piece(text[:middle])}\n\n{await self._piece(text[middle:])}"

    async def _request(self, text: str) -> str:
        for _ in range(ATTEMPTS):
            response = await self._summarize(SUMMARIZE, text)
            self.usage += response.usage or NO_USAGE
            if is_useful(response.text) and not (response.partial or response.calls):
                self._answered = True
                return as_text(response.text)
        raise UselessSummary("the model's summary was blank, cut short or a refusal, so the history is kept")


def _middle(text: str) -> int:
    """Between entries if that is near the middle, or else between words."""
    quarter = len(text) // 4
    breaks = (text.rfind(mark, quarter, 2 * quarter + 1) for mark in "\n ")
    return next((at + 1 for at in breaks if at > 0), len(text) // 2)
