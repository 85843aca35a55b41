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


async def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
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


def at_rest(app, calls_are_held):
    """Whether all that the app knows is laid out and drawn. Until then, widgets are missing or about to move."""
    working = [worker for worker in app.workers if not worker.is_finished]
    screen = app.screen
    widgets = screen.walk_children(with_self=True)
    return not (
        app.frame_is_due
        or app.message_queue_size
        or any(worker.node is not app or (worker.group == "calls" and not calls_are_held) for worker in working)
        # Textual has no public word for the rest.
        or app._batch_count
        or screen._repaint_required
        or screen._scroll_required
        or screen._dirty_widgets
        or any(each.message_queue_size or each._next_callbacks or not each.is_mounted for each in widgets)
        or any(each._layout_required for each in widgets)
    )


class Screen:
    """It looks at the app only while that is at rest, and a click lands in the same instant as the look before it."""

    def __init__(self, host, app, pilot):
        self.host, self.app, self.pilot = host, app, pilot
        self.chat = host.session("chat")
        self.composer = app.query_one(Composer)
        self.delays = []
        self.text = ""
        """What the last look saw."""

    @property
    def rows(self):
        """The text at the start of each queued row, from top to bottom."""
        lines = [line for line in self.text.splitlines() if "Send now  Remove" in line]
        return [line.strip("│ ").split("   ")[0] for line in lines]

    async def until(self, condition, what="the condition"):
        """Look until `condition()` is true, and return its value."""
        deadline = time.monotonic() + PATIENCE

        def look():
            if not at_rest(self.app, not all(go.is_set() for go in self.delays)):
                return None
            self.text = "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())
            return condition()

        while not (value := await self._between_draws(look)):
            assert time.monotonic() < deadline, f"waited in vain for {what} on\n{self.text}"
            await asyncio.sleep(0.02)
        return value

    async def _between_draws(self, function):
        done = asyncio.get_running_loop().create_future()
        assert self.app.call_later(lambda: done.set_result(function())), "the app has ended"
        return await asyncio.wait_for(done, PATIENCE)

    async def press(self, *keys):
        """In one burst, as a slow link delivers them."""
        for key in keys:
            self.app.post_message(events.Key("space", " ") if key in (" ", "space") else events.Key(key, None))
        await self._between_draws(lambda: None)
        await self.app.typed.join()

    async def shows(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts), texts)

    async def lacks(self, text):
        await self.until(lambda: text not in self.text, f"{text!r} to go")

    async def has_rows(self, *texts):
        await self.until(lambda: self.rows == list(texts), f"the rows {texts}")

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
        """Click `label`, on the last line that also has `on`."""

        await self.until(lambda: (at := self.find(label, on)) and self._click_at(*at), f"{label!r} beside {on!r}")
        await self.shows()

    def find(self, label, on=""):
        lines = reversed(list(enumerate(self.text.splitlines())))
        return next(((line.rindex(label), y) for y, line in lines if label in line and on in line), None)

    def _click_at(self, x, y):
        """Not `Pilot.click`, which lets the screen change before each of the three events."""
        if self.app.get_widget_at(x, y)[0].has_class("-active"):  # a button is deaf while it shows the last click
            return False
        for event in (events.MouseDown, events.MouseUp, events.Click):
            self.app.screen._forward_event(event(None, x, y, 0, 0, 1, False, False, False))
        return True


def delay(screen, name):
    """Makes the screen's calls of `name` wait for the event that is returned."""
    session, go = screen.app.model.session, asyncio.Event()
    call = getattr(session, name)

    async def delayed(*args, **options):
        await go.wait()
        return await call(*args, **options)

    setattr(session, name, delayed)
    screen.delays.append(go)
    return go


@asynccontextmanager
async def opened(store, agent, size=(80, 24), **options):
    async with AsyncHost(store, agent, **options) as host:
        app = ChatApp(host, "chat")
        app.animation_level = "none"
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
