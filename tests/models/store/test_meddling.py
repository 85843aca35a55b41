"""Whatever else reads, removes, replaces or copies a store's files, nothing acknowledged is missing afterwards."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.models.store.processes import command, crash_after_queueing, names, run
from tests.models.store.sql import execute, query
from tests.support.helpers import QUICK_RESTARTS, await_child, queued, submit, texts
from tests.support.waiting import eventually
from turnkeeper import Host, Inspector, Limits, StoreError, TurnkeeperError, restore_store
from turnkeeper.testing import ScriptedAgent

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs locks that belong to a descriptor")

either_core = pytest.mark.parametrize("core", ["thread", "process"])


def open_host(path, **options):
    return Host(path, ScriptedAgent(), restart=QUICK_RESTARTS, limits=Limits(queue=100), **options)


def paused(host, ids=""):
    chat = host.session("chat")
    chat.pause()
    submit(chat, ids)
    return chat


def stored(path):
    with Inspector(path) as inspector:
        assert inspector.check() == []
        return "".join(texts(inspector.snapshot("chat").queue))


def file_alone(path):
    """What a copy of the one file holds."""
    with suppress(TurnkeeperError, AssertionError):
        return stored(shutil.copyfile(path, f"{path}.copy"))


def backup_of(path):
    with Inspector(path) as inspector:
        inspector.backup(backup := f"{path}.backup")
    return backup


# Reading

IN_PROCESS = {
    "a search": "[file.read_bytes() for file in __import__('pathlib').Path(path).parent.iterdir()]",
    "an Inspector": "Inspector(path).close()",
    "sqlite3": "own = sqlite3.connect(path); own.execute('SELECT * FROM session').fetchall(); own.close()",
    "a second host": "try: Host(path, ScriptedAgent(), limits=Limits(lock_timeout=0))\nexcept StoreLocked: pass",
    "a forked child": "os.wait() if os.fork() else sys.exit()",
}


@pytest.mark.parametrize("meddler", IN_PROCESS)
def test_reading_in_the_hosts_process_and_then_in_another_has_no_effect(path, meddler):
    script = """
        import subprocess
        host = Host(path, ScriptedAgent())
        chat = host.session("chat")
        chat.pause()
        exec(sys.argv[2])
        look = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('SELECT * FROM meta'); c.close()"
        subprocess.check_call([sys.executable, "-c", look, path])
        for id in "ABC":
            chat.submit(id)
        print(host.status().children["core"].restarts, flush=True)
        die()
    """
    assert run(script, path, IN_PROCESS[meddler], killed=True) == ["0"]
    assert stored(path) == "ABC"


def test_a_reader_keeps_its_snapshot_though_its_process_reads_the_files(path, tmp_path):
    def meddle(done, total):
        if not meddled:
            meddled.append([file.read_bytes() for file in tmp_path.glob("agent.db*")])
            host.session("chat").delete()  # which tries to empty the log into the file

    meddled = []
    with open_host(path, core="process") as host:
        chat = paused(host)
        for letter in "ABC":
            chat.submit(letter * 2_000_000)  # more than a reader keeps in memory
        restore_store(path, tmp_path / "copy.db", meddle)
    assert set(stored(tmp_path / "copy.db")) == set("ABC")


def test_another_programs_writes_and_checkpoints_are_no_trouble(path):
    with open_host(path) as host:
        chat = paused(host)
        for letter, sql in zip(
            "ABCD",
            (
                "PRAGMA wal_checkpoint",
                "INSERT INTO meta (name, value) VALUES ('x', 1)",
                "PRAGMA wal_checkpoint(TRUNCATE)",
                "VACUUM",
            ),
            strict=True,
        ):
            execute(path, sql)
            path.touch()
            chat.submit(letter)
        assert host.status().children["core"].restarts == 0
    assert stored(path) == "ABCD"


def test_hosts_and_inspectors_leave_no_descriptor_open(path):
    with open_host(path) as host:
        paused(host)
        counts = []
        for _ in range(5):
            Inspector(path).close()
            counts.append(psutil.Process().num_fds())
        assert counts[-1] <= counts[1]
    assert [file for file in psutil.Process().open_files() if file.path.startswith(str(path))] == []


# Forks


def test_a_child_that_outlives_its_killed_parent_keeps_nobody_out_and_harms_nothing(path):
    script = """
        chat = Host(path, ScriptedAgent()).session("chat")
        chat.pause()
        chat.submit("A")
        if os.fork():
            die()
        print(flush=True)
        sys.stdin.read()
    """
    with subprocess.Popen(command(script, path), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.wait()
        crash_after_queueing(path, "B")
        parent.stdin.close()
        parent.stdout.read()  # until the child has exited too
    assert stored(path) == "AB"


def test_a_child_may_open_the_store_once_its_parent_has_closed_it(path):
    script = """
        with Host(path, ScriptedAgent()) as host:
            host.session("chat").pause()
            host.session("chat").submit("A")
            if (child := os.fork()) == 0:
                Host(path, ScriptedAgent()).session("chat").submit("B")
                die()
        print(os.waitpid(child, 0)[1])
    """
    assert run(script, path) == ["9"]
    assert stored(path) == "AB"


# The log and its index


def _replace(file):
    Path(f"{file}.new").write_bytes(Path(file).read_bytes())
    os.replace(f"{file}.new", file)


HELPER_MISHAPS = {
    "log removed": lambda path: os.remove(f"{path}-wal"),
    "log moved": lambda path: os.rename(f"{path}-wal", f"{path}.moved"),
    "log replaced": lambda path: _replace(f"{path}-wal"),
    "index removed": lambda path: os.remove(f"{path}-shm"),
    "index replaced": lambda path: _replace(f"{path}-shm"),
    "index emptied": lambda path: os.truncate(f"{path}-shm", 0),
    "index outdated": lambda path: shutil.copyfile(f"{path}-shm.old", f"{path}-shm"),
    "both removed": lambda path: [os.remove(f"{path}-{suffix}") for suffix in ("wal", "shm")],
}


@pytest.mark.parametrize(
    ("mishap", "core"), [*((each, "thread") for each in HELPER_MISHAPS), ("both removed", "process")]
)
def test_a_host_mends_its_log_and_index_and_says_so(path, tmp_path, mishap, core):
    with open_host(path, core=core) as host:
        chat = paused(host)
        shutil.copyfile(f"{path}-shm", f"{path}-shm.old")
        submit(chat, "AB")
        HELPER_MISHAPS[mishap](path)
        submit(chat, "CD")
        status = host.status().children["core"]
        assert status.restarts == 1 and "-wal or -shm" in status.error
        (crashed := tmp_path / "crashed").mkdir()
        for file in (f"{path}-wal", path):
            shutil.copy(file, crashed)
    assert stored(crashed / path.name) == stored(path) == "ABCD"


def test_a_removed_log_is_saved_though_a_reader_blocks_the_checkpoint(path):
    script = """
        reader = sqlite3.connect(path)
        reader.execute("BEGIN").execute("SELECT * FROM session").fetchall()
        print(flush=True)
        sys.stdin.read()
        reader.close()
    """
    host = open_host(path)
    chat = paused(host, "A")
    with subprocess.Popen(command(script, path), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        submit(chat, "B")
        os.remove(f"{path}-wal")
        submit(chat, "CD")
        host.close()
    assert reader.returncode == 0 and stored(path) == "ABCD"


def test_a_log_that_is_removed_just_before_the_close_is_saved(path):
    with open_host(path) as host:
        paused(host, "AB")
        os.remove(f"{path}-wal")
    assert stored(path) == "AB"


def test_a_log_that_is_emptied_with_commits_in_it_fails_the_core(path):
    with open_host(path) as host, closing(sqlite3.connect(path)) as reader:
        chat = paused(host)
        reader.execute("BEGIN").execute("SELECT * FROM session").fetchall()  # so that the log alone has A
        submit(chat, "A")
        os.truncate(f"{path}-wal", 0)
        with pytest.raises(TurnkeeperError):
            submit(chat, "B")
        assert "destroyed" in await_child(host, "core", "failed").error


# The database


def _move_link(path):
    path.parent.unlink()
    path.parent.symlink_to(path.parent.parent)


STORE_MISHAPS = {
    "removed": lambda path: path.unlink(),
    "renamed": lambda path: path.rename(f"{path}.moved"),
    "folder moved": lambda path: path.parent.resolve().rename(f"{path.parent}.moved"),
    "folder removed": lambda path: shutil.rmtree(path.parent.resolve()),
    "link moved": _move_link,
    "replaced": lambda path: os.replace(f"{path}.backup", path),
    "overwritten": lambda path: shutil.copyfile(f"{path}.backup", path),
    "emptied": lambda path: os.truncate(path, 0),
}


@pytest.fixture
def linked_path(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("folder")
    return tmp_path / "link" / "agent.db"


@pytest.mark.parametrize(
    ("mishap", "core"),
    [*((each, "thread") for each in STORE_MISHAPS), ("removed", "process"), ("overwritten", "process")],
)
def test_nothing_is_acknowledged_once_the_path_has_lost_the_store(linked_path, mishap, core):
    with open_host(linked_path, core=core) as host:
        chat = paused(host, "A")
        backup = Path(backup_of(linked_path)).read_bytes()
        STORE_MISHAPS[mishap](linked_path)
        for id in "BC":
            with pytest.raises(TurnkeeperError):
                submit(chat, id)
        assert "turnkeeper restore" in await_child(host, "core", "failed").error
    if mishap in ("replaced", "overwritten"):
        assert linked_path.read_bytes() == backup


@either_core
def test_a_store_that_was_moved_is_whole_and_can_be_put_back(path, tmp_path, core):
    with open_host(path, core=core) as host:
        chat = paused(host, "AB")
        path.rename(moved := tmp_path / "moved.db")
        with pytest.raises(TurnkeeperError):
            host.session("other").pause()
        await_child(host, "core", "failed")
        assert file_alone(moved) == "AB"
        moved.rename(path)
        host.restart("core")
        submit(chat, "C")
    assert stored(path) == "ABC"


def test_a_store_that_goes_just_after_a_write_is_missed_with_no_further_call(path):
    with open_host(path) as host, closing(sqlite3.connect(path)) as reader:
        chat = paused(host)
        reader.execute("BEGIN").execute("SELECT * FROM session").fetchall()  # so that the host cannot come to rest
        submit(chat, "A")
        path.unlink()
        assert "removed" in await_child(host, "core", "failed").error


def test_an_older_copy_of_the_file_itself_is_noticed(path):
    with open_host(path) as host:
        chat = paused(host, "A")
        eventually(lambda: file_alone(path) == "A")
        older = path.read_bytes()
        submit(chat, "B")
        eventually(lambda: file_alone(path) == "AB")
        path.write_bytes(older)
        with pytest.raises(TurnkeeperError):
            submit(chat, "C")


def test_an_inspector_says_when_its_files_are_replaced(path):
    with open_host(path) as host, Inspector(path) as inspector:
        paused(host)
        os.truncate(f"{path}-shm", 0)
        with pytest.raises(StoreError, match="open it again"):
            inspector.sessions()


# After a crash


@pytest.mark.parametrize("other", ["backup", "older file", "newer file", "another store"])
def test_a_log_beside_a_file_that_is_not_its_own_is_refused_untouched(path, tmp_path, other):
    with open_host(path) as host:
        paused(host, "A")
    contents = {"backup": Path(backup_of(path)).read_bytes(), "older file": path.read_bytes()}
    with open_host(path) as host:
        paused(host, "B")
    crash_after_queueing(path, "C")
    log = Path(f"{path}-wal").read_bytes()
    with open_host(path) as host:
        paused(host, "D")
    with open_host(tmp_path / "other.db") as host:
        paused(host, "Z")
    contents |= {"newer file": path.read_bytes(), "another store": (tmp_path / "other.db").read_bytes()}

    path.write_bytes(contents[other])
    Path(f"{path}-wal").write_bytes(log)
    for opener in (open_host, Inspector):
        with pytest.raises(StoreError, match=r"log of another copy.*turnkeeper restore"):
            opener(path)
    assert (path.read_bytes(), Path(f"{path}-wal").read_bytes()) == (contents[other], log)
    os.remove(f"{path}-wal")
    assert stored(path) == {"newer file": "ABCD", "another store": "Z"}.get(other, "A")


def test_a_crashed_store_moves_with_its_log(path, tmp_path):
    crash_after_queueing(path, "A")
    for suffix in ("", "-wal"):
        os.rename(f"{path}{suffix}", tmp_path / f"new.db{suffix}")
    with open_host(tmp_path / "new.db") as host:
        assert queued(host.session("chat")) == ["A"]


def test_the_log_stays_short_under_load(path):
    with open_host(path) as host:
        for number in range(40):
            chat = host.session(str(number))
            chat.pause()
            chat.submit("x" * 1_000_000)
        assert os.path.getsize(f"{path}-wal") < 20_000_000
    assert query(path, "SELECT count(*) FROM draft") == [(40,)]
    assert "agent.db-wal" not in names(path.parent)
