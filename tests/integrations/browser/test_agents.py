"""The page in front of each kind of agent that `turnkeeper serve` takes."""

import base64
import json
import shlex
import signal
import sys

import pytest

from tests.integrations.browser.using import button, expect, say
from tests.support.model_server import ModelServer
from tests.support.puppet import ROOT
from tests.support.served import Served

pytestmark = pytest.mark.integration


@pytest.fixture
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture
def served(request, tmp_path, store, model):
    acp_agent = [sys.executable, str(ROOT / "tests/support/acp_model_agent.py"), model.url, str(tmp_path)]
    options = [shlex.join(acp_agent) if each == "COMMAND" else each for each in request.param.split()]
    with Served(tmp_path, store=store, options=options, **model.env) as served:
        yield served
        assert served.stop(signal.SIGINT) == 0


@pytest.mark.parametrize("served", ["--model openai:m", "--model openai:m --sidecar", "--acp COMMAND"], indirect=True)
def test_a_model_gets_the_message_and_its_files(page, model):
    model.script("A **page**.", "Still a page.")
    picture = page.screenshot(clip={"x": 0, "y": 0, "width": 60, "height": 60})
    page.locator("#files").set_input_files(
        [
            {"name": "a.png", "mimeType": "image/png", "buffer": picture},
            {"name": "notes.md", "mimeType": "text/markdown", "buffer": b"The words of the notes"},
        ]
    )
    expect(page.locator("#attached")).to_contain_text("notes.md")
    say(page, "What is this?")
    expect(page.locator(".assistant strong")).to_have_text("page")
    asked = json.dumps(model.request(0).body)
    for each in ("What is this?", base64.b64encode(picture).decode(), "The words of the notes"):
        assert each in asked
    button(page, "Regenerate").click()
    expect(page.locator(".assistant")).to_have_text(["Still a page."])


@pytest.mark.parametrize("served", ["--sidecar"], indirect=True)
def test_the_tour_runs_in_a_sidecar(page):
    page.get_by_text("Ask me a question").click()
    page.get_by_label("SQLite").check()
    button(page, "Answer").click()
    expect(page.locator(".assistant")).to_have_text("SQLite it is.")
