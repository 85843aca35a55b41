"""Sets aside what could not be read from the store, so that a bad row costs that row and no more."""

from msgspec.structs import replace

from turnkeeper.models.errors import StoreError
from turnkeeper.models.messages.commands import Delete, Prune
from turnkeeper.models.rows import DAMAGED_TURN, TurnRow
from turnkeeper.models.rules.decision import Decision
from turnkeeper.models.rules.settlement import settle
from turnkeeper.models.rules.waiting import close_request


def set_aside(decision: Decision, command: object) -> None:
    state, session = decision.state, decision.session
    if session.unusable and not isinstance(command, Delete | Prune):
        raise StoreError(session.unusable)
    state.damaged = False
    # The other columns are flags and counts that must be free to change.
    session.damage = tuple(each for each in session.damage if each.column == "settings")
    for row in (*state.queue.values(), *state.sending.values(), *state.scheduled.values()):
        if row.damage:
            decision.cancel(row, "damaged")
    for asked in list(state.requests.values()):
        if asked.damage:
            close_request(decision, asked, "cancelled")
    if state.turn:
        _mend_or_end(decision, state.turn)


def _mend_or_end(decision: Decision, turn: TurnRow) -> None:
    state = decision.state
    for taken in (state.inputs, state.missed):
        for id in [id for id, row in taken.items() if row.damage]:
            decision.let_go(taken.pop(id))
    inputs = (*state.inputs, *state.missed)
    shortened = inputs != turn.inputs
    if shortened:
        turn = decision.put_turn(replace(turn, inputs=inputs))
    if turn.damage:
        settle(decision, turn, "damaged", DAMAGED_TURN)
    # A running agent counts its inputs, so it cannot go on with fewer.
    elif state.turn_lacks_input() or (shortened and turn.status == "running"):
        settle(decision, turn, "damaged", "the turn's input cannot be read from the store; see `turnkeeper check`")
