"""Makes whatever a model or a tool produced fit to be stored and to be sent."""

import hashlib
import json
import math
import re
from collections.abc import Container, Mapping
from typing import Any

from turnkeeper.models.json_values import MAX_DEPTH

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # what every provider accepts
_DEPTH = MAX_DEPTH - 8  # an entry's data wraps it in a few more levels


def as_text(text: str) -> str:
    """`text` with each lone surrogate, as in a file name that is not UTF-8, spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_json(value: Any, depth: int = _DEPTH) -> Any:
    """A plain copy of `value` that an entry can hold. What JSON cannot express becomes text."""
    if isinstance(value, str):
        return as_text(str.__str__(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() <= 4096 else "[a huge number]"
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if not isinstance(value, Mapping | list | tuple):
        return as_text(str(value))
    if depth == 0:
        return "[nested too deeply]"
    if isinstance(value, Mapping):
        return {as_text(str(key)): as_json(each, depth - 1) for key, each in value.items()}
    return [as_json(each, depth - 1) for each in value]


def clipped(text: str, limit: int) -> str:
    """The start and the end of a text that is longer than `limit`."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters are left out here]\n{text[len(text) - half :]}"


def call_id(given: str | None, used: Container[str]) -> str:
    """`given` if it is sound and new, or else an id that is, and that is the same each time."""
    id = given or ""
    while not _CALL_ID.fullmatch(id) or id in used:
        id = f"call_{hashlib.sha256(as_text(id).encode()).hexdigest()[:24]}"
    return id


def tool_name(given: str | None) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", given or "")[:64] or "unnamed"


def arguments(given: Any) -> tuple[dict[str, Any], str | None]:
    """A call's arguments as an object, and what is wrong with them if the call must not run."""
    try:
        parsed = json.loads(given.strip() or "{}") if isinstance(given, str) else given
    except (ValueError, RecursionError):
        return {}, f"its arguments are not valid JSON: {clipped(as_text(given), 400)}"
    if parsed is None:
        return {}, None
    mended = as_json(parsed)
    if not isinstance(mended, dict):
        return {}, f"its arguments must be a JSON object, not {clipped(json.dumps(mended), 400)}"
    if mended != parsed:
        return mended, "its arguments hold a number that is out of range, invalid Unicode, or too many levels"
    return mended, None
