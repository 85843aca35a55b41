"""The Pydantic AI agent of these tests. Files are its gates, so that it also works in another process."""

import asyncio
from pathlib import Path

import pydantic_ai

MODEL = "openai-chat:scripted"


async def until_exists(path):
    while not Path(path).exists():
        await asyncio.sleep(0.005)


def add(a: int, b: int) -> int:
    return a + b


async def await_file(path: str) -> str:
    Path(f"{path}.awaited").touch()
    await until_exists(path)
    return "it is there"


def touch(path: str) -> str:
    Path(path).touch()
    return "touched"


def assistant(**options):
    tools = [add, await_file, pydantic_ai.Tool(touch, requires_approval=True)]
    return pydantic_ai.Agent(MODEL, tools=tools, **options)
