"""Commands that act on a session as a whole, or on its open turn."""

from msgspec.structs import replace

from turnkeeper.models.errors import Busy, Conflict, NotFound
from turnkeeper.models.messages.commands import Compact, Configure, Delete, Pause, Resume, Retry, StopTurn
from turnkeeper.models.messages.operations import FindMessages, FindTurn
from turnkeeper.models.records import Message, Principal, Settings, TurnInfo
from turnkeeper.models.rows import SessionRow, TurnRow
from turnkeeper.models.rules.decision import Decision, Later
from turnkeeper.models.rules.permissions import stricter, within
from turnkeeper.models.rules.requests import close_request
from turnkeeper.models.rules.settlement import settle
from turnkeeper.models.rules.state import State
from turnkeeper.models.rules.turns import open_turn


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


def request_end(decision: Decision, turn: TurnRow, *, abort: bool) -> None:
    """Record why the turn will end. An abort after a stop cancels the agent, but the first cause stands."""
    ending = turn.ending or ("aborted" if abort else "stopped")
    turn = decision.put_turn(replace(turn, ending=ending, aborting=turn.aborting or abort))
    for row in list(decision.state.requests.values()):
        if row.request.turn_id == turn.id and row.request.state == "open":
            close_request(decision, row, "denied")
    if turn.status == "pending":
        settle(decision, turn, "lost")


def pause(decision: Decision, command: Pause) -> None:
    decision.session.paused = True


def resume(decision: Decision, command: Resume) -> None:
    decision.lift_holds(command.principal, every=True)


def retry(decision: Decision, command: Retry) -> TurnInfo | Later[TurnInfo]:
    state, session, by = decision.state, decision.session, command.principal
    if state.turn and state.turn.id == command.turn_id:
        if state.turn.status == "running":
            raise Conflict("running", f"turn {command.turn_id!r} is still running")
        return _retry_open(decision, state.turn, by)

    turn = _ended_turn(decision, command.turn_id)
    if turn.retried_by:
        if state.turn and state.turn.id == turn.retried_by:
            return _retry_open(decision, state.turn, by)
        return _ended_turn(decision, turn.retried_by).info()
    if turn.status == "completed":
        raise Conflict("completed", f"turn {turn.id!r} completed, so there is nothing to retry; submit a new message")
    if state.turn or turn is not state.last_turn:
        raise Conflict("not_latest", f"another turn came after {turn.id!r}; submit a new message")
    if turn.kind == "plan":
        raise Conflict("plan", "an approved plan runs once; have the agent propose it again")
    if turn.kind == "prompt" and not turn.inputs:
        raise Conflict("no_input", f"turn {turn.id!r} ended before it took any input")

    for row, draft in decision.recall(FindMessages(session.id, turn.inputs)):
        if not row.damage:
            state.inputs[row.id], state.drafts[row.id] = row, draft.draft
    if turn.inputs and not state.inputs:
        raise Conflict("damaged", f"the input of turn {turn.id!r} cannot be read from the store; submit a new message")
    decision.put_turn(replace(turn, retried_by=session.turn_id(session.turns_opened + 1)))
    decision.lift_holds(by)
    permission = stricter(stricter(turn.permission, session.settings.permission), by.ceiling)
    opened = open_turn(decision, turn.kind, permission, turn.hops)
    return _as_it_stands(decision, decision.put_turn(replace(opened, inputs=tuple(state.inputs), retry_of=turn.id)))


def _as_it_stands(decision: Decision, turn: TurnRow) -> Later[TurnInfo]:
    return lambda: (decision.state.turn or turn).info()


def _retry_open(decision: Decision, turn: TurnRow, by: Principal) -> Later[TurnInfo]:
    decision.run_again_for(by, turn)
    decision.lift_holds(by)
    return _as_it_stands(decision, turn)


def _ended_turn(decision: Decision, id: str) -> TurnRow:
    last = decision.state.last_turn
    turn: TurnRow | None = last if last and last.id == id else decision.recall(FindTurn(decision.session.id, id))
    if turn is None:
        raise NotFound(f"session {decision.session.id!r} has no turn {id!r}")
    return turn


def compact(decision: Decision, command: Compact) -> Later[TurnInfo]:
    state = decision.state
    if state.turn or state.queue or state.requests:
        raise Busy("only an idle session can be compacted; wait for its turn, queue and plan")
    decision.lift_holds(command.principal)
    permission = stricter(decision.session.settings.permission, command.principal.ceiling)
    return _as_it_stands(decision, open_turn(decision, "compact", permission))


def configure(decision: Decision, command: Configure) -> Settings:
    state, session = decision.state, decision.session
    before = session.settings.permission
    decision.put_settings(**command.changes)
    permission = session.settings.permission
    if not within(before, permission):
        if state.turn:
            decision.put_turn(replace(state.turn, ceiling=stricter(state.turn.ceiling, permission)))
        for row in list(state.requests.values()):
            if row.permission:
                decision.put_request(replace(row, permission=stricter(row.permission, permission)))
    return session.settings


def delete(decision: Decision, command: Delete) -> None:
    if decision.session.version:
        decision.erase = decision.used_stream = True
        decision.session = SessionRow(decision.session.id, decision.token)
        decision.state = State(decision.session)
