"""A read of many large entries is bounded in bytes, so that it cannot keep the store from other sessions."""

from contextlib import closing

import pytest

from tests.support.helpers import reply, texts
from turnkeeper import Inspector
from turnkeeper.models.messages.operations import ReadHistory, ReadTranscript
from turnkeeper.models.snapshot import PAGE_BYTES
from turnkeeper.models.store.location import locate
from turnkeeper.models.store.reads import read

THIRD = PAGE_BYTES // 3 - 100


@pytest.fixture
def large(open_host):
    """Seven entries, of which any three fit in a page. They are large by their draft, their text or their data."""

    async def agent(turn):
        (message,) = await turn.take()
        if message.text == "count":
            turn.emit("".join(entry.text[0] for entry in await turn.history()))
            return
        for letter in "bcd":
            await turn.record("assistant", letter + "é" * (THIRD // 2))
        for letter in "efg":
            await turn.record("assistant", letter, data="x" * THIRD)

    chat = open_host(agent).session("chat")
    reply(chat, chat.submit("a" * THIRD).id)
    return chat


def initials(store, query):
    with closing(locate(store).connect_read_only()) as connection, connection.transaction(write=False):
        return "".join(text[0] for text in texts(read(connection, query)))


def test_a_transcript_page_has_the_newest_entries_that_fit_and_at_least_one(large, store):
    assert initials(store, ReadTranscript("chat", None, 100)) == "abcdefg"
    assert initials(store, ReadTranscript("chat", None, 100, PAGE_BYTES)) == "efg"
    assert initials(store, ReadTranscript("chat", 5, 100, PAGE_BYTES)) == "bcd"
    assert initials(store, ReadTranscript("chat", None, 2, PAGE_BYTES)) == "fg"
    assert initials(store, ReadTranscript("chat", None, 100, 1)) == "g"
    assert initials(store, ReadTranscript("other", None, 100, 1)) == ""
    with Inspector(store) as inspector:
        assert [entry.text for entry in inspector.snapshot("chat").entries] == ["e", "f", "g"]


def test_a_history_comes_whole_in_pages_that_fit(large, store):
    assert initials(store, ReadHistory("chat", None)) == "abc"
    assert initials(store, ReadHistory("chat", None, max_bytes=1)) == "a"
    assert reply(large, large.submit("count").id) == "abcdefgc"
