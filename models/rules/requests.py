"""Approvals, questions and plans: what an agent asks for, and how it is answered."""

from typing import Any, cast

from msgspec.structs import replace

from turnkeeper.models.errors import Conflict, Forbidden, InvalidArgument, NotFound, Unavailable
from turnkeeper.models.messages import T
from turnkeeper.models.messages.commands import AnswerRequest
from turnkeeper.models.messages.operations import FindRequest
from turnkeeper.models.messages.protocol import Approve, Ask, Propose
from turnkeeper.models.records import Answer, Approval, Permission, Question, Request, RequestKind, RequestState
from turnkeeper.models.rows import RequestRow, SessionRow, TurnRow, moment
from turnkeeper.models.rules import waiting
from turnkeeper.models.rules.decision import Decision, Pending
from turnkeeper.models.rules.permissions import authorize, covers, stricter, within
from turnkeeper.models.rules.state import State
from turnkeeper.models.rules.waiting import close_request


def planning(session: SessionRow, turn: TurnRow) -> bool:
    """Whether only `read` tools may run. Switching a session to plan mode binds its running turn too."""
    return turn.kind != "plan" and "plan" in (turn.mode, session.settings.mode)


def approve(decision: Decision, call: Approve) -> Approval | Pending:
    turn = decision.own_turn(call.run, stopping_too=True)
    stored = waiting.stored_request(decision, call.call_id, tool=call.tool, args=call.args, effect=call.effect)
    if call.effect != "read" and planning(decision.session, turn):
        if stored:
            close_request(decision, stored, "denied")
        return Approval(False)
    if stored:
        return _stored_answer(
            decision, turn, stored, Approval(stored.request.state == "approved", stored.request.reason)
        )
    if covers(turn.permission, call.effect) or call.tool in decision.session.settings.allowed_tools:
        waiting.may_run(decision, turn, call.call_id)
        return Approval(True)
    if turn.ending:
        return Approval(False)
    asked = {"tool": call.tool, "args": call.args, "effect": call.effect, "call_id": call.call_id}
    return Pending("request", _open(decision, turn, "tool", call.timeout, **asked).id)


def ask(decision: Decision, call: Ask) -> list[Answer] | Pending:
    turn = decision.own_turn(call.run, stopping_too=True)
    if stored := waiting.stored_request(decision, call.call_id, questions=call.questions):
        return _stored_answer(decision, turn, stored, _answers(stored.request))
    if turn.ending:
        return [None] * len(call.questions)
    request = _open(decision, turn, "question", call.timeout, questions=call.questions, call_id=call.call_id)
    return Pending("request", request.id)


def _stored_answer(decision: Decision, turn: TurnRow, row: RequestRow, answer: T) -> T | Pending:
    # A tool that began this late in a close might be cut, so it is left to the next host.
    if row.request.state == "open" or (row.request.state == "approved" and decision.env.handing_over):
        return Pending("request", row.id)
    waiting.hand_over(decision, turn, row)
    return answer


def propose(decision: Decision, call: Propose) -> Request:
    turn = decision.own_turn(call.run)
    if turn.kind != "prompt" or not (turn.mode == "goal" or planning(decision.session, turn)):
        raise Forbidden("a plan can be proposed only in 'plan' or 'goal' mode; see Session.configure")
    if earlier := decision.state.plan("open"):
        close_request(decision, earlier, "cancelled")
    return _open(decision, turn, "plan", None, plan=call.plan)


def _open(decision: Decision, turn: TurnRow, kind: RequestKind, timeout: float | None, **asked: Any) -> Request:
    session, limits = decision.session, decision.env.limits
    if kind != "plan" and len(decision.state.requests) >= limits.requests:
        raise Unavailable(f"{limits.requests} requests are already open; wait for an answer, or see Limits.requests")
    if timeout is None:
        timeout = limits.request_timeout
    expires_at = None if kind == "plan" else moment(decision.now + timeout)
    request = Request(f"{session.key}-r{decision.next_position():06}", kind, turn.id, expires_at=expires_at, **asked)
    decision.put_request(RequestRow(session.id, request.id, request))
    if request.call_id is not None and request.call_id not in turn.waiting_calls:
        decision.put_turn(replace(turn, waiting_calls=(*turn.waiting_calls, request.call_id)))
    return request


