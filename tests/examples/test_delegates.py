import subprocess
import sys

from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE


def test_the_parent_answers_a_send_now_before_its_delegates_finish():
    command = [sys.executable, "-W", "error", ROOT / "examples" / "delegates.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    shown = [line.split(maxsplit=1) for line in done.stdout.splitlines()]
    assert [role for role, _ in shown if role != "tool_call"] == [
        *("user", "assistant", "user", "assistant"),
        *("tool_result", "tool_result", "assistant"),
    ]
    assert shown[-1][1].count("found no fault") == 2
