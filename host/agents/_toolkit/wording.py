"""What every adapter tells a model in its own words."""

import json

from turnkeeper.agents._toolkit.inline import is_inline
from turnkeeper.models.errors import storable
from turnkeeper.models.records import Attachment, Entry

APPROVED = "The following plan is approved. Carry it out."
SUMMARIZE = (
    "Summarize this conversation for a successor who will go on with it and see nothing else. Keep the user's goals "
    "and wishes, decisions, facts found, work done and work left. Use no tools, and reply with the summary alone."
)


def mention(attachment: Attachment) -> str:
    known = (attachment.name, attachment.media_type, None if is_inline(attachment) else attachment.uri)
    return f"[An attachment whose content is not included: {', '.join(filter(None, known)) or 'unnamed'}]"


def as_line(entry: Entry, limit: int | None = None) -> str:
    """An entry as a line of JSON, so that a tool's output cannot pass for the user's words. Empty if it is blank."""
    details = [mention(each) for each in entry.message.draft.attachments] if entry.message else []
    if entry.role == "tool_call" and entry.data:
        details.append(str(entry.data))
    said = " ".join(filter(None, [entry.text, *details]))
    if not said and entry.role == "assistant":
        return ""
    line = {entry.role: storable(said, limit or len(said))} | ({"partial": True} if entry.partial else {})
    return json.dumps(line, ensure_ascii=False)
