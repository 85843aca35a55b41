"""Drives the chat screen under Textual's pilot, and reads what it rendered."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.widgets import Button

from tests.support.waiting import PATIENCE
from turnkeeper import AsyncHost
from turnkeeper.console.chat.app import ChatApp
from turnkeeper.console.chat.composer import Composer
from turnkeeper.console.chat.queue_view import QueueRow
from turnkeeper.testing import Gate, ScriptedAgent


async def until(condition, explain=lambda: "the condition never came true"):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, explain()
        await asyncio.sleep(0.01)
    return value


def deaf_agent():
    """An agent whose turn for "busy" refuses steering until the gate opens, so that promoted rows stay queued."""
    agent, gate = ScriptedAgent(), Gate()

    async def step(turn):
        turn.steerable = False
        await gate.wait()
        turn.steerable = True

    agent.on("busy", step)
    return agent, gate


class Screen:
    def __init__(self, host, app, pilot):
        self.host, self.app, self.pilot = host, app, pilot
        self.chat = host.session("chat")
        self.composer = app.query_one(Composer)

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def rows(self):
        """The text at the start of each queued row, from top to bottom."""
        lines = [line for line in self.text.splitlines() if "Send now  Remove" in line]
        return [line.strip("│ ").split("   ")[0] for line in lines]

    async def press(self, *keys):
        """In one burst, as a slow link delivers them."""
        for key in keys:
            self.app.post_message(events.Key("space", " ") if key in (" ", "space") else events.Key(key, None))
        posted = asyncio.Event()
        self.app.call_later(posted.set)
        await posted.wait()
        await self.app.typed.join()

    async def shows(self, *texts):
        await until(lambda: all(text in self.text for text in texts), lambda: f"{texts} not in\n{self.text}")

    async def lacks(self, text):
        await until(lambda: text not in self.text, lambda: f"{text!r} stays in\n{self.text}")

    async def has_rows(self, *texts):
        await until(lambda: self.rows == list(texts), lambda: f"{texts} are not the rows of\n{self.text}")

    async def send(self, *texts):
        for text in texts:
            self.composer.insert(text)
            await self.press("enter")

    async def queue_behind_busy(self, *texts):
        await self.send("busy")
        await self.shows("you    busy")
        await self.send(*texts)
        await self.has_rows(*texts)

    def enabled(self, text):
        (row,) = (row for row in self.app.query(QueueRow) if row.row.message.text == text)
        return {button.name for button in row.query(Button) if not button.disabled}

    async def click(self, label, on=""):
        await self.pilot.click(offset=await self.find(label, on))

    async def find(self, label, on=""):
        """Where `label` is drawn, on the last line that also has `on`."""
        await self.shows(label, on)
        await self.pilot.pause()
        lines = self.text.splitlines()
        y = max(y for y, line in enumerate(lines) if label in line and on in line)
        return lines[y].rindex(label), y


def delay(screen, name):
    """Makes the screen's calls of `name` wait for the event that is returned."""
    session, go = screen.app.model.session, asyncio.Event()
    call = getattr(session, name)

    async def delayed(*args, **options):
        await go.wait()
        return await call(*args, **options)

    setattr(session, name, delayed)
    return go


@asynccontextmanager
async def opened(store, agent, size=(80, 24), **options):
    async with AsyncHost(store, agent, **options) as host:
        app = ChatApp(host, "chat")
        try:
            async with app.run_test(size=size, notifications=True) as pilot:
                screen = Screen(host, app, pilot)
                await screen.shows("core ok")
                yield screen
                # As a user leaves it. The pilot alone would take the widgets down in the middle of a draw.
                app.call_later(app.exit)
                await until(lambda: not app.is_running)
        finally:
            await host.close(grace=0)
