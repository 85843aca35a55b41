"""Backups, copies and restores are whole, or refuse and change nothing."""

import os
import shutil
from pathlib import Path

import pytest
from peewee import TextField

from tests.models.store.processes import crash_after_queueing, names, run, run_with_mounts
from tests.models.store.specimen import load_dump
from tests.models.store.sql import contents, execute, is_postgres, shape, version
from tests.support.helpers import queued, reply
from turnkeeper import Host, Inspector, InvalidArgument, StoreError, StoreLocked, copy_store, restore_store
from turnkeeper.testing import ScriptedAgent


@pytest.fixture
def backup(specimen_original, tmp_path):
    return Path(shutil.copy(specimen_original, tmp_path / "backup.db"))


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(store, text="mine"):
    with Host(store, ScriptedAgent()) as host:
        host.session("chat").pause()
        host.session("chat").submit(text)


def queue_of(store):
    with Host(store, ScriptedAgent()) as host:
        return queued(host.session("chat"))


def back_up(store, destination):
    with Inspector(store) as inspector:
        inspector.backup(destination)


def test_a_restore_replaces_the_store_and_keeps_what_it_held(store, backup):
    fill(store)
    before, untouched = contents(store), backup.read_bytes()
    kept = restore_store(backup, store)
    assert (contents(store), contents(kept), backup.read_bytes()) == (contents(backup), before, untouched)
    assert restore_store(kept, store, keep="again.db") == Path("again.db")
    assert (queue_of(store), contents("again.db")) == (["mine"], contents(backup))


def test_a_restore_makes_a_store_where_there_is_none(store, backup):
    assert restore_store(backup, store) is None
    with Host(store, ScriptedAgent()) as host:
        assert reply(host.session("cut"), "queued") == "echo: queued"


def test_a_restore_refuses_under_a_live_host(store, backup):
    with Host(store, ScriptedAgent()) as host:
        host.session("chat").pause()
        with pytest.raises(StoreLocked, match="close"):
            restore_store(backup, store)
        host.session("chat").submit("mine")
    assert queue_of(store) == ["mine"]


@pytest.mark.parametrize("damage", ["missing", "empty", "text", "truncated", "page"])
def test_a_damaged_backup_is_refused(store, backup, damage):
    fill(store)
    whole = backup.read_bytes()
    backup.write_bytes(
        {"text": b"notes", "truncated": whole[:-4096], "page": whole[:-4096] + b"?" * 4096}.get(damage, b"")
    )
    if damage == "missing":
        backup.unlink()
    before = names(".")
    with pytest.raises(StoreError, match=r"damaged|no store"):
        restore_store(backup, store)
    assert (names("."), queue_of(store)) == (before, ["mine"])


def test_a_restore_after_a_crash_keeps_what_only_the_log_held(path, backup):
    crash_after_queueing(path, "A", "B")
    kept = restore_store(backup, path)
    assert (contents(path), queue_of(kept)) == (contents(backup), ["A", "B"])


@pytest.mark.parametrize("damage", [b"x", b"?" * 5000, "stale log", "log alone"])
def test_a_restore_mends_a_store_that_nothing_opens(path, backup, damage):
    crash_after_queueing(path, "A")
    log = Path(f"{path}-wal").read_bytes()
    if damage == "log alone":
        path.unlink()
    else:
        path.write_bytes(backup.read_bytes() if damage == "stale log" else damage)
        with pytest.raises(StoreError, match="turnkeeper restore"):
            queue_of(path)
    kept = restore_store(backup, path)
    assert (contents(path), Path(f"{kept}-wal").read_bytes()) == (contents(backup), log)


def test_a_restore_keeps_the_stores_owner_and_mode(path, backup):
    fill(path)
    owner = 4321 if os.geteuid() == 0 else os.geteuid()
    os.chown(path, owner, -1)
    path.chmod(0o640)
    restore_store(backup, path)
    assert (path.stat().st_uid, path.stat().st_mode & 0o777) == (owner, 0o640)
    assert {file.stat().st_uid for file in path.parent.glob("agent.db*")} == {owner}


def test_a_restore_refuses_what_cannot_have_been_meant(path, backup):
    for store in (backup, ":memory:"):
        with pytest.raises(InvalidArgument):
            restore_store(backup, store)
    execute(path, "CREATE TABLE notes (text)")
    with pytest.raises(StoreError, match="another program"):
        restore_store(backup, path)
    fill("mine.db")
    with pytest.raises(StoreError, match="exists"):
        restore_store(backup, "mine.db", keep=path)