def answer(decision: Decision, command: AnswerRequest) -> Request:
    session, by = decision.session, command.principal
    row = decision.state.requests.get(command.request_id) or _settled(decision, command.request_id)
    if row.damage:
        raise Conflict("damaged", f"request {row.id!r} cannot be read from the store, so it was cancelled")
    request = row.request
    given = _checked_answer(request, command)
    permission = _granted(decision, command) if request.kind == "plan" and given else None
    if command.remember:
        authorize(by, "owner")
    if request.state != "open":
        if request.answered_by is None or request.answer != given or command.permission not in (None, row.permission):
            raise Conflict("settled", f"request {request.id!r} is already {request.state}")
        if command.remember:
            _remember(decision, request, by.id)
        return request

    turn = decision.state.turn
    if given and turn and request.effect not in (None, "read") and planning(session, turn):
        raise Forbidden("the session is now in 'plan' mode, where only read tools are approved")
    state: RequestState = "answered" if request.kind == "question" else "approved" if given else "denied"
    request = replace(request, state=state, answer=given, answered_by=by.id, reason=command.reason)
    if request.kind == "plan":
        decision.put_request(replace(row, request=request, live=given, permission=permission, principal=by))
    else:
        waiting.settle_request(decision, row, request)
    if command.remember:
        _remember(decision, request, by.id)
    return request


def _remember(decision: Decision, request: Request, by: str) -> None:
    """Allow the request's tool for the session, which covers its other calls that wait."""
    session, turn = decision.session, decision.state.turn
    if request.tool and request.tool not in session.settings.allowed_tools:
        decision.put_settings(
            replace(session.public_settings(), allowed_tools=(*session.settings.allowed_tools, request.tool))
        )
    for row in list(decision.state.requests.values()):
        if row.request.tool == request.tool and row.request.state == "open" and turn and not planning(session, turn):
            approved = replace(row.request, state="approved", answer=True, answered_by=by)
            waiting.settle_request(decision, row, approved)


def _settled(decision: Decision, id: str) -> RequestRow:
    if closed := decision.written(RequestRow, id):
        return cast(RequestRow, closed)
    row: RequestRow | None = decision.recall(FindRequest(decision.session.id, id))
    if row is None:
        raise NotFound(f"session {decision.session.id!r} has no request {id!r}")
    return row


def _granted(decision: Decision, command: AnswerRequest) -> Permission:
    ceiling = command.principal.ceiling
    if command.permission is None:
        return stricter(decision.session.settings.permission, ceiling)
    if not within(command.permission, ceiling):
        raise Forbidden(f"{command.principal.id!r} may grant at most the permission {ceiling!r}")
    return command.permission


def _checked_answer(request: Request, command: AnswerRequest) -> Any:
    given = command.answer
    if command.permission is not None and request.kind != "plan":
        raise InvalidArgument("only the approval of a plan takes a permission")
    if command.reason is not None and given is not False:
        raise InvalidArgument("only a denial takes a reason")
    if command.remember and not (request.kind == "tool" and given is True):
        raise InvalidArgument("only the approval of a tool can be remembered")
    if request.kind != "question":
        if not isinstance(given, bool):
            raise InvalidArgument(f"answer a {request.kind} request with True or False")
        return given
    if given is None:
        given = [None] * len(request.questions)
    if not isinstance(given, list) or len(given) != len(request.questions):
        raise InvalidArgument(f"give a list of {len(request.questions)} answers, or None to skip all")
    for number, (question, each) in enumerate(zip(request.questions, given, strict=True), 1):
        _check_choice(number, question, each)
    return given


def _check_choice(number: int, question: Question, given: object) -> None:
    if given is None:
        return
    chosen = given if question.multi_select else [given]
    if not isinstance(chosen, list) or not all(isinstance(each, str) for each in chosen):
        wanted = "a list of str" if question.multi_select else "a str"
        raise InvalidArgument(f"answer {number} must be {wanted}, or None to skip it")
    if question.options and not question.free_text and not set(chosen) <= set(question.options):
        raise InvalidArgument(f"answer {number} must be among its question's options")


def expire(decision: Decision) -> None:
    for row in list(decision.state.requests.values()):
        request = row.request
        if request.state == "open" and request.expires_at and request.expires_at.timestamp() <= decision.now:
            waiting.settle_request(decision, row, replace(request, state="expired"))


def outcome_for_agent(before: State, row: RequestRow) -> Approval | list[Answer] | None:
    """What `approve` or `ask` returns for a settled request, or `None` if only a commit may hand the answer over."""
    request = row.request
    if row.live or (request.state == "approved" and waiting.keeps_answer(before.turn, request)):
        return None
    if request.kind != "question":
        return Approval(request.state == "approved", request.reason)
    return _answers(request)


def _answers(request: Request) -> list[Answer]:
    return list(request.answer or [None] * len(request.questions))
