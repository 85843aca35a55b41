"""Fork, export, import, prune and delete."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.models.store.sql import contents, is_postgres
from tests.support.helpers import (
    PATIENCE,
    Results,
    background,
    conflict,
    converse,
    dialogue,
    in_process,
    lines,
    reply,
    texts,
    together,
)
from tests.support.waiting import eventually
from turnkeeper import (
    AsyncHost,
    Attachment,
    Conflict,
    Draft,
    Entry,
    Forbidden,
    Inspector,
    InvalidArgument,
    Limits,
    NotFound,
    Principal,
    TooLarge,
    Usage,
)

ANN = Principal("ann")


@pytest.fixture
def host(open_host, agent):
    return open_host(agent)


def ids(host):
    return [info.id for info in host.sessions()]


def test_a_fork_has_the_past_but_no_work_and_outlives_its_source(open_host, agent):
    host = open_host(agent, on_result=(results := Results()))
    chat, copy = host.session("chat"), host.session("copy")
    settings = chat.configure(title="Plans", user="ann", permission="auto", allowed_tools=["rm"])
    converse(chat, ["A", "gone"])
    chat.rewind("gone")
    converse(chat, "BC")
    chat.pause()
    chat.submit("queued")
    info = chat.fork("copy", before="C")
    assert (info, info.status, info.queue_length, info.results_owed) == (copy.info(), "idle", 0, 0)
    eventually(lambda: len(results) == 4)
    chat.delete()
    assert texts(copy.transcript(superseded=True)) == ["A", "echo: A", "B", "echo: B"]
    assert copy.snapshot().settings == settings and all(entry.imported for entry in copy.transcript())
    again = copy.regenerate(copy.transcript()[-1].turn_id)
    assert eventually(lambda: [result.turn.id for result in results[4:]]) == [again.id]
    assert agent.seen == ["A", "gone", "B", "C"]


def test_a_fork_of_a_running_turn_closes_its_open_call(open_host, puppet):
    host = open_host()
    _, turn = puppet.held(host.session("chat"))
    turn.record("tool_call", "rm", call_id="1")
    host.session("chat").fork("copy")
    _, other = puppet.held(host.session("copy"), "B")
    assert [(entry.role, entry.partial) for entry in other.history()] == [
        ("user", False),
        ("tool_call", False),
        ("tool_result", True),
        ("user", False),
    ]


def test_a_fork_before_the_first_entry_is_an_empty_session(host, chat):
    converse(chat, "A")
    assert chat.fork("copy", before="A").created_at
    assert (ids(host), lines(host.session("copy"))) == (["chat", "copy"], [])


def test_a_controllers_fork_is_theirs_and_allows_no_tool(host, chat):
    chat.configure(user="bob", allowed_tools=["rm"], title="Plans")
    host.session("chat", ANN).fork("copy")
    settings = host.session("copy").snapshot().settings
    assert (settings.user, settings.allowed_tools, settings.title) == ("ann", (), "Plans")


def test_of_two_forks_onto_one_id_one_wins_whole(host):
    for id, count in (("a", 600), ("b", 602)):
        host.session(id).import_transcript(dialogue(count))
    outcomes = together(*(lambda id=id: host.session(id).fork("copy") for id in "ab"))
    (lost,) = [at for at, outcome in enumerate(outcomes) if isinstance(outcome, Conflict)]
    assert len(host.session("copy").transcript(limit=1000)) == (602, 600)[lost]


def test_an_export_is_json_with_all_that_was_stored(host, chat, agent, store):
    agent.on("A", lambda turn: turn.approve("rm", timeout=0))
    converse(chat, "AB")
    chat.rewind("B")
    chat.pause()
    chat.cancel(chat.submit(Draft("never sent", metadata={"a": 1})).id)
    exported = chat.export()
    assert json.loads(json.dumps(exported)) == exported
    assert [entry["superseded"] for entry in exported["entries"]] == [False, False, True, True]
    assert [(each["text"], bool(each["cancelled_at"])) for each in exported["messages"]] == [
        ("A", False),
        ("B", False),
        ("never sent", True),
    ]
    assert [turn["inputs"] for turn in exported["turns"]] == [["A"], ["B"]]
    assert [request["tool"] for request in exported["requests"]] == ["rm"]
    with Inspector(store) as inspector:
        assert inspector.export("chat") == exported


def test_an_export_is_imported_as_it_was_and_can_be_regenerated(host, agent):
    chat, copy = host.session("chat", ANN), host.session("copy")
    agent.on("A", lambda turn: turn.record("assistant", "hm", data={"a": [1]}, usage=Usage(3, 4)))
    first = chat.wait(chat.submit(Draft("A", [Attachment("data:,hi")], {"b": 2}), id="A").id, PATIENCE).turn
    converse(chat, "B")
    chat.regenerate(first.id)
    chat.wait("A", PATIENCE)
    copy.import_transcript(json.loads(json.dumps(chat.export())))

    def content(session):
        return [
            (e.role, e.text, e.data, e.usage, e.created_at, e.superseded, e.message and e.message.draft)
            for e in session.transcript(superseded=True)
        ]

    assert (content(copy), copy.message("A").principal) == (content(chat), ANN)
    assert copy.wait("A").texts == ("echo: A",)
    again = copy.regenerate(copy.transcript()[-1].turn_id)
    assert (copy.wait("A", PATIENCE).turn.id, texts(copy.transcript())) == (again.id, ["A", "echo: A"])
    assert agent.seen == ["A", "B"]


@in_process
def test_entries_made_by_hand_are_the_history_and_run_nothing(open_host, puppet):
    chat, then = open_host().session("chat"), datetime(2020, 1, 1, tzinfo=UTC)
    chat.import_transcript(
        [
            {"role": "user", "text": "old"},
            Entry("", "summary", "so far", created_at=then),
            {"role": "user", "text": "unanswered", "id": "mine"},
        ]
    )
    assert (chat.transcript()[1].created_at, chat.message("mine").state, puppet.starts) == (then, "executed", [])
    _, turn = puppet.held(chat)
    assert texts(turn.history()) == ["so far", "unanswered", "A"]


MALFORMED = [
    "text",
    {"role": "system", "text": "x"},
    {"role": "user"},
    {"role": "user", "content": "x"},
    {"role": "user", "text": " "},
    {"role": "user", "text": "x", "id": "first"},
    {"role": "user", "text": "x", "message": {"id": "x"}},
    {"role": "assistant", "text": 7},
    {"role": "assistant", "text": "\ud800"},
    {"role": "assistant", "text": "x", "data": {1}},
    {"role": "assistant", "text": "x", "usage": {"input_tokens": -1}},
    {"role": "assistant", "text": "x", "created_at": "2020-01-01T00:00:00"},
    {"role": "tool_call", "text": "x", "call_id": "\0"},
    {1: 2},
    Entry("", "assistant", None),
]


def test_bad_input_changes_nothing(open_host, agent):
    host = open_host(agent, limits=Limits(entry_bytes=1000))
    chat, empty = host.session("chat"), host.session("empty")
    converse(chat, "AB")
    chat.rewind("B")
    empty.configure(title="taken")
    before = host.sessions(), chat.export(), empty.export()
    for entry in MALFORMED:
        with pytest.raises(InvalidArgument, match="entry 2"):
            host.session("new").import_transcript([{"role": "user", "text": "x", "id": "first"}, entry])
    for error, call in [
        (InvalidArgument, lambda: empty.import_transcript("text")),
        (InvalidArgument, lambda: empty.import_transcript({"role": "user", "text": "x"})),
        (InvalidArgument, lambda: empty.import_transcript([*dialogue(600), None])),
        (InvalidArgument, lambda: host.session("new").import_transcript([*dialogue(600), None])),
        (TooLarge, lambda: empty.import_transcript([{"role": "assistant", "text": "x" * 1001}])),
        (Forbidden, lambda: host.session("empty", ANN).import_transcript(dialogue(2))),
        (Forbidden, lambda: host.session("chat", Principal("ann", "viewer")).fork("new")),
        (NotFound, lambda: chat.fork("new", before="unknown")),
        (InvalidArgument, lambda: chat.fork("")),
        (InvalidArgument, host.prune),
        (InvalidArgument, lambda: host.prune(idle_for=-1)),
        (InvalidArgument, lambda: host.prune(idle_for=0, progress=True)),
    ]:
        with pytest.raises(error):
            call()
    for reason, call in [
        ("exists", lambda: chat.fork("empty")),
        ("exists", lambda: chat.fork("chat")),
        ("superseded", lambda: chat.fork("new", before="B")),
        ("not_empty", lambda: chat.import_transcript(dialogue(2))),
    ]:
        with conflict(reason):
            call()
    assert (host.sessions(), chat.export(), empty.export()) == before
    empty.import_transcript(dialogue(2))
    assert texts(empty.transcript()) == ["0", "1"]


def test_prune_takes_only_matching_sessions_with_no_unfinished_work(host, agent):
    for id in ("idle", "queued", "running"):
        converse(host.session(id, ANN), "A")
    converse(host.session("other"), "A")
    host.session("queued").pause()
    host.session("queued").submit("B")
    gate = agent.hold("C")
    host.session("running").submit("C")
    gate.reached(PATIENCE)
    assert host.prune(idle_for=timedelta(days=1)) == host.prune(idle_for=3600, user="ann") == 0
    assert (host.prune(idle_for=0, dry_run=True), len(ids(host))) == (2, 4)
    told = []
    assert (host.prune(user="ann", progress=told.append), [info.id for info in told]) == (1, ["idle"])
    assert (host.prune(idle_for=0), ids(host)) == (1, ["queued", "running"])


def test_prune_goes_through_many_pages_and_shrinks_the_file(host, store):
    for number in range(70):
        host.session(f"s{number}").import_transcript(dialogue(2, size=20_000))
    assert (host.prune(idle_for=0), ids(host)) == (70, [])
    assert is_postgres(store) or sum(file.stat().st_size for file in Path(store).parent.iterdir()) < 500_000


@pytest.mark.parametrize("entries", [dialogue(600), dialogue(12, size=500_000)], ids=["many", "large"])
def test_a_large_delete_goes_in_slices_and_shows_no_half(host, chat, core, store, entries):
    chat.import_transcript(entries)
    before, trap = len(core.commits("any")), core.stall("after", "any")
    deleting = background(chat.delete)
    trap.reached()
    with Inspector(store) as inspector:
        assert (inspector.sessions(), inspector.transcript("chat")) == ([], [])
    submitting = background(chat.submit, "A", id="A")  # it waits, and begins a new session
    trap.release()
    deleting.result(PATIENCE)
    assert reply(chat, submitting.result(PATIENCE).id) == "echo: A"
    assert texts(chat.transcript()) == ["A", "echo: A"]
    assert len([change for change in core.commits("any")[before:] if change.session.erasing]) >= 2


def test_a_session_that_is_imported_into_keeps_its_settings_meanwhile(host, chat, core, store):
    chat.configure(title="Mine")
    trap = core.stall("after", "any")
    importing = background(chat.import_transcript, dialogue(600))
    trap.reached()
    with Inspector(store) as inspector:
        exported = inspector.export("chat")
    assert (exported["session"]["title"], exported["entries"], exported["messages"]) == ("Mine", [], [])
    trap.release()
    importing.result(PATIENCE)


def test_a_cancelled_import_leaves_nothing(store, agent, core):
    async def main():
        async with AsyncHost(store, agent) as host:
            trap = core.stall("after", "any")
            importing = asyncio.create_task(host.session("chat").import_transcript(dialogue(900)))
            await asyncio.to_thread(trap.reached)
            importing.cancel()
            await asyncio.wait([importing])
            trap.release()
            assert (await host.session("chat").snapshot()).entries == ()

    asyncio.run(main())
    assert not any(contents(store).values())


def test_everything_crosses_to_a_core_in_its_own_process(open_host, agent):
    host = open_host(agent, core="process")
    chat, copy = host.session("chat", ANN), host.session("copy")
    agent.on("A", lambda turn: turn.record("assistant", "hm", usage=Usage(1, 2, 0, 0.5)))
    agent.fail("C", ValueError())
    agent.on("C", lambda turn: turn.compact("so far"))
    host.session("chat").configure(metadata={"a": [1]})
    host.session("chat").import_transcript(dialogue(600))
    first, _, failed = converse(chat, "ABC")
    chat.retry(failed.id)
    chat.wait("C", PATIENCE)
    chat.rewind("C")
    chat.regenerate(first.id)
    assert (first.usage, reply(chat, "A")) == (Usage(1, 2, 0, 0.5), "echo: A")
    assert chat.fork("copy", before=chat.transcript()[-1]).metadata == {"a": [1]}
    assert texts(copy.transcript(limit=2)) == ["599", "A"]
    assert len(chat.export()["messages"]) == 303
    assert [info.id for info in host.sessions("ann", "recent")] == ["copy", "chat"]
    assert (host.prune(user="ann"), ids(host)) == (2, [])
