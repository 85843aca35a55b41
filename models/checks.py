"""Checks on what callers and agents hand in. Errors name the argument, and never quote its content."""

import math
import os
import re
from datetime import UTC, datetime
from typing import Any, get_args

from turnkeeper.models.errors import MAX_SECONDS, InvalidArgument, TooLarge
from turnkeeper.models.json_values import EMPTY, MAX_DEPTH, encode, frozen
from turnkeeper.models.records import OWNER, Attachment, Draft, Entry, Mode, Permission, Principal, Role, Usage

MAX_ID_LENGTH = 256
MAX_TITLE_LENGTH = 1000
MAX_METADATA_BYTES = 64 * 1024
_NOT_IN_IDS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def check_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InvalidArgument(f"{name} must be a {kind.__name__}, not {type(value).__name__}")


def check_id(name: str, value: str) -> str:
    if type(value) is not str:
        check_type(name, value, str)
        value = str.__str__(value)
    if not 0 < len(value) <= MAX_ID_LENGTH:
        raise InvalidArgument(f"{name} must have 1 to {MAX_ID_LENGTH} characters, not {len(value)}")
    if _NOT_IN_IDS.search(value):
        raise InvalidArgument(f"{name} must not contain control characters or lone surrogates")
    return value


def check_choice(name: str, value: object, literal: Any) -> None:
    if value not in literal.__args__:
        given = ascii(value[:40]) if isinstance(value, str) else type(value).__name__
        raise InvalidArgument(f"{name} must be one of {', '.join(map(repr, get_args(literal)))}, not {given}")


def check_count(name: str, value: object, least: int = 0) -> None:
    if type(value) is not int or not least <= value < 2**63:
        raise InvalidArgument(f"{name} must be a whole number, {least} or more")


def check_seconds(name: str, value: object, *, positive: bool = False, most: float = MAX_SECONDS) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        years = "a year" if most == MAX_SECONDS else f"{most / MAX_SECONDS:g} years"
        raise InvalidArgument(f"{name} must be a number of seconds, from zero to {years}")
    if positive and value == 0:
        raise InvalidArgument(f"{name} must be more than zero seconds")


def check_timing(delay: float | None, at: datetime | None, debounce: float | None, when_busy: str) -> float | None:
    """`at`, in seconds since the epoch."""
    if debounce is not None:
        check_seconds("debounce", debounce)
        if when_busy != "collect":
            raise InvalidArgument("debounce goes only with when_busy='collect'")
    if delay is None and at is None:
        return None
    if when_busy not in ("queue", "collect"):
        raise InvalidArgument("a message with delay or at goes only with when_busy='queue' or 'collect'")
    if at is None:
        check_seconds("delay", delay, most=100 * MAX_SECONDS)
        return None
    if delay is not None:
        raise InvalidArgument("give delay or at, and not both")
    check_type("at", at, datetime)
    if at.utcoffset() is None:
        raise InvalidArgument("at must have a time zone, as datetime.now(UTC) does")
    if at.year > 8000:
        raise InvalidArgument("at is too far in the future")
    return max(0.0, (at - datetime.fromtimestamp(0, UTC)).total_seconds())


def check_principal(principal: Principal) -> None:
    if principal is not OWNER:
        check_type("principal", principal, Principal)
        check_id("principal.id", principal.id)
        check_choice("principal.role", principal.role, Role)
        check_type("principal.paired", principal.paired, bool)
        check_choice("principal.ceiling", principal.ceiling, Permission)


def check_usage(usage: Usage) -> None:
    check_type("usage", usage, Usage)
    for name in ("input_tokens", "output_tokens", "cached_tokens"):
        check_count(f"usage.{name}", getattr(usage, name))
    cost = usage.cost
    if cost is not None and (isinstance(cost, bool) or not isinstance(cost, int | float) or not 0 <= cost < 1e15):
        raise InvalidArgument("usage.cost must be a finite number, zero or more")


def text_size(name: str, text: str) -> int:
    """The bytes that `text` takes as UTF-8."""
    check_type(name, text, str)
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError as error:
        raise InvalidArgument(
            f"{name} has a lone surrogate at index {error.start}, which is not valid Unicode; replace it"
        ) from None


