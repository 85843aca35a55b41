import json
import re
import sqlite3
from contextlib import closing

import pytest

from tests.host.console.command import HOSTILE, SHOWN, turnkeeper
from turnkeeper import Attachment, Draft, Host, Inspector
from turnkeeper.console.commands import reading
from turnkeeper.testing import ScriptedAgent

READERS = [["sessions"], ["show", "chat"], ["trace", "chat", "A"], ["check"], ["backup", "copy.db"]]


@pytest.fixture
def busy(open_host):
    """A live, paused session: one turn done, one running, a row waiting and one cancelled."""
    agent = ScriptedAgent()
    first, second = agent.hold("first"), agent.hold("second")
    chat = open_host(agent).session("chat")
    chat.submit("first", id="A")
    first.reached()
    chat.submit("steering", id="S", when_busy="steer")
    first.open()
    chat.wait("S")
    chat.submit("second", id="B")
    second.reached()
    chat.submit(Draft("", (Attachment("file:///notes.md", "notes.md"),)), id="C")
    chat.cancel(chat.submit("never", id="D").id)
    chat.pause()
    return chat


def test_sessions_lists_every_page(open_host, store, monkeypatch):
    monkeypatch.setattr(reading, "PAGE", 2)
    host = open_host(ScriptedAgent())
    ids = [f"s{number:04}" for number in range(5)]
    for id in ids:
        host.session(id).pause()
    assert [each["id"] for each in json.loads(turnkeeper("sessions", store, "--json").stdout)] == ids


def test_sessions_gives_status_queue_and_hold(busy, store):
    assert turnkeeper("sessions", store).stdout.splitlines()[1].split()[:4] == ["chat", "running", "1", "paused"]


def test_sessions_gives_titles_users_and_times_by_user_and_by_recency(open_host, store, monkeypatch):
    monkeypatch.setattr(reading, "PAGE", 1)
    host = open_host(ScriptedAgent())
    for id, user in (("b", "ann"), ("a", "bob"), ("c", "ann")):
        host.session(id).configure(user=user, title=f"[red]{id}[/]\x1b[2J")

    def listed(*options):
        return [line.split()[0] for line in turnkeeper("sessions", store, *options, columns=40).stdout.splitlines()[1:]]

    assert (listed(), listed("--recent"), listed("--user", "ann")) == (["a", "b", "c"], ["c", "a", "b"], ["b", "c"])
    assert listed("--recent", "--limit", 2) == ["c", "a"]
    row = turnkeeper("sessions", store).stdout.splitlines()[1]
    assert re.fullmatch(r"a +idle +0 +bob +(\d{4}-\S+ \S+  ){2}\[red\]a\[/\]\\x1b\[2J", row)
    assert turnkeeper("sessions", store, "--user", "cy").stdout == "The store has no sessions of cy.\n"


def test_transcript_shows_what_was_superseded_only_on_request(open_host, store):
    chat = open_host(ScriptedAgent()).session("chat")
    chat.wait(chat.submit("old", id="A").id)
    chat.wait(chat.submit("new", id="B", replacing="A").id)
    now = "user new id: B assistant echo: new"
    assert " ".join(turnkeeper("transcript", store, "chat").stdout.split()) == now
    everything = " ".join(turnkeeper("transcript", store, "chat", "--superseded").stdout.split())
    assert everything == f"user (superseded) old id: A assistant (superseded) echo: old {now}"
    newest = json.loads(turnkeeper("transcript", store, "chat", "--superseded", "--limit", 3, "--json").stdout)
    assert [each["superseded"] for each in newest] == [True, False, False]


def test_an_export_holds_everything_and_can_be_imported(busy, store):
    exported = json.loads(turnkeeper("export", store, "chat").stdout)
    assert exported == busy.export()
    with Host(":memory:", ScriptedAgent()) as host:
        host.session("copy").import_transcript(exported)
        assert [each.text for each in host.session("copy").transcript()] == [each.text for each in busy.transcript()]


def test_show_gives_hold_queue_and_transcript(busy, store):
    shown = " ".join(turnkeeper("show", store, "chat").stdout.split())
    assert "(running) Hold paused" in shown
    assert "Queue queued notes.md id: C" in shown
    assert "user first id: A user steering id: S assistant echo: first + steering user second id: B" in shown
    assert "never" not in shown


def test_show_as_json_is_the_snapshot(busy, store):
    assert json.loads(turnkeeper("show", store, "chat", "--json").stdout) == busy.snapshot().to_dict() | {"cursor": ""}


def test_show_limits_the_transcript_and_says_so(open_host, store):
    chat = open_host(ScriptedAgent()).session("chat")
    for number in range(60):
        chat.wait(chat.submit(f"m{number}").id)
    assert "the newest 100" in turnkeeper("show", store, "chat").stdout
    assert "the newest" not in turnkeeper("show", store, "chat", "--limit", 120).stdout
    for limit in (2, 110):
        entries = json.loads(turnkeeper("show", store, "chat", "--json", "--limit", limit).stdout)["entries"]
        assert entries == [entry.to_dict() for entry in chat.transcript(limit=limit)]


