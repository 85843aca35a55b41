"""The unchanged clients of the AI SDK and AG-UI, in Node, against a server that they restart."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.integrations.acp_agents import node_folder
from turnkeeper import Inspector

HERE = Path(__file__).parent
pytestmark = [pytest.mark.integration, pytest.mark.timeout(300)]


@pytest.mark.parametrize(("script", "package"), [("ai-sdk.mjs", "ai"), ("ai-sdk.mjs", "ai6"), ("ag-ui.mjs", "")])
def test_the_journeys_of_a_real_client(script, package, store):
    command = [Path(node_folder()) / "node", "--test-reporter=spec", HERE / script]
    env = os.environ | {"PYTHON": sys.executable, "STORE": store, "CLIENT": package}
    with subprocess.Popen(command, cwd=HERE.parents[2], env=env, start_new_session=True) as node:
        try:
            assert node.wait(280) == 0
        finally:
            if node.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(node.pid, signal.SIGKILL)
    with Inspector(store) as inspector:
        assert inspector.check() == []
