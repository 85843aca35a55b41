"""How the console puts things into words. Whatever a user or a model wrote passes through `inert`."""

import json
import re
from datetime import UTC, date, datetime

from turnkeeper import Draft, Entry, Hold, Message, Usage

MUTED = "$foreground 65%"
"""The style of what matters less on the chat screen."""

# Controls that a terminal acts on, and the marks that reorder or break the text around them.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSWORD = re.compile(r"(://[^:/@]*:).*(?=@)|(password=)[^&\n]*")

_HOLDS = {
    "paused": "The session is paused.",
    "backoff": "The agent asked to try again later.",
    "stopped": "The queue was held when the turn was stopped.",
    "failing": "The agent keeps failing.",
    "restart": "The queue outlived a restart.",
    "waiting": "The turn goes on once its request is answered.",
    "plan": "A plan waits for an answer.",
    "debounce": "It waits a moment, in case more messages follow.",
    "capacity": "Every turn slot is in use; this starts when one is free.",
    "unavailable": "The agent cannot be reached; this starts when it is back.",
}


def inert(text: str) -> str:
    """`text` with each control character spelled out, so that a terminal shows it and does not obey it."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 400) -> str:
    """The start of `text`, inert and on one line."""
    return " ".join(inert(text[:limit]).split()) + ("…" if len(text) > limit else "")


def without_password(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def local_time(moment: datetime) -> str:
    return moment.astimezone().isoformat(" ", "milliseconds")


def short_time(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else ""


def when(moment: datetime) -> str:
    local = moment.astimezone()
    return f"at {local:%H:%M:%S}" if local.date() == date.today() else f"on {local:%Y-%m-%d at %H:%M}"


def age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    units = (("d", 86400), ("h", 3600), ("min", 60))
    return next((f"{seconds // size:.0f} {unit} ago" for unit, size in units if seconds >= size), "just now")


def usage_text(usage: Usage) -> str:
    if usage == Usage():
        return ""
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    cost = "" if usage.cost is None else f", cost {usage.cost:,.4f}"
    return f"{counted(usage.input_tokens, 'token')} in{cached}, {usage.output_tokens:,} out{cost}"


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def call_line(tool: str | None, args: object) -> str:
    return one_line(f"{tool} {'' if args is None else as_json(args)}")


def entry_text(entry: Entry) -> str:
    """A tool's result may be data alone. Any other entry's data is for its agent, and not for people."""
    data_alone = entry.role == "tool_result" and not entry.text and entry.data is not None
    return as_json(entry.data) if data_alone else entry.text


def is_silent(entry: Entry) -> bool:
    """A model's response that only called tools."""
    return entry.role == "assistant" and not entry.text and not entry.partial


def hold_text(hold: Hold) -> str:
    until = f" It {'tries again' if hold.reason == 'failing' else 'starts'} {when(hold.until)}." if hold.until else ""
    return f"{_HOLDS[hold.reason]}{until} {one_line(hold.cause or '')}".rstrip()


def attachment_names(draft: Draft) -> list[str]:
    return [one_line(each.name or each.uri, 60) for each in draft.attachments]


def message_line(message: Message) -> str:
    return one_line(message.text) or ", ".join(attachment_names(message.draft))
