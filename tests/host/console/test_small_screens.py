"""However small the terminal is, the user can write, and can read and answer what waits."""

import pytest

from tests.host.console.screen import deaf_agent, opened

pytestmark = pytest.mark.anyio


async def test_the_composer_stays_in_view_on_a_crowded_screen_of_any_size(store):
    async def agent(turn):
        await turn.take()
        await turn.propose("a step\n" * 50)
        raise RuntimeError("broken " * 50)

    async with opened(store, agent) as screen:
        await screen.chat.configure(mode="plan")
        for number in range(9):
            await screen.chat.submit(f"row {number}")
        screen.composer.insert("line\n" * 20)
        await screen.shows("Queue: 8")
        for width, height in [(20, 5), (30, 8), (120, 10), (40, 19), (40, 20), (63, 24), (40, 14)]:
            await screen.pilot.resize_terminal(width, height)
            await screen.press("ctrl+j", *f"{width}x{height}")
            await screen.shows(f"│ {width}x{height}")
        await screen.shows("waiting for you", "a step", "^y Approve", "allow edits", "^n Reject", "Retry")
        screen.composer.clear()
        await screen.press("up")
        await screen.shows("row 8")


async def test_narrow_rows_keep_their_text_and_their_buttons(store):
    async with opened(store, deaf_agent()[0], size=(40, 14)) as screen:
        await screen.send("busy")
        await screen.shows("you    busy")
        await screen.send("the first message", "the second message")
        await screen.click("s", on="the second message")
        await screen.shows("Waiting to send", "the second message")
        await screen.click("x", on="the first message")
        await screen.lacks("the first message")
        await screen.pilot.resize_terminal(80, 24)
        await screen.has_rows("the second message")


async def test_the_session_picker_fits(store):
    async with opened(store, deaf_agent()[0], size=(40, 14)) as screen:
        for number in range(20):
            await screen.host.session(f"session {number:02}").pause()
        await screen.press("ctrl+o")
        await screen.shows("Sessions", "Type a name", "session 19", "Open", "Cancel")
