import sys
import time

import psutil
import pytest

from tests.runtime.common import QUICK, child, restarted, run, sidecar
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Host, Limits, Sidecar, Unavailable, Unsupported
from turnkeeper.testing import kill_actor

WORKING = "async def agent(turn): await turn.take(); turn.emit('ok')"


@pytest.fixture
def refusal(store):
    """Why a host would not open. It must leave no process, and the store free."""

    def refusal(agent, **options):
        before = psutil.Process().children()
        with pytest.raises(Unavailable) as raised:
            Host(store, agent, **options)
        assert psutil.Process().children() == before
        Host(store, idle).close()
        return str(raised.value)

    return refusal


async def idle(turn):
    await turn.take()


def module(folder, source, **options):
    (folder / "flaky.py").write_text(source)
    return Sidecar("flaky:agent", cwd=folder, env={"PYTHONDONTWRITEBYTECODE": "1"}, **options)


def failed(host):
    return eventually(lambda: (now := child(host)).state == "failed" and now)


def test_a_program_that_cannot_run_is_named(refusal, tmp_path):
    (tmp_path / "script").write_text("")
    assert "'no-such-program' was not found" in refusal(Sidecar(command=["no-such-program"]))
    assert "Permission denied" in refusal(Sidecar(command=[tmp_path / "script"]))
    assert "correct `cwd`" in refusal(Sidecar("a:b", cwd=tmp_path / "nowhere"))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def agent(:", "SyntaxError"),
        ("", "has no attribute 'agent'"),
        ("def agent(turn): pass", "must be an `async def`"),
        ("raise RuntimeError('no API key')", "no API key"),
        ("import sys; sys.exit('bad flags')", "exited with code 1; its stderr ended with:\nbad flags"),
        (f"{WORKING}\nfrom turnkeeper import *\nHost(':memory:', Sidecar('flaky:agent'))", "__name__ == '__main__'"),
    ],
)
def test_an_agent_that_cannot_be_imported_is_named(refusal, tmp_path, source, cause):
    assert cause in refusal(module(tmp_path, source))


@pytest.mark.parametrize(
    ("welcome", "cause"),
    [
        ({"result": {"protocol": 2}}, "speaks version 2 and the host version 1"),
        ({"result": {"protocolVersion": 1}}, "did not understand `initialize`"),
        ({"error": {"code": -32601, "message": "Method not found"}}, "did not understand `initialize`"),
    ],
)
def test_a_protocol_mismatch_is_named(refusal, wire, welcome, cause):
    wire.welcome = welcome
    error = refusal(wire.sidecar())
    assert error.startswith("protocol mismatch") and cause in error


def test_a_silent_child_misses_its_deadline(refusal):
    silent = Sidecar(command=["sh", "-c", "exec sleep 600"], start_timeout=0.2)
    assert "did not answer `initialize` within 0.2 s" in refusal(silent)


def test_a_child_that_closes_stdout_is_not_waited_for(refusal):
    mute = Sidecar(command=["sh", "-c", "exec sleep 600 >&-"])
    assert "closed its stdout" in refusal(mute, limits=Limits(abort_grace=0))


def test_an_import_error_after_an_upgrade_is_not_tried_again(open_host, tmp_path):
    host = open_host(module(tmp_path, WORKING), restart=QUICK)
    module(tmp_path, "import no_such_module")
    kill_actor(host, "sidecar")
    status = failed(host)
    assert status.restarts == 1 and "no_such_module" in status.error
    with pytest.raises(Unavailable, match="no_such_module"):
        host.restart("sidecar")


def test_a_protocol_mismatch_after_an_upgrade_is_not_tried_again(open_host, wire):
    host = open_host(wire.sidecar(), restart=QUICK)
    wire.welcome = {"result": {"protocol": 2}}
    kill_actor(host, "sidecar")
    assert (failed(host).restarts, len(wire.lines)) == (1, 2)


def test_diagnose_names_a_cause_and_spends_no_restart(open_host):
    def diagnose(exit_code, stderr_tail):
        return "the licence has expired" if (exit_code, stderr_tail) == (3, "E_LICENCE") else None

    host = open_host(sidecar(diagnose=diagnose), restart=QUICK)
    run(host.session("a"), "die by chance")
    restarted(host)
    host.session("b").submit("die E_LICENCE")
    status = failed(host)
    assert status.restarts == 1 and status.error.startswith("the licence has expired")


def test_diagnose_sees_a_failed_import_and_never_a_close(refusal, open_host, tmp_path):
    tails = []

    def diagnose(exit_code, stderr_tail):
        tails.append(stderr_tail)
        return "install the GPU extra"

    assert refusal(module(tmp_path, "import no_gpu", diagnose=diagnose)).startswith("install the GPU extra")
    open_host(module(tmp_path, WORKING, diagnose=diagnose)).close()
    assert len(tails) == 1 and "no_gpu" in tails[0]


def test_a_diagnose_that_raises_changes_nothing(open_host):
    host = open_host(sidecar(diagnose=lambda *_: 1 / 0), restart=QUICK)
    run(host.session("a"), "die now")
    assert "exited with code 3" in restarted(host).error


def test_the_default_policy_backs_off_then_fails_with_the_queue_whole(open_host, tmp_path):
    host = open_host(module(tmp_path, WORKING))
    chat = host.session("chat")
    module(tmp_path, "import time; print(time.time(), file=open('starts', 'a')); raise ConnectionError('not yet')")
    times = [time.time()]
    kill_actor(host, "sidecar")
    eventually(lambda: child(host).state == "restarting")
    queued = [chat.submit(text) for text in "ABC"]
    assert failed(host).restarts == 3
    times += map(float, (tmp_path / "starts").read_text().split())
    assert all(times[at + 1] - times[at] >= delay for at, delay in enumerate((0.5, 1, 2)))
    snapshot = chat.snapshot()
    assert ([message.text for message in snapshot.queue], snapshot.hold.reason) == (["A", "B", "C"], "unavailable")
    with pytest.raises(Unavailable, match="not yet"):
        chat.wait(queued[0].id, PATIENCE)

    module(tmp_path, WORKING)
    assert host.restart("sidecar").state == "running"
    assert [chat.wait(message.id, PATIENCE).reply for message in queued] == ["ok"] * 3


@pytest.mark.timeout(60)
def test_a_close_does_not_wait_for_a_restart_that_hangs(open_host, tmp_path):
    host = open_host(module(tmp_path, WORKING, start_timeout=600), restart=QUICK)
    module(tmp_path, "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(600)")
    kill_actor(host, "sidecar")
    hung = psutil.Process(int(eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())))
    host.close()
    assert not hung.is_running()


def test_a_frozen_application_is_not_started_again_as_a_child(store, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(Unsupported, match="frozen application"):
        Host(store, sidecar())
