"""The dialog for switching sessions."""

from datetime import datetime
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList
from textual.widgets.option_list import Option

from turnkeeper import AsyncClient, AsyncHost, SessionInfo, TurnkeeperError
from turnkeeper.console.wording import age, one_line

PAGE = 100


class SessionPicker(ModalScreen[str]):
    """Gives the id of a stored session, or of a new one."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Cancel"),
        Binding("down", "app.focus('stored')", show=False),
    ]

    def __init__(self, host: AsyncHost | AsyncClient) -> None:
        super().__init__()
        self._host = host
        self._listed: list[SessionInfo] = []

    def compose(self) -> ComposeResult:
        with Vertical() as dialog:
            dialog.border_title = "Sessions"
            yield Input(placeholder="Type a name to open or start one, or pick below", compact=True)
            yield OptionList(id="stored", compact=True)
            with Horizontal():
                yield Button("Open", "primary", id="open", compact=True)
                yield Button("New", id="new", compact=True)
                yield Button("Cancel", id="cancel", compact=True)

    async def on_mount(self) -> None:
        await self._list_more()
        self.query_one(OptionList).action_first()

    def on_input_submitted(self) -> None:
        if name := self.query_one(Input).value.strip():
            self.dismiss(name)
        else:
            self.query_one(OptionList).action_select()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id == "open":
            self.on_input_submitted()
        else:
            self.dismiss(f"chat-{datetime.now():%m%d-%H%M%S}" if event.button.id == "new" else None)

    async def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_index < len(self._listed):
            self.dismiss(self._listed[event.option_index].id)
        else:
            event.option_list.remove_option_at_index(event.option_index)
            await self._list_more()

    async def _list_more(self) -> None:
        try:
            page = await self._host.sessions(
                order="recent", after=self._listed[-1] if self._listed else None, limit=PAGE
            )
        except TurnkeeperError as error:
            self.notify(one_line(str(error)), severity="error", markup=False)
            return
        self._listed += page
        more = [Option("More…")] if len(page) == PAGE else []
        self.query_one(OptionList).add_options([*map(_option, page), *more])


def _option(session: SessionInfo) -> Option:
    state = f"held ({session.hold.reason})" if session.hold else session.status
    facts = [one_line(session.id, 28), "waiting for you" if session.open_requests else state]
    if session.queue_length:
        facts.append(f"{session.queue_length} queued")
    if session.updated_at:
        facts.append(age(session.updated_at))
    return Option(Content.assemble(one_line(session.title or session.id, 100), (f"\n  {', '.join(facts)}", "dim")))
