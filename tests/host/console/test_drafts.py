"""What the user writes stays whole, and in the session that it was written for."""

import asyncio

import pytest
from textual.events import Key

from tests.host.console.screen import deaf_agent, delay, opened, until
from turnkeeper import Limits
from turnkeeper.testing import ScriptedAgent

pytestmark = pytest.mark.anyio


async def switch(screen, session_id, *then):
    await screen.press("ctrl+o", *session_id, "enter", *then)
    await screen.shows(f"turnkeeper  {session_id}")


async def test_each_session_keeps_its_own_draft_and_attachments(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.md").write_text("notes")
    async with opened(store, ScriptedAgent()) as screen:
        await screen.press(*"read @notes.md")
        written = screen.composer.draft
        await switch(screen, "other", "ctrl+z", *"hi")
        await screen.lacks("notes.md")
        assert screen.app.unsent == {"chat": "read @notes.md", "other": "hi"}

        await switch(screen, "chat")
        await screen.shows("attached: notes.md")
        assert screen.composer.draft == written
        await switch(screen, "chat", "!")
        assert screen.app.unsent == {"chat": "read @notes.md!", "other": "hi"}


@pytest.mark.parametrize(
    ("call", "keys", "text"), [("submit", ["2", "enter"], "2"), ("cancel", ["up", "e"], "one")], ids=["refused", "edit"]
)
async def test_a_message_that_comes_back_late_returns_to_its_own_session(store, call, keys, text):
    async with opened(store, deaf_agent()[0], limits=Limits(queue=1)) as screen:
        await screen.queue_behind_busy("one")
        answer = delay(screen, call)
        await screen.press(*keys)
        await switch(screen, "other")
        answer.set()
        assert await until(lambda: screen.app.unsent) == {"chat": text}
        assert screen.composer.text == ""
        await switch(screen, "chat")
        assert screen.composer.text == text


async def test_joiners_and_wide_spaces_can_be_typed_in_every_field(store):
    text, answers = "a\u200c\u200d\u00a0\u3000b", asyncio.Queue()

    async def agent(turn):
        (message,) = await turn.take()
        answers.put_nowait([turn.session_id, message.text, *await turn.ask(["Name?"])])

    async with opened(store, agent) as screen:
        await screen.press("ctrl+o", *text, "enter", *text)
        screen.app.post_message(Key("ctrl+b", "\x02"))
        await screen.press("enter")
        await screen.click("Your answer")
        await screen.press(*text, "ctrl+y")
        assert await answers.get() == [text, text, text]


async def test_a_file_name_with_a_joiner_is_completed(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my\u200cnotes.md").write_text("notes")
    async with opened(store, ScriptedAgent()) as screen:
        await screen.press(*"@my", "tab")
        assert [each.name for each in screen.composer.draft.attachments] == ["my\u200cnotes.md"]
