"""Makes a burst of keys, from a slow link or a busy machine, do what the same keys do one by one."""

import asyncio
import unicodedata

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

from turnkeeper.console.wording import inert

PATIENCE = 2.0
"""The longest that a busy widget can hold up the next key."""


class OrderedKeysApp(App[None]):
    """Hands on a key only once the one before it has had its effect.

    Textual routes each key as it arrives, but runs its binding later, behind the rest of the burst. Left to that,
    Backspace deletes the wrong letter, and what follows a change of focus goes to the widget that had it before.
    """

    def __init__(self) -> None:
        super().__init__()
        self.typed: asyncio.Queue[events.Event] = asyncio.Queue()

    def on_mount(self) -> None:
        self.run_worker(self._hand_on_keys())

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.typed.put_nowait(_keeping_text(event))
        else:
            await super().on_event(event)

    async def _hand_on_keys(self) -> None:
        while self.return_code is None:
            event = await self.typed.get()
            screen = self.screen
            bubbles_through = (self.focused or screen).ancestors_with_self
            await super().on_event(event)
            for node in bubbles_through:
                await _caught_up(node)
            if self.is_running and self.screen is not screen:  # a dialog takes the focus as it opens
                await _caught_up(self.screen)
            self.typed.task_done()


def _keeping_text(event: events.Key | events.Paste) -> events.Event:
    """Textual's fields drop a key that fails `str.isprintable`, but take the same character as a paste.

    Joiners, most kinds of space, and emoji that are newer than Python all fail it.
    """
    if isinstance(event, events.Key) and event.character and not event.is_printable:
        is_control = any(unicodedata.category(each) == "Cc" for each in event.character)
        return event if is_control else events.Paste(inert(event.character))
    return event


async def _caught_up(node: MessagePump) -> None:
    reached = asyncio.get_running_loop().create_future()
    if node.call_later(reached.set_result, None):
        await asyncio.wait([reached], timeout=PATIENCE)
