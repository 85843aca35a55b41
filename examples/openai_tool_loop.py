"""A tool loop on the plain `openai` client: a whole adapter, built on `turnkeeper.agents.toolkit`.

    OPENAI_API_KEY=... python examples/openai_tool_loop.py MODEL "What time is it in Tokyo?"

Run it again to go on with the conversation. OPENAI_BASE_URL names any other OpenAI-compatible server.
It only translates. Steering, stopping, backoff, compaction and resuming after a restart come from the toolkit.
"""

import asyncio
import json
import os
import sys
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from openai import AsyncOpenAI

from turnkeeper import Host, Tool, Turn, Usage
from turnkeeper.agents.toolkit import Conversation, File, Item, Options, Prompt, Response, StreamCut, ToolCall

MAX_REQUESTS = 50
OPTIONS = Options("openai_tool_loop")


def current_time(zone: str) -> str:
    """The time now in an IANA time zone, such as Europe/Paris."""
    return datetime.now(ZoneInfo(zone)).isoformat(timespec="seconds")


def to_messages(item: Item) -> list[dict]:
    if isinstance(item, Prompt):
        return [{"role": "user", "content": [to_content(part) for part in item.parts]}]
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.args)}}
        for call in item.calls
    ]
    results = [{"role": "tool", "tool_call_id": call.id, "content": call.result.text} for call in item.calls]
    return [{"role": "assistant", "content": item.text or None} | ({"tool_calls": calls} if calls else {}), *results]


def to_content(part: str | File) -> dict:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": part.uri}}
    return {"type": "file", "file": {"filename": part.attachment.name or "file", "file_data": part.uri}}


async def read(chunks, emit) -> Response:
    """Pass a stream's pieces on as they come, and put them together."""
    text, calls, usage, finish = "", {}, None, None
    async with chunks:
        async for chunk in chunks:
            if chunk.usage:
                cached = getattr(chunk.usage.prompt_tokens_details, "cached_tokens", 0)
                usage = Usage(chunk.usage.prompt_tokens, chunk.usage.completion_tokens, cached or 0)
            for choice in chunk.choices:
                finish = choice.finish_reason or finish
                text += choice.delta.content or ""
                await emit(getattr(choice.delta, "reasoning_content", None), "reasoning")
                await emit(choice.delta.content)
                for piece in choice.delta.tool_calls or ():
                    call = calls.setdefault(piece.index, {"id": piece.id, "name": piece.function.name, "args": ""})
                    call["args"] += piece.function.arguments or ""
                    await emit(piece.function.arguments, "tool_input", call["id"])
    if finish is None:
        raise StreamCut
    return Response(text, [ToolCall(**call) for call in calls.values()], usage, finish in ("length", "content_filter"))


async def agent(turn: Turn, model: str, **client_options) -> None:
    client = AsyncOpenAI(max_retries=0, **client_options)  # the host does the waiting, where users can see it
    create = partial(client.chat.completions.create, model=model, stream=True, stream_options={"include_usage": True})

    async def summarize(instructions: str, text: str) -> Response:
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
        return await read(await create(messages=messages), emit=lambda *_: asyncio.sleep(0))

    async def answer() -> None:
        functions = [
            {"name": t.name, "description": t.description, "parameters": t.parameters} for t in chat.tools.specs
        ]
        tools = {"tools": [{"type": "function", "function": each} for each in functions]} if functions else {}
        system = [{"role": "system", "content": text} for text in chat.instructions]
        for _ in range(MAX_REQUESTS):
            messages = await chat.translate(await chat.before_request(), to_messages)
            calls = await chat.record(await read(await create(messages=system + messages, **tools), chat.emit))
            if not calls:
                return
            await asyncio.gather(*(chat.tools.call(call.id) for call in calls))
        raise RuntimeError(f"the model was not done after {MAX_REQUESTS} requests")

    async with client:
        chat = Conversation(turn, OPTIONS, summarize)
        await chat.run(answer)


TOOLS = [Tool(current_time, effect="read")]

if __name__ == "__main__":
    if len(sys.argv) != 3 or "OPENAI_API_KEY" not in os.environ:
        sys.exit(__doc__)
    with Host("tool-loop.db", partial(agent, model=sys.argv[1]), tools=TOOLS) as host:
        chat = host.session("chat")
        result = chat.wait(chat.submit(sys.argv[2]).id)
    if result.reply is None:
        sys.exit(f"The turn gave no reply: {result.turn.error}")
    print(result.reply + (" [cut short]" if result.partial else ""))
