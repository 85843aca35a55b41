"""What the end of a run means. Every way for one to end comes through `settle`.

| Recorded wish     | Outcome   | Has taken | The turn becomes                                           |
|-------------------|-----------|-----------|------------------------------------------------------------|
| stop, abort, fail | any       | any       | `stopped`, `aborted` or `failed`                           |
|                   | damaged   | any       | `failed`, which does not count toward a hold               |
| yield to a close  | any       | any       | `pending`                                                  |
|                   | retry     | any       | `pending`, held as `backoff`, while it has retries         |
|                   | lost      | yes       | `pending`, if it is resumable and a call waits for a person |
|                   | lost      | no        | `pending`; held as `failing` after two such starts         |
|                   | any other | no        | `pending`, held as `failing`                               |
|                   | completed | yes       | `completed`, or `failed` if it missed all its input        |
|                   | lost      | yes       | `interrupted`                                              |
|                   | any other | yes       | `failed`                                                   |

A run that a close cuts never counts as a failure.
What a turn that ends did not take, or took without its agent receiving it, opens a successor.
"""

from typing import Literal

from msgspec.structs import replace

from turnkeeper.models.messages.commands import AbandonFill, Reported
from turnkeeper.models.parts import PartKind
from turnkeeper.models.records import DID_NOT_RUN, UNKNOWN_RESULT, TurnStatus
from turnkeeper.models.rows import TurnRow
from turnkeeper.models.rules.bulk import abandon_fill
from turnkeeper.models.rules.decision import Decision
from turnkeeper.models.rules.turns import open_prompt
from turnkeeper.models.rules.waiting import close_request

Outcome = Literal["completed", "failed", "retry", "lost", "damaged"]

MAX_UNPROVEN_STARTS = 2
MAX_FAILURES = 2
FIRST_FAILING_HOLD = 30.0
LONGEST_FAILING_HOLD = 900.0

_STATUS: dict[Outcome, TurnStatus] = {
    "completed": "completed",
    "failed": "failed",
    "retry": "failed",
    "lost": "interrupted",
}


def settle(
    decision: Decision,
    turn: TurnRow,
    outcome: Outcome,
    error: str | None = None,
    after: float = 0,
    *,
    killed_the_host: bool = False,
) -> None:
    state, limits = decision.state, decision.env.limits
    if turn is not state.turn:
        return
    cut_by_a_close = outcome == "lost" and decision.env.closing
    keeps_waiting = _calls_that_keep_waiting(decision, turn, outcome, cut_by_a_close)
    turn, streamed = _clean_up(decision, turn, keeps_waiting)
    if turn.ending:
        _finish(decision, turn, turn.ending, turn.error if turn.ending == "failed" else None, streamed)
    elif outcome == "damaged":
        _finish(decision, turn, "failed", error, streamed, blameless=True)
    elif turn.yielded:
        turn = replace(turn, unproven_starts=0, yielded=not keeps_waiting)  # an answer starts it, and not a resume
        _suspend(decision, _keep_text(decision, turn, streamed, partial=False), None)
    elif outcome == "retry" and turn.retries < limits.retries:
        _suspend(decision, replace(turn, retries=turn.retries + 1, unproven_starts=0), error)
        decision.hold("backoff", error, decision.now + after)
    elif turn.proven and keeps_waiting:
        unasked = not (cut_by_a_close or state.waits_for_a_person)
        _suspend(decision, replace(turn, retries=turn.retries + unasked), None)
    elif turn.proven and outcome == "completed" and turn.kind == "prompt" and not state.inputs:
        # As a failure it counts toward a hold, so an agent that always does this is not started for ever.
        _finish(decision, turn, "failed", "the agent returned without waiting for the answer to take()", streamed)
    elif turn.proven:
        _finish(decision, turn, _STATUS[outcome], error, streamed, blameless=cut_by_a_close)
    elif cut_by_a_close:
        _suspend(decision, replace(turn, unproven_starts=turn.unproven_starts - 1), error)
    elif outcome == "lost" and turn.unproven_starts < MAX_UNPROVEN_STARTS:
        _suspend(decision, turn, error)
    else:
        error = error or "the agent returned without calling take()"
        _suspend(decision, replace(turn, unproven_starts=0), error)
        _hold_as_failing(decision, error, needs_a_person=killed_the_host)


