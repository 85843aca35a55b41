"""What is said to an ACP agent: messages and their attachments, and what it needs to be told beside them."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import takewhile
from typing import Any
from urllib.parse import quote

from acp import schema
from msgspec.structs import replace

from turnkeeper.agents.acp._recap import Recap
from turnkeeper.agents.acp._session import AgentSession
from turnkeeper.agents.toolkit import wording
from turnkeeper.agents.toolkit.history import History, Marks
from turnkeeper.agents.toolkit.inline import is_inline, read_inline
from turnkeeper.models.errors import Unsupported
from turnkeeper.models.records import Attachment, Entry, Message
from turnkeeper.runtime.turn import Turn

Block = dict[str, Any]

AGAIN = "Your work on the following was cut short, and part of it may be done. Check what is left, and finish it."
STATE_PLAN = "You may only read until a plan is approved. Use no more tools, and give your whole plan as your reply."
BLANK = "[An empty message]"


def text(content: str) -> Block:
    return {"type": "text", "text": content}


def denial(call: str, reason: str) -> str:
    return f"The user denied your call `{call}`, so it did not run. Go on with their reason in mind: {reason}"


class Prompter:
    """Takes a turn's input for one session of the agent, and words it. Make it before anything is taken."""

    def __init__(
        self, turn: Turn, session: AgentSession, history: Sequence[Entry], accepted: schema.PromptCapabilities
    ) -> None:
        self._turn = turn
        self._session = session
        self._accepted = accepted
        self._again = turn.inputs
        ids = {message.id for message in self._again}
        past = list(takewhile(lambda entry: entry.id not in ids and entry.turn_id != turn.id, history))
        # The input is told on its own, unless the work that was done on it would make no sense without it.
        self._worked = any(entry.role != "user" and not entry.partial for entry in history[len(past) :])
        self._background = history if self._worked else past
        self.has_past = bool(self._background)
        self.follows_a_failure = bool(past) and (past[-1].role != "assistant" or past[-1].partial)
        self.recapped = False

        summarized = History("acp")  # a summary keeps the authors of what it stands for
        summarized.update([entry for entry in history[:1] if entry.role == "summary"])
        self._authors = summarized.authors
        self._labels = {entry.id: self._authors.label(entry.message.principal.id) for entry in history if entry.message}

    async def opening(self, recap: Recap | None) -> list[Block]:
        """The first prompt. `recap` is for a session that does not know the conversation."""
        turn, prompt = self._turn, []
        if recap and (record := recap.of([self._signed(entry) for entry in self._background])):
            prompt.append(text(record))
            self.recapped = True
        if turn.kind == "compact":
            prompt.append(text(wording.SUMMARIZE))
        elif self._worked or (self._again and recap is None):
            prompt.append(text(AGAIN))
        if turn.plan:
            prompt += [text(wording.APPROVED), text(turn.plan)]
        fresh = await self._take()
        return prompt + self._blocks([*self._again, *fresh], attach=recap is None or recap.attachments)

    async def steering(self) -> list[Block]:
        return self._blocks(await self._take())

    def summary_data(self) -> Any:
        return Marks(authors=self._authors.known).data()

    async def _take(self) -> list[Message]:
        fresh = await self._turn.take(data=self._session.link.as_data())
        self._labels |= {message.id: self._authors.label(message.principal.id) for message in fresh}
        return fresh

    def _blocks(self, messages: Sequence[Message], *, attach: bool = True) -> list[Block]:
        found = []
        for message in messages:
            if label := self._labels.get(message.id):
                found.append(text(f"{label}\n"))
            said = [text(message.text)] if message.text.strip() else []
            for attachment in message.draft.attachments:
                said.append(_attached(attachment, self._accepted) if attach else text(wording.mention(attachment)))
            found += said or [text(BLANK)]
        return found

    def _signed(self, entry: Entry) -> Entry:
        label = self._labels.get(entry.id)
        return replace(entry, text=f"{label}\n{entry.text}") if label else entry


def _attached(attachment: Attachment, accepted: schema.PromptCapabilities) -> Block:
    if not is_inline(attachment):
        link = {"type": "resource_link", "uri": attachment.uri, "name": attachment.name or attachment.uri}
        return link | ({"mimeType": attachment.media_type} if attachment.media_type else {})

    name = attachment.name or "attachment"
    media_type, content = read_inline(attachment)
    if isinstance(content, str):
        return text(f"\n\nAttached file {name}:\n{content}")
    data, kind = b64encode(content).decode(), media_type.partition("/")[0]
    if (kind == "image" and accepted.image) or (kind == "audio" and accepted.audio):
        return {"type": kind, "data": data, "mimeType": media_type}
    if accepted.embedded_context:
        resource = {"uri": f"attachment:///{quote(name)}", "blob": data, "mimeType": media_type}
        return {"type": "resource", "resource": resource}
    raise Unsupported(f"the ACP agent accepts no inline {media_type}; attach {name!r} by a file: URI instead")
