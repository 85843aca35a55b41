"""A user's draft as model input. Its URIs are the user's say, so only `data:` ones are opened here."""

from collections.abc import Awaitable, Callable
from urllib.request import DataHandler, Request

from pydantic_ai import BinaryContent, UserContent, UserPromptPart

from turnkeeper.models.records import Attachment, Draft

OpenAttachment = Callable[[Attachment], Awaitable[UserContent | None]]

_TEXT_SUBTYPES = ("json", "xml", "yaml", "toml")


async def user_prompt(draft: Draft, open_attachment: OpenAttachment | None, *, refused: bool = False) -> UserPromptPart:
    """With `refused`, the attachments are only named."""
    if not draft.attachments:
        return UserPromptPart(draft.text)
    content: list[UserContent] = [draft.text] if draft.text else []
    for attachment in draft.attachments:
        opened = None
        if not refused and _is_inline(attachment):
            opened = _decoded(attachment)
        elif not refused and open_attachment:
            opened = await open_attachment(attachment)
        content.append(mention(attachment) if opened is None else opened)
    return UserPromptPart(content)


def mention(attachment: Attachment) -> str:
    known = (attachment.name, attachment.media_type, None if _is_inline(attachment) else attachment.uri)
    return f"[An attachment whose content is not included: {', '.join(filter(None, known)) or 'unnamed'}]"


def _is_inline(attachment: Attachment) -> bool:
    return attachment.uri[:5].lower() == "data:"


def _decoded(attachment: Attachment) -> UserContent | None:
    try:
        with DataHandler().data_open(Request(attachment.uri)) as file:
            data, headers = file.read(), file.headers
        media_type = (attachment.media_type or headers.get_content_type()).partition(";")[0].strip().lower()
        if media_type.startswith("text/") or media_type.endswith(_TEXT_SUBTYPES):
            text = data.decode(headers.get_content_charset("utf-8"), errors="replace")
            return f"[Attachment: {attachment.name or 'unnamed'}]\n{text}"
    except (ValueError, LookupError):
        return None
    return BinaryContent.narrow_type(BinaryContent(data, media_type=media_type))
