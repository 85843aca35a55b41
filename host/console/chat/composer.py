"""Where the user writes."""

from collections.abc import Callable, Collection
from typing import ClassVar, Literal

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.reactive import var
from textual.widgets import TextArea

from turnkeeper import Draft
from turnkeeper.console.chat import references
from turnkeeper.console.wording import attachment_names, inert


class Composer(TextArea):
    """A text area that holds a whole draft: what it was filled with is kept beside the text."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "send_now", "Send now"),
        Binding("escape", "cancel_edit", "Cancel"),
        Binding("escape", "back", "Back"),
    ]

    escape_goes_back = var(False, bindings=True)
    """Set while the user may think that the focus is elsewhere, where Esc does not stop the turn."""

    replacing = var(False, bindings=True)
    """Set while the draft would replace a message in the transcript."""

    class LeftUpwards(Message):
        """Up was pressed on the first line."""

    def __init__(self, send: Callable[[Literal["queue", "steer"]], object], cancel_edit: Callable[[], object]) -> None:
        # Called at once, since a message to the app could arrive after the next key.
        self._send, self._cancel_edit = send, cancel_edit
        self._restored = Draft()
        self._stray_keys: Collection[str] = ()
        super().__init__(placeholder="Write a message. Enter sends it, and @path attaches a file.")
        self.highlight_cursor_line = False

    @property
    def draft(self) -> Draft:
        return references.compose(self.text, self._restored)

    @draft.setter
    def draft(self, draft: Draft) -> None:
        self._restored = draft
        self.load_text(inert(draft.text))
        self.move_cursor(self.document.end)

    def catch_focus(self, stray_keys: Collection[str] = ()) -> None:
        """Take the focus from something that is gone, whose keys were `stray_keys` and Esc.

        Any other key, or a click, shows that the user has noticed.
        """
        self.screen.set_focus(self)
        self.escape_goes_back, self._stray_keys = True, stray_keys

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        possible = {"back": self.escape_goes_back, "cancel_edit": self.replacing}
        return possible[action] if action in possible else super().check_action(action, parameters)

    def watch_replacing(self, replacing: bool) -> None:
        self.border_title = "Enter replaces this message and all that came after it" if replacing else None

    def action_cancel_edit(self) -> None:
        self._cancel_edit()
        self.escape_goes_back = False

    def action_back(self) -> None:
        self.screen.set_focus(self)
        self.escape_goes_back = False

    def on_click(self) -> None:
        self.escape_goes_back = False

    def on_key(self, event: events.Key) -> None:
        if event.key != "escape" and event.key not in self._stray_keys:
            self.escape_goes_back = False
        if event.key == "enter":
            self._send("queue")
        elif event.key in ("ctrl+j", "shift+enter"):
            self.replace("\n", *self.selection, maintain_selection_offset=False)
        elif event.key == "tab" and self.suggestion:
            self.insert(self.suggestion)
        elif event.key == "backspace" and not self.text:
            self.draft = Draft()  # drops attachments that no reference in the text stood for
        elif event.key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location):
            self.post_message(self.LeftUpwards())
        else:
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.text = inert(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def on_resize(self) -> None:
        self.call_after_refresh(self.scroll_cursor_visible)  # a request takes some of its lines

    def on_text_area_changed(self) -> None:
        names = ", ".join(attachment_names(self.draft))
        self.border_subtitle = Content(f"attached: {names}") if names else None

    def on_text_area_selection_changed(self) -> None:
        self.update_suggestion()

    def update_suggestion(self) -> None:
        row, column = self.cursor_location
        line = self.document[row] if row < self.document.line_count else ""
        self.suggestion = references.completion(line) if column == len(line) else ""

    def action_send_now(self) -> None:
        self._send("steer")
