"""SIGKILL on each side of every commit from the opening of an approval to its tool's result."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from tests.support.faults import is_commit
from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Forbidden, Host, Limits, Tool
from turnkeeper.models.rows import RequestRow
from turnkeeper.models.store.batch import run_batch
from turnkeeper.testing import injected

COMMITS = ["open", "answer", "hand over", "result"]
# What the next host finds, by how many of those commits are stored. It denies whatever is still open.
RESULTS = ["unknown", "not approved", "paid", "unknown", "paid"]


async def agent(turn):
    turn.resumable = True
    await turn.take()
    with contextlib.suppress(Forbidden):
        await turn.call("pay", {}, call_id="c1")


def options(ledger):
    def pay() -> str:
        """Pay."""
        with open(ledger, "a") as file:
            file.write("paid\n")
        return "paid"

    return {"tools": [Tool(pay, effect="execute")], "limits": Limits(lease=1)}


def answer_all(chat, answer):
    """Returns once the turn has ended."""

    def ended():
        snapshot = chat.snapshot()
        for request in snapshot.requests:
            chat.answer(request.id, answer)
        return snapshot.last_turn

    eventually(ended)


def approve_and_die(store, ledger, when, fatal):
    commits = []

    def counted(connection, batch, *args, **kwargs):
        changes = [each for each in batch if is_commit(each, "any")]
        if commits or any(isinstance(row, RequestRow) for change in changes for row in change.rows):
            commits.extend(changes)
        if when == "before" and len(commits) == int(fatal):
            os.kill(os.getpid(), signal.SIGKILL)
        outcomes = run_batch(connection, batch, *args, **kwargs)
        if len(commits) == int(fatal):
            os.kill(os.getpid(), signal.SIGKILL)
        return outcomes

    with injected(run_batch=counted), Host(store, agent, **options(ledger)) as host:
        host.session("chat").submit("A", id="A")
        answer_all(host.session("chat"), True)


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("commit", COMMITS)
def test_the_tool_runs_at_most_once_and_never_unapproved(store, open_host, tmp_path, commit, when):
    ledger, number = tmp_path / "ledger", COMMITS.index(commit) + 1
    ledger.touch()
    victim = subprocess.run(
        [sys.executable, "-m", __name__, store, ledger, when, str(number)], cwd=ROOT, timeout=PATIENCE
    )
    assert victim.returncode == -signal.SIGKILL
    chat = open_host(agent, **options(ledger)).session("chat")
    answer_all(chat, False)

    expected = RESULTS[number - (when == "before")]
    (result,) = [entry.text for entry in chat.transcript() if entry.role == "tool_result"]
    runs = len(ledger.read_text().splitlines())
    assert (expected in result, runs) == (True, int(expected == "paid" or (commit, when) == ("result", "before")))


if __name__ == "__main__":
    approve_and_die(*sys.argv[1:])
