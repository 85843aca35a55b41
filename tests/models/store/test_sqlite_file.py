"""The SQLite file: its lock, its permissions, and files that are not fit to be a store."""

import os
import random
from contextlib import closing

import pytest

from tests.models.store.sql import execute, query
from tests.support.helpers import QUICK_RESTARTS, submit
from turnkeeper import Host, Inspector, StoreError, Unsupported
from turnkeeper.models.store.location import locate
from turnkeeper.testing import ScriptedAgent, kill_actor


def open_host(path, **options):
    return Host(path, ScriptedAgent(), **options)


def assert_refused_untouched(path, cause):
    before = path.read_bytes()
    for _ in range(2):  # the second time shows that the first let go of the lock
        with pytest.raises(StoreError, match=cause):
            open_host(path)
    assert path.read_bytes() == before


def test_a_new_store_is_its_owners_alone_whatever_the_umask(path):
    umask = os.umask(0)
    try:
        with open_host(path) as host:
            submit(host.session("chat"), "A")
            modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    finally:
        os.umask(umask)
    assert "agent.db-wal" in modes
    assert set(modes.values()) == {0o600}


def test_commits_are_synced_to_disk(path):
    location = locate(path)
    location.acquire(0)
    with closing(location.connect()) as writer:
        settings = [writer.execute(f"PRAGMA {name}").fetchone()[0] for name in ("synchronous", "fullfsync")]
    location.release()
    assert settings == [2, 1]  # FULL, and on


def test_an_existing_store_keeps_its_permissions(specimen):
    specimen.chmod(0o640)
    open_host(specimen).close()
    assert specimen.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["a b?mode=ro#c%20.db", "file:x.db", "é😀.db"])
def test_any_file_name_is_just_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with open_host(name) as host:
        host.session("chat").pause()
    assert query(tmp_path / name, "SELECT id FROM session") == [("chat",)]


def test_a_change_of_folder_does_not_move_the_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_host("agent.db", restart=QUICK_RESTARTS) as host:
        host.session("chat").pause()
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
        kill_actor(host, "core")
        assert [info.id for info in host.sessions()] == ["chat"]


def test_a_memory_store_outlives_its_core_and_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_host(":memory:", restart=QUICK_RESTARTS) as host:
        host.session("chat").pause()
        kill_actor(host, "core")
        assert [info.id for info in host.sessions()] == ["chat"]
    assert list(tmp_path.iterdir()) == []


def test_a_missing_folder_is_named_and_not_made(tmp_path):
    with pytest.raises(StoreError, match=r"missing.*does not exist"):
        open_host(tmp_path / "missing" / "agent.db")
    assert list(tmp_path.iterdir()) == []


def test_a_folder_a_pipe_and_an_impossible_name_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / ("x" * 300)):
        with pytest.raises(StoreError):
            open_host(path)


def test_an_empty_file_becomes_a_store(path):
    path.touch(0o644)
    open_host(path).close()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("content", [b"x", b"my notes\n" * 500], ids=["one byte", "text"])
def test_a_file_that_is_no_database_is_left_untouched(path, content):
    path.write_bytes(content)
    assert_refused_untouched(path, "not a Turnkeeper store")


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE session (id); CREATE TABLE meta (name, value); INSERT INTO meta VALUES ('version', 1)",
        "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)",
        "PRAGMA application_id = 7",
    ],
    ids=["like ours", "wal", "no tables"],
)
def test_another_programs_database_is_left_untouched(path, script):
    execute(path, script)
    assert_refused_untouched(path, "another program")
    with pytest.raises(StoreError, match="another program"):
        Inspector(path)


def test_a_newer_store_is_left_untouched(specimen):
    execute(specimen, "UPDATE meta SET value = 999 WHERE name = 'version'")
    assert_refused_untouched(specimen, "newer.*999.*upgrade")


@pytest.mark.parametrize("damage", ["truncated", "header", "page", "table", "version"])
def test_a_damaged_store_is_left_untouched(specimen, damage):
    content = specimen.read_bytes()
    if damage == "table":
        execute(specimen, "DROP TABLE entry")
    elif damage == "version":
        execute(specimen, "UPDATE meta SET value = 'one' WHERE name = 'version'")
    elif damage == "truncated":
        specimen.write_bytes(content[: len(content) // 2])
    else:
        at = 0 if damage == "header" else len(content) - 4096
        specimen.write_bytes(content[:at] + random.Random(0).randbytes(4096) + content[at + 4096 :])
    assert_refused_untouched(specimen, "damaged")


def test_a_store_that_is_deleted_under_its_host_is_not_silently_made_anew(path):
    with open_host(path, restart=QUICK_RESTARTS) as host:
        host.session("chat").pause()
        for file in path.parent.glob("agent.db*"):
            file.unlink()
        with host.events() as events:
            kill_actor(host, "core")
            assert next(event.data["state"] for event in events if event.data["state"] != "restarting") == "failed"


@pytest.mark.parametrize("store", ["agent.db", ":memory:"])
def test_an_old_sqlite_is_refused_by_name(tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 31, 1))
    with pytest.raises(Unsupported, match=r"SQLite 3\.32 or later.*3\.31\.1"):
        open_host(store)
    assert list(tmp_path.iterdir()) == []
