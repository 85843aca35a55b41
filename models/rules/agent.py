"""What a running agent does to its turn."""

from msgspec.structs import replace

from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.messages.commands import Checkpoint, Inspect
from turnkeeper.models.messages.protocol import Append, End, Take
from turnkeeper.models.records import Entry, Message
from turnkeeper.models.rows import ChunkRow, SessionRow, TurnRow
from turnkeeper.models.rules.decision import Decision
from turnkeeper.models.rules.settlement import settle
from turnkeeper.models.rules.steering import reserve


def take(decision: Decision, call: Take) -> list[Message]:
    state = decision.state
    turn = decision.own_turn(call.run)
    # A steerable take accepts every offer at once, so that clicks made together arrive together.
    while call.steerable and state.queue and (reserved := reserve(decision)):
        decision.hand_off(reserved, turn, steering=True)
    if state.sending or not turn.proven:
        for row in (*state.missed.values(), *state.sending.values()):
            place = decision.append(turn, "user", data=call.data, id=row.id).place
            at = row.finished_at or decision.now
            decision.put_message(replace(row, state="executed", reason=None, place=place, finished_at=at))
        decision.put_turn(replace(turn, proven=True, unproven_starts=0, inputs=tuple(state.inputs)))
    return [state.message(row) for row in list(state.inputs.values())[call.seen :]]


def append(decision: Decision, call: Append) -> Entry:
    turn = decision.own_turn(call.run, stopping_too=True)
    if call.role == "summary" and turn.kind != "compact":
        raise InvalidArgument("only a compact turn may record a summary; start one with Session.compact()")
    if call.role == "summary" and turn.open_calls:
        raise InvalidArgument("record each tool_result before the summary, or the history would begin with one")
    row = decision.append(turn, call.role, call.text, call.data, call.call_id)
    if call.role == "assistant":
        decision.take_stream()
        decision.state.reply = call.text
        decision.put_turn(replace(turn, reply_place=row.place))
    elif call.role == "summary":
        decision.take_stream()
        decision.session.history_from = row.place
    elif call.role == "tool_call":
        decision.put_turn(replace(turn, open_calls=(*turn.open_calls, call.call_id)))
    elif call.call_id in turn.open_calls:
        at = turn.open_calls.index(call.call_id)
        decision.put_turn(replace(turn, open_calls=turn.open_calls[:at] + turn.open_calls[at + 1 :]))
    return row.entry()


def end(decision: Decision, notice: End) -> None:
    if turn := decision.state.running(notice.run):
        if notice.seen is not None and notice.seen < len(decision.state.inputs):
            _note_missed(decision, turn, notice.seen, notice.read)
        settle(decision, turn, notice.outcome, notice.error, notice.after)


def _note_missed(decision: Decision, turn: TurnRow, seen: int, read: str | None) -> None:
    """Mark the inputs that reached the agent neither through `take()` nor through `history()`."""
    inputs = decision.state.inputs
    if read in inputs:
        seen = max(seen, list(inputs).index(read) + 1)
    for row in list(inputs.values())[seen:]:
        if row.turn_id == turn.id and row.reason != "stopped":
            decision.put_message(replace(row, reason="missed"))


def checkpoint(decision: Decision, command: Checkpoint) -> None:
    state = decision.state
    if decision.streamed and state.running() and not decision.used_stream:
        text = "".join(decision.streamed)
        decision.put(ChunkRow, ChunkRow(decision.session.id, len(state.chunks), text), len(text))
        state.chunks += (text,)
        decision.used_stream = True


def inspect(decision: Decision, command: Inspect) -> tuple[SessionRow, TurnRow]:
    return decision.session, decision.own_turn(command.run)
