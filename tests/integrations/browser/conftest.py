import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.puppet import ROOT
from tests.support.served import Served
from tests.support.waiting import PATIENCE

HERE = Path(__file__).parent


@pytest.fixture
def puppet(local_puppet):
    return local_puppet


@pytest.fixture
def served(tmp_path, puppet):
    with Served(tmp_path, "tests.support.puppet_agent:agent", PUPPET_ADDRESS=puppet.address) as served:
        yield served


@pytest.fixture(scope="module")  # while Playwright is open, its thread has a running event loop
def chromium():
    from playwright.sync_api import expect

    from docs.page_screenshot import chromium

    expect.set_options(timeout=PATIENCE * 1000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(chromium, served):
    """The session `chat`. The test fails if the page throws, breaks its policy, or asks anybody else for anything."""
    faults = []
    with chromium.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        context.on("request", lambda each: each.url.startswith((served.origin, "data:")) or faults.append(each.url))
        page = context.new_page()
        page.goto(f"{served.url}#chat")
        page.get_by_text("Keep writing while the agent works").wait_for()
        yield page
    assert faults == []


class Node:
    """Runs Node in a folder that has the module, the page, and the packages that `install` fetched."""

    def __init__(self, folder):
        self.folder = shutil.copytree(ROOT / "host/web/static", folder)
        (folder / "node_modules").symlink_to(HERE / "node_modules")
        (folder / "package.json").write_text('{"type": "module"}')
        found = subprocess.run([HERE.parent / "install-node"], capture_output=True, text=True, check=True)
        self._node = Path(found.stdout.strip(), "node")

    def run(self, *arguments, input=None):
        ran = subprocess.run([self._node, *arguments], cwd=self.folder, input=input, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def script(self, name, given):
        """Run a script of this folder with JSON as its input, and return the JSON that it prints."""
        shutil.copy(HERE / name, self.folder)
        return json.loads(self.run(name, input=json.dumps(given)))


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "node")