@pytest.mark.parametrize(
    ("id", "proofs", "verdict"),
    [
        ("S", ["accepted", "promoted", "handed off", "executed", "turn ended"], "(completed)"),
        ("B", ["accepted", "handed off", "executed"], "(running)"),
        ("C", ["accepted"], "waits in the queue"),
        ("D", ["accepted", "cancelled"], "no agent saw it"),
    ],
)
def test_trace_gives_each_proof_with_its_time(busy, store, id, proofs, verdict):
    shown = turnkeeper("trace", store, "chat", id).stdout
    assert re.findall(r"^\d{4}-\S+ \S+ +(\w+(?: \w+)?)", shown, re.MULTILINE) == proofs
    assert verdict in shown
    assert json.loads(turnkeeper("trace", store, "chat", id, "--json").stdout) == busy.trace(id).to_dict()


def test_check_passes_a_live_store(busy, store):
    checked = turnkeeper("check", store, "--json")
    assert (checked.exit_code, json.loads(checked.stdout)) == (0, {"ok": True, "faults": []})


def test_check_fails_on_a_fault(tmp_path):
    path = tmp_path / "agent.db"
    with Host(path, ScriptedAgent()) as host:
        chat = host.session("chat")
        chat.wait(chat.submit("hello").id)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM entry")
    faults = json.loads(turnkeeper("check", path, "--json").stdout)["faults"]
    checked = turnkeeper("check", path)
    assert checked.exit_code == 1
    assert faults and faults[0] in checked.stdout


def test_backup_copies_a_live_store_and_never_overwrites(busy, store, tmp_path):
    copy = tmp_path / "copy.db"
    assert turnkeeper("backup", store, copy).exit_code == 0
    with Inspector(copy) as inspector:
        assert inspector.check() == []
        assert inspector.snapshot("chat").queue == busy.snapshot().queue
    assert "already exists" in turnkeeper("backup", store, copy).stderr


def test_restore_waits_for_no_host_and_says_where_the_old_store_is(open_host, store, tmp_path):
    backup, kept = tmp_path / "backup.db", tmp_path / "kept.db"
    host = open_host(ScriptedAgent())
    host.session("early").pause()
    turnkeeper("backup", store, backup)
    host.session("late").pause()
    refused = turnkeeper("restore", backup, store, "--keep", kept)
    assert (refused.exit_code, len(refused.stderr.splitlines())) == (1, 1)
    host.close()
    restored = turnkeeper("restore", backup, store, "--keep", kept)
    assert restored.exit_code == 0 and str(kept) in restored.stdout and "planted" not in restored.output
    assert "late" in turnkeeper("sessions", kept).stdout
    assert [each["id"] for each in json.loads(turnkeeper("sessions", store, "--json").stdout)] == ["early"]


@pytest.mark.parametrize("command", READERS, ids=lambda command: command[0])
@pytest.mark.parametrize("path", ["missing.db", "no/such/folder.db", ".", "notes.txt", "", ":memory:"])
def test_a_wrong_path_gets_one_line_and_creates_no_file(command, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("not a database\n" * 100)
    refused = turnkeeper(command[0], path, *command[1:])
    assert (refused.exit_code, refused.stdout, len(refused.stderr.splitlines())) == (1, "", 1)
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]


def test_an_unknown_session_or_message_gets_one_line(busy, store):
    for command in ("show", "transcript", "export"):
        assert turnkeeper(command, store, "other").stderr == "Error: the store has no session 'other'\n"
    assert turnkeeper("trace", store, "chat", "Z").stderr == "Error: session 'chat' has no message 'Z'\n"


def test_markup_and_escapes_are_shown_as_text(open_host, store):
    chat = open_host(ScriptedAgent()).session("[red]chat[/]")
    chat.wait(chat.submit(HOSTILE, id="[/A]").id)
    chat.pause()
    chat.submit(HOSTILE)
    assert "[red]chat[/]" in turnkeeper("sessions", store).stdout
    assert turnkeeper("show", store, chat.id).stdout.count(SHOWN) == 3
    assert SHOWN in turnkeeper("trace", store, chat.id, "[/A]").stdout
    printed = turnkeeper("show", store, chat.id, "--json").stdout
    assert printed.isascii() and "\x1b" not in printed
    assert json.loads(printed)["queue"][0]["text"] == HOSTILE


@pytest.mark.parametrize(
    "arguments", ["URL", "check STORE URL", "show STORE URL", "backup STORE URL", "restore URL STORE"]
)
def test_a_url_in_the_wrong_place_keeps_its_password(busy, store, arguments):
    for url in ("postgresql://me:hunter2@127.0.0.1/db", "postgresql://127.0.0.1/db?password=hunter2"):
        refused = turnkeeper(*({"URL": url, "STORE": store}.get(each, each) for each in arguments.split()))
        assert refused.exit_code
        assert "hunter2" not in refused.output
