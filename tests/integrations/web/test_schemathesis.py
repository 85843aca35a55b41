"""Requests made from the OpenAPI description, valid and not, never get a 5xx or an answer that it does not describe."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.web import Site

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]

ENDLESS = ("events", "session_list_events")
# Half of the requests go to a session and a message that exist.
CONFIG = """
[dictionaries.sessions]
values = ["s"]
[dictionaries.messages]
values = ["m"]
[parameters]
"path.session_id" = { dictionary = "sessions", probability = 0.5 }
"path.id" = { dictionary = "messages", probability = 0.5 }
"""


def test_schemathesis_finds_nothing(store, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with Site(store, authorize=lambda principal, info: True) as site:
        file = {"uri": "data:text/plain,hi"}
        site.client().post("/sessions/s/messages", json={"text": "weather", "id": "m", "attachments": [file]})
        site.client().get("/sessions/s/messages/m/wait")
        url = f"http://127.0.0.1:{site.port}/chat"
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", f"--url={url}"]
        command += ["--header=X-User: ann:owner", "--checks=not_a_server_error,response_schema_conformance"]
        command += ["--phases=coverage,fuzzing", "--max-examples=15", "--seed=1", "--suppress-health-check=all"]
        first = [f"--exclude-operation-id={name}" for name in (*ENDLESS, "delete")]
        for selection in (first, ["--include-operation-id=delete"]):  # last, so that the others find the session
            assert subprocess.run(command + selection, cwd=tmp_path).returncode == 0
