"""What a running agent does to its turn."""

from msgspec.structs import replace

from turnkeeper.models.errors import InvalidArgument, TurnStopped
from turnkeeper.models.json_values import same_json
from turnkeeper.models.messages.commands import Checkpoint, Inspect
from turnkeeper.models.messages.protocol import Append, End, Take
from turnkeeper.models.records import DID_NOT_RUN, Entry, Message
from turnkeeper.models.rows import ChunkRow, SessionRow, TurnRow
from turnkeeper.models.rules import views, waiting
from turnkeeper.models.rules.decision import Decision
from turnkeeper.models.rules.settlement import settle
from turnkeeper.models.rules.steering import reserve


def take(decision: Decision, call: Take) -> list[Message] | TurnStopped:
    state = decision.state
    turn = decision.own_turn(call.run)
    if not turn.proven and turn.resumable != call.resumable:
        turn = replace(turn, resumable=call.resumable)
    if turn.yielded or (turn.resumable and decision.env.handing_over):
        decision.put_turn(replace(turn, yielded=True))
        return TurnStopped("the host is closing, and the next one goes on with this turn; return from the agent")
    # A steerable take accepts every offer at once, so that clicks made together arrive together.
    while call.steerable and state.queue and (reserved := reserve(decision)):
        decision.hand_off(reserved, turn, steering=True)
    if state.sending or state.missed or not turn.proven:
        for row in (*state.missed.values(), *state.sending.values()):
            place = decision.append(turn, "user", data=call.data, id=row.id).place
            at = row.finished_at or decision.now
            decision.put_message(replace(row, state="executed", reason=None, place=place, finished_at=at))
        decision.put_turn(replace(turn, proven=True, unproven_starts=0, inputs=tuple(state.inputs)))
    return [state.message(row) for row in list(state.inputs.values())[call.seen :]]


def append(decision: Decision, call: Append) -> Entry:
    state, turn = decision.state, decision.own_turn(call.run, stopping_too=True)
    if call.role == "summary" and turn.kind != "compact" and not call.mid_turn:
        raise InvalidArgument("only a compact turn may record a summary; start one with Session.compact()")
    if call.role == "summary" and turn.open_calls:
        raise InvalidArgument("record each tool_result before the summary, or the history would begin with one")
    if call.role == "tool_call" and (earlier := waiting.repeated_call(decision, turn, call.call_id)):
        if earlier.text == call.text and same_json(earlier.data, call.data):
            return earlier.entry(decision.session)
        turn = turn.with_entry(decision.append(turn, "tool_result", DID_NOT_RUN, call_id=call.call_id))
        waiting.forget_call(decision, call.call_id)
    elif call.role == "tool_result" and state.requests:
        waiting.forget_call(decision, call.call_id)
    reasoning = decision.close_parts(call.role, call.call_id).get("reasoning")
    row = decision.append(
        turn,
        call.role,
        call.text,
        data=call.data,
        call_id=call.call_id,
        partial=call.partial,
        reasoning=reasoning if call.role == "assistant" else None,
        usage=call.usage,
    )
    if (grown := turn.with_entry(row)) is not turn:
        decision.put_turn(grown)
    if call.role == "assistant":
        state.texts += (call.text,)
    elif call.role == "summary":
        decision.session.history_from = row.place
    return row.entry(decision.session)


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
    if state.running():
        parts = views.joined(
            each for each in decision.streamed if (each.kind, each.call_id) not in decision.taken_parts
        )
        for part, text in parts.items():
            chunk = ChunkRow(decision.session.id, decision.next_position(), text, *part)
            decision.put((ChunkRow, chunk.number), chunk, len(text))
            state.chunks += (chunk,)
        decision.taken_parts = decision.taken_parts.union(parts)


def inspect(decision: Decision, command: Inspect) -> tuple[SessionRow, TurnRow]:
    return decision.session, decision.own_turn(command.run)
