"""The queue as it is rendered at 80x24, by mouse and by keyboard."""

import asyncio

import pytest
from textual.events import MouseDown, MouseUp, Paste

from tests.host.console.screen import deaf_agent, delay, opened, until
from turnkeeper import Attachment, Draft, Limits
from turnkeeper.console.chat.queue_view import QueueRow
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
        await screen.until(lambda: screen.text.count("Waiting to send") == 3)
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
        await screen.has_rows("hi")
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


async def test_a_burst_of_keys_does_what_they_do_one_by_one(store):
    async with opened(store, deaf_agent()[0]) as screen:
        await screen.queue_behind_busy("one", "two")
        await screen.press("up", "up", "x", *"helo", "backspace", *"lo", "enter")
        await screen.has_rows("two", "hello")
        await screen.press("up", "escape", *"dux", "enter")
        await screen.has_rows("two", "hello", "dux")


async def test_what_is_typed_right_after_edit_is_text(store):
    async with opened(store, deaf_agent()[0]) as screen:
        await screen.queue_behind_busy("one")
        answer = delay(screen, "cancel")
        await screen.press("up", "e", *"sux")
        answer.set()
        await screen.has_rows()
        assert screen.composer.text == "one\nsux"


async def test_a_double_click_removes_one_row(store):
    async with opened(store, deaf_agent()[0]) as screen:
        await screen.queue_behind_busy("one", "two")
        screen.app.CLICK_CHAIN_TIME_THRESHOLD = float("inf")
        x, y = screen.find("Remove", on="two")
        for _ in range(2):
            for event in (MouseDown, MouseUp):
                screen.app.post_message(event(None, x, y, 0, 0, 1, False, False, False))
            await screen.lacks("two")
        await screen.press(*"six", "enter")
        await screen.has_rows("one", "six")


async def test_a_status_that_changes_in_the_middle_of_a_layout_is_drawn(store):
    async with opened(store, deaf_agent()[0]) as screen:
        await screen.queue_behind_busy("one")
        widget = screen.app.query_one(QueueRow)
        widget.show(widget.row)
        widget._clear_arrangement_cache()
        screen.app.screen._refresh_layout()
        widget.show(widget.row._replace(status="Waiting to send"))
        await screen.shows("Waiting to send")


async def test_quitting_waits_for_a_message_that_is_on_its_way(store):
    async with opened(store, ScriptedAgent()) as screen:
        await screen.chat.pause()
        answer = delay(screen, "submit")
        await screen.send("last words")
        quitting = asyncio.create_task(screen.app.action_quit())
        await asyncio.sleep(0)
        assert screen.app.return_code is None
        answer.set()
        await quitting
        assert [each.text for each in (await screen.chat.snapshot()).queue] == ["last words"]
