"""Any number of subscribers cost about as much as one."""

from tests.support.helpers import PATIENCE
from turnkeeper import Attachment, Draft
from turnkeeper.models.messages.operations import ReadTranscript
from turnkeeper.models.snapshot import PAGE_BYTES

CROWD = 50


async def long_winded(turn):
    for message in await turn.take():
        await turn.record("assistant", "x" * int(message.text))


def next_of(events, kind):
    return next(event for event in events if event.kind == kind)


def test_a_crowd_shares_one_read_and_one_copy_of_each_text(core, open_host, monkeypatch):
    monkeypatch.setattr("turnkeeper.actors.session.actor.SHARE_SNAPSHOTS_FOR", PATIENCE)
    chat = open_host(long_winded).session("chat")
    chat.wait(chat.submit("200000").id)
    snapshots = [next(events).data for events in [chat.events() for _ in range(CROWD)]]
    assert sum(isinstance(each, ReadTranscript) for batch in core.batches for each in batch) == 1
    assert len({id(snapshot["entries"][-1]["text"]) for snapshot in snapshots}) == 1
    snapshots[0]["entries"].clear()  # each subscriber may still do as it likes with its own data
    assert len(snapshots[1]["entries"]) == 2


def test_a_large_event_exists_once_for_all_who_watch(open_host, agent):
    chat = open_host(agent).session("chat")
    chat.pause()
    crowd = [chat.events() for _ in range(CROWD)]
    for events in crowd:
        next(events)
    chat.submit(Draft("look", (Attachment("data:image/png;base64," + "A" * 1_000_000),)))
    seen = [next_of(events, "message").data for events in crowd]
    assert len({id(message["draft"]["attachments"][0]["uri"]) for message in seen}) == 1


def test_a_snapshot_has_the_newest_entries_that_fit(open_host):
    chat = open_host(long_winded).session("chat")
    size = PAGE_BYTES // 3 + 1
    for _ in range(4):
        chat.wait(chat.submit(str(size)).id)
    assert [len(entry.text) for entry in chat.snapshot().entries if entry.role == "assistant"] == [size, size]
    chat.wait(chat.submit(str(2 * PAGE_BYTES)).id)
    assert [len(entry.text) for entry in chat.snapshot().entries] == [2 * PAGE_BYTES]
