"""Stretches of a transcript. To supersede any number of entries is to add one span, and no entry is rewritten."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import itemgetter

Spans = tuple[tuple[int, int], ...]
"""The first and last place of each stretch, in order. No two touch."""

_FIRST, _LAST = itemgetter(0), itemgetter(1)


def added(spans: Spans, first: int, last: int) -> Spans:
    if first > last:
        return spans
    start, stop = bisect_left(spans, first - 1, key=_LAST), bisect_right(spans, last + 1, key=_FIRST)
    if start < stop:
        first, last = min(first, spans[start][0]), max(last, spans[stop - 1][1])
    return (*spans[:start], (first, last), *spans[stop:])


def count(spans: Spans) -> int:
    """How many places they hold."""
    return sum(map(_LAST, spans)) - sum(map(_FIRST, spans)) + len(spans) if spans else 0


def contains(spans: Spans, place: int) -> bool:
    at = bisect_right(spans, place, key=_FIRST)
    return at > 0 and place <= spans[at - 1][1]


def outside(spans: Spans, first: int, last: int, *, backwards: bool = False) -> Iterator[range]:
    """The places from `first` to `last` that no span holds. A reader pays only for the stretches that it takes."""
    gaps = range(bisect_left(spans, first, key=_LAST), bisect_right(spans, last, key=_FIRST) + 1)
    for at in reversed(gaps) if backwards else gaps:
        start = max(first, spans[at - 1][1] + 1) if at else first
        stop = min(last + 1, spans[at][0]) if at < len(spans) else last + 1
        if places := range(start, stop):
            yield places[::-1] if backwards else places