def json_size(name: str, value: Any, limit: int, depth: int = MAX_DEPTH) -> int:
    """About the bytes that `value` takes as JSON. Counting stops once it is past `limit`."""
    kind = type(value)
    if isinstance(value, str):
        return text_size(name, value) + 2
    if value is None or kind is bool:
        return 4
    if kind is int and value.bit_length() <= 4096:
        return 1 + int.bit_length(value) // 3
    if kind is float and math.isfinite(value):
        return 8
    if not isinstance(value, dict | list):
        what = "NaN, an infinity or a huge number" if kind in (int, float) else f"a {kind.__name__}"
        raise InvalidArgument(f"{name} must be JSON (dict, list, str, int, float, bool or None), but holds {what}")
    if depth == 0:
        raise TooLarge(f"{name} is nested more than {MAX_DEPTH} levels deep, or contains itself; flatten it")
    size = 2
    if isinstance(value, dict):
        size += sum(text_size(f"a key in {name}", key) + 3 for key in value)
        value = value.values()
    for item in value:
        if size > limit:
            break
        size += json_size(name, item, limit - size, depth - 1) + 1
    return size


def size_of(entry: Entry) -> int:
    """About the bytes that an entry takes in memory."""
    size = 512 + len(entry.text) + len(entry.reasoning or "")
    if entry.message and (entry.message.draft.attachments or entry.message.draft.metadata):
        size += len(encode(entry.message.draft))
    return size if entry.data is None else size + 4 * len(encode(entry.data))


def check_size(name: str, size: int, limit: int, setting: str) -> None:
    if size > limit:
        raise TooLarge(f"{name} is larger than {limit} bytes; shorten it, or raise Limits.{setting}")


def check_draft(draft: str | Draft, limit: int) -> Draft:
    """`draft` as a `Draft` that can be stored and read back unchanged."""
    if isinstance(draft, str):
        draft = Draft(str.__str__(draft))
    elif not isinstance(draft, Draft):
        raise InvalidArgument(f"a draft must be a str or a Draft, not {type(draft).__name__}")
    size = text_size("the draft's text", draft.text)
    if draft.attachments != ():
        check_type("the draft's attachments", draft.attachments, tuple)
        size += sum(map(_attachment_size, draft.attachments))
    elif not draft.text or draft.text.isspace():
        raise InvalidArgument("the draft is empty; give it text or an attachment")
    if draft.metadata is not EMPTY:
        size += json_size("the draft's metadata", draft.metadata, limit)
    check_size("the draft", size, limit, "draft_bytes")
    return draft


def _attachment_size(attachment: Attachment) -> int:
    if not isinstance(attachment, Attachment):
        raise InvalidArgument(f"each attachment must be an Attachment, not {type(attachment).__name__}")
    size = text_size("an attachment's uri", attachment.uri)
    if size == 0:
        raise InvalidArgument("an attachment's uri is empty")
    for name in ("name", "media_type"):
        if (value := getattr(attachment, name)) is not None:
            size += text_size(f"an attachment's {name}", value)
    return size


def check_setting(name: str, value: Any) -> object:
    """One argument of `configure`, as it is stored."""
    if name in ("permission", "mode"):
        check_choice(name, value, Permission if name == "permission" else Mode)
        return value
    if name == "allowed_tools":
        if not isinstance(value, list | tuple):
            raise InvalidArgument(f"allowed_tools must be a list of names, not {type(value).__name__}")
        return tuple(check_id("each allowed tool", tool) for tool in value)
    if value is None:
        return EMPTY if name == "metadata" else None
    if name == "metadata":
        if json_size(name, value, MAX_METADATA_BYTES) > MAX_METADATA_BYTES:
            raise TooLarge(f"a session's metadata is larger than {MAX_METADATA_BYTES} bytes; keep the rest elsewhere")
        return frozen(value)
    if name == "title":
        if text_size(name, value) and len(value) > MAX_TITLE_LENGTH:
            raise TooLarge(f"the title has more than {MAX_TITLE_LENGTH} characters; shorten it")
        return str.__str__(value)
    if name != "project":
        return check_id(name, value)
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not text_size("project", path) or "\0" in path:
        raise InvalidArgument("project must be the path of a folder")
    return os.path.abspath(path)
