"""Admitting messages, and changing them while they are queued."""

from itertools import pairwise

from msgspec.structs import replace

from turnkeeper.models.checks import check_draft
from turnkeeper.models.errors import Busy, Conflict, Forbidden, NotFound, QueueFull, TooLarge, Unavailable
from turnkeeper.models.messages import commands
from turnkeeper.models.messages.commands import AnswerRequest, Cancel, Edit, Move, SendNow, Submit, Wait
from turnkeeper.models.records import Draft, Message, Principal, Request
from turnkeeper.models.rows import MessageRow, SessionRow
from turnkeeper.models.rules import requests
from turnkeeper.models.rules.control import request_end
from turnkeeper.models.rules.decision import Decision, Environment, Later, Pending
from turnkeeper.models.rules.past import rewind_to
from turnkeeper.models.rules.permissions import has_role, stricter


def submit(decision: Decision, command: Submit) -> Message | Later[Message]:
    state, session = decision.state, decision.session
    if command.run:
        decision.own_turn(command.run)
    timed = command.delay is not None or command.at is not None
    lifts_holds = command.sender is None and not timed  # neither an agent nor a timer may undo a person's Stop
    if not command.fresh and (found := decision.find(command.id)):
        row, draft = found
        if not row.damage and (row.digest != command.digest or row.principal.id != command.principal.id):
            raise Conflict("id_reused", f"the id {row.id!r} belongs to another message; use a new id")
        if lifts_holds:
            session.restart_held = False
        return _as_it_stands(decision, row) if state.live(row.id) else row.message(draft)

    if command.replacing is not None:
        rewind_to(decision, command.replacing, command.principal)
    due_at = command.at if command.delay is None else round(decision.now + command.delay, 6)
    if due_at is not None and due_at <= decision.now:
        due_at = None
    _check_room(decision, command, scheduled=timed)
    decision.put_draft(command.id, command.draft)
    row = MessageRow(
        session_id=session.id,
        id=command.id,
        principal=command.principal,
        permission=stricter(session.settings.permission, command.principal.ceiling),
        digest=command.digest,
        position=decision.next_position(),
        accepted_at=decision.now,
        collect=command.when_busy == "collect",
        sender=command.sender,
        hops=command.hops,
        due_at=due_at,
        debounce=command.debounce,
        traceparent=command.traceparent,
    )
    decision.put_message(row)
    if lifts_holds:
        decision.lift_holds(command.principal)
    if command.when_busy in ("steer", "interrupt"):
        _promote(decision, row, command.principal)
    if command.when_busy == "interrupt" and state.turn:
        request_end(decision, state.turn, abort=True)
    return _as_it_stands(decision, row)


def _as_it_stands(decision: Decision, row: MessageRow) -> Later[Message]:
    return lambda: decision.state.message(decision.state.live(row.id) or row)


def answer(decision: Decision, command: AnswerRequest) -> Request:
    """No turn waits for a plan's answer, so the reason for denying one reaches the model as a message."""
    was_open = command.request_id in decision.state.requests
    request = requests.answer(decision, command)
    if was_open and request.kind == "plan" and command.reason:
        submit(
            decision,
            replace(commands.submit(command.principal, Draft(command.reason), f"{request.id}-reason"), fresh=True),
        )
    return request


def _check_room(decision: Decision, command: Submit, *, scheduled: bool) -> None:
    state, session, limits = decision.state, decision.session, decision.env.limits
    if command.when_busy == "reject":
        shown = session.shown_hold()
        hold = shown.reason if shown else None
        blocked = None if decision.env.living_hosts else decision.blocked
        if state.has_work or hold in ("paused", "backoff") or blocked:
            hold = hold or (None if state.running() else blocked)
            why = f"held as {hold!r}" if hold else "busy"
            raise Busy(f"the session is {why}; try later, or submit with when_busy='queue'")
    waiting = len(state.queue)
    for row in state.sending.values():
        waiting += row.steering
    if scheduled:
        # Those that fell due in a full queue still count, or the queue would have no bound.
        if len(state.scheduled) + max(0, waiting - limits.queue) >= limits.scheduled:
            raise QueueFull(f"{limits.scheduled} messages are already scheduled; cancel one, or raise Limits.scheduled")
    elif waiting >= limits.queue:
        raise QueueFull(f"{waiting} messages already wait; cancel one, try later, or raise Limits.queue")
    if command.hops > limits.follow_ups:
        raise TooLarge(
            f"agents have used the {limits.follow_ups} follow-ups that one message allows; see Limits.follow_ups"
        )


