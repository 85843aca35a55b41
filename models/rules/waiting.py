"""Tool calls that wait for a person, and how they outlive a run.

A request with a `call_id` promises that nothing of that call has run. The turn lists such calls in `waiting_calls`
until the agent is let go on with them. In a resumable turn, an answer stays stored with its request until the agent
asks for it, and handing it over is a commit of its own. So a call is either known not to have run, or is
never run again.
"""

from msgspec.structs import replace

from turnkeeper.models.json_values import same_json
from turnkeeper.models.records import Request, RequestState
from turnkeeper.models.rows import EntryRow, RequestRow, TurnRow
from turnkeeper.models.rules.decision import Decision


def keeps_answer(turn: TurnRow | None, request: Request) -> bool:
    return turn is not None and turn.resumable and not turn.ending and request.call_id is not None


def settle_request(decision: Decision, row: RequestRow, request: Request) -> None:
    """Store the answer to a tool's request or a question, or its expiry."""
    turn = decision.state.turn
    kept = keeps_answer(turn, request)
    decision.put_request(replace(row, request=request, live=kept))
    if turn and not kept:
        _let_go_on(decision, turn, request)
    elif turn and turn.status == "pending":
        # A person's answer starts the turn again. Without one, it is like a queue that was found after a restart.
        unattended = request.answered_by is None
        decision.put_turn(replace(turn, yielded=unattended))
        decision.session.restart_held |= unattended and not decision.env.auto_resume


def close_request(decision: Decision, row: RequestRow, state: RequestState) -> None:
    """Nobody will ask for its answer any more. One that it has stays on record."""
    unanswered = row.request.state == "open" or row.request.kind == "plan"
    decision.put_request(
        replace(row, request=replace(row.request, state=state) if unanswered else row.request, live=False)
    )


def stored_request(decision: Decision, call_id: str | None, **asked: object) -> RequestRow | None:
    """The request that an agent is making once more."""
    for row in decision.state.requests.values() if call_id else ():
        if row.request.call_id == call_id and all(same_json(getattr(row.request, k), v) for k, v in asked.items()):
            return row
    return None


def hand_over(decision: Decision, turn: TurnRow, row: RequestRow) -> None:
    decision.put_request(replace(row, live=False))
    _let_go_on(decision, decision.put_turn(replace(turn, proven=True, unproven_starts=0)), row.request)


def may_run(decision: Decision, turn: TurnRow, call_id: str | None) -> None:
    """From here on, a crash leaves the call's outcome unknown."""
    if call_id in turn.waiting_calls:
        waiting = tuple(id for id in turn.waiting_calls if id != call_id)
        decision.put_turn(replace(turn, waiting_calls=waiting, proven=turn.proven or turn.starts > 1))


def repeated_call(decision: Decision, turn: TurnRow, call_id: str | None) -> EntryRow | None:
    """The `tool_call` entry that an earlier start recorded with this id, if that call still waits."""
    return decision.state.calls.get(call_id) if turn.starts > 1 and call_id in turn.waiting_calls else None


def forget_call(decision: Decision, call_id: str | None) -> None:
    """The call has its result."""
    for row in list(decision.state.requests.values()):
        if call_id is not None and row.request.call_id == call_id and row.request.state != "open":
            close_request(decision, row, "cancelled")


def _let_go_on(decision: Decision, turn: TurnRow, request: Request) -> None:
    if request.kind == "question" or request.state == "approved":
        may_run(decision, turn, request.call_id)
