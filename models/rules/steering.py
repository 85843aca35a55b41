"""Offering promoted messages to the running turn."""

from turnkeeper.models.messages.protocol import Offered, Renew
from turnkeeper.models.rows import MessageRow, TurnRow
from turnkeeper.models.rules.decision import Decision
from turnkeeper.models.rules.state import MAX_OFFERS, Offering

OFFER_PAUSE = 0.15


def eligible(row: MessageRow, turn: TurnRow) -> bool:
    by = row.promoted_by
    return by is not None and by.paired and by.id == row.principal.id and row.permission == turn.permission


def reserve(decision: Decision) -> MessageRow | None:
    """Reserve the first promoted message if an offer is due, and return the message that is reserved."""
    state = decision.state
    head = next(iter(state.queue.values()), None)
    if head is None or head.promoted_by is None or not _may_steer(decision, head):
        state.offering = None
        return None
    offering = state.offering
    if offering is None or offering.message_id != head.id:
        state.offering = Offering(head.id, 1)
    elif offering.retry_at is not None:
        if offering.count >= MAX_OFFERS or offering.retry_at > decision.now:
            return None
        state.offering = Offering(head.id, offering.count + 1)
    return head


def _may_steer(decision: Decision, head: MessageRow) -> bool:
    state, session, env = decision.state, decision.session, decision.env
    turn = state.running()
    if turn is None or turn.ending or turn.kind == "compact" or not eligible(head, turn):
        return False
    plan_waits = any(row.request.kind == "plan" and row.id != turn.plan_id for row in state.requests.values())
    return session.owner == env.epoch and not (session.restart_held or env.closing or plan_waits)


def offered(decision: Decision, answer: Offered) -> None:
    state = decision.state
    turn, offering = state.running(answer.run), state.offering
    if not (turn and offering and offering.message_id == answer.message_id and offering.retry_at is None):
        return  # a late answer: the message was taken or released meanwhile
    if answer.accepted:
        decision.hand_off(state.queue[answer.message_id], turn, steering=True)
    else:
        state.offering = Offering(offering.message_id, offering.count, decision.now + OFFER_PAUSE)


def renew(decision: Decision, notice: Renew) -> None:
    state = decision.state
    if state.offering and state.running(notice.run):
        state.offering = None  # so it is offered anew, at once
