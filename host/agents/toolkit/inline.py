"""Attachments whose content is in a `data:` URI, which are the only ones that an adapter opens."""

from urllib.request import DataHandler, Request

from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.records import Attachment

_TEXT_SUBTYPES = ("json", "xml", "yaml", "toml")


def is_inline(attachment: Attachment) -> bool:
    return attachment.uri[:5].lower() == "data:"


def read_inline(attachment: Attachment) -> tuple[str, str | bytes]:
    """The media type and the content, which is a `str` if that type is text."""
    try:
        with DataHandler().data_open(Request(attachment.uri)) as file:
            content, headers = file.read(), file.headers
        media_type = (attachment.media_type or headers.get_content_type()).partition(";")[0].strip().lower()
        if media_type.startswith("text/") or media_type.endswith(_TEXT_SUBTYPES):
            return media_type, content.decode(headers.get_content_charset("utf-8"), errors="replace")
    except (ValueError, LookupError):
        raise InvalidArgument(
            f"{attachment.name or 'an attachment'} is not a valid data: URI; attach it anew"
        ) from None
    return media_type, content
