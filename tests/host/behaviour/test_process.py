"""A host as a guest in someone's process: imports, logs, forks, signals and exit."""

import logging
import subprocess
import sys
import textwrap

import pykka
import pytest
from loguru import logger

from tests.support.helpers import PATIENCE, QUICK_RESTARTS, reply, status, submit, texts
from tests.support.waiting import eventually
from turnkeeper import Attachment, Draft, Host, TurnkeeperError
from turnkeeper.testing import ScriptedAgent, kill_actor

SECRET = "the-launch-code"


@pytest.fixture
def run_script(store, tmp_path):
    def run_script(script):
        """What the script prints. It must end well, and quietly."""
        prelude = "import sys; store = sys.argv[1]\n"
        command = [sys.executable, "-X", "dev", "-c", prelude + textwrap.dedent(script), store]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE, cwd=tmp_path)
        assert (ended.returncode, [line for line in ended.stderr.splitlines() if "pooler" not in line]) == (0, [])
        return ended.stdout.split()

    return run_script


def test_the_import_loads_no_store_and_no_extra_and_starts_no_thread(run_script):
    script = """
        import threading, turnkeeper, turnkeeper.testing
        print(threading.active_count(), *sys.modules)
    """
    threads, *modules = run_script(script)
    assert threads == "1"
    assert {"peewee", "psycopg", "sqlite3", "pydantic_ai", "acp", "textual", "rich", "click"}.isdisjoint(modules)


def test_a_host_that_was_never_closed_lets_the_interpreter_exit(run_script, open_host, agent):
    script = """
        from turnkeeper import Host, Limits
        from turnkeeper.testing import ScriptedAgent
        agent = ScriptedAgent()
        gate = agent.hold("A")
        chat = Host(store, agent, limits=Limits(lease=1)).session("chat")
        for id in "AB":
            chat.submit(id, id=id)
        gate.reached(30)
    """
    run_script(script)
    chat = open_host(agent).session("chat")
    assert (status(chat, "A"), reply(chat, "B")) == ("interrupted", "echo: B")


def test_a_host_that_is_inherited_through_fork_refuses_and_harms_nothing(run_script):
    script = """
        import os, warnings
        from turnkeeper import Host, Unsupported
        from turnkeeper.testing import ScriptedAgent
        warnings.simplefilter("ignore", DeprecationWarning)
        with Host(store, ScriptedAgent()) as host:
            chat = host.session("chat")
            chat.wait(chat.submit("before").id)
            events = chat.events()
            if os.fork() == 0:
                for call in (lambda: chat.submit("child"), chat.snapshot, host.status, lambda: next(events)):
                    try:
                        call()
                    except Unsupported as error:
                        print("fork" in str(error), flush=True)
                warnings.simplefilter("ignore", ResourceWarning)
                sys.exit()
            print(os.wait()[1], flush=True)
            chat.wait(chat.submit("after").id)
        with Host(store, ScriptedAgent()) as host:
            print(*[entry.text for entry in host.session("chat").transcript() if entry.role == "user"])
    """
    assert run_script(script) == ["True"] * 4 + ["0", "before", "after"]


def test_a_forked_child_does_not_keep_the_store_from_the_next_host(run_script):
    script = """
        import os, warnings
        from turnkeeper import Host
        from turnkeeper.testing import ScriptedAgent
        warnings.simplefilter("ignore", DeprecationWarning)
        reader, writer = os.pipe()
        with Host(store, ScriptedAgent()):
            if os.fork() == 0:
                os.close(writer)
                os.read(reader, 1)
                os._exit(0)
        with Host(store, ScriptedAgent()) as host:
            print(host.sessions())
    """
    assert run_script(script) == ["[]"]


def test_ctrl_c_during_a_wait_leaves_the_host_usable(run_script):
    script = """
        import signal
        from turnkeeper import Host
        from turnkeeper.testing import ScriptedAgent
        agent = ScriptedAgent()
        gate = agent.hold("A")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with Host(store, agent) as host:
            chat = host.session("chat")
            chat.submit("A", id="A")
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                chat.wait("A")
            except KeyboardInterrupt:
                gate.open()
            print(chat.wait("A").turn.status)
    """
    assert run_script(script) == ["completed"]


def test_two_hosts_in_one_process_share_nothing(tmp_path):
    with Host(tmp_path / "one.db", ScriptedAgent()) as one, Host(":memory:", ScriptedAgent()) as two:
        with Host(":memory:", ScriptedAgent()) as three:
            chats = [host.session("chat") for host in (one, two, three)]
            for number, chat in enumerate(chats):
                chat.submit(str(number), id="X")
            assert [reply(chat, "X") for chat in chats] == ["echo: 0", "echo: 1", "echo: 2"]
        submit(chats[1], "Y")
        assert reply(chats[1], "Y") == "echo: Y"
        assert texts(chats[0].transcript()) == ["0", "echo: 0"]


def test_the_applications_own_pykka_actors_are_apart(busy, gate):
    pykka.ActorRegistry.stop_all()
    gate.open()
    assert reply(busy, "A") == "echo: A"


def test_logs_hold_nothing_that_a_user_or_a_model_wrote(open_host, puppet, core, caplog, capfd):
    async def on_result(result):
        raise RuntimeError(result)

    logged = []
    sink = logger.add(logged.append, level="TRACE", diagnose=True, backtrace=True)
    caplog.set_level(logging.DEBUG)
    try:
        host = open_host(on_result=on_result, restart=QUICK_RESTARTS)
        chat = host.session("chat")
        _, turn = puppet.held(chat, SECRET)
        queued = chat.submit(Draft(SECRET, [Attachment(f"data:,{SECRET}")], {"key": SECRET}))
        chat.edit(queued.id, SECRET * 2)
        for refused in (lambda: chat.submit(SECRET + "\ud800"), lambda: chat.submit(SECRET * 3, id=queued.id)):
            with pytest.raises(TurnkeeperError) as error:
                refused()
            assert SECRET not in str(error.value)
        core.die("before", "record")
        turn.record("tool_call", SECRET, data=SECRET)
        turn.emit(SECRET)
        turn.fail(ValueError(SECRET))
        puppet.next_turn().take()
        kill_actor(host, "session", "chat")
        chat.wait(queued.id, PATIENCE)
        eventually(lambda: any("on_result" in line for line in logged))
        host.close(0)
    finally:
        logger.remove(sink)
    assert SECRET not in "".join([*logged, caplog.text, *capfd.readouterr()])


def test_having_no_file_to_spare_at_the_first_failure_costs_no_result(store, tmp_path):
    script = """
        import os, resource, sys, threading
        from turnkeeper import Host
        from turnkeeper.testing import ScriptedAgent
        failed, posted = threading.Event(), threading.Event()
        async def post(result):
            try:
                open(os.devnull).close()
            except OSError:
                failed.set()
                raise
            posted.set()
        with Host(sys.argv[1], ScriptedAgent(), on_result=post) as host:
            host.session("chat").resume()
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
            host.session("chat").submit("A")
            assert failed.wait(30)
            host.session("chat").pause()
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
            assert posted.wait(30)
    """
    ended = subprocess.run([sys.executable, "-c", textwrap.dedent(script), store], capture_output=True, text=True)
    assert ended.returncode == 0 and "on_result failed" in ended.stderr, ended.stderr
