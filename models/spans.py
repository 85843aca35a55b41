"""Stretches of a transcript. To supersede any number of entries is to add one span, and no entry is rewritten."""

from bisect import bisect_right

Spans = tuple[tuple[int, int], ...]
"""The first and last place of each stretch, in order. No two touch."""


def added(spans: Spans, first: int, last: int) -> Spans:
    if first > last:
        return spans
    touching = [span for span in spans if span[1] >= first - 1 and span[0] <= last + 1]
    merged = (min(first, touching[0][0]), max(last, touching[-1][1])) if touching else (first, last)
    return tuple(sorted({*spans, merged} - ({*touching} - {merged})))


def contains(spans: Spans, place: int) -> bool:
    at = bisect_right(spans, place, key=lambda span: span[0])
    return at > 0 and place <= spans[at - 1][1]


def outside(spans: Spans, first: int, last: int) -> list[range]:
    """The places from `first` to `last` that no span holds."""
    found = []
    for start, end in (*spans, (last + 1, last + 1)):
        if first < (stop := min(start, last + 1)):
            found.append(range(first, stop))
        first = max(first, end + 1)
    return found
