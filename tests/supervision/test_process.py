"""Child processes that speak no protocol and cooperate in nothing."""

import os
import subprocess
import sys
from concurrent.futures import Future

import psutil
import pytest

from tests.runtime.common import alive
from tests.support.waiting import PATIENCE, eventually
from turnkeeper.supervision import keeper
from turnkeeper.supervision.process import LINE_CHARACTERS, TAIL_CHARACTERS, ChildProcess, Program

DAEMON = f"'{sys.executable}' -S -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)'"


@pytest.fixture
def spawn():
    children = []

    def spawn(script, env=os.environ, **options):
        death = Future()
        children.append(ChildProcess(Program("the shell", ["/bin/sh", "-c", script], env, **options), death.set_result))
        return children[-1], lambda: str(death.result(PATIENCE))

    yield spawn
    for child in children:
        child.close()


def told(child):
    return psutil.Process(int(child.stdout.readline()))


def test_the_pipes_work_and_the_end_is_told_with_a_bounded_tail(spawn):
    child, death = spawn('read word; echo "got $word"; seq 100000 >&2; exit 7')
    child.stdin.write(b"hello\n")
    assert child.stdout.read() == b"got hello\n"
    assert death().startswith("the shell exited with code 7") and death().endswith("99999\n100000")
    assert len(death()) < TAIL_CHARACTERS + 100
    assert child.memory() is None


def test_a_child_that_ignores_everything_is_ended_with_its_daemon(spawn):
    child, _ = spawn(f"trap '' TERM INT HUP; ({DAEMON} &); exec sleep 600")
    family = [psutil.Process(child.pid), told(child)]
    child.end(grace=0.05)
    assert not any(process.is_running() for process in family)


def test_a_child_that_keeps_forking_is_ended(spawn):
    child, _ = spawn("for i in 1 2 3; do (while :; do sleep 600 & echo $!; sleep 0.01; done) & done; wait")
    first = [told(child) for _ in range(10)]
    child.end()
    assert not any(process.is_running() for process in first)
    child.stdout.read()  # this ends only when nothing holds the pipe


def test_a_child_that_kills_its_own_group_spares_its_keeper(spawn):
    _, death = spawn("kill -TERM 0")
    assert "killed by SIGTERM" in death()


def test_orphans_that_end_by_themselves_are_reaped(spawn):
    child, _ = spawn("(true & echo $!); exec sleep 600")
    orphan = int(child.stdout.readline())
    eventually(lambda: not psutil.pid_exists(orphan))
    assert not child.wait(0)


@pytest.mark.parametrize("blow", ["kill", "terminate"])
def test_the_end_of_the_keeper_is_the_end_of_the_family(spawn, blow):
    child, death = spawn("sleep 600 & echo $!; wait")
    family = [psutil.Process(child.pid), told(child)]
    getattr(family[0].parent(), blow)()
    assert "killed by SIGKILL" in death()
    assert not any(map(alive, family))


def test_without_a_heartbeat_only_a_stopped_child_is_frozen(spawn):
    child, death = spawn("exec sleep 600", heartbeat_timeout=0.05)
    assert not child.wait(0.3)
    for process in (psutil.Process(child.pid), psutil.Process(child.pid).parent()):
        process.suspend()
    assert "frozen" in death()


def test_what_the_child_may_not_see_is_kept_from_its_keeper_too(spawn, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "secret")
    child, _ = spawn("read never", env={name: value for name, value in os.environ.items() if name != "MODEL_KEY"})
    assert "MODEL_KEY" not in psutil.Process(child.pid).parent().environ()


def test_a_secret_is_redacted_even_where_a_long_line_is_cut(spawn):
    lines, secret = [], "sk-0123456789"
    script = f"printf '%{LINE_CHARACTERS - 5}s{secret}\\nlast {secret}' >&2"
    child, death = spawn(script, on_stderr=lines.append, redact=lambda text: text.replace(secret, "[gone]"))
    assert death().endswith("[gone]\nlast [gone]")
    child.report(" " * (LINE_CHARACTERS - 5) + secret)
    assert "".join(lines).split() == ["[gone]last", "[gone]"]


def test_a_keeper_that_cannot_adopt_orphans_goes_by_session_and_descent(spawn, tmp_path, monkeypatch):
    script, folder = tmp_path / "plain_keeper.py", os.path.dirname(keeper.__file__)
    script.write_text(f"import sys; sys.path.append({folder!r}); import keeper as k; k._prctl = lambda *_: 0; k.main()")
    monkeypatch.setattr(keeper, "__file__", str(script))
    child, death = spawn(f"(sleep 600 & echo $!); {DAEMON} & wait")
    family = [psutil.Process(child.pid), told(child), told(child)]
    assert family[1].parent() != family[0].parent()
    child.kill()
    assert "SIGKILL" in death()
    assert not any(map(alive, family))


def test_a_remembered_process_whose_id_was_reused_is_not_signalled():
    """This is the clean-up of systems where a keeper cannot adopt orphans."""
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as leader,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as descendant,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger,
    ):
        predecessor = psutil.Process(stranger.pid)
        predecessor._ident = (stranger.pid, 1.0)  # the same id, but started long before
        keeper.kill_session(leader.pid, [psutil.Process(descendant.pid), predecessor])
        assert [process.poll() for process in (leader, descendant, stranger)] == [None, -9, None]
