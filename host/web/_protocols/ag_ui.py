"""AG-UI. The thread is the session, and a run lasts for one reply, or until that needs a person."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing, suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response

from turnkeeper.models.errors import InvalidArgument, TurnkeeperError
from turnkeeper.models.json_values import encode
from turnkeeper.models.records import Attachment, Draft, Message
from turnkeeper.web._access import Visit
from turnkeeper.web._attachments import UNKNOWN_TYPE, media_type
from turnkeeper.web._chat import Chat
from turnkeeper.web._endpoint import EVENTS, Endpoint, convert
from turnkeeper.web._protocols import history, narrator
from turnkeeper.web._protocols.following import FollowedReply
from turnkeeper.web._protocols.history import Exchange, Exchanges
from turnkeeper.web._protocols.narrator import AlreadyShown, Piece
from turnkeeper.web._streams import KEEP_ALIVE, EventStream, frame

Json = dict[str, Any]

RUNS_KEY = "ag_ui_runs"
"""In a draft's metadata: a mark of the run that sent the message, and of each that has edited it since.

Only a run's id tells a repeat from a wish for another answer, or from an edit back to earlier words.
"""

_REASONS = {"tool": "tool_call", "question": "input_required", "plan": "confirmation"}
_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}
_ANSWERS = {"type": "object", "properties": {"answers": {"type": "array"}}, "required": ["answers"]}


class ContentSource(Struct, rename="camel"):
    type: Literal["data", "url"]
    value: str
    mime_type: str | None = None


class ContentPart(Struct):
    type: Literal["text", "image", "audio", "video", "document"]
    text: str = ""
    source: ContentSource | None = None
    metadata: Any = None


class ThreadCall(Struct):
    id: str


class ThreadMessage(Struct, rename="camel"):
    id: str
    role: str
    content: Any = None
    tool_calls: list[ThreadCall] | None = None
    tool_call_id: str | None = None


class ResumePayload(Struct):
    approved: bool | None = None
    reason: str | None = None
    answers: list[Any] | None = None


class ResumeEntry(Struct, rename="camel"):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: ResumePayload | None = None


class RunAgentInput(Struct, rename="camel"):
    thread_id: str
    run_id: str
    messages: list[ThreadMessage]
    resume: list[ResumeEntry] | None = None


async def _post(visit: Visit, body: RunAgentInput) -> Response:
    chat = await Chat.enter(visit, body.thread_id)
    stored = await Exchanges.read(chat)
    at = max((at for at, each in enumerate(body.messages) if each.role == "user"), default=None)
    asker, known = (None, AlreadyShown()) if at is None else (body.messages[at], _known(body.messages[at + 1 :]))
    found = stored.find(asker.id) if asker else None
    reply: FollowedReply | None = None
    if asker and asker is body.messages[-1] and not body.resume:
        reply = FollowedReply(chat, await _submit(chat, stored, asker, body.run_id))
    elif body.resume or stored.is_replying or stored.view.sending or stored.view.requests:
        id = found.id if found and body.resume else stored.latest
        known = known if found and found.id == id else AlreadyShown()
        reply = FollowedReply(chat, id, known)
        for entry in body.resume or ():
            await _answer(reply, stored, entry)
    run = _Run(chat, body.thread_id, body.run_id, [each.id for each in body.messages])
    return EventStream(run.frames(reply, continues=bool(known)))


async def _submit(chat: Chat, stored: Exchanges, message: ThreadMessage, run_id: str) -> str:
    """A run names no action: what it means shows only in how its last message differs from the stored one."""
    draft, old = await chat.with_files(_draft(message)), stored.find(message.id)
    run, earlier = history.mark(run_id, history.content(draft)), _runs(old) if old else []
    draft = replace(draft, metadata={RUNS_KEY: [*earlier, run]})
    if old is None:
        return await history.send_again(chat, message.id, draft, unless=lambda withdrawn: run in _runs(withdrawn))
    if run in earlier:
        return old.id
    if not history.same_content(old.draft, draft):
        return await history.edit(chat, old, draft)
    being_answered = stored.view.turn is not None and old.id == stored.latest
    return old.id if being_answered else await history.regenerate(chat, stored, old)


def _runs(message: Message) -> list[str]:
    """A message that came by another route may have any metadata."""
    metadata = message.draft.metadata
    runs = metadata.get(RUNS_KEY) if isinstance(metadata, dict) else None
    return list(runs) if isinstance(runs, list | tuple) else []


def _draft(message: ThreadMessage) -> Draft:
    content = convert(message.content, str | list[ContentPart], "the content of the last message")
    parts = [ContentPart("text", content)] if isinstance(content, str) else content
    text = "\n\n".join(part.text for part in parts if part.type == "text")
    return Draft(text, tuple(_attachment(part) for part in parts if part.type != "text"))


def _attachment(part: ContentPart) -> Attachment:
    if (source := part.source) is None:
        raise InvalidArgument(f"a part of the type {part.type!r} needs a source")
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    prefix = f"data:{source.mime_type or UNKNOWN_TYPE};base64," if source.type == "data" else ""
    return Attachment(prefix + source.value, name if isinstance(name, str) else None, source.mime_type)


def _known(messages: list[ThreadMessage]) -> AlreadyShown:
    known = AlreadyShown()
    for message in messages:
        known.calls |= dict.fromkeys((call.id for call in message.tool_calls or ()), False)
        if message.tool_call_id:
            known.calls[message.tool_call_id] = True
        elif message.role in ("assistant", "reasoning") and message.content and isinstance(message.content, str):
            known.said["text" if message.role == "assistant" else "reasoning"].append(message.content)
    return known


async def _answer(reply: FollowedReply, stored: Exchanges, entry: ResumeEntry) -> None:
    if entry.status == "resolved":
        given = entry.payload or ResumePayload()
        await reply.answer(
            entry.interrupt_id, given.answers if given.approved is None else given.approved, given.reason
        )
    elif request := next((each for each in stored.view.requests if each.id == entry.interrupt_id), None):
        await reply.answer(request.id, None if request.kind == "question" else False, None)


class _Run:
    def __init__(self, chat: Chat, thread_id: str, run_id: str, shown: list[str]) -> None:
        self._chat, self._ids = chat, {"threadId": thread_id, "runId": run_id}
        self._shown = shown

    async def frames(self, reply: FollowedReply | None, *, continues: bool) -> AsyncGenerator[bytes, None]:
        """With no `reply`, the run only brings the client's messages up to date."""
        yield frame({"type": "RUN_STARTED", **self._ids})
        began, end = reply is None, narrator.Ended("completed")
        if reply:
            async with aclosing(reply.pieces()) as told:
                async for pieces in told:
                    if pieces and isinstance(pieces[0], narrator.Began):
                        began = True
                        if not continues:
                            yield await self._snapshots(up_to=reply.id)
                    if pieces and isinstance(last := pieces[-1], narrator.Ended):
                        end = last
                    prefix = history.reply_id(reply.id)
                    yield b"".join([frame(each) for piece in pieces for each in _events(piece, prefix)]) or KEEP_ALIVE
        yield (await self._snapshots() if began else b"") + frame(self._ending(end))

    async def _snapshots(self, up_to: str | None = None) -> bytes:
        """A snapshot appends what is new and moves nothing, so what is out of place is first taken away."""
        with suppress(TurnkeeperError):
            messages = list(_messages(self._chat, (await Exchanges.read(self._chat)).exchanges(), up_to))
            ids = [each["id"] for each in messages]
            wanted = set(ids)
            kept = [id for id in self._shown if id in wanted]
            wrong = next((at for at, pair in enumerate(zip(kept, ids, strict=False)) if pair[0] != pair[1]), None)
            if up_to is not None and self._shown == ids:
                return KEEP_ALIVE
            self._shown = ids
            steps = [messages] if wrong is None else [messages[:wrong], messages]
            return b"".join(frame({"type": "MESSAGES_SNAPSHOT", "messages": each}) for each in steps)
        return KEEP_ALIVE

    def _ending(self, end: narrator.Ended) -> Json:
        if end.status == "failed":
            return {"type": "RUN_ERROR", "message": end.error}
        outcome: Json = {"type": "cancelled" if end.status == "stopped" else "success"}
        if end.asked:
            outcome = {"type": "interrupt", "interrupts": [_interrupt(each) for each in end.asked]}
        return {"type": "RUN_FINISHED", **self._ids, "outcome": outcome}


