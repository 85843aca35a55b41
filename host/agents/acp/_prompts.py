"""What is said to an ACP agent: messages and their attachments, and what it needs to be told beside them."""

from base64 import b64encode
from collections.abc import Sequence
from urllib.parse import quote

from acp import schema

from turnkeeper.agents.toolkit.inline import is_inline, read_inline
from turnkeeper.agents.toolkit.wording import as_line
from turnkeeper.models.errors import Unsupported
from turnkeeper.models.records import Attachment, Entry, Message

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)

RECAP_CHARACTERS = 100_000
TOOL_CHARACTERS = 2_000

RECAP = (
    "This conversation began elsewhere. Its record follows, as background: do not act on it again. "
    "An entry marked partial was cut short."
)
AGAIN = "Your work on the following was cut short, and part of it may be done. Check what is left, and finish it."


def text(content: str) -> Block:
    return schema.TextContentBlock(text=content)


def blocks(messages: Sequence[Message], accepted: schema.PromptCapabilities) -> list[Block]:
    found = []
    for message in messages:
        if message.text:
            found.append(text(message.text))
        found += [_attached(attachment, accepted) for attachment in message.draft.attachments]
    return found


def recap(history: Sequence[Entry]) -> list[Block]:
    """The newest of `history` as text, for a session of the agent that has not seen it."""
    lines: list[str] = []
    room = RECAP_CHARACTERS
    for entry in reversed(history):
        if room <= 0:
            lines.append("[earlier entries are left out]")
            if history[0].role == "summary" and entry is not history[0]:
                lines.append(_recapped(history[0]))
            break
        if line := _recapped(entry):
            lines.append(line)
            room -= len(line)
    return [text("\n".join([RECAP, *reversed(lines), "[end of the record]\n\n"]))] if lines else []


def _recapped(entry: Entry) -> str:
    return as_line(entry, TOOL_CHARACTERS if entry.role in ("tool_call", "tool_result") else RECAP_CHARACTERS // 2)


def _attached(attachment: Attachment, accepted: schema.PromptCapabilities) -> Block:
    if not is_inline(attachment):
        uri = attachment.uri
        return schema.ResourceContentBlock(uri=uri, name=attachment.name or uri, mime_type=attachment.media_type)

    name = attachment.name or "attachment"
    media_type, content = read_inline(attachment)
    if isinstance(content, str):
        return text(f"\n\nAttached file {name}:\n{content}")
    data = b64encode(content).decode()
    if media_type.startswith("image/") and accepted.image:
        return schema.ImageContentBlock(data=data, mime_type=media_type)
    if media_type.startswith("audio/") and accepted.audio:
        return schema.AudioContentBlock(data=data, mime_type=media_type)
    if accepted.embedded_context:
        resource = schema.BlobResourceContents(uri=f"attachment:///{quote(name)}", blob=data, mime_type=media_type)
        return schema.EmbeddedResourceContentBlock(resource=resource)
    raise Unsupported(f"the ACP agent accepts no inline {media_type}; attach {name!r} by a file: URI instead")
