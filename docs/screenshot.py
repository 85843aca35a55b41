"""Makes screenshot.svg from the real console and a real host: `python docs/screenshot.py [OUTPUT]`."""

import asyncio
import re
import sys
from pathlib import Path

from turnkeeper import AsyncHost, Turn, Usage
from turnkeeper.console.chat.app import ChatApp

SIZE = (92, 27)
QUEUED = ["Add tests for nested comments", "Keep the public API as it is", "Update the docs"]


async def agent(turn: Turn) -> None:
    turn.steerable = False
    await turn.take()
    turn.emit("A test should show where it goes wrong, so I will run those first.", kind="reasoning")
    await turn.record("assistant", "I will start from the failing case.", usage=Usage(2140, 96, 1800))
    await turn.record("tool_call", "run_tests", data={"path": "tests/test_parser.py"}, call_id="1")
    await turn.record("tool_result", "41 passed, 1 failed: test_nested_comments", call_id="1")
    turn.emit(
        "The lexer closes a comment at the **first** `*/` that it meets. Two changes fix that:\n\n"
        "1. `skip_comment` gets a depth counter.\n"
        "2. A comment that is never closed"
    )
    await turn.stopped()


async def screenshot() -> str:
    async with AsyncHost(":memory:", agent) as host:
        chat = host.session("parser")
        await chat.configure(title="Nested comments")
        await chat.submit("Why does the parser choke on nested comments? Fix it.")
        queued = [await chat.submit(text) for text in QUEUED]
        await chat.submit("Check that the nightly build passed", delay=3600)
        app = ChatApp(host, chat.id)
        async with app.run_test(size=SIZE) as pilot:
            while not app.model.snapshot.reply:
                await pilot.pause(0.05)
            await chat.send_now(queued[1].id)
            await pilot.press(*"Then write the changelog")
            await pilot.pause(0.3)
            svg = app.export_screenshot(title="turnkeeper chat")
        await chat.abort(queue="clear")
    # Rich links to a font on the web. A README should load nothing, so the reader's own fonts are used.
    svg = re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL)
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)  # or librsvg drops each line's indent
    return svg.replace("Fira Code,", "Fira Code, Menlo, Consolas, DejaVu Sans Mono,")


if __name__ == "__main__":
    output = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_suffix(".svg")
    output.write_text(asyncio.run(screenshot()), encoding="utf-8")
