"""Checks on what an agent hands in.

`Turn` applies them, so that a mistake is raised where it was made. A host applies them again to
whatever comes from another process.
"""

from typing import Any, TypeVar

from msgspec.structs import replace

from turnkeeper.models.checks import (
    check_choice,
    check_count,
    check_draft,
    check_id,
    check_seconds,
    check_size,
    check_timing,
    check_type,
    check_usage,
    json_size,
    text_size,
)
from turnkeeper.models.errors import InvalidArgument, storable
from turnkeeper.models.json_values import frozen
from turnkeeper.models.limits import Limits
from turnkeeper.models.messages import protocol
from turnkeeper.models.parts import PartKind
from turnkeeper.models.records import Effect, Question

C = TypeVar("C", bound=protocol.TurnCall[Any])


def check_turn_call(call: C, limits: Limits) -> C:
    """`call` with a private copy of any JSON in it, so that the agent cannot change it later."""
    limit = limits.entry_bytes
    size = 0
    copies: dict[str, object] = {}
    match call:
        case protocol.Take():
            check_count("seen", call.seen)
        case protocol.HistorySince():
            check_count("place", call.place)
        case protocol.Emit():
            size = text_size("emitted text", call.text)
            check_choice("kind", call.kind, PartKind)
            if call.kind == "text" and call.call_id is not None:
                raise InvalidArgument("the reply's text belongs to no call; give a call_id only with another kind")
        case protocol.Append():
            check_choice("role", call.role, protocol.RecordRole)
            size = text_size("text", call.text)
            check_type("partial", call.partial, bool)
            if call.usage is not None:
                check_usage(call.usage)
        case protocol.End():
            check_seconds("after", call.after)
            if call.seen is not None:
                check_count("seen", call.seen)
            copies["error"] = call.error and storable(call.error)
        case protocol.Approve():
            check_id("tool", call.tool)
            check_choice("effect", call.effect, Effect)
        case protocol.Ask():
            if not call.questions:
                raise InvalidArgument("ask needs at least one question")
            size = sum(map(_question_size, call.questions))
        case protocol.Propose():
            size = text_size("the plan", call.plan)
            if not call.plan.strip():
                raise InvalidArgument("the plan is empty")
        case protocol.CallTool():
            check_id("the tool's name", call.name)
        case protocol.Credential():
            check_id("provider", call.provider)
        case protocol.FollowUp():
            check_draft(call.draft, limits.draft_bytes)
            check_timing(call.delay, call.at, None, "queue")
    for name in ("id", "session_id", "call_id"):
        if (id := getattr(call, name, None)) is not None:
            check_id(name, id)
    if (timeout := getattr(call, "timeout", None)) is not None:
        check_seconds("timeout", timeout)
    for name in ("data", "args"):
        if (value := getattr(call, name, None)) is not None:
            size += json_size(name, value, limit)
            copies[name] = value
    check_size(f"what was given to {call.method}", size, limit, "entry_bytes")
    return replace(call, **{name: frozen(value) for name, value in copies.items()}) if copies else call


def _question_size(question: Question) -> int:
    check_type("each question", question, Question)
    check_type("a question's options", question.options, tuple)
    check_type("multi_select", question.multi_select, bool)
    check_type("free_text", question.free_text, bool)
    return text_size("a question", question.text) + sum(text_size("an option", o) for o in question.options)