def send_now(decision: Decision, command: SendNow) -> Later[Message]:
    row, _ = _existing(decision, command.id)
    if row.promoted_by and row.state != "cancelled":
        raise Conflict("already_promoted", f"message {row.id!r} was already sent with send_now")
    _check_queued(decision, row)
    decision.lift_holds(command.principal)
    _promote(decision, row, command.principal)
    return _as_it_stands(decision, row)


def _promote(decision: Decision, row: MessageRow, by: Principal) -> None:
    decision.put_message(
        replace(row, promoted_by=by, promoted_at=decision.now, position=decision.next_position(), due_at=None)
    )
    decision.state.sort_queue()


def move(decision: Decision, command: Move) -> bool:
    plain = [row for row in decision.state.queue.values() if row.promoted_by is None]
    for row, neighbour in pairwise(reversed(plain) if command.direction == "up" else plain):
        if row.id == command.id:
            decision.put_message(replace(row, position=neighbour.position))
            decision.put_message(replace(neighbour, position=row.position))
            decision.state.sort_queue()
            return True
    return False


def edit(decision: Decision, command: Edit) -> Later[Message]:
    row, draft = _existing(decision, command.id)
    if row.principal.id != command.principal.id and not row.damage:
        advice = "cancel it and submit your own" if row.state == "accepted" else "submit your own"
        raise Forbidden(f"only its author may edit message {row.id!r}; {advice}")
    _check_queued(decision, row)
    if row.promoted_by:
        raise Conflict("already_promoted", f"message {row.id!r} waits to be sent; cancel it to take it back")
    if command.revision is not None and command.revision != row.revision:
        raise Conflict("stale", f"message {row.id!r} is now at revision {row.revision}; read it and edit again")
    if isinstance(command.draft, str):
        draft = check_draft(replace(draft, text=command.draft), decision.env.limits.draft_bytes)
    else:
        draft = command.draft
    decision.put_draft(row.id, draft)
    # New words must not run with more permission than their author has now.
    permission = stricter(row.permission, command.principal.ceiling)
    return _as_it_stands(decision, decision.put_message(replace(row, revision=row.revision + 1, permission=permission)))


def cancel(decision: Decision, command: Cancel) -> Message:
    row, draft = _existing(decision, command.id)
    if row.state == "cancelled":
        return row.message(draft)
    _check_queued(decision, row)
    offering = decision.state.offering
    if offering and offering.message_id == row.id and offering.retry_at is None:
        raise Conflict("reserved", f"message {row.id!r} is being offered to the running turn; try again")
    return decision.cancel(row, "retracted")


def wait(decision: Decision, command: Wait) -> Pending | None:
    if decision.state.live(command.id) is None:
        return None
    if error := stalled(decision.session, decision.env):
        raise error
    restored = command.id in decision.state.queue or (decision.state.turn and decision.state.turn.yielded)
    if restored and command.id not in decision.state.scheduled and has_role(command.principal, "controller"):
        decision.session.restart_held = False
    return Pending("message", command.id)


def stalled(session: SessionRow, env: Environment) -> Unavailable | None:
    """Why waiting for this session's work might never end, if so."""
    if env.failure:
        return Unavailable(env.failure)
    if session.hold == "failing" and not session.paused:
        advice = "wait for the hold's `until`, or call resume()" if session.hold_until else "call resume() to go on"
        return Unavailable(f"the session is held as 'failing' ({session.hold_cause}); {advice}")
    return None


def _existing(decision: Decision, id: str) -> tuple[MessageRow, Draft]:
    found = decision.find(id)
    if found is None:
        raise NotFound(f"session {decision.session.id!r} has no message {id!r}")
    return found


def _check_queued(decision: Decision, row: MessageRow) -> None:
    if row.damage:
        raise Conflict("damaged", f"message {row.id!r} cannot be read from the store; submit a new message")
    if row.state == "cancelled":
        raise Conflict("cancelled", f"message {row.id!r} was cancelled; submit its draft under a new id")
    if row.state == "accepted":
        return
    if decision.state.live(row.id):
        raise Conflict("delivered", f"message {row.id!r} was already delivered; use stop() or abort()")
    raise Conflict("delivered", f"message {row.id!r} was delivered, and its turn has ended; submit a new message")
