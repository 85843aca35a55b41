import json
import tracemalloc
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runtime.common import AWKWARD
from turnkeeper import TooLarge
from turnkeeper.runtime.rpc.frames import FrameParser, split

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
streams = st.lists(st.sampled_from([b"\n", b"\r", b"\0"]) | st.binary(max_size=12)).map(b"".join)


def parse(data, cuts, limit):
    parser = FrameParser(limit)
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    frames = [frame for start, end in pairwise(edges) for frame in parser.feed(data[start:end])]
    return [TooLarge if isinstance(frame, TooLarge) else frame for frame in frames]


@seeded
@given(streams, st.lists(st.integers(0, 1000)), st.integers(1, 30))
def test_any_bytes_in_any_pieces_give_the_lines_and_one_error_for_each_long_one(data, cuts, limit):
    *lines, rest = data.split(b"\n")
    expected = [line if len(line) <= limit else TooLarge for line in lines] + [TooLarge] * (len(rest) > limit)
    assert parse(data, cuts, limit) == expected


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_awkward_text_split_at_every_byte_is_one_frame(ending):
    data = msgspec.json.encode({"text": AWKWARD}) + ending
    assert "\u2028".encode() in data
    for cuts in [*([cut] for cut in range(len(data))), range(len(data))]:
        assert [json.loads(frame) for frame in parse(data, cuts, 1000)] == [{"text": AWKWARD}]


def test_an_endless_line_takes_bounded_memory():
    parser, chunk = FrameParser(1 << 20), b"x" * (1 << 16)
    tracemalloc.start()
    errors = [frame for _ in range(1000) for frame in parser.feed(chunk)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [type(error) for error in errors] == [TooLarge]
    assert peak < 4 << 20
    assert parser.feed(b"x\n{}\n") == [b"{}"]


@seeded
@given(st.text(st.sampled_from('a"\\\0\n\u2028\U0001f9f5é'), max_size=200))
def test_parts_fit_a_frame_and_add_up_to_the_message(text):
    message = msgspec.json.encode(text)
    parts = list(split(message, limit=128))
    assert "".join(part.text for part in parts).encode() == message
    assert [part.last for part in parts] == [False] * (len(parts) - 1) + [True]
    assert all(len(msgspec.json.encode(part)) <= 128 for part in parts)
