"""What the inspection commands print: JSON for programs, and tables for people."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from turnkeeper import Entry, Inspector, SessionInfo, Snapshot, Trace, TurnInfo
from turnkeeper.console import wording
from turnkeeper.console.wording import inert, one_line

PAGE = 1000

_STYLES = {
    "running": "green",
    "completed": "green",
    "held": "yellow",
    "interrupted": "yellow",
    "failed": "red",
    "user": "cyan",
    "assistant": "green",
    "tool_call": "magenta",
    "tool_result": "magenta",
}


def print_json(console: Console, data: object) -> None:
    print(json.dumps(data, indent=2), file=console.file)  # ASCII only, so no control character gets through


def all_sessions(inspector: Inspector) -> list[SessionInfo]:
    found: list[SessionInfo] = []
    while page := inspector.sessions(after=found[-1].id if found else None, limit=PAGE):
        found += page
    return found


def print_sessions(console: Console, sessions: list[SessionInfo]) -> None:
    if not sessions:
        console.print("The store has no sessions.")
        return
    table = Table(Column("SESSION", overflow="fold"), "STATUS", "QUEUED", "HOLD", box=None, pad_edge=False)
    for each in sessions:
        hold = each.hold.reason if each.hold else ""
        table.add_row(Text(inert(each.id)), _styled(each.status), str(each.queue_length), hold)
    console.print(table)


def print_session(console: Console, id: str, snapshot: Snapshot, entries: list[Entry], *, more: bool) -> None:
    facts: list[tuple[str, str | Text]] = [("Session", Text(inert(id), "bold"))]
    if turn := snapshot.turn or snapshot.last_turn:
        facts.append(("Turn" if snapshot.turn else "Last turn", _turn(turn)))
    hold = snapshot.hold
    facts.append(("Hold", Text.assemble((hold.reason, "yellow"), ": ", wording.hold_text(hold)) if hold else "none"))
    facts += [("Waiting", Text(f"{each.kind}: {wording.request_line(each)}")) for each in snapshot.requests]
    _print_rows(console, facts)

    rows = [("sending", each) for each in snapshot.sending]
    rows += [("promoted" if each.promoted else "queued", each) for each in snapshot.queue]
    console.print("\nQueue" if rows else "\nThe queue is empty.", style="bold")
    _print_rows(console, ((state, _under(inert(each.id), wording.message_line(each))) for state, each in rows))

    lines = [(_styled(entry.role), _entry(entry)) for entry in entries if not wording.is_silent(entry)]
    if snapshot.reply:
        lines.append((Text("streaming", "green"), Text(inert(snapshot.reply))))
    title = f"Transcript (the newest {len(entries)}; --limit shows more)" if more else "Transcript"
    console.print(f"\n{title if lines else 'The transcript is empty.'}", style="bold")
    _print_rows(console, lines)


def print_trace(console: Console, trace: Trace) -> None:
    message = trace.message
    facts: list[tuple[str, str | Text]] = [
        ("Message", Text(inert(message.id), "bold")),
        ("Text", Text(wording.message_line(message))),
    ]
    if message.revision:
        facts.append(("Edited", wording.counted(message.revision, "time")))
    _print_rows(console, facts)
    console.print()
    for moment, proof, detail in _proofs(trace):
        if moment:
            console.print(Text.assemble(wording.local_time(moment), (f"  {proof:<12}", "bold"), one_line(detail)))
    console.print(Text(f"\n{_whereabouts(trace)}"), soft_wrap=True)


def _proofs(trace: Trace) -> Iterator[tuple[datetime | None, str, str]]:
    message, turn = trace.message, trace.turn
    yield trace.accepted_at, "accepted", f"from {message.principal.id}"
    yield trace.promoted_at, "promoted", f"by {trace.promoted_by}"
    yield trace.handed_off_at, "handed off", "as steering" if trace.steering else "as a turn's input"
    yield trace.executed_at, "executed", "taken by the agent"
    yield trace.cancelled_at, "cancelled", message.reason or ""
    if turn:
        yield trace.turn_ended_at, "turn ended", turn.status


def _whereabouts(trace: Trace) -> str:
    message, turn = trace.message, trace.turn
    if message.state == "cancelled":
        return "It was cancelled, and no agent saw it."
    if turn is None:
        return "It waits in the queue. `turnkeeper show` gives its place, and any hold."
    if message.state == "handed_off":
        return f"It is bound to turn {turn.id}, whose agent has not taken it yet."
    return f"The agent took it, so it may have reached the model.\nIts turn is {_turn(turn).plain}."


def _turn(turn: TurnInfo) -> Text:
    error = f": {one_line(turn.error)}" if turn.error else ""
    return Text.assemble(f"{turn.id} (", _styled(turn.status), f"{error})")


def _entry(entry: Entry) -> Text:
    if entry.message:
        files = "".join(f"\nattached: {name}" for name in wording.attachment_names(entry.message.draft))
        return _under(inert(entry.id), (inert(entry.text) + files).lstrip("\n"))
    if entry.role == "tool_call":
        return Text(wording.call_line(entry.text, entry.data))
    text = Text(inert(wording.entry_text(entry)))
    return text.append(" (partial)" if entry.partial else "", "yellow")


def _under(id: str, text: str) -> Text:
    """A message with the id that `trace` takes."""
    return Text.assemble(text, (f"\nid: {id}", "dim"))


def _styled(word: str) -> Text:
    return Text(word, _STYLES.get(word, ""))


def _print_rows(console: Console, rows: Iterable[tuple[str | Text, str | Text]]) -> None:
    """Each text beside its label. Only a terminal gets it wrapped, so that a pipe can be searched."""
    for label, body in rows:
        margin, text = Text.assemble(label), Text.assemble(body)
        margin.set_length(max(len(margin) + 2, 13))
        lines = text.wrap(console, max(console.width - len(margin), 20)) if console.is_terminal else text.split()
        for line in lines:
            console.print(margin + line, soft_wrap=True)
            margin = Text(" " * len(margin))
