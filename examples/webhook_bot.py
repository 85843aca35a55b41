"""An unattended bot: a redelivered webhook runs once, a burst gets one answer, and no reply or reminder is lost.

    TURNKEEPER_MODEL=... WEBHOOK_SECRET=... REPLY_URL=... python examples/webhook_bot.py

A chat service posts {"id", "chat", "user", "text"} to /webhook, with the body's HMAC-SHA256 in X-Signature, and the
bot posts {"chat", "text", "in_reply_to"} to REPLY_URL. It listens on loopback, at PORT, for a reverse proxy.
It answers once a chat has been quiet for QUIET_SECONDS.
"""

import hmac
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import httpx
import pydantic_ai
import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request
from pydantic import BaseModel

from turnkeeper import AsyncHost, Conflict, InvalidArgument, Limits, Principal, Result, TooLarge, Turn, TurnkeeperError
from turnkeeper.agents.pydantic_ai import adapt

SETTINGS = {name: os.environ.get(name) for name in ("TURNKEEPER_MODEL", "WEBHOOK_SECRET", "REPLY_URL")}
if missing := [name for name, value in SETTINGS.items() if not value]:  # anyone can sign with an empty secret
    raise SystemExit(f"Set {' and '.join(missing)}.\n\n{__doc__}")
MODEL, SECRET, REPLY_URL = SETTINGS.values()

QUIET_SECONDS = float(os.environ.get("QUIET_SECONDS", "1.5"))
APOLOGY = "Sorry, I could not finish that. Please ask again."


async def remind(context: pydantic_ai.RunContext[Turn], about: str, in_minutes: float) -> str:
    """Remind this chat of something later."""
    try:
        message = await context.deps.submit(f"A reminder is due. Tell the chat: {about}", delay=60 * in_minutes)
    except TurnkeeperError as error:
        return f"No reminder was set: {error}"
    return f"It is set for {message.due_at or 'now'}."


assistant = pydantic_ai.Agent(
    MODEL, instructions="You are a helpful bot in a chat. Be brief.", deps_type=Turn, tools=[remind]
)
agent = adapt(assistant, deps_for=lambda turn: turn)


class Webhook(BaseModel):
    id: str
    chat: str
    user: str
    text: str


async def post_reply(client: httpx.AsyncClient, result: Result) -> None:
    """Called for every turn that ends until it returns, so a crash can repeat it. The key lets the service notice."""
    # A model often answers before it calls a tool, so the last text alone may not have the answer.
    texts = result.texts if result.texts and result.turn.status == "completed" else (*result.texts, APOLOGY)
    asked = [message.id for message in result.messages if message.sender is None]  # a reminder is no chat message
    reply = {"chat": result.session_id, "text": "\n\n".join(texts), "in_reply_to": asked}
    response = await client.post(REPLY_URL, json=reply, headers={"Idempotency-Key": result.turn.id})
    if response.status_code not in (400, 410, 413):  # a reply that can never be posted must not hold up the next
        response.raise_for_status()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict]:
    async with (
        httpx.AsyncClient() as client,
        AsyncHost(
            os.environ.get("TURNKEEPER_STORE", "bot.db"),
            agent,
            on_result=partial(post_reply, client),
            auto_resume=True,  # nobody is there to press Resume after a restart or an outage
            limits=Limits(queue=64, running_turns=16, running_per_user=4),
        ) as host,
    ):
        yield {"host": host}


async def check_signature(request: Request) -> None:
    expected = hmac.new(SECRET.encode(), await request.body(), "sha256").hexdigest()
    if not hmac.compare_digest(expected.encode(), request.headers.get("x-signature", "").encode()):
        raise HTTPException(401, "the signature does not match")


app = FastAPI(lifespan=lifespan)


@app.post("/webhook", status_code=202, dependencies=[Depends(check_signature)])
async def receive(webhook: Webhook, request: Request):
    """Acknowledge a message only once it is stored. Its id makes a redelivery harmless, whenever it comes."""
    try:
        chat = request.state.host.session(webhook.chat, Principal(webhook.user))
        message = await chat.submit(webhook.text, id=webhook.id, when_busy="collect", debounce=QUIET_SECONDS)
    except TurnkeeperError as error:
        hopeless = isinstance(error, InvalidArgument | TooLarge | Conflict)
        raise HTTPException(400 if hopeless else 503, error.to_dict()) from error  # a 503 asks for a redelivery
    return {"state": message.state}


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8001")))
