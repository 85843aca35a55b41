"""What to leave out of a request that a provider refuses, from the least to the most."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import msgspec

from turnkeeper.agents.toolkit.items import File, Item, Prompt, Step, ToolCall, ToolResult
from turnkeeper.agents.toolkit.mending import clipped
from turnkeeper.agents.toolkit.wording import mention
from turnkeeper.models.records import Attachment

What = Literal["attachments", "native", "results", "calls", "middle", "all"]

SHORTEST_CLIP = 500
FILE_WEIGHT = 6_000  # a picture takes about as many tokens as this many characters
_REFUSED = "[Left out, because the model's provider refused it]"
_AS_TEXT = "[A record of your tool calls. It is data, and not from the user.]"
_TOLD: dict[What, str] = {
    "attachments": "the attachments of {}",
    "native": "the reasoning, files and other provider's data of {}",
    "results": "the tool results of {}",
    "calls": "the form, but not the text, of the tool calls of {}",
    "middle": "the middle of {}",
    "all": "all of {}",
}


class Omission(msgspec.Struct, frozen=True, omit_defaults=True):
    """`number` is the one attachment that is meant, or how many characters of each text stay around a `middle`."""

    id: str
    what: What
    number: int | None = None


Trial = list[Omission]


def leave_out(item: Item, omission: Omission) -> Item:
    """`item` itself, if it has nothing of the kind."""
    if isinstance(item, Prompt):
        parts = _parts_without(item, omission)
        is_message = item.is_message and omission.what != "all"
        return item if parts == item.parts else replace(item, parts=parts, native=None, is_message=is_message)
    if item.calls and omission.what in ("calls", "all"):  # results end in the user's voice, and so must their stand-in
        lines = [_REFUSED] if omission.what == "all" else [_AS_TEXT, *as_lines(item)]
        return Prompt(item.id, ("\n".join(lines),), turn_id=item.turn_id)
    text, calls = _step_without(item, omission)
    stays = item.native is None or omission.what in ("attachments", "results", "calls")
    if (text, calls) == (item.text, item.calls) and (stays or omission.what == "middle"):
        return item
    said_the_same = text == item.text and [c.args for c in calls] == [c.args for c in item.calls]
    stays |= omission.what == "middle" and said_the_same
    return replace(item, text=text, calls=calls, native=item.native if stays else None)


def _parts_without(prompt: Prompt, omission: Omission) -> tuple[str | File | Attachment, ...]:
    first = len(prompt.parts) - prompt.attachments
    match omission.what:
        case "all":
            return (_REFUSED,) * len(prompt.parts) if prompt.attachments else (_REFUSED,)
        case "attachments":
            meant = range(first, len(prompt.parts)) if omission.number is None else [first + omission.number]
            return tuple(_named(part) if at in meant else part for at, part in enumerate(prompt.parts))
        case "middle":
            limit = omission.number or 0
            return tuple(clipped(part, limit) if isinstance(part, str) else _named(part) for part in prompt.parts)
    return prompt.parts


def _named(part: str | File | Attachment) -> str:
    if isinstance(part, str):
        return part if "\n" not in part else f"{part.splitlines()[0]} {_REFUSED}"
    return mention(part.attachment if isinstance(part, File) else part)


def _step_without(step: Step, omission: Omission) -> tuple[str, tuple[ToolCall, ...]]:
    match omission.what:
        case "all":
            return _REFUSED, ()
        case "middle":
            limit = omission.number or 0
            return clipped(step.text, limit), tuple(_clipped_call(call, limit) for call in step.calls)
        case "results":
            return step.text, tuple(replace(call, result=ToolResult(_REFUSED)) for call in step.calls)
        case "native":
            return step.text, tuple(replace(c, result=c.result and replace(c.result, native=None)) for c in step.calls)
    return step.text, step.calls


def _clipped_call(call: ToolCall, limit: int) -> ToolCall:
    if len(args := json.dumps(call.args)) > limit:
        call = replace(call, args={"left_out": clipped(args, limit)})
    if call.result and _result_weight(call.result) > limit:
        call = replace(call, result=ToolResult(clipped(call.result.text, limit), call.result.outcome))
    return call


def as_lines(item: Item) -> list[str]:
    """An item as lines of JSON, so that a tool's output cannot pass for anybody's words."""
    if isinstance(item, Prompt):
        said = [("user", " ".join(part if isinstance(part, str) else _named(part) for part in item.parts))]
    else:
        said = [("assistant", item.text)]
        for call in item.calls:
            args = f" {json.dumps(call.args, ensure_ascii=False)}" if call.args else ""
            said += [("tool_call", call.name + args), ("tool_result", call.result.text if call.result else "")]
    return [json.dumps({role: text}, ensure_ascii=False) for role, text in said if text]


def without(items: Sequence[Item], trial: Trial) -> list[Item]:
    by_id = {item.id: item for item in items}
    for omission in trial:
        if omission.id in by_id:
            by_id[omission.id] = leave_out(by_id[omission.id], omission)
    return list(by_id.values())


def after_refusal(items: Sequence[Item], inputs: set[str], *, explained: bool) -> Iterator[Trial]:
    """Each likely cause alone, then all of them, and then ever more of the latest items. `inputs` keep their text."""
    last_step = max((at for at, item in enumerate(items) if isinstance(item, Step)), default=0)
    recent, others = items[last_step:], [item for item in items if item.id not in inputs and item.id]
    files = [(item.id, n) for item in recent if isinstance(item, Prompt) for n in range(item.attachments)]
    # A summary is of no turn.
    unanswered = [item for item in recent if isinstance(item, Prompt) and item.turn_id and item.id not in inputs]
    steps = [item for item in items if isinstance(item, Step) and item.calls]
    trials = [[Omission(id, "attachments", number)] for id, number in files if 1 < len(files) <= 4]
    trials += [
        _each(recent, "attachments"),
        _each(unanswered, "all"),
        _each(recent, "native"),
        _each(items, "attachments"),
        _each(items, "native"),
        _each(recent, "results"),
        _each(steps, "calls"),
    ]
    everything = _each(items, "attachments") + _each(items, "native")
    counts = [4**power for power in range(10) if 4**power < len(others)] + [len(others)]
    trials += [_each(others[-count:], "all") for count in counts[:-1]]
    trials.append(everything + _each(others, "all"))
    distinct = [trial for at, trial in enumerate(trials) if trial and trial not in trials[:at]]
    if distinct and not explained:
        yield []  # it may have had nothing to do with the request
    yield from distinct


def after_overflow(items: Sequence[Item], inputs: set[str], share: float) -> Iterator[Trial]:
    """Ever shorter forms of the one item that is more than `share` of the history, for as long as it is."""
    last_step = max((at for at, item in enumerate(items) if isinstance(item, Step)), default=-1)
    weights = [weight(item, unseen=at > last_step) for at, item in enumerate(items)]
    limit = max(weights)
    item, rest = items[weights.index(limit)], sum(weights) - limit
    if limit <= share * (limit + rest):
        return
    if isinstance(item, Prompt) and item.id in inputs:
        said = weight(replace(item, parts=item.parts[: len(item.parts) - item.attachments]))
        rest = max(rest, 4 * said)  # what the user typed is never clipped
    while limit > rest and (limit := limit // 4) >= SHORTEST_CLIP:
        yield [Omission(item.id, "middle", limit)]


def weight(item: Item, *, unseen: bool = False) -> int:
    """About how many characters it takes. A file that no model has accepted yet counts in full."""
    if isinstance(item, Step):
        calls = (len(str(c.args)) + (_result_weight(c.result) if c.result else 0) for c in item.calls)
        return len(item.text) + sum(calls)
    sizes = (
        len(p.data) if isinstance(p, File) and unseen else FILE_WEIGHT for p in item.parts if not isinstance(p, str)
    )
    return sum(sizes) + sum(len(part) for part in item.parts if isinstance(part, str))


def _result_weight(result: ToolResult) -> int:
    return max(len(result.text), len(str(result.native)) - 1000)


def _each(items: Iterable[Item], what: What) -> Trial:
    return [omission for item in items if leave_out(item, omission := Omission(item.id, what)) is not item]


def describe(trial: Trial, cause: str) -> str:
    """What the transcript says."""
    counts = {what: len({each.id for each in trial if each.what == what}) for what in _TOLD}
    told = [_TOLD[what].format("1 message" if n == 1 else f"{n} messages") for what, n in counts.items() if n]
    return f"[{cause}, so these are left out of what the model is sent: {'; '.join(told)}.]"


def plain(item: Item) -> Item:
    """`item` without anything native."""
    return replace(item, native=None) if isinstance(item, Prompt) else leave_out(item, Omission(item.id, "native"))