def _interrupt(asked: narrator.Asked) -> Json:
    request = asked.request
    interrupt: Json = {"id": request.id, "reason": _REASONS[request.kind], "toolCallId": asked.id}
    interrupt["message"] = request.plan or "\n".join(each.text for each in request.questions) or f"Run {request.tool}?"
    interrupt["responseSchema"] = _ANSWERS if request.kind == "question" else _APPROVAL
    return interrupt | ({"expiresAt": request.expires_at} if request.expires_at else {})


def _events(piece: Piece, reply: str) -> Iterator[Json]:
    match piece:
        case narrator.Said(voice, number, text):
            kind = "TEXT_MESSAGE_CONTENT" if voice == "text" else "REASONING_MESSAGE_CONTENT"
            yield {"type": kind, "messageId": f"{reply}-{voice}-{number}", "delta": text}
        case narrator.Opened("text", number):
            yield {"type": "TEXT_MESSAGE_START", "messageId": f"{reply}-text-{number}", "role": "assistant"}
        case narrator.Closed("text", number):
            yield {"type": "TEXT_MESSAGE_END", "messageId": f"{reply}-text-{number}"}
        case narrator.Opened(_, number):
            yield {"type": "REASONING_START", "messageId": f"{reply}-reasoning-{number}"}
            yield {"type": "REASONING_MESSAGE_START", "messageId": f"{reply}-reasoning-{number}", "role": "reasoning"}
        case narrator.Closed(_, number):
            yield {"type": "REASONING_MESSAGE_END", "messageId": f"{reply}-reasoning-{number}"}
            yield {"type": "REASONING_END", "messageId": f"{reply}-reasoning-{number}"}
        case narrator.Called(id, name, args):
            parent = f"{reply}-call-{id}"
            yield {"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name, "parentMessageId": parent}
            yield {"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": encode(args).decode()}
            yield {"type": "TOOL_CALL_END", "toolCallId": id}
        case narrator.Preparing(id, delta, first):
            yield {"type": "CUSTOM", "name": "tool_input", "value": {"toolCallId": id, "delta": delta, "first": first}}
        case narrator.Progressed(id, text):
            yield {"type": "CUSTOM", "name": "tool_progress", "value": {"toolCallId": id, "text": text}}
        case narrator.Returned(id, text):
            yield {"type": "TOOL_CALL_RESULT", "messageId": f"{reply}-result-{id}", "toolCallId": id, "content": text}


def _messages(chat: Chat, exchanges: Iterable[Exchange], up_to: str | None) -> Iterator[Json]:
    """They have the ids that their events gave them."""
    for exchange in exchanges:
        if exchange.message:
            yield {"id": history.client_id(exchange.id), "role": "user", "content": _content(chat, exchange.message)}
        if exchange.id == up_to:
            return
        reply = history.reply_id(exchange.id)
        for piece in exchange.pieces:
            match piece:
                case narrator.Said(voice, number, text):
                    role = "assistant" if voice == "text" else "reasoning"
                    yield {"id": f"{reply}-{voice}-{number}", "role": role, "content": text}
                case narrator.Called(id, name, args):
                    call = {
                        "id": id,
                        "type": "function",
                        "function": {"name": name, "arguments": encode(args).decode()},
                    }
                    yield {"id": f"{reply}-call-{id}", "role": "assistant", "toolCalls": [call]}
                case narrator.Returned(id, text, outcome):
                    error = {} if outcome == "success" else {"error": outcome}
                    yield {"id": f"{reply}-result-{id}", "role": "tool", "toolCallId": id, "content": text, **error}


def _content(chat: Chat, message: Message) -> str | list[Json]:
    if not message.draft.attachments:
        return message.text
    parts: list[Json] = [{"type": "text", "text": message.text}] if message.text else []
    for each in chat.links.of(message):
        kind = media_type(each).partition("/")[0]
        part: Json = {"type": kind if kind in ("image", "audio", "video") else "document"}
        part["source"] = {"type": "url", "value": each.uri, "mimeType": media_type(each)}
        parts.append(part | ({"metadata": {"filename": each.name}} if each.name else {}))
    return parts


ENDPOINTS = (
    Endpoint(
        "POST",
        "/ag-ui",
        "ag_ui",
        "An AG-UI run: send, edit, regenerate or answer, or with no new message catch up with the thread.",
        _post,
        RunAgentInput,
        media_type=EVENTS,
        uploads=True,
        stays_open=True,
    ),
)
