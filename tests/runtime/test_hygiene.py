import gc
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.runtime.common import QUICK, alive, child, restarted, run, sidecar
from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits, RestartPolicy
from turnkeeper.models.limits import MIB
from turnkeeper.testing import kill_actor

TOUCHY = {"heartbeat_timeout": 1}


@pytest.mark.parametrize("fault", ["stopped", "deadlocked"])
def test_a_frozen_child_is_replaced(open_host, fault):
    host = open_host(sidecar(**TOUCHY), restart=QUICK)
    chat, frozen = host.session("chat"), psutil.Process(child(host).pid)
    if fault == "stopped":
        frozen.suspend()
    else:
        assert run(chat, "deadlock").turn.status == "interrupted"
    assert "frozen" in restarted(host).error
    assert not frozen.is_running()
    assert run(chat, "echo thawed").reply == "thawed"


@pytest.mark.parametrize("work", ["block", "burn"])
def test_a_busy_child_is_left_alone(open_host, work):
    host = open_host(sidecar(**TOUCHY, hang_timeout=0.3))
    assert run(host.session("chat"), f"{work} 2.5").turn.status == "completed"
    assert child(host).restarts == 0


@pytest.mark.parametrize("work", ["block", "block_when_cancelled"])
def test_a_loop_that_stays_blocked_after_an_abort_is_freed_by_a_restart(open_host, work):
    host = open_host(sidecar(**TOUCHY, hang_timeout=0.3), restart=QUICK, limits=Limits(abort_grace=0.1))
    chat = host.session("chat")
    a, b = chat.submit(f"{work} 600"), chat.submit("echo B")
    eventually(lambda: chat.snapshot().reply)
    chat.abort()
    assert (chat.wait(a.id, PATIENCE).turn.status, chat.wait(b.id, PATIENCE).reply) == ("aborted", "B")
    assert "still blocked" in child(host).error


def test_an_abort_that_is_obeyed_costs_no_restart(open_host):
    host = open_host(sidecar(heartbeat_timeout=1, hang_timeout=1))
    chat = host.session("chat")
    chat.submit("linger")
    eventually(lambda: chat.snapshot().reply)
    chat.abort()
    assert run(chat, "block 1.6").turn.status == "completed"


def test_a_leaking_child_is_restarted_at_its_ceiling(open_host):
    host = open_host(sidecar(**TOUCHY, memory_limit=150 * MIB), restart=QUICK)
    assert MIB < child(host).memory < 150 * MIB
    assert run(host.session("chat"), "leak 200").turn.status == "interrupted"
    assert "past its limit of 150 MiB" in restarted(host).error


@pytest.mark.parametrize("end", ["restart", "close"])
def test_no_descendant_outlives_its_sidecar_and_no_stranger_is_touched(open_host, end):
    host = open_host(sidecar(), restart=QUICK)
    descendants = [psutil.Process(int(pid)) for pid in run(host.session("chat"), "breed").reply.split()]
    with subprocess.Popen(["sleep", "600"]) as stranger:
        if end == "close":
            host.close()
        else:
            kill_actor(host, "sidecar")
            restarted(host)
        untouched = stranger.poll() is None
        stranger.kill()
    assert untouched
    assert not any(map(alive, descendants))


@pytest.fixture
def doomed_host(store):
    started, others = [], []

    def doomed_host(*arguments):
        command = [sys.executable, "-m", "tests.runtime.doomed_host", store, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(process := subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes))
        fork = process.stdout.readline().strip()
        others.extend(psutil.Process(process.pid).children(recursive=True))
        return process, [each for each in others if str(each.pid) != fork]

    yield doomed_host
    for process in filter(alive, others):
        process.kill()
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize("circumstance", ["plain", "fork", "all stopped"])
def test_no_descendant_outlives_a_killed_host(doomed_host, circumstance):
    host, descendants = doomed_host("block 600", circumstance)
    assert len(descendants) == 6  # two keepers, the core, the sidecar and its two
    for process in descendants if circumstance == "all stopped" else ():
        process.suspend()
    host.kill()
    eventually(lambda: not any(map(alive, descendants)), "the end of every descendant")


def test_ctrl_c_reaches_the_host_alone_which_closes_cleanly(doomed_host):
    host, descendants = doomed_host("linger")
    os.killpg(host.pid, signal.SIGINT)  # as a terminal does
    assert host.communicate(timeout=PATIENCE) == ("still here\n[0, 0]\n", "")
    assert host.returncode == 0
    assert not any(map(alive, descendants))


def test_restarts_and_the_close_leave_no_thread_file_or_process(open_host):
    def census():
        gc.collect()
        return set(threading.enumerate()), psutil.Process().num_fds(), set(psutil.Process().children())

    threads, files, processes = census()
    host = open_host(sidecar(), core="process", restart=RestartPolicy(base_delay=0))
    assert len(set(threading.enumerate()) - threads) <= 16
    for times in (1, 2):
        for name in ("core", "sidecar"):
            kill_actor(host, name)
            restarted(host, name, times)
    host.close()
    after = census()
    assert after[0] <= threads and after[1] <= files and after[2] <= processes
