"""Files come up as `data:` URIs. Large ones go down by a link, and none can run as a page or a script."""

import re
from urllib.parse import quote, unquote
from urllib.request import DataHandler, Request

from starlette.responses import Response

from turnkeeper.models.errors import InvalidArgument, NotFound
from turnkeeper.models.records import Attachment, Message

INLINE_UP_TO = 2048
UNKNOWN_TYPE = "application/octet-stream"
_HARMLESS = re.compile(r"image/(png|jpeg|gif|webp|avif)|(audio|video)/(mpeg|mp4|ogg|wav|webm)|text/plain")


class Links:
    """The addresses of one session's attachments, from the site's root."""

    def __init__(self, root_path: str, session_id: str) -> None:
        self._prefix = f"{quote(root_path)}/sessions/{quote(session_id, safe='')}/messages/"

    def shown(self, attachment: Attachment, message_id: str, revision: int, number: int) -> Attachment:
        if len(attachment.uri) <= INLINE_UP_TO or not _is_inline(attachment):
            return attachment
        link = f"{self._prefix}{quote(message_id, safe='')}/attachments/{number}?revision={revision}"
        return Attachment(link, attachment.name, media_type(attachment))

    def of(self, message: Message) -> list[Attachment]:
        numbers = enumerate(message.draft.attachments)
        return [self.shown(each, message.id, message.revision, number) for number, each in numbers]

    def parse(self, uri: str) -> tuple[str, int] | None:
        """The message's id and the attachment's number, if this is one of these links."""
        found = uri.startswith(self._prefix) and re.fullmatch(
            r"([^/]+)/attachments/([0-9]{1,9})(\?.*)?", uri.removeprefix(self._prefix)
        )
        return (unquote(found[1]), int(found[2])) if found else None


def media_type(attachment: Attachment) -> str:
    declared = re.match(r"data:([^;,]{1,255})", attachment.uri, re.IGNORECASE)
    return attachment.media_type or (declared[1] if declared else UNKNOWN_TYPE)


def is_local(attachment: Attachment) -> bool:
    """Some agents read a `file:` URI or a path unasked. Parsers of URLs drop blanks and control characters."""
    scheme, colon, _ = attachment.uri.partition(":")
    return not (colon and re.fullmatch(r"(?!file$)[a-z][a-z0-9+.-]+", re.sub(r"[\x00-\x20]", "", scheme).lower()))


def numbered(message: Message, number: int) -> Attachment:
    if not 0 <= number < len(message.draft.attachments):
        raise NotFound(f"message {message.id!r} has no attachment {number}")
    return message.draft.attachments[number]


def download(attachment: Attachment) -> Response:
    if not _is_inline(attachment):
        raise NotFound("only the address of this attachment is stored, and not its content")
    try:
        with DataHandler().data_open(Request(attachment.uri)) as file:
            content = file.read()
    except ValueError:
        raise InvalidArgument("the attachment is not a valid data: URI; attach it anew") from None
    kind = media_type(attachment).partition(";")[0].strip().lower()
    harmless = _HARMLESS.fullmatch(kind)
    name = quote((attachment.name or "attachment")[:255], safe="")
    headers = {
        "Content-Disposition": f"{'inline' if harmless else 'attachment'}; filename*=UTF-8''{name}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Resource-Policy": "same-site",
        "Cache-Control": "no-store",
    }
    return Response(content, media_type=kind if harmless else UNKNOWN_TYPE, headers=headers)


def _is_inline(attachment: Attachment) -> bool:
    return attachment.uri[:5].lower() == "data:"
