"""Changing the past without erasing it. Entries are superseded, and their messages keep their ids and proofs."""

from msgspec.structs import replace

from turnkeeper.models import spans
from turnkeeper.models.errors import Busy, Conflict, Forbidden, InvalidArgument, NotFound
from turnkeeper.models.messages.commands import Regenerate, Retry, Rewind
from turnkeeper.models.messages.operations import (
    FindAuthors,
    FindMessages,
    FindPlace,
    FindReplyStart,
    FindSummaries,
    FindTurn,
)
from turnkeeper.models.records import Principal, TurnInfo
from turnkeeper.models.rows import TurnRow
from turnkeeper.models.rules.decision import Decision, Later
from turnkeeper.models.rules.permissions import has_role, stricter
from turnkeeper.models.rules.turns import as_it_stands, open_turn


def rewind(decision: Decision, command: Rewind) -> None:
    rewind_to(decision, command.entry_id, command.principal)
    if decision.session.hold == "failing":
        decision.hold(None)


def rewind_to(decision: Decision, entry_id: str, by: Principal) -> None:
    """Supersede a user entry and all after it."""
    session, found = decision.session, decision.find(entry_id)
    if found is None or (place := found[0].place) is None:
        if session.version and decision.recall(FindPlace(session.id, entry_id)):
            raise InvalidArgument(f"entry {entry_id!r} is not a user's; name the message that it answers")
        raise NotFound(f"session {session.id!r} has no transcript entry {entry_id!r}")
    _check_idle(decision)
    if spans.contains(session.superseded, place):
        raise Conflict("superseded", f"entry {entry_id!r} is already superseded; read the transcript again")
    _check_author(decision, by, place)
    _supersede(decision, place)


def regenerate(decision: Decision, command: Regenerate) -> Later[TurnInfo]:
    state, by = decision.state, command.principal
    if state.turn and state.turn.id == command.turn_id:
        raise Busy(f"turn {command.turn_id!r} is still open; wait for it, or stop it")
    turn = _ended_turn(decision, command.turn_id)
    if state.turn and state.turn.retry_of == turn.id:
        return _retry_open(decision, state.turn, by)
    if turn.kind != "prompt":
        raise Conflict(turn.kind, f"only a prompt turn can be regenerated, and {turn.id!r} is a {turn.kind} turn")
    _check_idle(decision)
    places = _load_inputs(decision, turn)
    _check_author(decision, by, min(places))
    _supersede(decision, turn.first_place or max(places) + 1, but=places)
    return _answer_again(decision, turn, by)


def retry(decision: Decision, command: Retry) -> TurnInfo | Later[TurnInfo]:
    state, session, by = decision.state, decision.session, command.principal
    if state.turn and state.turn.id == command.turn_id:
        if state.turn.status == "running":
            raise Conflict("running", f"turn {command.turn_id!r} is still running")
        return _retry_open(decision, state.turn, by)

    turn = _ended_turn(decision, command.turn_id)
    if turn.status == "completed":
        raise Conflict("completed", f"turn {turn.id!r} completed; call regenerate() for another answer")
    if turn.retried_by:
        if state.turn and state.turn.id == turn.retried_by:
            return _retry_open(decision, state.turn, by)
        return _ended_turn(decision, turn.retried_by).info()
    if state.turn or turn is not state.last_turn:
        raise Conflict("not_latest", f"another turn came after {turn.id!r}; call regenerate(), or submit a new message")
    if turn.kind == "plan":
        raise Conflict("plan", "an approved plan runs once; have the agent propose it again")
    if turn.kind == "prompt":
        _load_inputs(decision, turn)
    if turn.reply_place == session.entry_count:  # what a tool call followed was no reply, and stays
        _supersede(decision, decision.recall(FindReplyStart(session.id, turn.id)))
    return _answer_again(decision, turn, by)


def _check_idle(decision: Decision) -> None:
    if decision.state.has_work:
        raise Busy("only an idle session's past can be changed; wait for its turn, queue and plan, or stop them")


def _check_author(decision: Decision, by: Principal, first: int) -> None:
    if not has_role(by, "owner"):
        session = decision.session
        places = tuple((each[0], each[-1]) for each in spans.outside(session.superseded, first, session.entry_count))
        if set(decision.recall(FindAuthors(session.id, places))) - {by.id}:
            raise Forbidden(f"that would supersede or answer a message that {by.id!r} did not write; ask an owner")


def _supersede(decision: Decision, first: int, but: frozenset[int] = frozenset()) -> None:
    session = decision.session
    for each in spans.outside(tuple((place, place) for place in sorted(but)), first, session.entry_count):
        session.superseded = spans.added(session.superseded, each[0], each[-1])
    if session.history_from > 1 and spans.contains(session.superseded, session.history_from):
        summaries = decision.recall(FindSummaries(session.id))
        session.history_from = max((at for at in summaries if not spans.contains(session.superseded, at)), default=1)


def _ended_turn(decision: Decision, id: str) -> TurnRow:
    last = decision.state.last_turn
    turn = last if last and last.id == id else decision.recall(FindTurn(decision.session.id, id))
    if turn is None:
        raise NotFound(f"session {decision.session.id!r} has no turn {id!r}")
    return turn


def _load_inputs(decision: Decision, turn: TurnRow) -> frozenset[int]:
    """Make what `turn` took, unless it is superseded, the input of the next turn, and return its places."""
    state, session = decision.state, decision.session
    if not turn.inputs:
        raise Conflict("no_input", f"turn {turn.id!r} ended before it took any input")
    readable = [each for each in decision.recall(FindMessages(session.id, turn.inputs)) if not each[0].damage]
    if not any(row.place for row, _ in readable):
        raise Conflict("damaged", f"the input of turn {turn.id!r} cannot be read from the store; submit a new message")
    for row, draft in readable:
        if not spans.contains(session.superseded, row.place or 0):
            state.inputs[row.id], state.drafts[row.id] = row, draft.draft
    if places := frozenset(row.place for row in state.inputs.values() if row.place):
        return places
    raise Conflict("superseded", f"the input of turn {turn.id!r} is superseded; submit a new message")


def _answer_again(decision: Decision, turn: TurnRow, by: Principal) -> Later[TurnInfo]:
    state, session = decision.state, decision.session
    # `wait` goes from a message to the turn that took it, and on from there.
    for id in sorted({turn.id, *(row.turn_id for row in state.inputs.values() if row.turn_id)}):
        earlier = turn if id == turn.id else _ended_turn(decision, id)
        decision.put_ended_turn(replace(earlier, retried_by=session.turn_id(session.turns_opened + 1)))
    decision.lift_holds(by)
    permission = stricter(stricter(turn.permission, session.settings.permission), by.ceiling)
    opened = open_turn(decision, turn.kind, permission, by, turn.hops)
    return as_it_stands(decision, decision.put_turn(replace(opened, inputs=tuple(state.inputs), retry_of=turn.id)))


def _retry_open(decision: Decision, turn: TurnRow, by: Principal) -> Later[TurnInfo]:
    decision.run_again_for(by, turn)
    decision.lift_holds(by)
    return as_it_stands(decision, turn)
