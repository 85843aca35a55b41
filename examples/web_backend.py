"""A backend for a chat with a queue: its actions as routes, its events as server-sent events, the AI SDK and AG-UI.

    python examples/web_backend.py
    curl -N localhost:8000/sessions/demo/events
    curl localhost:8000/sessions/demo/messages --json '{"text": "hello there"}'

TURNKEEPER_MODEL names a Pydantic AI model; without it the agent echoes. TURNKEEPER_STORE is a SQLite path or a
PostgreSQL URL, which several workers can share. Nobody signs in, so it listens on loopback only, at PORT.
"""

import asyncio
import os

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request

from turnkeeper import Agent, AsyncHost, Principal, Turn
from turnkeeper.web import create_app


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


async def authenticate(request: Request) -> Principal | None:
    """Sign your user in here. Each reaches only their own sessions."""
    return Principal("local", role="approver")


host = AsyncHost(os.environ.get("TURNKEEPER_STORE", "web.db"), choose_agent(), auto_resume=True)
app = create_app(host, authenticate=authenticate)
app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8000")))
