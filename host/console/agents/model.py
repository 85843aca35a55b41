"""The agent behind `--model`: a bare model that is shown the files which the user referred to."""

import asyncio
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pydantic_ai

from turnkeeper import Agent, Attachment, Limits
from turnkeeper.agents.pydantic_ai import adapt

_BINARY = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def model_agent(name: str) -> Agent:
    return adapt(pydantic_ai.Agent(name), open_attachment=_open)


async def _open(attachment: Attachment) -> pydantic_ai.UserContent | None:
    return await asyncio.to_thread(_read, attachment)


def _read(attachment: Attachment) -> pydantic_ai.UserContent | None:
    """A store may hold other people's messages, so only files under the working directory are read."""
    url = urlsplit(attachment.uri)
    try:
        path = Path(url2pathname(url.path)).resolve()
        if url.scheme != "file" or not path.is_relative_to(Path.cwd()) or not path.is_file():
            return None
        if path.stat().st_size > Limits().draft_bytes:
            return None
        if attachment.media_type in _BINARY:
            return pydantic_ai.BinaryContent(path.read_bytes(), media_type=attachment.media_type)
        return f"[Attachment: {attachment.name}]\n{path.read_text('utf-8')}"
    except (OSError, ValueError):
        return None  # the model is told that the content is not included
