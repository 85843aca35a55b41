"""Makes page-light.png and page-dark.png from the real page and a real host: `python -m docs.page_screenshot`.

It needs Playwright and Chromium, which tests/integrations/browser/install fetches.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from tests.support.served import Served
from turnkeeper import Turn

EARLIER = ["Why is the cold start slow?", "Draft the release notes", "Rename the config module"]
TASK = "Why does the parser choke on nested comments? Fix it."
QUEUED = ["Add tests for nested comments", "Keep the public API as it is", "Update the docs"]


async def agent(turn: Turn) -> None:
    turn.steerable = False
    (message,) = await turn.take()
    if message.text == EARLIER[-1]:
        change = {"path": "app.py", "old_text": "import config\n", "new_text": "import settings\n"}
        await turn.record("tool_call", "edit_file", data=change, call_id="1")
        await turn.approve("edit_file", change, effect="edit", call_id="1")
    if message.text != TASK:
        return
    turn.emit("A test should show where it goes wrong, so I will run those first.", kind="reasoning")
    await turn.record("assistant", "I will start from the failing case.")
    await turn.record("tool_call", "run_tests", data={"path": "tests/test_parser.py"}, call_id="1")
    await turn.record("tool_result", "41 passed, 1 failed", call_id="1")
    turn.emit(
        "The lexer closes a comment at the **first** `*/` that it meets. Two changes fix that:\n\n"
        "1. `skip_comment` gets a depth counter.\n"
        "2. A comment that is never closed"
    )
    await turn.stopped()


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=shutil.which("chromium")) as ready:
        yield ready


@contextmanager
def scene() -> Iterator[Page]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Served(Path(folder), "docs.page_screenshot:agent") as served,
        chromium() as browser,
    ):
        for number, text in enumerate(EARLIER):
            served.http.patch(f"sessions/{number}", json={"title": text})
            served.http.post(f"sessions/{number}/messages", json={"text": text})
        served.http.patch("sessions/parser", json={"title": "Nested comments"})
        page = browser.new_page(viewport={"width": 1100, "height": 590}, device_scale_factor=2)
        page.goto(f"{served.url}#parser")
        page.locator("#welcome").wait_for()
        for text in (TASK, *QUEUED):
            page.locator("#text").fill(text)
            page.keyboard.press("Enter")
            page.locator(".streaming").wait_for()
        page.locator("#queue li", has_text=QUEUED[1]).get_by_text("Send now").click()
        page.get_by_text("Waiting to send").wait_for()
        page.get_by_text("3 queued", exact=True).wait_for()
        page.locator("#text").fill("Then write the changelog")
        page.mouse.move(0, 0)
        yield page


if __name__ == "__main__":
    with scene() as page:
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(__file__).with_name(f"page-{scheme}.png"))
