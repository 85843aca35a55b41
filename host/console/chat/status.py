"""The top line, and the notices that say why nothing runs and what to do about it."""

from collections.abc import Iterator
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalGroup
from textual.content import Content
from textual.reactive import reactive
from textual.widgets import Button, Static

from turnkeeper import ChildStatus, Snapshot
from turnkeeper.console.chat.fitted_label import FittedLabel
from turnkeeper.console.chat.health import HealthView
from turnkeeper.console.wording import MUTED, counted, hold_text, one_line

RESUMABLE = ("paused", "backoff", "stopped", "failing", "restart")
_HEALTH = {"running": "$text-success", "restarting": "$text-warning", "failed": "$text-error"}


class Notice(NamedTuple):
    text: str
    button: str = ""
    action: str = ""


def can_resume(snapshot: Snapshot) -> bool:
    return snapshot.hold is not None and snapshot.hold.reason in RESUMABLE


def can_retry(snapshot: Snapshot) -> bool:
    last = snapshot.last_turn
    return snapshot.turn is None and last is not None and last.status != "completed" and last.kind != "plan"


def notices(snapshot: Snapshot, health: HealthView) -> Iterator[Notice]:
    yield from (Notice(f"{each[0].upper()}{each[1:]}.") for each in health.problems)
    for child in health.children:
        if child.state == "failed":
            text = f"The {child.name} failed: {one_line(child.error or '')}"
            ours = child.name in health.restartable
            yield Notice(text, "Restart", f"restart({child.name!r})") if ours else Notice(text)
    if snapshot.turn is None and (last := snapshot.last_turn) and last.status != "completed":
        text = "The last turn failed" if last.status == "failed" else f"The last turn was {last.status}"
        text += f": {one_line(last.error)}" if last.error else "."
        yield Notice(text, "^t Retry", "retry") if can_retry(snapshot) else Notice(text)
    if hold := snapshot.hold:
        text = f"Held: {hold_text(hold)}"
        yield Notice(text, "^r Resume", "resume") if can_resume(snapshot) else Notice(text)


class Notices(VerticalGroup):
    shown: reactive[tuple[Notice, ...]] = reactive((), recompose=True)

    def compose(self) -> ComposeResult:
        for notice in self.shown:
            with Horizontal():
                yield Static(Content(notice.text))
                if notice.button:
                    yield Button(notice.button, "warning", action=f"app.{notice.action}", compact=True)


class TopLine(Horizontal):
    def compose(self) -> ComposeResult:
        yield Static("turnkeeper", id="name")
        yield FittedLabel(id="session")
        yield FittedLabel(id="activity")
        yield Static(id="title")
        yield FittedLabel(id="health")

    def show(self, session_id: str, snapshot: Snapshot, children: tuple[ChildStatus, ...]) -> None:
        settings = snapshot.settings
        session = Content.assemble(
            (one_line(session_id, 20), "bold"),
            (f"  {settings.mode} mode" if settings.mode != "default" else "", "$text-accent"),
            (f"  {settings.permission}" if settings.permission != "ask" else "", "$text-accent"),
        )
        parts = {
            "session": session,
            "activity": _activity(snapshot),
            "health": Content("  ").join(map(_health, children)),
        }
        title = self.query_one("#title", Static)
        if title.content != (text := Content(one_line(settings.title or ""))):
            title.update(text, layout=False)
        for id, content in parts.items():
            self.query_one(f"#{id}", FittedLabel).show(content)


def _activity(snapshot: Snapshot) -> Content:
    turn = snapshot.turn
    if snapshot.requests:
        return Content.styled("waiting for you", "$text-warning")
    if turn and turn.status == "running":
        return Content.styled("stopping" if turn.stopping else "working", "$text-success")
    return Content.styled("held", "$text-warning") if snapshot.hold else Content.styled("idle", MUTED)


def _health(child: ChildStatus) -> Content:
    never_ran = child.state == "restarting" and not child.restarts and child.error is None
    state = "ok" if child.state == "running" else "starting" if never_ran else child.state
    restarts = f" ({counted(child.restarts, 'restart')})" if child.restarts else ""
    return Content.assemble(("● ", _HEALTH[child.state]), (f"{child.name} {state}{restarts}", MUTED))
