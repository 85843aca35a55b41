"""The queue as it is rendered at 80x24, by mouse and by keyboard."""

import pytest
from textual.events import Paste

from tests.console.screen import deaf_agent, opened, until
from turnkeeper import Attachment, Draft, Limits
from turnkeeper.testing import ScriptedAgent

pytestmark = pytest.mark.anyio


async def test_promotion_delivers_in_click_order(store):
    agent, gate = deaf_agent()
    async with opened(store, agent) as screen:
        await screen.queue_behind_busy("one", "two", "three", "four")
        await screen.click("Send now", on="three")
        await screen.has_rows("three", "one", "two", "four")
        await screen.click("Send now", on="four")
        await screen.has_rows("three", "four", "one", "two")
        await screen.click("Send now", on="one")
        await until(lambda: screen.text.count("Waiting to send") == 3)
        assert screen.enabled("three") == screen.enabled("one") == {"remove"}

        await screen.click("Remove", on="four")
        await screen.has_rows("three", "one", "two")
        gate.open()
        await screen.shows("echo: two")
        assert agent.seen == ["busy", "three", "one", "two"]
        await screen.has_rows()


async def test_reordering_moves_plain_neighbours_only(store):
    agent, gate = deaf_agent()
    async with opened(store, agent) as screen:
        await screen.queue_behind_busy("one", "two", "three")
        await screen.click("Send now", on="one")
        await screen.shows("Waiting to send")
        assert screen.enabled("two") == {"down", "edit", "send_now", "remove"}
        assert screen.enabled("three") == {"up", "edit", "send_now", "remove"}

        await screen.press("up", "u")
        await screen.has_rows("one", "three", "two")
        await screen.press("u", "d")  # the focus went along with the row, which cannot pass the promoted one
        await screen.has_rows("one", "two", "three")
        await screen.click("↓", on="two")
        await screen.has_rows("one", "three", "two")
        gate.open()
        await screen.shows("echo: two")
        assert agent.seen == ["busy", "one", "three", "two"]


async def test_edit_restores_the_draft_only_into_an_empty_composer(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.md").write_text("notes")
    async with opened(store, deaf_agent()[0]) as screen:
        await screen.queue_behind_busy("read @notes.md")
        (queued,) = (await screen.chat.snapshot()).queue
        assert queued.draft.attachments == (Attachment((tmp_path / "notes.md").as_uri(), "notes.md", "text/markdown"),)
        (tmp_path / "notes.md").unlink()

        await screen.press("x")
        await screen.click("Edit")
        await screen.shows("Send or clear what is in the composer")
        assert (screen.rows, screen.composer.text) == (["read @notes.md"], "x")

        await screen.press("backspace", "up", "e")
        await screen.has_rows()
        await screen.shows("read @notes.md", "attached: notes.md")
        assert screen.composer.draft == queued.draft

        await screen.press(*" now", "enter")
        await screen.has_rows("read @notes.md now")
        assert (await screen.chat.snapshot()).queue[0].draft.attachments == queued.draft.attachments


async def test_a_draft_from_another_client_goes_through_edit_unchanged(store):
    draft = Draft("a\r\nb\nc\u2028\x1b[0m\t", (Attachment("data:,hi", "pasted"),), {"source": "web"})
    async with opened(store, deaf_agent()[0]) as screen:
        await screen.queue_behind_busy()
        first = await screen.chat.submit(draft)
        await screen.click("Edit")
        await screen.shows("attached: pasted")
        await screen.press("enter")
        (again,) = await until(lambda: [each for each in screen.app.model.snapshot.queue if each.id != first.id])
        assert again.draft == draft


async def test_a_refused_submit_leaves_the_text_in_the_composer(store):
    async with opened(store, deaf_agent()[0], limits=Limits(queue=1)) as screen:
        await screen.queue_behind_busy("one")
        await screen.send("too many")
        await screen.shows("already wait")
        assert (screen.rows, screen.composer.text) == (["one"], "too many")


async def test_removing_what_the_turn_already_has_says_so(store):
    agent = ScriptedAgent()
    gate = agent.hold("busy")
    async with opened(store, agent) as screen:
        await screen.queue_behind_busy()
        await screen.press(*"hi", "ctrl+s")
        await until(lambda: screen.app.model.snapshot.sending)
        await screen.click("Remove")
        await screen.shows("already delivered")
        assert screen.rows == ["hi"]
        gate.open()
        await screen.shows("echo: busy + hi")


async def test_the_composer_takes_new_lines_pastes_and_completions(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.md").write_text("notes")
    agent = ScriptedAgent()
    async with opened(store, agent) as screen:
        await screen.press(*"@no", "tab", "ctrl+j")
        screen.app.post_message(Paste("a\rb\x1b[2J"))
        await screen.shows(r"b\x1b[2J")
        await screen.press("enter")
        await screen.shows("echo:")
        assert agent.seen == ["@notes.md\na\nb\\x1b[2J"]
