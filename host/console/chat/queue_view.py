"""The queued rows above the composer. What each may do is for `QueueModel` to say."""

from collections.abc import Callable
from typing import ClassVar, cast

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Button, Label

from turnkeeper.console.chat.composer import Composer
from turnkeeper.console.chat.fitted_label import FittedLabel
from turnkeeper.console.queue_model import Action, Row
from turnkeeper.console.wording import message_line

# The action, its name, what its button reads, and its keys.
_ACTIONS: tuple[tuple[Action, str, str, str], ...] = (
    ("up", "Move up", "↑", "u,shift+up"),
    ("down", "Move down", "↓", "d,shift+down"),
    ("edit", "Edit", "Edit", "e"),
    ("send_now", "Send now", "Send now", "s"),
    ("remove", "Remove", "Remove", "x,delete"),
)
ROW_KEYS = frozenset({"up", "down", *(key for *_, keys in _ACTIONS for key in keys.split(","))})
NARROW = 64
"""Below this many columns, a button reads as its key, which leaves room for the message."""

Choose = Callable[[Action, str], None]
"""Called at once with an action and a message's id. A posted message could be overtaken by the next key."""


class RowButton(Button):
    def on_click(self, event: events.Click) -> None:
        if event.chain > 1:  # the first click of the two has moved another row under the pointer
            event.prevent_default()
            self.query_ancestor(QueueRow).action_leave()


class QueueRow(Horizontal, can_focus=True, can_focus_children=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(keys.partition(",")[0], f"act('{action}')", name) for action, name, _, keys in _ACTIONS),
        *(Binding(keys[2:], f"act('{action}')", name, show=False) for action, name, _, keys in _ACTIONS if keys[2:]),
        Binding("up", "step(-1)", "Row above", show=False),
        Binding("down", "step(1)", "Row below", show=False),
        Binding("escape", "leave", "Back", show=False),
    ]

    def __init__(self, row: Row, choose: Choose) -> None:
        super().__init__()
        self._choose = choose
        self._text, self._status = Label(classes="text"), FittedLabel(classes="status")
        self._buttons = {
            action: RowButton(label, name=action, compact=True, tooltip=None if label == name else name)
            for action, name, label, _ in _ACTIONS
        }
        self.show(row)

    def compose(self) -> ComposeResult:
        yield from (self._text, self._status, *self._buttons.values())

    def show(self, row: Row) -> None:
        self.row = row
        self._text.update(Content(message_line(row.message)))
        self._status.show(Content(row.status))
        for action, button in self._buttons.items():
            button.disabled = action not in row.actions
        self.set_class(bool(row.status), "leaving")

    def on_resize(self) -> None:
        for action, _, label, keys in _ACTIONS:
            shown = keys[0] if self.screen.size.width < NARROW and len(label) > 1 else label
            self._buttons[action].label = shown
            self._buttons[action].styles.width = len(shown) + 2  # `auto` would keep the old label's width

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return True if action != "act" or parameters[0] in self.row.actions else None

    def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        self.action_act(cast(Action, event.button.name))
        self.action_leave()  # after a click, what is typed must be text and not a row's keys

    def action_act(self, action: Action) -> None:
        self._choose(action, self.row.message.id)
        if action in ("edit", "remove"):
            self.give_up_focus()  # without waiting for the host, since the next keys are text

    def action_step(self, by: int) -> None:
        rows = list(self.screen.query(QueueRow))
        place = max(0, rows.index(self) + by)
        if place < len(rows):
            self.screen.set_focus(rows[place])
        else:
            self.action_leave()

    def action_leave(self) -> None:
        self.screen.query_one(Composer).action_back()

    def give_up_focus(self) -> None:
        self.screen.query_one(Composer).catch_focus(ROW_KEYS)


class QueueView(VerticalScroll, can_focus=False):
    def __init__(self, choose: Choose) -> None:
        super().__init__()
        self._choose = choose

    async def show(self, rows: list[Row]) -> None:
        """A row keeps its widget, so that the focus and a click in flight stay with their message."""
        widgets = {widget.row.message.id: widget for widget in self.query(QueueRow)}
        if [widget.row for widget in widgets.values()] == rows:
            return
        order = {row.message.id: place for place, row in enumerate(rows)}
        for id in widgets.keys() - order.keys():
            if self.screen.focused is widgets[id]:
                widgets[id].give_up_focus()  # the next key was meant for this row, not for its neighbour
            await widgets[id].remove()
        for row in rows:
            if widget := widgets.get(row.message.id):
                widget.show(row)
            else:
                await self.mount(QueueRow(row, self._choose))
        self.sort_children(key=lambda widget: order[cast(QueueRow, widget).row.message.id])
        self.display = bool(rows)
        later = sum(row.message.due_at is not None for row in rows)
        self.border_title = f"Queue: {len(rows) - later}" + (f", and {later} for later" if later else "")
        self.refresh_bindings()
