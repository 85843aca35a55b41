"""A tool loop on the plain `openai` client, with streaming, steering, and history that survives a restart.

    OPENAI_API_KEY=... python examples/openai_tool_loop.py MODEL "What time is it in Tokyo?"

Run it again to go on with the conversation. OPENAI_BASE_URL names any other OpenAI-compatible server.
"""

import contextlib
import json
import os
import sys
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from openai import AsyncOpenAI, RateLimitError

from turnkeeper import Entry, Host, RetryLater, Tool, Turn, TurnkeeperError

MAX_REQUESTS = 50


def current_time(zone: str) -> str:
    """The time now in an IANA time zone, such as Europe/Paris."""
    return datetime.now(ZoneInfo(zone)).isoformat(timespec="seconds")


def to_messages(history: list[Entry]) -> list[dict]:
    messages, open_calls = [], {}
    for entry in history:
        if entry.role == "tool_call":
            function = {"name": entry.text, "arguments": json.dumps(entry.data)}
            open_calls[entry.call_id] = {"id": entry.call_id, "type": "function", "function": function}
        elif entry.role == "tool_result":  # every call has one, even after a crash
            messages.append({"role": "assistant", "tool_calls": [open_calls.pop(entry.call_id)]})
            messages.append({"role": "tool", "tool_call_id": entry.call_id, "content": entry.text})
        elif entry.text:
            messages.append({"role": "assistant" if entry.role == "assistant" else "user", "content": entry.text})
    while messages[-1]["role"] == "assistant":  # a retried turn answers again
        messages.pop()
    return messages


async def respond(turn: Turn, client: AsyncOpenAI, model: str) -> bool:
    """Make one request and run the tools that it asks for. Returns whether there were any."""
    messages = to_messages(await turn.history())
    functions = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in turn.tools]
    tools = [{"type": "function", "function": function} for function in functions]
    text, calls = "", {}
    async with await client.chat.completions.create(model=model, messages=messages, tools=tools, stream=True) as chunks:
        async for chunk in chunks:
            for choice in chunk.choices:
                turn.emit(choice.delta.content or "")
                text += choice.delta.content or ""
                for piece in choice.delta.tool_calls or ():
                    call = calls.setdefault(piece.index, {"id": piece.id, "name": piece.function.name, "args": ""})
                    call["args"] += piece.function.arguments or ""
    if text:
        await turn.record("assistant", text)
    for call in calls.values():
        with contextlib.suppress(json.JSONDecodeError):  # the host will tell the model what is wrong with them
            call["args"] = json.loads(call["args"] or "{}")
        # The host records the call and its result or error, so the next request finds both in the history.
        with contextlib.suppress(TurnkeeperError):
            await turn.call(call["name"], call["args"], call_id=call["id"])
    return bool(calls)


async def agent(turn: Turn, model: str) -> None:
    async with AsyncOpenAI(max_retries=0) as client:
        await turn.take()
        try:
            for _ in range(MAX_REQUESTS):
                called = await respond(turn, client, model)
                steering = await turn.take()  # before every request: it adds steering to the history, or stops us
                if not (called or steering):
                    return
        except RateLimitError as error:
            wait = error.response.headers.get("retry-after", "")
            raise RetryLater(after=int(wait) if wait.isdecimal() else 10) from error
    raise RuntimeError(f"the model was not done after {MAX_REQUESTS} requests")


TOOLS = [Tool(current_time, effect="read")]

if __name__ == "__main__":
    if len(sys.argv) != 3 or "OPENAI_API_KEY" not in os.environ:
        sys.exit(__doc__)
    with Host("tool-loop.db", partial(agent, model=sys.argv[1]), tools=TOOLS) as host:
        chat = host.session("chat")
        result = chat.wait(chat.submit(sys.argv[2]).id)
    if result.reply is None:
        sys.exit(f"The turn gave no reply: {result.turn.error}")
    print(result.reply)
