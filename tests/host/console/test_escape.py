"""Esc stops the turn only when the user knows that they are in the composer."""

import pytest
from textual.events import AppBlur, AppFocus

from tests.host.console.screen import deaf_agent, opened, until

pytestmark = pytest.mark.anyio


async def is_stopping(screen):
    """Asked behind a message, which reaches the host after whatever the keys before it asked for."""
    screen.composer.clear()
    await screen.send("probe")
    await screen.has_rows("probe")
    return bool((await screen.chat.snapshot()).turn.stopping)


@pytest.mark.parametrize(
    ("before", "after", "stops"),
    [
        ("up", "escape", False),
        ("up", "x escape", False),
        ("up", "down escape", False),
        ("", "up escape", False),
        ("up", "escape escape", True),
        ("up", "h i escape", True),
        ("up escape", "escape", True),
        ("up down", "escape", True),
        ("", "escape", True),
    ],
)
async def test_keys_around_the_delivery_of_a_row(store, before, after, stops):
    agent, first = deaf_agent()
    agent.hold("one")
    async with opened(store, agent) as screen:
        await screen.queue_behind_busy("one")
        await screen.press(*before.split())
        first.open()
        await screen.shows("you    one")
        await screen.has_rows()
        await screen.press(*after.split())
        assert await is_stopping(screen) == stops


@pytest.mark.parametrize("key", ["x", "e"])
async def test_escape_after_removing_or_editing_a_row_goes_back(store, key):
    async with opened(store, deaf_agent()[0]) as screen:
        await screen.queue_behind_busy("one")
        await screen.press("up", key)
        await screen.has_rows()
        await screen.shows("esc Back")
        await screen.press("escape")
        await screen.shows("esc Stop")
        assert not await is_stopping(screen)


@pytest.mark.parametrize("away", ["another window", "the palette"])
async def test_escape_goes_back_from_a_row_that_went_while_the_user_was_away(store, away):
    async with opened(store, deaf_agent()[0]) as screen:
        await screen.queue_behind_busy("one")
        (row,) = (await screen.chat.snapshot()).queue
        await screen.press("up")
        if away == "the palette":
            await screen.press("ctrl+p")
        else:
            screen.app.post_message(AppBlur())
            await until(lambda: screen.app.focused is None)
        await screen.chat.cancel(row.id)
        await until(lambda: not screen.composer.screen.query("QueueRow"))
        if away == "the palette":
            await screen.press("escape")
        else:
            screen.app.post_message(AppFocus())
        await screen.press("escape")
        assert not await is_stopping(screen)


@pytest.mark.parametrize("answered_elsewhere", [False, True])
async def test_escape_goes_back_from_a_request(store, answered_elsewhere):
    async def agent(turn):
        await turn.take()
        await turn.ask(["Name?"])
        await turn.stopped()

    async with opened(store, agent) as screen:
        await screen.send("go")
        await screen.click("Your answer")
        if answered_elsewhere:
            await screen.chat.answer((await screen.chat.snapshot()).requests[0].id, ["Al"])
            await screen.lacks("Name?")
        await screen.press("escape")
        assert not await is_stopping(screen)
