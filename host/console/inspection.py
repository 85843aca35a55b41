"""What the commands that read a store print for people."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from rich.console import Console
from rich.text import Text

from turnkeeper import Entry, Message, Request, SessionInfo, Snapshot, Trace, TurnInfo
from turnkeeper.console import wording
from turnkeeper.console.arguments import argument_lines
from turnkeeper.console.wording import inert, one_line

_STYLES = {
    "running": "green",
    "completed": "green",
    "held": "yellow",
    "asking": "yellow",
    "interrupted": "yellow",
    "failed": "red",
    "user": "cyan",
    "assistant": "green",
    "tool_call": "magenta",
    "tool_result": "magenta",
    "reasoning": "dim",
    "file": "bold",
    "hunk": "cyan",
    "added": "green",
    "removed": "red",
}


def print_sessions(console: Console, sessions: list[SessionInfo], user: str | None) -> None:
    if not sessions:
        console.print(Text("The store has no sessions" + ("." if user is None else f" of {one_line(user)}.")))
        return
    rows = [
        [Text(name, "bold") for name in ("SESSION", "STATUS", "QUEUED", "HOLD", "USER", "CREATED", "ACTIVE", "TITLE")]
    ]
    for each in sessions:
        status = "asking" if each.open_requests else each.status
        cells = [str(each.queue_length), each.hold.reason if each.hold else "", one_line(each.user or "")]
        cells += [
            wording.short_time(each.created_at),
            wording.short_time(each.updated_at),
            one_line(each.title or "", 60),
        ]
        rows.append([Text(inert(each.id)), _styled(status), *map(Text, cells)])
    _print_columns(console, rows)


def print_session(console: Console, id: str, snapshot: Snapshot, entries: list[Entry], *, more: bool) -> None:
    facts: list[tuple[str, str | Text]] = [("Session", Text(inert(id), "bold"))]
    named = {"Title": snapshot.settings.title, "User": snapshot.settings.user}
    facts += [(name, one_line(value, 1000)) for name, value in named.items() if value]
    if turn := snapshot.turn or snapshot.last_turn:
        facts.append(("Turn" if snapshot.turn else "Last turn", _turn(turn)))
        if usage := wording.usage_text(turn.usage):
            facts.append(("Usage", usage))
    hold = snapshot.hold
    facts.append(("Hold", Text.assemble((hold.reason, "yellow"), ": ", wording.hold_text(hold)) if hold else "none"))
    facts += [("Waiting", _request(each)) for each in snapshot.requests]
    _print_rows(console, facts)

    rows = [("sending", each) for each in snapshot.sending]
    rows += [("promoted" if each.promoted else "queued", each) for each in snapshot.queue]
    rows += [("scheduled", each) for each in snapshot.scheduled]
    console.print("\nQueue" if rows else "\nThe queue is empty.", style="bold")
    _print_rows(console, ((state, _queued(each)) for state, each in rows))

    lines = list(_entry_rows(entries))
    if snapshot.reply:
        lines.append((Text("streaming", "green"), Text(inert(snapshot.reply))))
    title = f"Transcript (the newest {len(entries)}; --limit shows more)" if more else "Transcript"
    console.print(f"\n{title if lines else 'The transcript is empty.'}", style="bold")
    _print_rows(console, lines)


def print_transcript(console: Console, entries: list[Entry]) -> None:
    if not entries:
        console.print("The transcript is empty.")
    _print_rows(console, _entry_rows(entries))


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
    if message.due_at:
        return f"It is scheduled, and joins the queue {wording.when(message.due_at)}."
    if turn is None:
        return "It waits in the queue. `turnkeeper show` gives its place, and any hold."
    if message.state == "handed_off":
        return f"It is bound to turn {turn.id}, whose agent has not taken it yet."
    return f"The agent took it, so it may have reached the model.\nIts turn is {_turn(turn).plain}."


def _turn(turn: TurnInfo) -> Text:
    error = f": {one_line(turn.error)}" if turn.error else ""
    return Text.assemble(f"{turn.id} (", _styled(turn.status), f"{error})")


def _queued(message: Message) -> Text:
    due = f"\ndue {wording.when(message.due_at)}" if message.due_at else ""
    return _under(inert(message.id), wording.message_line(message) + due)


def _request(request: Request) -> Text:
    """All of it, since this is what gets approved."""
    lines = [Text(f"{request.kind}: {one_line(request.tool)} ({request.effect})" if request.tool else request.kind)]
    if request.args is not None:
        lines += [Text(text, _STYLES.get(kind, "")) for text, kind in argument_lines(request.args)]
    if request.plan:
        lines.append(Text(inert(request.plan)))
    for each in request.questions:
        lines.append(Text(inert(each.text + (f" [{' | '.join(each.options)}]" if each.options else ""))))
    return _under(inert(request.id), Text("\n").join(lines))


def _entry_rows(entries: list[Entry]) -> Iterator[tuple[Text, Text]]:
    for entry in entries:
        mark = Text("(superseded) " if entry.superseded else "", "yellow")
        if entry.reasoning:
            yield _styled("reasoning"), Text.assemble(mark, (inert(entry.reasoning), "dim"))
        if not wording.is_silent(entry):
            yield _styled(entry.role), Text.assemble(mark, _entry(entry))


def _entry(entry: Entry) -> Text:
    if entry.message:
        files = "".join(f"\nattached: {name}" for name in wording.attachment_names(entry.message.draft))
        return _under(inert(entry.id), (inert(entry.text) + files).lstrip("\n"))
    if entry.role == "tool_call":
        return Text(wording.call_line(entry.text, entry.data))
    text = Text(inert(wording.entry_text(entry)))
    return text.append(" (partial)" if entry.partial else "", "yellow")


def _under(id: str, text: str | Text) -> Text:
    """With the id that other commands take."""
    return Text.assemble(text, (f"\nid: {id}", "dim"))


def _styled(word: str) -> Text:
    return Text(word, _STYLES.get(word, ""))


def _print_columns(console: Console, rows: list[list[Text]]) -> None:
    """One line for each row, however long, so that an id can be copied and a pipe searched. Empty columns go."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    for column in columns[:-1]:
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.pad_right(width - cell.cell_len)
    console.print(Text("\n").join(Text("  ").join(row) for row in zip(*columns, strict=True)), soft_wrap=True)


def _print_rows(console: Console, rows: Iterable[tuple[str | Text, str | Text]]) -> None:
    """Each text beside its label. Only a terminal gets it wrapped, so that a pipe can be searched."""
    for label, body in rows:
        margin, text = Text.assemble(label), Text.assemble(body)
        margin.set_length(max(len(margin) + 2, 13))
        lines = text.wrap(console, max(console.width - len(margin), 20)) if console.is_terminal else text.split()
        for line in lines:
            console.print(margin + line, soft_wrap=True)
            margin = Text(" " * len(margin))
