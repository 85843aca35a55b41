"""A FastAPI backend for a chat with a queue: its actions as routes, and its events as server-sent events.

    python examples/web_backend.py
    curl -N localhost:8000/sessions/demo/events
    curl localhost:8000/sessions/demo/messages --json '{"text": "hello there"}'

TURNKEEPER_MODEL names a Pydantic AI model; without it the agent echoes. TURNKEEPER_STORE is a SQLite path or a
PostgreSQL URL, which several workers can share. Nobody signs in, so it listens on loopback only, at PORT.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Body, Depends, FastAPI, Header, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent

from turnkeeper import Agent, AsyncHost, AsyncSession, Attachment, Draft, Forbidden, Principal, Turn, TurnkeeperError

STATUS = {
    "invalid_argument": 422,
    "too_large": 413,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "busy": 409,
    "queue_full": 429,
    "unsupported": 501,
    "outcome_unknown": 504,  # the body has the `message_id` to submit again with
}


async def echo(turn: Turn) -> None:
    while messages := await turn.take():
        reply = " ".join(message.text for message in messages)
        for word in reply.split():
            turn.emit(f"{word} ")
            await asyncio.sleep(0.5)
        await turn.record("assistant", reply)


def choose_agent() -> Agent:
    if not (model := os.environ.get("TURNKEEPER_MODEL")):
        return echo
    import pydantic_ai

    from turnkeeper.agents.pydantic_ai import adapt

    return adapt(pydantic_ai.Agent(model))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with AsyncHost(os.environ.get("TURNKEEPER_STORE", "web.db"), choose_agent(), auto_resume=True) as host:
        app.state.host = host
        yield


async def open_session(request: Request, session_id: str) -> AsyncSession:
    """Sign your user in here, and decide whether they may open this session."""
    if request.headers.get("origin") not in (None, f"{request.url.scheme}://{request.url.netloc}"):
        raise Forbidden("pages from other sites may not call this server")
    return request.app.state.host.session(session_id, Principal("local", role="approver"))


Chat = Annotated[AsyncSession, Depends(open_session)]
Field = Annotated[Any, Body(embed=True)]  # Turnkeeper checks each value, and its errors name the cause
sessions = APIRouter(prefix="/sessions/{session_id}")


@sessions.get("/snapshot")
async def snapshot(chat: Chat):
    return (await chat.snapshot()).to_dict()


@sessions.get("/events", response_class=EventSourceResponse)
async def events(chat: Chat, last_event_id: Annotated[str | None, Header()] = None) -> AsyncIterator[ServerSentEvent]:
    """A browser's `EventSource` sends `Last-Event-ID` by itself when it reconnects."""
    async with chat.events(after=last_event_id) as stream:
        async for event in stream:
            yield ServerSentEvent(id=event.cursor, data=event.to_dict())


@sessions.get("/transcript")
async def transcript(chat: Chat, before: str | None = None):
    return [entry.to_dict() for entry in await chat.transcript(before=before)]


@sessions.post("/messages", status_code=202)
async def submit(
    chat: Chat, text: Field, id: Field = None, when_busy: Field = "queue", attachments: Annotated[list, Body()] = ()
):
    """A client that sends its own `id` can repeat this call safely."""
    draft = Draft(text, [Attachment.from_dict(each) for each in attachments])
    return (await chat.submit(draft, id=id, when_busy=when_busy)).to_dict()


@sessions.patch("/messages/{id:path}")
async def edit(chat: Chat, id: str, text: Field, revision: Field = None):
    return (await chat.edit(id, text, revision=revision)).to_dict()


@sessions.delete("/messages/{id:path}")
async def cancel(chat: Chat, id: str):
    return (await chat.cancel(id)).to_dict()


@sessions.post("/messages/{id:path}/send-now")
async def send_now(chat: Chat, id: str):
    return (await chat.send_now(id)).to_dict()


@sessions.post("/messages/{id:path}/move")
async def move(chat: Chat, id: str, direction: Field):
    return {"moved": await chat.move(id, direction)}


@sessions.post("/stop")
async def stop(chat: Chat, queue: Field = "run", turn_id: Field = None):
    return [message.to_dict() for message in await chat.stop(queue=queue, turn_id=turn_id)]


@sessions.post("/abort")
async def abort(chat: Chat, queue: Field = "run", turn_id: Field = None):
    return [message.to_dict() for message in await chat.abort(queue=queue, turn_id=turn_id)]


@sessions.post("/pause", status_code=204)
async def pause(chat: Chat):
    await chat.pause()


@sessions.post("/resume", status_code=204)
async def resume(chat: Chat):
    await chat.resume()


@sessions.post("/turns/{id}/retry")
async def retry(chat: Chat, id: str):
    return (await chat.retry(id)).to_dict()


@sessions.post("/requests/{id}")
async def answer(chat: Chat, id: str, answer: Field):
    return (await chat.answer(id, answer)).to_dict()


app = FastAPI(lifespan=lifespan)
app.include_router(sessions)
app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])


@app.exception_handler(TurnkeeperError)
async def refuse(request: Request, error: TurnkeeperError) -> JSONResponse:
    return JSONResponse(error.to_dict(), STATUS.get(error.code, 503))


@app.exception_handler(RequestValidationError)
async def refuse_malformed(request: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer has another shape, and quotes the input, which may be huge or not encodable."""
    problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return JSONResponse({"code": "invalid_argument", "message": "; ".join(problems)}, 422)


class Server(uvicorn.Server):
    async def shutdown(self, sockets=None) -> None:
        await app.state.host.close()  # this ends the event streams, which uvicorn would wait on for ever
        await super().shutdown(sockets)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        Server(uvicorn.Config(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8000")))).run()
