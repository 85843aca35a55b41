"""The chat screen: events come in and are drawn, and keys and clicks go out as calls."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Literal

from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalGroup
from textual.reactive import var
from textual.screen import Screen

from turnkeeper import AsyncClient, AsyncHost, AsyncSession, ChildStatus, Event, Snapshot, TurnkeeperError
from turnkeeper.console.chat import status
from turnkeeper.console.chat.composer import Composer
from turnkeeper.console.chat.drafts import SessionDraft
from turnkeeper.console.chat.health import HealthView, health_of
from turnkeeper.console.chat.ordered_keys import OrderedKeysApp
from turnkeeper.console.chat.palette import session_calls
from turnkeeper.console.chat.queue_view import NARROW, ROW_KEYS, QueueRow, QueueView
from turnkeeper.console.chat.request_view import RequestView
from turnkeeper.console.chat.session_picker import SessionPicker
from turnkeeper.console.chat.steady_footer import SteadyFooter
from turnkeeper.console.chat.titles import entitle
from turnkeeper.console.chat.transcript import Transcript
from turnkeeper.console.queue_model import Action, QueueModel
from turnkeeper.console.wording import one_line

FRAME = 1 / 30
RECONNECT = 1.0
WELCOME = """
[b]Write a message, and keep writing while the agent works.[/]

