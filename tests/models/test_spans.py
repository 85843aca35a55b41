from hypothesis import given, settings
from hypothesis import strategies as st

from turnkeeper.models import spans

stretches = st.tuples(st.integers(1, 25), st.integers(0, 25))


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 25), st.integers(0, 4))), stretches)
def test_spans_are_a_set_of_places(additions, window):
    held, places = (), set()
    for first, length in additions:
        held = spans.added(held, first, first + length - 1)
        places.update(range(first, first + length))
    assert [first for first, _ in held] == sorted(place for place in places if place - 1 not in places)
    assert {place for place in range(32) if spans.contains(held, place)} == places
    rest = [place for place in range(window[0], window[1] + 1) if place not in places]
    assert [place for each in spans.outside(held, *window) for place in each] == rest
    assert [place for each in spans.outside(held, *window, backwards=True) for place in each] == rest[::-1]
