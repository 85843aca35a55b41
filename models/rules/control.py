"""Commands that act on a session as a whole, or on its open turn."""

from typing import Any

from msgspec.structs import replace

from turnkeeper.models.errors import Busy
from turnkeeper.models.messages.commands import Compact, Configure, Overdue, PauseSession, ResumeSession, StopTurn
from turnkeeper.models.records import OWNER, Message, Settings, TurnInfo
from turnkeeper.models.rows import TurnRow
from turnkeeper.models.rules.decision import Decision, Later
from turnkeeper.models.rules.permissions import stricter, within
from turnkeeper.models.rules.settlement import settle
from turnkeeper.models.rules.turns import as_it_stands, open_turn
from turnkeeper.models.rules.waiting import close_request, settle_request


def stop_turn(decision: Decision, command: StopTurn) -> list[Message]:
    state = decision.state
    turn = state.turn
    if command.turn_id is not None and (turn is None or turn.id != command.turn_id):
        return []
    clear = command.queue == "clear"
    doomed = [row for row in state.sending.values() if clear or not row.steering]
    if clear:
        doomed += state.queue.values()
        for asked in list(state.requests.values()):
            if asked.request.kind == "plan" and not (turn and turn.plan_id == asked.id):
                close_request(decision, asked, "cancelled")
    cancelled = [decision.cancel(row, "stopped") for row in doomed]
    if command.queue == "hold":
        decision.hold("stopped")
    if turn:
        # Only the run's end tells which of these the agent missed, and those must not come back either.
        for row in (*state.inputs.values(), *state.missed.values()):
            if row.turn_id == turn.id and row.reason != "stopped" and (clear or not row.steering):
                decision.put_message(replace(row, reason="stopped"))
        request_end(decision, turn, abort=command.abort)
    return cancelled


def overdue(decision: Decision, command: Overdue) -> None:
    if (turn := decision.state.running(command.run)) and not turn.aborting:
        if not turn.ending:
            turn = replace(turn, ending="failed", error=command.cause)
        request_end(decision, turn, abort=True)


def request_end(decision: Decision, turn: TurnRow, *, abort: bool) -> None:
    """Record why the turn will end. An abort after a stop cancels the agent, but the first cause stands."""
    ending = turn.ending or ("aborted" if abort else "stopped")
    turn = decision.put_turn(replace(turn, ending=ending, aborting=turn.aborting or abort))
    for row in list(decision.state.requests.values()):
        if row.request.turn_id != turn.id:
            continue
        if row.request.state == "open" and row.request.kind != "plan" and turn.status == "running" and not abort:
            settle_request(decision, row, replace(row.request, state="denied"))  # the agent goes on with that answer
        elif row.request.state == "open" or row.request.kind != "plan":
            close_request(decision, row, "denied")
    if turn.status == "pending":
        settle(decision, turn, "lost")


def pause(decision: Decision, command: PauseSession) -> None:
    decision.session.paused = True


def resume(decision: Decision, command: ResumeSession) -> None:
    decision.lift_holds(command.principal, every=True)


def compact(decision: Decision, command: Compact) -> Later[TurnInfo]:
    if decision.state.has_work:
        raise Busy("only an idle session can be compacted; wait for its turn, queue and plan")
    decision.lift_holds(command.principal)
    permission = stricter(decision.session.settings.permission, command.principal.ceiling)
    return as_it_stands(decision, open_turn(decision, "compact", permission, command.principal))


def claim(decision: Decision, command: Any) -> None:
    """A session that is nobody's becomes the first person's to write to it."""
    id, session = command.principal.id, decision.session
    is_a_person = id not in (OWNER.id, "extension") or (command.guard and command.guard.user == id)
    if not is_a_person or session.hidden or decision.erase:
        return
    if decision.has_written and not (isinstance(command, Configure) and "user" in command.changes):
        session.user = id


def configure(decision: Decision, command: Configure) -> Later[Settings]:
    state, session = decision.state, decision.session
    before = session.settings.permission
    if command.changes:
        decision.put_settings(replace(session.public_settings(), **command.changes))
    permission = session.settings.permission
    if not within(before, permission):
        if state.turn:
            decision.put_turn(replace(state.turn, ceiling=stricter(state.turn.ceiling, permission)))
        for row in list(state.requests.values()):
            if row.permission:
                decision.put_request(replace(row, permission=stricter(row.permission, permission)))
    return session.public_settings