def _calls_that_keep_waiting(decision: Decision, turn: TurnRow, outcome: Outcome, cut_by_a_close: bool) -> list[str]:
    """The calls that outlive this run, with their requests."""
    state = decision.state
    if not (turn.resumable and state.requests) or turn.ending or outcome == "damaged":
        return []
    # With every answer in, it starts again unasked, so a turn that kills its host must not do that for ever.
    may_go_on = cut_by_a_close or state.waits_for_a_person or turn.retries < decision.env.limits.retries
    if turn.proven and not turn.yielded and not (outcome == "lost" and may_go_on):
        return []
    asked = {row.request.call_id for row in state.requests.values()}
    return [id for id in turn.waiting_calls if id in asked]


def _hold_as_failing(decision: Decision, cause: str | None, *, needs_a_person: bool = False) -> None:
    session, until = decision.session, None
    if decision.env.auto_resume and not needs_a_person:
        until = decision.now + min(FIRST_FAILING_HOLD * 2 ** min(session.mend_attempts, 16), LONGEST_FAILING_HOLD)
        session.mend_attempts += 1
    decision.hold("failing", cause, until)


def recover(decision: Decision) -> None:
    """Adopt work that was found in the store. Whatever was running is lost."""
    state, session = decision.state, decision.session
    restarted, state.orphaned = state.orphaned == "restarted", None
    session.owner = decision.heir
    if session.filling:
        abandon_fill(decision, AbandonFill(session.filling))
    elif restarted:
        session.restart_held = state.is_restorable and not decision.env.auto_resume
    if turn := state.running():
        cause = "the host stopped during the turn" if restarted else "its actor crashed"
        settle(decision, turn, "lost", cause, killed_the_host=restarted)


def reported(decision: Decision, command: Reported) -> str | None:
    session = decision.session
    if session.owner != decision.env.epoch:
        return None
    if command.turn_id == session.turn_id(session.turns_reported + 1):
        session.turns_reported += 1
    return session.turn_id(session.turns_reported + 1) if session.turns_reported < session.turns_ended else None


def _clean_up(decision: Decision, turn: TurnRow, kept: list[str]) -> tuple[TurnRow, dict[PartKind, str]]:
    """Close what the run left open, and return what it was streaming."""
    for row in list(decision.state.requests.values()):
        if row.request.kind != "plan" and row.request.call_id not in kept:
            close_request(decision, row, "cancelled")
    if turn.open_calls or turn.waiting_calls:
        for call_id in (id for id in turn.open_calls if id not in kept):
            unknown = call_id not in turn.waiting_calls
            decision.append(
                turn, "tool_result", UNKNOWN_RESULT if unknown else DID_NOT_RUN, call_id=call_id, partial=unknown
            )
        still = tuple(id for id in turn.open_calls if id in kept)
        turn = replace(turn, open_calls=still, waiting_calls=tuple(kept))
    return turn, decision.close_parts()


def _suspend(decision: Decision, turn: TurnRow, error: str | None) -> None:
    decision.put_turn(replace(turn, status="pending", error=error))


def _keep_text(decision: Decision, turn: TurnRow, streamed: dict[PartKind, str], *, partial: bool) -> TurnRow:
    """Text that is not kept is dropped, and the next start answers from the beginning."""
    if not (text := streamed.get("text")):
        return turn
    decision.state.texts += (text,)
    return turn.with_entry(
        decision.append(turn, "assistant", text, partial=partial, reasoning=streamed.get("reasoning"))
    )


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
    turn = _keep_text(decision, turn, streamed, partial=not completed)
    turn = replace(turn, status=status, error=error, ended_at=decision.now)
    if state.missed:
        turn = replace(turn, inputs=tuple(state.inputs))
    decision.put_turn(turn)
    if turn.plan_id and (plan := state.requests.get(turn.plan_id)):
        decision.put_request(replace(plan, live=False))

    messages = tuple([row.message(state.drafts.pop(id)) for id, row in state.inputs.items()])
    decision.results += (turn.result(messages, state.texts),)
    state.inputs, state.texts = {}, ()
    if session.turns_reported == session.turns_ended:
        session.owner = decision.heir  # whoever ends a turn reports it
        session.turns_reported += not decision.env.reports_results
    session.turns_ended += 1

    if completed:
        session.failures = session.mend_attempts = 0
    elif status not in ("stopped", "aborted") and not blameless:
        session.failures += 1
        if session.failures >= MAX_FAILURES:
            _hold_as_failing(decision, error)
    if state.missed or state.sending:
        open_prompt(decision, (*state.missed.values(), *state.sending.values()))
