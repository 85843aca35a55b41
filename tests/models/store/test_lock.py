"""One host at a time has a SQLite file, and the next one waits for it."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.models.store.processes import crash_after_queueing, run
from tests.support.helpers import NO_RESTARTS, await_child, background, queued, reply
from tests.support.puppet import Puppet
from tests.support.victim import Victim
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Host, Inspector, Limits, StoreError, StoreLocked
from turnkeeper.models.store.location import locate
from turnkeeper.models.store.sqlite import lock
from turnkeeper.testing import ScriptedAgent, kill_actor

AT_ONCE = Limits(lock_timeout=0)

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs locks that belong to a descriptor")


def open_host(path, **options):
    return Host(path, ScriptedAgent(), **options)


def test_a_second_host_is_locked_out_under_any_name(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.db").symlink_to(path)
    with open_host(path) as host:
        for name in (path, "agent.db", "./link.db"):
            with pytest.raises(StoreLocked, match="another host"):
                open_host(name, limits=Limits(lock_timeout=0.01))
        assert reply(host.session("chat"), host.session("chat").submit("A").id) == "echo: A"


def test_a_second_host_may_wait_for_the_lock(path):
    with open_host(path) as first:
        opening = background(open_host, path, limits=Limits(lock_timeout=PATIENCE))
        first.session("chat").pause()
        assert not opening.done()
    with opening.result(PATIENCE) as second:
        assert [info.id for info in second.sessions()] == ["chat"]


def test_the_lock_of_another_process_ends_with_it(path):
    with closing(Puppet()) as puppet:
        victim = Victim(path, puppet, {})
        with pytest.raises(StoreLocked):
            open_host(path, limits=AT_ONCE)
        victim.kill()
    open_host(path).close()


def test_the_lock_is_kept_while_the_core_is_away(path):
    with open_host(path, restart=NO_RESTARTS) as host:
        kill_actor(host, "core")
        await_child(host, "core", "failed")
        with pytest.raises(StoreLocked):
            open_host(path, limits=AT_ONCE)


@on_linux
@pytest.mark.parametrize("core", ["thread", "process"])
def test_a_second_host_is_kept_out_without_the_lock_file_and_by_any_link(path, tmp_path, core):
    script = """
        for name in sys.argv[1:]:
            try:
                Host(name, ScriptedAgent(), limits=Limits(lock_timeout=0))
            except StoreLocked:
                print("locked")
    """
    with open_host(path, core=core) as host:
        host.session("chat").pause()
        os.link(path, link := tmp_path / "link.db")
        os.remove(f"{path}.lock")
        with pytest.raises(StoreLocked):
            open_host(link, limits=AT_ONCE)
        path.read_bytes()  # which drops every POSIX lock of this process
        assert run(script, path, link) == ["locked"] * 2
        host.session("chat").submit("A")
    with open_host(link) as host:
        assert queued(host.session("chat")) == ["A"]


def test_a_second_name_is_refused_while_the_log_is_beside_the_first(path, tmp_path):
    crash_after_queueing(path, "A")
    if not hasattr(os, "listxattr") or not os.listxattr(path):
        pytest.skip("needs extended attributes")
    os.link(path, link := tmp_path / "link.db")
    for opener in (open_host, Inspector):
        with pytest.raises(StoreError, match=r"second name for .*agent\.db"):
            opener(link)
    with open_host(path) as host:
        assert queued(host.session("chat")) == ["A"]


def test_by_default_a_host_waits_for_a_live_one_but_not_for_ever(path, monkeypatch):
    with open_host(path):
        opening = background(open_host, path)
        with pytest.raises(TimeoutError):
            opening.result(0.1)
    with opening.result(PATIENCE):
        monkeypatch.setattr(lock, "DEFAULT_WAIT", 0.01)
        with pytest.raises(StoreLocked):
            open_host(path)


@on_linux
def test_by_default_a_host_outwaits_one_that_is_closing_but_a_number_is_exact(path, monkeypatch):
    monkeypatch.setattr(lock, "DEFAULT_WAIT", 0.01)
    closing_host = locate(path)
    closing_host.acquire(0)
    closing_host.announce_closing()
    opening = background(open_host, path)
    with pytest.raises(StoreLocked):
        open_host(path, limits=Limits(lock_timeout=0.2))
    assert not opening.done()
    closing_host.release()
    opening.result(PATIENCE).close()


APPLICATION = """
import atexit, os
from turnkeeper import Host
from turnkeeper.testing import ScriptedAgent

host = Host("agent.db", ScriptedAgent(), auto_resume=True)
atexit.register(host.close)

def app(environ, start_response):
    chat = host.session("chat")
    chat.wait(chat.submit("hello").id)
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]
"""


def test_gunicorns_graceful_reload_keeps_the_site_up(path, tmp_path):
    (tmp_path / "site_app.py").write_text(APPLICATION)
    workers = []

    def ask():
        with closing(HTTPConnection(*listener.getsockname(), timeout=2 * PATIENCE)) as connection:
            connection.request("GET", "/")
            workers.append(int(connection.getresponse().read()))
        return workers[-1]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "-b", f"fd://{listener.fileno()}", "site_app:app"]
        environment = os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}  # for its control socket
        with subprocess.Popen(command, cwd=tmp_path, env=environment, pass_fds=[listener.fileno()]) as master:
            try:
                first = ask()
                master.send_signal(signal.SIGHUP)
                eventually(lambda: ask() != first, "the new worker")
            finally:
                master.terminate()
    with Inspector(path) as inspector:
        assert len(inspector.transcript("chat", limit=100_000)) == 2 * len(workers)
