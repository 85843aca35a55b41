"""Lengths of time and moments, as a person types them."""

import re
from datetime import datetime, time, timedelta

import click

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = r"(\d{1,12}(?:\.\d+)?)([smhdw])"


def duration(text: str) -> float:
    """In seconds. A unit is required: `--idle-for 30`, meant as days, must not prune nearly everything."""
    if not re.fullmatch(f"0|(?:{_PART})+", text):
        raise click.BadParameter(f"{text!r} is no duration; write it as 45s, 10m, 1h30m, 30d or 2w")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))


def moment(text: str) -> datetime:
    """ISO 8601, in local time unless it has an offset. A time of day alone is its next occurrence."""
    try:
        if not (clock := re.fullmatch(r"(\d\d?):(\d\d)(?::(\d\d))?", text)):
            return datetime.fromisoformat(text).astimezone()
        now = datetime.now()
        today = datetime.combine(now, time(int(clock[1]), int(clock[2]), int(clock[3] or 0)))
        return (today if today > now else today + timedelta(days=1)).astimezone()
    except (ValueError, OverflowError, OSError):
        examples = "09:30, '2030-01-31 09:30' or 2030-01-31T09:30Z"
        raise click.BadParameter(f"{text!r} is no time; write it as {examples}") from None
