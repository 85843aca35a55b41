"""The examples run, and print what they promise."""

import subprocess
import sys

from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE


def run_example(name, folder):
    command = [sys.executable, ROOT / "examples" / name]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout.splitlines()


def test_the_quick_start_keeps_its_conversation(tmp_path):
    for entries in (2, 4):
        assert run_example("quick_start.py", tmp_path) == ["You said: hello", f"The transcript has {entries} entries."]


def test_the_race_is_delivered_in_click_order(tmp_path):
    _, *rows = run_example("send_now_race.py", tmp_path)
    queued, clicked, delivered = zip(*[row.split()[1::2] for row in rows], strict=True)
    assert clicked == delivered
    assert sorted(delivered) == list(queued) == list("12345678")


def test_the_killed_host_loses_nothing(tmp_path):
    printed = run_example("crash_and_reopen.py", tmp_path)
    assert printed[1:3] == ["The host was killed by signal 9.", "Reopened: 2 queued, held as 'restart'."]
    assert [row.split()[3] for row in printed[-3:]] == ["interrupted", "completed", "completed"]
