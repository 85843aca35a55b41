"""A user's draft as model input. Its URIs are the user's say, so only `data:` ones are opened here."""

from collections.abc import Awaitable, Callable

from pydantic_ai import BinaryContent, UserContent, UserPromptPart

from turnkeeper.agents.toolkit.inline import is_inline, read_inline
from turnkeeper.agents.toolkit.wording import mention
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.records import Attachment, Draft

OpenAttachment = Callable[[Attachment], Awaitable[UserContent | None]]


async def user_prompt(draft: Draft, open_attachment: OpenAttachment | None, *, refused: bool = False) -> UserPromptPart:
    """With `refused`, the attachments are only named."""
    if not draft.attachments:
        return UserPromptPart(draft.text)
    content: list[UserContent] = [draft.text] if draft.text else []
    for attachment in draft.attachments:
        opened = None
        if not refused and is_inline(attachment):
            opened = _decoded(attachment)
        elif not refused and open_attachment:
            opened = await open_attachment(attachment)
        content.append(mention(attachment) if opened is None else opened)
    return UserPromptPart(content)


def _decoded(attachment: Attachment) -> UserContent | None:
    try:
        media_type, content = read_inline(attachment)
    except InvalidArgument:
        return None
    if isinstance(content, str):
        return f"[Attachment: {attachment.name or 'unnamed'}]\n{content}"
    return BinaryContent.narrow_type(BinaryContent(content, media_type=media_type))
