"""A runtime keeps the histories that its agents have read. What it gives is always what a fresh read would."""

import random

import pytest

from tests.support.helpers import PATIENCE, texts
from turnkeeper import Limits
from turnkeeper.models.messages.protocol import HistoryPage
from turnkeeper.runtime.entry_cache import EntryCache, KnownHistory, extended


def since_the_last_summary(session):
    entries = session.transcript()
    return entries[max((i for i, entry in enumerate(entries) if entry.role == "summary"), default=0) :]


@pytest.mark.parametrize("budget", [1, 2**20], ids=["nothing is kept", "all is kept"])
def test_the_history_follows_every_change_to_the_transcript(open_host, puppet, budget):
    host, chance = open_host(limits=Limits(history_bytes=budget)), random.Random(budget)
    chat = host.session("chat")
    for number in range(14):
        message, turn = puppet.held(chat, f"message {number}")
        for step in range(3):
            match chance.choice(["reply", "tool", "steer", "summary", "many", "nothing"]):
                case "reply":
                    turn.emit("streamed ")
                    turn.record("assistant", f"reply {step}", data={"step": step})
                case "tool":
                    turn.record("tool_call", "ls", call_id=f"{number}.{step}")
                    turn.record("tool_result", "files", call_id=f"{number}.{step}")
                case "steer":
                    chat.submit(f"steer {step}", when_busy="steer")
                    turn.take()
                case "summary":
                    turn.compact("all so far")
                case "many":
                    turn.record("assistant", "x" * 300_000)
            if chance.random() < 0.7:
                assert turn.history() == since_the_last_summary(chat)
        turn.finish("done")
        chat.wait(message.id, PATIENCE)
        if number % 5 == 2:
            chat.rewind(message.id)


def test_a_session_made_again_under_its_id_has_nothing_of_the_old_history(host, chat, puppet):
    for text in ("secret", "new"):
        message, turn = puppet.held(chat, text)
        assert texts(turn.history()) == [text]
        turn.finish()
        chat.wait(message.id, PATIENCE)
        chat.delete()


def test_the_histories_read_longest_ago_are_dropped_first():
    histories = EntryCache(budget=25_000)
    for id in "abac":
        histories.keep(id, extended(KnownHistory(), HistoryPage([], "version", 7, 10_000)))
    assert [histories.take(id).place for id in "abc"] == [7, 0, 7]