def test_a_kill_in_mid_restore_leaves_the_old_store(store, backup):
    fill(store)
    run("restore_store(sys.argv[2], path, die)", store, backup, killed=True)
    assert queue_of(store) == ["mine"]
    restore_store(backup, store)
    assert contents(store) == contents(backup)
    assert not [name for name in names(".") if "partial" in name and os.path.getsize(name)]


@pytest.mark.parametrize(("step", "restored"), [("os.link", False), ("os.rename", False), ("after", True)])
def test_a_kill_between_a_restores_last_steps_leaves_one_store_or_the_other(path, backup, step, restored):
    script = """
        seen = []
        def watch(event, args):
            if event == sys.argv[3] or ("os.rename" in seen and event == "open"):
                die()
            seen.append(event)
        sys.addaudithook(watch)
        restore_store(sys.argv[2], path)
    """
    crash_after_queueing(path, "A")
    run(script, path, backup, step, killed=True)
    assert contents(path) == contents(backup) if restored else queue_of(path) == ["A"]


def test_a_kill_in_mid_backup_leaves_no_backup_and_the_next_tidies_up(path, tmp_path):
    script = """
        sys.addaudithook(lambda event, args: event == "os.link" and die())
        Inspector(path).backup(sys.argv[2])
    """
    fill(path)
    (folder := tmp_path / "backups").mkdir()
    run(script, path, folder / "monday.db", killed=True)
    assert [name.endswith("partial") for name in names(folder)] == [True]
    back_up(path, folder / "tuesday.db")
    assert names(folder) == ["tuesday.db"]


def test_a_backup_keeps_a_row_that_cannot_be_decoded(backup):
    execute(backup, "UPDATE draft SET draft = '{' WHERE id = 'queued'")
    back_up(backup, "second.db")
    assert contents("second.db") == contents(backup)


def test_a_backup_is_not_put_beside_an_old_log(backup):
    Path("second.db-wal").write_bytes(b"old")
    with pytest.raises(StoreError, match=r"second\.db-wal"):
        back_up(backup, "second.db")


def test_a_disk_with_room_for_one_copy_gets_one_and_a_smaller_one_gets_nothing(path, tmp_path):
    script = """
        disk, size = sys.argv[2], os.path.getsize(path)
        for room in (0.5, 1.2):
            for write in (lambda to: Inspector(path).backup(to), lambda to: copy_store(path, to),
                          lambda to: restore_store(path, to)):
                mount("-t", "tmpfs", "-o", f"size={int(size * room)}", "tmpfs", disk)
                try:
                    write(f"{disk}/new.db")
                except StoreError as error:
                    print("full" in str(error) and os.listdir(disk) == [] and "refused")
                else:
                    alone = Inspector(shutil.copy(f"{disk}/new.db", f"{path}.{os.urandom(4).hex()}"))
                    print(alone.check() == [] and len(alone.snapshot("chat").queue[0].text))
    """
    fill(path, "x" * 2_000_000)
    (disk := tmp_path / "disk").mkdir()
    assert run_with_mounts(script, path, disk) == ["refused"] * 3 + ["2000000"] * 3


def test_what_is_on_a_read_only_mount_can_be_read_copied_and_restored(tmp_path):
    script = """
        mount("--bind", path, path)
        mount("-o", "remount,bind,ro", path)
        for name in ("backup.db", "closed.db", "crashed.db", "no-index.db"):
            restore_store(f"{path}/{name}", f"restored-{name}")
            copy_store(f"{path}/{name}", f"copied-{name}")
            for store in (f"{path}/{name}", f"restored-{name}", f"copied-{name}"):
                print(*[message.text for message in Inspector(store).snapshot("chat").queue])
    """
    (folder := tmp_path / "mount").mkdir()
    fill(folder / "closed.db")
    back_up(folder / "closed.db", folder / "backup.db")
    crash_after_queueing(folder / "crashed.db", "mine")
    for suffix in ("", "-wal"):
        shutil.copy(folder / f"crashed.db{suffix}", folder / f"no-index.db{suffix}")
    assert run_with_mounts(script, folder) == ["mine"] * 12


def test_a_version_1_store_is_backed_up_copied_and_restored_by_a_later_release(store, other_store, migrations):
    load_dump(store, 1)
    load_dump("released.db", 1)
    migrations.append(lambda schema: schema.create_table("later", {"id": TextField()}, key=["id"]))
    back_up(store, "backup.db")
    assert (version(store), version("backup.db")) == (1, 1)
    assert (shape("backup.db"), contents("backup.db")) == (shape("released.db"), contents("released.db"))

    for write in (copy_store, restore_store):
        write("backup.db", other_store)
        assert is_postgres(other_store) or version(other_store) == 1  # so that the older release can have it back
        with Host(other_store, ScriptedAgent()) as host:
            assert reply(host.session("cut"), "queued") == "echo: queued"
