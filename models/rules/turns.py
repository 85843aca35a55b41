"""Opening and starting turns."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from turnkeeper.models.hosts import is_unclaimed
from turnkeeper.models.records import OWNER, Permission, Principal, TurnInfo, TurnKind
from turnkeeper.models.rows import MessageRow, TurnRow
from turnkeeper.models.rules import schedule, steering
from turnkeeper.models.rules.decision import Decision, Later
from turnkeeper.models.rules.permissions import stricter


def advance(decision: Decision) -> None:
    """Start or offer whatever can be."""
    state, session = decision.state, decision.session
    if session.hold_until is not None:
        end_backoff(decision)
    if session.restart_held and not state.is_restorable:
        session.restart_held = False
    if state.turn is None or state.turn.status == "pending":
        _start_next(decision)
    if state.queue or state.offering:
        steering.reserve(decision)


def end_backoff(decision: Decision) -> None:
    until = decision.session.hold_until
    if until is not None and until <= decision.now:
        decision.hold(None)


def _start_next(decision: Decision) -> None:
    state, session, env = decision.state, decision.session, decision.env
    epoch = env.epoch
    if env.closing and env.shared and not env.auto_resume and state.is_restorable and session.owner == epoch:
        session.restart_held = True  # or a host that watches would run the queue before any takeover
    waiting = state.turn or (state.requests and state.plan("approved"))
    if session.restart_held and state.turn and state.turn.yielded:
        waiting = None
    if session.hold is None:
        session.hold_until = None  # a debounce is worked out anew each time
    if state.turn and state.requests and state.waits_for_a_person:
        session.blocked = "waiting"
    elif session.paused or session.hold or not (waiting or (state.queue and not session.restart_held)):
        session.blocked = None
    elif not waiting and state.requests:
        session.blocked = "plan"
    elif not waiting and (quiet_at := schedule.quiet_at(decision)):
        session.blocked, session.hold_until = "debounce", quiet_at
    elif session.owner not in (None, epoch) and _stays_with_its_owner(decision):
        session.blocked = session.blocked if session.blocked in ("capacity", "unavailable") else "unavailable"
    else:
        session.blocked, session.owner = decision.blocked, decision.heir
        if not decision.blocked:
            _start(decision, state.turn or _open_next(decision))


def _stays_with_its_owner(decision: Decision) -> bool:
    """Between turns a session moves to whichever host can start it, unless the owner is still at work on it."""
    session = decision.session
    if is_unclaimed(session.owner):
        return True  # only adopting it settles whether it is a restored queue
    if decision.env.reports_results and session.turns_reported < session.turns_ended:
        return True  # two hosts would report the same result
    return decision.blocked is not None and session.blocked in ("capacity", "unavailable")


def _start(decision: Decision, turn: TurnRow) -> None:
    decision.state.offering = None
    decision.put_turn(
        replace(
            turn,
            status="running",
            error=None,
            permission=stricter(turn.permission, turn.ceiling),
            starts=turn.starts + 1,
            unproven_starts=turn.unproven_starts + 1,
            proven=False,
            yielded=False,
            started_at=turn.started_at or decision.now,
        )
    )


def _open_next(decision: Decision) -> TurnRow:
    state = decision.state
    if state.requests and (plan := state.plan("approved")):
        approver = plan.principal or Principal(plan.request.answered_by or OWNER.id)
        turn = open_turn(decision, "plan", plan.permission or "ask", approver)
        return decision.put_turn(replace(turn, plan_id=plan.id, mode="default"))

    head = next(iter(state.queue.values()))
    rows: Sequence[MessageRow] = (head,)
    if head.collect and not head.promoted_by:
        rows = list(takewhile(lambda row: _collects(decision, head, row), state.queue.values()))
    turn = open_prompt(decision, rows)
    if head.promoted_by:
        for row in list(takewhile(lambda row: steering.eligible(row, turn), state.queue.values())):
            decision.hand_off(row, turn, steering=True)
    return turn


def _collects(decision: Decision, head: MessageRow, row: MessageRow) -> bool:
    drafts = decision.state.drafts
    return (
        row.collect
        and (row.principal, row.permission) == (head.principal, head.permission)
        and drafts[row.id].metadata == drafts[head.id].metadata
    )


def open_prompt(decision: Decision, rows: Sequence[MessageRow]) -> TurnRow:
    """Open a turn that names `rows` as its input."""
    permission, hops = decision.session.settings.permission, 0
    for row in rows:
        permission, hops = stricter(permission, row.permission), max(hops, row.hops)
    turn = open_turn(decision, "prompt", permission, rows[0].principal, hops)
    for row in rows:
        if row.reason == "missed":
            decision.put_message(replace(row, turn_id=turn.id, steering=False))
            turn = decision.put_turn(replace(turn, inputs=(*turn.inputs, row.id)))
        else:
            decision.hand_off(row, turn, steering=False)
    return turn


def open_turn(decision: Decision, kind: TurnKind, permission: Permission, by: Principal, hops: int = 0) -> TurnRow:
    session, env = decision.session, decision.env
    settings = session.settings
    session.turns_opened += 1
    provider = settings.provider or env.default_provider
    # The default model belongs to the default provider.
    model = settings.model or (env.default_model if provider == env.default_provider else None)
    id = session.turn_id(session.turns_opened)
    mode, now = settings.mode, decision.now
    turn = TurnRow(
        session.id,
        id,
        kind,
        permission,
        mode,
        provider=provider,
        model=model,
        opened_at=now,
        hops=hops,
        principal=by,
        first_place=session.entry_count + 1,
    )
    return decision.put_turn(turn)


def as_it_stands(decision: Decision, turn: TurnRow) -> Later[TurnInfo]:
    return lambda: (decision.state.turn or turn).info()
