"""The AI SDK's UI message stream, in the chunks that both `ai` 6 and 7 know."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response

from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.json_values import EMPTY
from turnkeeper.models.records import Attachment, Draft, Message
from turnkeeper.web._access import Visit
from turnkeeper.web._attachments import media_type
from turnkeeper.web._chat import Chat
from turnkeeper.web._endpoint import EVENTS, Endpoint, Nothing, json_response
from turnkeeper.web._protocols import history, narrator
from turnkeeper.web._protocols.following import FollowedReply
from turnkeeper.web._protocols.history import Exchanges
from turnkeeper.web._protocols.narrator import AlreadyShown, Piece
from turnkeeper.web._streams import KEEP_ALIVE, EventStream, frame

Json = dict[str, Any]

UNFINISHED = "This call has not finished yet."
"""Stands in as the output of a call beside one that asks, since the client answers only once all others have one."""

_WHOLE_HISTORY = (
    "the AI SDK's own transport sends the whole history with all its attachments, and only the new message is needed; "
    "use prepareSendMessagesRequest or the transport of turnkeeper.js, attach less"
)


class UIApproval(Struct):
    id: str
    approved: bool | None = None
    reason: str | None = None


class UIPart(Struct, rename="camel"):
    type: str
    text: str = ""
    url: str = ""
    media_type: str | None = None
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    output: Any = None
    preliminary: bool | None = None
    provider_executed: bool | None = None
    approval: UIApproval | None = None


class UIMessage(Struct):
    id: str
    role: str
    parts: list[UIPart]
    metadata: Any = None


class ChatRequest(Struct, rename="camel"):
    id: str
    messages: Annotated[list[UIMessage], Meta(min_length=1)]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None


async def _post(visit: Visit, body: ChatRequest) -> Response:
    chat = await Chat.enter(visit, body.id)
    again = body.trigger == "regenerate-message"
    if again:
        message = next((each for each in reversed(body.messages) if each.role == "user"), body.messages[-1])
    else:
        message = next((each for each in body.messages if each.id == body.message_id), body.messages[-1])
    if message.role == "assistant" and not again:
        return _stream(await _answer(chat, message))
    if message.role != "user":
        raise InvalidArgument("the last message must be the user's, or the assistant's with answers")
    if again or body.message_id == message.id:
        stored = await Exchanges.read(chat, back_to=lambda entry: history.client_id(entry.id) == message.id)
        if (old := stored.find(message.id)) and again:
            return _stream(FollowedReply(chat, await history.regenerate(chat, stored, old)))
        if old:
            return _stream(FollowedReply(chat, await history.edit(chat, old, await _draft(chat, message))))
        return _stream(FollowedReply(chat, await history.send_again(chat, message.id, await _draft(chat, message))))
    return _stream(FollowedReply(chat, await history.send(chat, message.id, await _draft(chat, message))))


async def _draft(chat: Chat, message: UIMessage) -> Draft:
    text = "\n\n".join(part.text for part in message.parts if part.type == "text")
    files = tuple(Attachment(part.url, part.filename, part.media_type) for part in message.parts if part.type == "file")
    return await chat.with_files(Draft(text, files, EMPTY if message.metadata is None else message.metadata))


async def _answer(chat: Chat, message: UIMessage) -> FollowedReply:
    asker = message.id.removeprefix(history.REPLY)
    stored = await Exchanges.read(chat, back_to=lambda entry: history.client_id(entry.id) == asker)
    found = stored.find(asker)
    reply = FollowedReply(chat, found.id if found else stored.latest, _known(message))
    for part in message.parts:
        if part.state == "approval-responded" and part.approval:
            await reply.answer(part.approval.id, part.approval.approved, part.approval.reason)
        elif part.type == "tool-question" and _has_output(part) and part.tool_call_id and not part.provider_executed:
            await reply.answer(part.tool_call_id, part.output, None)
    return reply


def _has_output(part: UIPart) -> bool:
    return (part.state or "").startswith("output-") and not part.preliminary and part.output != UNFINISHED


def _known(message: UIMessage) -> AlreadyShown:
    known = AlreadyShown()
    for part in message.parts:
        if part.tool_call_id:
            known.calls[part.tool_call_id] = _has_output(part) and bool(part.provider_executed)
        elif part.text and part.type in ("text", "reasoning"):
            known.said["text" if part.type == "text" else "reasoning"].append(part.text)
    return known


async def _resume(visit: Visit, _: Nothing, session_id: str) -> Response:
    chat = await Chat.enter(visit, session_id)
    stored = await Exchanges.read(chat, back_to=lambda entry: entry.role == "user")
    if stored.is_replying or stored.view.sending:
        return _stream(FollowedReply(chat, stored.latest))
    return Response(status_code=204)


def _stream(reply: FollowedReply) -> Response:
    async def frames() -> AsyncGenerator[bytes, None]:
        async with aclosing(reply.pieces()) as told:
            async for pieces in told:
                yield b"".join([frame(each) for piece in pieces for each in _chunks(piece, reply.id)]) or KEEP_ALIVE
        yield b"data: [DONE]\n\n"

    return EventStream(frames(), {"x-vercel-ai-ui-message-stream": "v1"})


def _chunks(piece: Piece, message_id: str) -> Iterator[Json]:
    match piece:
        case narrator.Said(voice, number, text):
            yield {"type": f"{voice}-delta", "id": str(number), "delta": text}
        case narrator.Began():
            yield {"type": "start", "messageId": history.reply_id(message_id)}
        case narrator.NextStep():
            yield {"type": "start-step"}
        case narrator.Opened(voice, number):
            yield {"type": f"{voice}-start", "id": str(number)}
        case narrator.Closed(voice, number):
            yield {"type": f"{voice}-end", "id": str(number)}
        case narrator.Called(id, name, args, question):
            call = {"toolCallId": id, "toolName": name, "input": args, "providerExecuted": not question}
            yield {"type": "tool-input-available", **call}
        case narrator.Preparing(id, delta, first):
            data = {"toolCallId": id, "delta": delta, "first": first}
            yield {"type": "data-tool-input", "data": data, "transient": True}
        case narrator.Progressed(id, text):
            output = {"toolCallId": id, "output": text, "preliminary": True, "providerExecuted": True}
            yield {"type": "tool-output-available", **output}
        case narrator.Halted(called):  # which takes back its preliminary output
            yield from _chunks(called, message_id)
        case narrator.Asked(id, request) if request.kind != "question":
            yield {"type": "tool-approval-request", "toolCallId": id, "approvalId": request.id}
        case narrator.Returned(id, _, "denied"):
            yield {"type": "tool-output-denied", "toolCallId": id}
        case narrator.Returned(id, text, "failed"):
            yield {"type": "tool-output-error", "toolCallId": id, "errorText": text, "providerExecuted": True}
        case narrator.Returned(id, text):
            yield {"type": "tool-output-available", "toolCallId": id, "output": _output(text), "providerExecuted": True}
        case narrator.Ended("failed", error):
            yield {"type": "error", "errorText": error}
        case narrator.Ended("asking", running=running):
            for id in running:
                yield from _chunks(narrator.Returned(id, UNFINISHED, "success"), message_id)
            yield {"type": "finish", "finishReason": "tool-calls"}
        case narrator.Ended("stopped"):
            yield from ({"type": "abort"}, {"type": "finish", "finishReason": "other"})
        case narrator.Ended():
            yield {"type": "finish", "finishReason": "stop"}


def _output(text: str) -> Any:
    """A tool that returns an object has it recorded as JSON."""
    with suppress(msgspec.DecodeError, RecursionError):
        if text.startswith(("{", "[")):
            return msgspec.json.decode(text)
    return text


async def _messages(visit: Visit, _: Nothing, session_id: str) -> Response:
    chat = await Chat.enter(visit, session_id)
    messages = []
    for exchange in (await Exchanges.read(chat)).exchanges():
        if exchange.message:
            messages.append(_user_message(chat, exchange.message))
        if parts := _parts(exchange.pieces):
            messages.append({"id": history.reply_id(exchange.id), "role": "assistant", "parts": parts})
    return json_response(messages)


def _user_message(chat: Chat, message: Message) -> Json:
    parts = [
        {"type": "file", "url": each.uri, "mediaType": media_type(each)}
        | ({"filename": each.name} if each.name else {})
        for each in chat.links.of(message)
    ]
    parts += [{"type": "text", "text": message.text}] if message.text else []
    metadata = {} if message.draft.metadata == EMPTY else {"metadata": message.draft.metadata}
    return {"id": history.client_id(message.id), "role": "user", "parts": parts, **metadata}


def _parts(pieces: list[Piece]) -> list[Json]:
    """What the client makes of their chunks."""
    parts: list[Json] = []
    calls: dict[str, Json] = {}
    for chunk in (chunk for piece in pieces for chunk in _chunks(piece, "")):
        kind, id = chunk.pop("type"), chunk.get("toolCallId", "")
        if kind == "start-step":
            parts.append({"type": "step-start"})
        elif kind.endswith("-delta"):
            parts.append({"type": kind.removesuffix("-delta"), "text": chunk["delta"], "state": "done"})
        elif kind == "tool-input-available":
            calls[id] = {"type": f"tool-{chunk.pop('toolName')}", "state": "input-available"} | chunk
            parts.append(calls[id])
        elif kind == "tool-approval-request":
            calls[id] |= {"state": "approval-requested", "approval": {"id": chunk["approvalId"]}}
        elif kind == "tool-output-denied":
            calls[id] |= {"state": "output-denied", "approval": {"id": id, "approved": False}}
        elif kind.startswith("tool-output-"):
            calls[id] |= {"state": kind.removeprefix("tool-")} | chunk
    return parts


ENDPOINTS = (
    Endpoint(
        "POST",
        "/ai-sdk",
        "ai_sdk",
        "Send, edit, regenerate or answer, and get the reply as the AI SDK's UI message stream.",
        _post,
        ChatRequest,
        media_type=EVENTS,
        uploads=True,
        if_too_large=_WHOLE_HISTORY,
        stays_open=True,
    ),
    Endpoint(
        "GET",
        "/ai-sdk/{session_id}/stream",
        "ai_sdk_stream",
        "The reply that is under way, from its beginning.",
        _resume,
        media_type=EVENTS,
        stays_open=True,
        other_answers={204: "No reply is under way."},
    ),
    Endpoint(
        "GET",
        "/ai-sdk/{session_id}/messages",
        "ai_sdk_messages",
        "The history, as the AI SDK's UI messages.",
        _messages,
        answer=list[UIMessage],
    ),
)
