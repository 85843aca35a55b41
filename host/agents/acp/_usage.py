"""What an ACP agent says that a prompt took."""

import math
from typing import Any

from turnkeeper.agents.acp._rpc import dig
from turnkeeper.models.records import Usage

_MOST = 2**48


def tokens(reported: Any) -> Usage | None:
    """Agents differ on whether cached and thought tokens are part of input and output. The total tells which."""
    if not isinstance(reported, dict):
        return None
    total, input, output, read, written, thought = (
        count if isinstance(count := reported.get(f"{name}Tokens"), int) and 0 < count < _MOST else 0
        for name in ("total", "input", "output", "cachedRead", "cachedWrite", "thought")
    )
    apart, cached = total - input - output, read + written
    if apart in (cached, cached + thought) or cached > input:
        input, apart = input + cached, apart - cached
    return Usage(input, output + (thought if apart == thought else 0), read)


def dollars(update: Any) -> float | None:
    """The cost of the whole session so far. `Usage.cost` has no unit, so other currencies are not mixed in."""
    amount = dig(update, "cost", "amount")
    usable = dig(update, "cost", "currency") == "USD" and math.isfinite(amount) and amount >= 0
    return float(amount) if usable else None
