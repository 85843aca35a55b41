"""What the end of a run means. Every way for one to end comes through `settle`.

| Recorded wish | Outcome   | Has taken | The turn becomes                                     |
|---------------|-----------|-----------|------------------------------------------------------|
| stop or abort | any       | any       | `stopped` or `aborted`                               |
|               | damaged   | any       | `failed`, which does not count toward a hold         |
|               | retry     | any       | `pending`, held as `backoff`, while it has retries   |
|               | lost      | no        | `pending`; held as `failing` after two such starts   |
|               | any other | no        | `pending`, held as `failing`                         |
|               | completed | yes       | `completed`, or `failed` if it missed all its input  |
|               | lost      | yes       | `interrupted`                                        |
|               | any other | yes       | `failed`                                             |

What a turn that ends did not take, or took without its agent receiving it, opens a successor.
"""

from typing import Literal

from msgspec.structs import replace

from turnkeeper.models.messages.commands import AbandonFill, Reported
from turnkeeper.models.parts import PartKind
from turnkeeper.models.records import UNKNOWN_RESULT, TurnStatus
from turnkeeper.models.rows import TurnRow
from turnkeeper.models.rules.bulk import abandon_fill
from turnkeeper.models.rules.decision import Decision
from turnkeeper.models.rules.requests import close_request
from turnkeeper.models.rules.turns import open_prompt

Outcome = Literal["completed", "failed", "retry", "lost", "damaged"]

MAX_UNPROVEN_STARTS = 2
MAX_FAILURES = 2

_STATUS: dict[Outcome, TurnStatus] = {
    "completed": "completed",
    "failed": "failed",
    "retry": "failed",
    "lost": "interrupted",
}


def settle(decision: Decision, turn: TurnRow, outcome: Outcome, error: str | None = None, after: float = 0) -> None:
    if turn is not decision.state.turn:
        return
    streamed = _clean_up(decision, turn)
    if turn.ending:
        _finish(decision, turn, turn.ending, None, streamed)
    elif outcome == "damaged":
        _finish(decision, turn, "failed", error, streamed, blameless=True)
    elif outcome == "retry" and turn.retries < decision.env.limits.retries:
        _suspend(decision, replace(turn, retries=turn.retries + 1, unproven_starts=0), error)
        decision.hold("backoff", error, decision.now + after)
    elif turn.proven and outcome == "completed" and turn.kind == "prompt" and not decision.state.inputs:
        # As a failure it counts toward a hold, so an agent that always does this is not started for ever.
        _finish(decision, turn, "failed", "the agent returned without waiting for the answer to take()", streamed)
    elif turn.proven:
        _finish(decision, turn, _STATUS[outcome], error, streamed)
    elif outcome == "lost" and turn.unproven_starts < MAX_UNPROVEN_STARTS:
        _suspend(decision, turn, error)
    else:
        error = error or "the agent returned without calling take()"
        _suspend(decision, replace(turn, unproven_starts=0), error)
        decision.hold("failing", error)


def recover(decision: Decision) -> None:
    """Adopt work that was found in the store. Whatever was running is lost."""
    state, session = decision.state, decision.session
    restarted, state.orphaned = state.orphaned == "restarted", None
    session.owner = decision.env.epoch
    if session.filling:
        abandon_fill(decision, AbandonFill(session.filling))
    elif restarted:
        session.restart_held = not decision.env.auto_resume
    if turn := state.running():
        settle(decision, turn, "lost", "the host stopped during the turn" if restarted else "its actor crashed")


def reported(decision: Decision, command: Reported) -> str | None:
    session = decision.session
    if session.owner != decision.env.epoch:
        return None
    if command.turn_id == session.turn_id(session.turns_reported + 1):
        session.turns_reported += 1
    return session.turn_id(session.turns_reported + 1) if session.turns_reported < session.turns_ended else None


def _clean_up(decision: Decision, turn: TurnRow) -> dict[PartKind, str]:
    """Close what the run left open, and return what it was streaming."""
    for call_id in turn.open_calls:
        decision.append(turn, "tool_result", UNKNOWN_RESULT, call_id=call_id, partial=True)
    for row in list(decision.state.requests.values()):
        if row.request.kind != "plan":
            close_request(decision, row, "cancelled")
    return decision.close_parts()


def _suspend(decision: Decision, turn: TurnRow, error: str | None) -> None:
    # The streamed text is dropped: the next start answers from the beginning.
    decision.put_turn(replace(turn, status="pending", error=error, open_calls=()))


def _finish(
    decision: Decision,
    turn: TurnRow,
    status: TurnStatus,
    error: str | None,
    streamed: dict[PartKind, str],
    *,
    blameless: bool = False,
) -> None:
    state, session = decision.state, decision.session
    completed = status == "completed"
    texts = state.texts
    if text := streamed.get("text"):
        row = decision.append(turn, "assistant", text, partial=not completed, reasoning=streamed.get("reasoning"))
        turn, texts = turn.with_entry(row), (*texts, text)
    turn = replace(turn, status=status, error=error, open_calls=(), ended_at=decision.now)
    if state.missed:
        turn = replace(turn, inputs=tuple(state.inputs))
    decision.put_turn(turn)
    if turn.plan_id and (plan := state.requests.get(turn.plan_id)):
        decision.put_request(replace(plan, live=False))

    messages = tuple([row.message(state.drafts.pop(id)) for id, row in state.inputs.items()])
    decision.results += (turn.result(messages, texts),)
    state.inputs, state.texts = {}, ()
    if session.turns_reported == session.turns_ended:
        session.owner = decision.env.epoch  # whoever ends a turn reports it
        session.turns_reported += not decision.env.reports_results
    session.turns_ended += 1

    if completed:
        session.failures = 0
    elif not (turn.ending or blameless):
        session.failures += 1
        if session.failures >= MAX_FAILURES:
            decision.hold("failing", error)
    if state.missed or state.sending:
        open_prompt(decision, (*state.missed.values(), *state.sending.values()))
