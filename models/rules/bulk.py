"""Work that is too large for one commit: filling a session with entries, and erasing one.

Each slice is a commit of its own, so other sessions are served in between. Meanwhile the session's row is marked as
`filling` or `erasing`, and readers see nothing of what it holds. Whoever finds a fill that nobody is making erases it.
"""

from msgspec.structs import replace

from turnkeeper.models import spans
from turnkeeper.models.errors import Busy, Conflict, Unavailable
from turnkeeper.models.messages import commands
from turnkeeper.models.messages.commands import AbandonFill, CallerCommand, Delete, Erase, Fill, Prune
from turnkeeper.models.messages.operations import FindRowsToErase, FindTurn
from turnkeeper.models.records import Entry, Principal
from turnkeeper.models.rows import DraftRow, MessageRow, SessionRow, TurnRow
from turnkeeper.models.rules.decision import Decision, Pending
from turnkeeper.models.rules.permissions import stricter
from turnkeeper.models.rules.state import State

_MEANWHILE = (Fill, Delete, Prune, commands.Watch, commands.Wait)


def refuse_meanwhile(decision: Decision, command: object) -> None:
    session = decision.session
    if isinstance(command, CallerCommand):
        if session.erasing:
            raise Unavailable(f"session {session.id!r} is still being erased; try again")
        if not isinstance(command, _MEANWHILE):
            raise Busy(f"session {session.id!r} is being forked or imported into; try again")


def delete(decision: Decision, command: Delete) -> Pending | None:
    if command.guard and decision.session.created_at is None:
        return None  # a fork that is still being made may be anybody's
    if decision.session.version:
        _begin_erasing(decision, keep=False)
        erase(decision, Erase())
    return Pending("erased") if decision.session.erasing else None


def prune(decision: Decision, command: Prune) -> bool | Pending:
    session = decision.session
    if session.updated_at is None or session.updated_at >= command.idle_since or session.owner or session.scheduled:
        return False
    return command.user in (None, session.user) and (delete(decision, Delete(command.principal)) or True)


def erase(decision: Decision, command: Erase) -> None:
    session = decision.session
    if not session.erasing:
        return
    # A row that cannot be read cannot be marked either, so it goes at once.
    drops, last = ([], True) if decision.before.session.unusable else decision.recall(FindRowsToErase(session.id))
    if last and session.created_at is None:
        decision.erase = True
        decision.reset(State(SessionRow(session.id, decision.token)))
    else:
        decision.drops += tuple(drops)
        session.erasing = not last


def abandon_fill(decision: Decision, command: AbandonFill) -> None:
    if decision.session.filling == command.token:
        _begin_erasing(decision, keep=True)


def _begin_erasing(decision: Decision, *, keep: bool) -> None:
    """With `keep`, a session that was there before its fill began stays, with its settings."""
    old = decision.session
    new = SessionRow(old.id, old.key, old.version, old.commit_id, old.overtaken, old.owner)
    decision.reset(State(replace(old.emptied() if keep else new, erasing=True)))


def fill(decision: Decision, command: Fill) -> None:
    session = decision.session
    if not command.begins:
        if session.filling != command.token:
            raise Unavailable(f"filling session {session.id!r} was interrupted, and nothing of it is kept; try again")
    elif session.filling or (command.settings and session.version):
        raise Conflict("exists", f"there already is a session {session.id!r}; choose another id")
    elif session.last_position or session.turns_opened:
        raise Conflict("not_empty", f"session {session.id!r} is not empty; import into a new one")
    turns: dict[str, TurnRow] = {}
    for entry, opens_turn, retry_of in command.entries:
        turn = _open_ended_turn(decision, entry, command.principal) if opens_turn else decision.state.last_turn
        assert turn
        if retry_of:
            id = session.turn_id(retry_of)
            earlier = turns.get(id) or decision.recall(FindTurn(session.id, id))
            assert earlier
            decision.put_ended_turn(replace(earlier, retried_by=turn.id))
            turn = replace(turn, retry_of=id, inputs=earlier.inputs, permission=earlier.permission)
        turn = turns[turn.id] = _add_entry(decision, turn, entry)
        decision.put_ended_turn(turn)
    session.filling = None if command.ends else command.token
    if decision.env.client:  # it holds no lease, so it says by when its next slice will have come
        session.wake_at = decision.now + decision.env.limits.call_timeout + decision.env.limits.lease
    if command.ends:
        session.imported = session.entry_count
    if command.ends and command.settings:
        decision.put_settings(command.settings)
        session.created_at = round(decision.now, 6)  # or a fork of nothing would change nothing, and not be stored


def _open_ended_turn(decision: Decision, entry: Entry, by: Principal) -> TurnRow:
    session, at = decision.session, entry.created_at.timestamp() if entry.created_at else decision.now
    session.turns_opened = session.turns_ended = session.turns_reported = session.turns_opened + 1
    turn = decision.state.last_turn = TurnRow(
        session_id=session.id,
        id=session.turn_id(session.turns_opened),
        kind="compact" if entry.role == "summary" else "prompt",
        permission=stricter(entry.message.permission, by.ceiling) if entry.message else "ask",
        mode="default",
        provider=None,
        model=None,
        opened_at=at,
        status="completed",
        principal=entry.message.principal if entry.message else by,
        first_place=session.entry_count + 1,
        started_at=at,
        ended_at=at,
    )
    return turn


def _add_entry(decision: Decision, turn: TurnRow, entry: Entry) -> TurnRow:
    session, message = decision.session, entry.message
    at = entry.created_at.timestamp() if entry.created_at else decision.now
    row = decision.append(
        turn,
        entry.role,
        "" if message else entry.text,
        id=message.id if message else None,
        created_at=at,
        **{name: getattr(entry, name) for name in ("data", "call_id", "partial", "reasoning", "usage")},
    )
    if entry.superseded:
        session.superseded = spans.added(session.superseded, row.place, row.place)
    elif entry.role == "summary":
        session.history_from = row.place
    if message:
        proofs = MessageRow(
            session_id=session.id,
            id=message.id,
            principal=message.principal,
            permission=message.permission,
            digest=commands.digest_of(message.draft),
            position=decision.next_position(),
            accepted_at=at,
            sender=message.sender,
            state="executed",
            turn_id=turn.id,
            steering=bool(turn.inputs),
            handed_off_at=at,
            place=row.place,
            finished_at=at,
        )
        decision.put((DraftRow, message.id), DraftRow(session.id, message.id, message.draft), len(message.text))
        decision.put(message.id, proofs)
        turn = replace(
            turn, inputs=(*turn.inputs, message.id), permission=stricter(turn.permission, message.permission)
        )
    return replace(turn.with_entry(row), ended_at=at)