What you send meanwhile waits in a queue that survives a crash.
A queued message can be moved, edited, removed, or sent now.
"""


class ChatApp(OrderedKeysApp):
    """A client of an open `host`, showing one session at a time."""

    TITLE = "turnkeeper chat"
    CSS_PATH = "chat.tcss"
    AUTO_FOCUS = "Composer"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (NARROW, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (20, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "stop", "Stop"),
        Binding("ctrl+g", "abort", "Abort"),
        Binding("f4", "edit_earlier", "Edit"),
        Binding("f5", "regenerate", "Regenerate", priority=True),
        Binding("ctrl+o", "sessions", "Sessions"),
        Binding("ctrl+q", "quit", "Quit", priority=True),
        Binding("ctrl+p", "command_palette", "More", show=False, priority=True),
        Binding("ctrl+r", "resume", "Resume", show=False),
        Binding("ctrl+t", "retry", "Retry", show=False),
        Binding("ctrl+y", "answer(True)", "Agree", show=False, priority=True),
        Binding("ctrl+n", "answer(False)", "Decline", show=False),
        Binding("f2", "plan_mode", "Plan mode", show=False),
        Binding("f3", "details", "Details", show=False),
        Binding("pageup", "page(-1)", "Earlier", show=False, priority=True),
        Binding("pagedown", "page(1)", "Later", show=False, priority=True),
        Binding("ctrl+home", "first", "First message", show=False),
        Binding("ctrl+end", "last", "Last message", show=False),
    ]

    turn_is_open = var(False, bindings=True)
    can_go_back = var(False, bindings=True)

    def __init__(
        self,
        host: AsyncHost | AsyncClient,
        session_id: str,
        *,
        hint: str = "",
        agent_health: Callable[[], ChildStatus | None] = lambda: None,
    ) -> None:
        super().__init__()
        self.theme = "tokyo-night"
        self._host = host
        self._agent_health = agent_health
        self._health = HealthView()
        self.frame_is_due = False
        self._top_line = status.TopLine()
        self._transcript = Transcript(WELCOME + hint)
        self._request_slot = VerticalGroup()
        self._request: RequestView | None = None
        self._notices = status.Notices()
        self._queue = QueueView(self._choose)
        self._composer = Composer(self._submit, self._cancel_edit)
        self._drafts: dict[str, SessionDraft] = {}
        self._models: dict[str, QueueModel] = {}
        self.model = self._model_of(host.session(session_id))

    @property
    def unsent(self) -> dict[str, str]:
        """The text of each session's draft, by the session's id."""
        return {id: each.draft.text for id, each in self._drafts.items() if each.draft.text.strip()}

    def compose(self) -> ComposeResult:
        yield self._top_line
        yield Vertical(self._transcript, self._request_slot, self._notices, self._queue, id="middle")
        yield self._composer
        yield SteadyFooter()

    def on_mount(self) -> None:
        self.run_worker(self._watch_health())
        self._show_session()

    def watch_app_focus(self, was_active: bool, is_active: bool) -> None:
        if is_active and not was_active and self.focused is None:  # what had it went while the user was away
            self._composer.catch_focus(ROW_KEYS)

    def _model_of(self, session: AsyncSession) -> QueueModel:
        if session.id not in self._models:
            self._drafts[session.id] = SessionDraft()
            self._models[session.id] = QueueModel(session, self._drafts[session.id], self._tell)
        return self._models[session.id]

    def _show_session(self) -> None:
        self._drafts[self.model.session.id].show_in(self._composer)
        self.run_worker(self._watch_session(), group="session", exclusive=True)

    # From the host to the screen

    async def _watch_session(self) -> None:
        model, complaint = self.model, ""
        while True:
            try:
                async with model.session.events() as stream:
                    async for event in stream:
                        self._apply(model, event)
                return
            except TurnkeeperError as error:
                if complaint != (complaint := str(error)):
                    self._tell(complaint)
                await asyncio.sleep(RECONNECT)

    def _apply(self, model: QueueModel, event: Event) -> None:
        model.apply(event)
        if event.kind == "snapshot":
            self._transcript.open(model.session, model.snapshot)
        elif event.kind == "entry":
            self._transcript.append(model.snapshot.entries[-1])
            self._transcript.stream(model.snapshot)
        elif event.kind == "fault":
            self._tell(event.data["message"])
        self._draw_soon()

    async def _watch_health(self) -> None:
        async for health in health_of(self._host, self._agent_health):
            if health != self._health:
                self._health = health
                self._draw_soon()

    def _draw_soon(self) -> None:
        """However fast events come, the screen is drawn once a frame."""
        if not self.frame_is_due:
            self.frame_is_due = True
            # Not `set_timer`, which drops a timer that starts late: the screen would never be drawn again.
            asyncio.get_running_loop().call_later(FRAME, self.call_later, self._draw)

    async def _draw(self) -> None:
        if not self.is_running or self.return_code is not None:
            return  # the widgets are being taken down
        self.frame_is_due = False
        snapshot = self.model.snapshot
        self._transcript.stream(snapshot)
        self._top_line.show(self.model.session.id, snapshot, self._health.children)
        self._notices.shown = tuple(status.notices(snapshot, self._health))
        self.turn_is_open = snapshot.turn is not None
        self.can_go_back = self.model.can_go_back
        self._composer.replacing = self.model.replacing is not None
        await self._queue.show(self.model.rows)
        await self._show_request()

    async def _show_request(self) -> None:
        request = next(iter(self.model.snapshot.requests), None)
        if self._request and self._request.request != request:
            view, self._request = self._request, None
            if (focused := view.screen.focused) and view in focused.ancestors:
                self._composer.catch_focus()
            await view.remove()
        self._composer.screen.set_class(request is not None, "asking")
        if request and not self._request:
            view = RequestView(request)
            await self._request_slot.mount(view)
            self._request = view

    def _tell(self, text: str) -> None:
        self.notify(one_line(text), severity="warning", markup=False)

    # From the user to the host

    def _call(self, call: Callable[[], Awaitable[object]]) -> None:
        """In the background, so that a slow store never freezes the screen."""

        async def told() -> None:
            try:
                await call()
            except TurnkeeperError as error:
                self._tell(str(error))

        self.run_worker(told(), group="calls")

    def _submit(self, when_busy: Literal["queue", "steer"]) -> None:
        model = self.model
        submitted = model.submit(when_busy)

        async def send() -> None:
            await submitted
            self._draw_soon()
            if model.snapshot.settings.title is None:
                await entitle(model.session)

        self._call(send)
        self._composer.replacing = False
        self._transcript.follow()

    def _choose(self, action: Action, message_id: str) -> None:
        self._call(partial(self.model.act, action, message_id))

    def on_request_view_answered(self, answered: RequestView.Answered) -> None:
        self._call(partial(self.model.session.answer, answered.request_id, **answered.arguments))

    def on_composer_left_upwards(self) -> None:
        if self._queue.children:
            self.screen.set_focus(self._queue.children[-1])
        else:
            self._composer.catch_focus(ROW_KEYS)  # the last row may have gone a moment ago

    def _cancel_edit(self) -> None:
        self.model.cancel_edit()
        self._composer.replacing = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        snapshot = self.model.snapshot
        if action in ("stop", "abort", "sessions") and isinstance(self.focused, QueueRow):
            return False  # leaves the footer's room to the row's own keys
        if action in (("stop", "abort") if self.can_go_back else ("edit_earlier", "regenerate")):
            return False  # the two pairs share a place in the footer
        if action in ("answer", "page", "regenerate") and len(self.screen_stack) > 1:
            return False
        possible = {
            "stop": self.turn_is_open,
            "abort": self.turn_is_open,
            "resume": status.can_resume(snapshot),
            "retry": status.can_retry(snapshot),
            "answer": self._request is not None,
        }
        return possible.get(action, True) or None

    async def action_quit(self) -> None:
        """Let the host answer first: until it has, a message that was sent or taken back is nowhere else."""
        await asyncio.gather(*(worker.wait() for worker in self.workers if worker.group == "calls"))
        self.call_later(self.exit)  # behind a draw that is under way, which could not mount its widgets

    def action_stop(self) -> None:
        self._call(self.model.stop)

    def action_abort(self) -> None:
        self._call(partial(self.model.stop, abort=True))

    def action_resume(self) -> None:
        self._call(self.model.session.resume)
        self._composer.focus()

    def action_retry(self) -> None:
        if last := self.model.snapshot.last_turn:
            self._call(partial(self.model.session.retry, last.id))
        self._composer.focus()

    def action_regenerate(self) -> None:
        self._call(self.model.regenerate)
        self._transcript.follow()

    def action_edit_earlier(self) -> None:
        self.model.edit_earlier()
        self._composer.replacing = self.model.replacing is not None
        self._composer.focus()

    def action_details(self) -> None:
        self._transcript.toggle_details()

    def action_restart(self, child: str) -> None:
        if isinstance(self._host, AsyncHost):
            self._call(partial(self._host.restart, child))
        self._composer.focus()

    def action_answer(self, agree: bool) -> None:
        if self._request:
            self._request.choose(agree)

    def action_plan_mode(self) -> None:
        in_plan_mode = self.model.snapshot.settings.mode == "plan"
        self._call(partial(self.model.session.configure, mode="default" if in_plan_mode else "plan"))

    def action_page(self, direction: int) -> None:
        self._transcript.call_later(self._transcript.scroll_lines, direction * max(1, self._transcript.size.height - 1))

    def action_first(self) -> None:
        self._transcript.call_later(self._transcript.scroll_to_start)

    def action_last(self) -> None:
        self._transcript.call_later(self._transcript.follow)

    def action_sessions(self) -> None:
        self.push_screen(SessionPicker(self._host), self._switch_to)

    def _switch_to(self, session_id: str | None) -> None:
        if session_id is None:
            return
        try:
            session = self._host.session(session_id)
        except TurnkeeperError as error:
            self._tell(str(error))
            return
        self._drafts[self.model.session.id].put_away()
        self.model.snapshot = Snapshot()  # it is not kept up to date from here on
        self.model = self._model_of(session)
        self._show_session()

    def get_system_commands(self, screen: Screen[Any]) -> Iterator[SystemCommand]:
        for title, help, call in session_calls(self.model):
            yield SystemCommand(title, help, partial(self._call, call))
        yield SystemCommand("Details", "Unfold or fold reasoning, results and usage (F3)", self.action_details)
        yield from (each for each in super().get_system_commands(screen) if each.title in ("Keys", "Theme", "Quit"))
