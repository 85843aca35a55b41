"""The audit's checks of rewinds, copies and schedules can fail: a real store is damaged, and each must name it."""

import contextlib
import json
import random
import shutil

import pytest

from tests.chaos.agent import Run
from tests.chaos.audit import Audit
from tests.chaos.clients import COPIER, IMPORTED, SESSIONS, Client
from tests.chaos.stored import Stored
from tests.models.store.sql import execute
from tests.support.waiting import PATIENCE
from turnkeeper import Host, Principal, TurnkeeperError

CHAT = SESSIONS[0]


class Story:
    """The storm's client and agent, one step at a time. No host is open between steps."""

    def __init__(self, folder):
        self.folder, self.notes = folder / "store", []
        self.folder.mkdir()
        self.store = str(self.folder / "agent.db")

    def note(self, kind, **fields):
        self.notes.append(json.loads(json.dumps({"kind": kind, **fields})))

    async def agent(self, turn):
        run = Run(turn, self.note, random.Random(1), spawns=False)
        run.note("started", start=turn.starts, inputs=[message.id for message in turn.inputs])
        await run.take()
        await run.read_history()

    async def report(self, result):
        ids = [message.id for message in result.messages]
        self.note("reported", session=result.session_id, turn=result.turn.id, status=result.turn.status, ids=ids)

    def host(self):
        return Host(self.store, self.agent, on_result=self.report, auto_resume=True)

    @contextlib.contextmanager
    def client(self, session=CHAT):
        with self.host() as host:
            client = Client(host, self.note, seed=1)
            client.session = session
            yield client, host.session(CHAT)

    def say(self, *ids, **options):
        with self.client() as (client, chat):
            for id in ids:
                client.call("submit", draft=id, id=id, when_busy="queue", **options)
                chat.wait(id, PATIENCE)

    def change(self, how, id):
        """Take back the message `id`, or the reply to it."""
        if how == "replace":
            return self.say(f"not {id}", replacing=id)
        with self.client() as (client, chat):
            if how == "rewind":
                return client.call("rewind", entry_id=id)
            client.call("regenerate", turn_id=chat.message(id).turn_id)
            return chat.wait(id, PATIENCE)

    def copy(self, how, id="copy", principal=COPIER):
        with self.client(CHAT if how == "fork" else id) as (client, chat):
            if how == "fork":
                return client.call("fork", principal, new_id=id, before=chat.transcript()[-1].id)
            return client.call("import_transcript", principal, entries=IMPORTED)

    def prune(self):
        with self.client() as (client, _):
            client.prune()

    @contextlib.contextmanager
    def undone(self):
        """The store forgets what happens meanwhile, and the ledger does not."""
        saved = shutil.copytree(self.folder, self.folder.with_name("saved"))
        yield
        shutil.rmtree(self.folder)
        saved.rename(self.folder)

    def breaches(self):
        return Audit(self.notes, Stored.read(self.store)).breaches()


@pytest.fixture
def story(tmp_path):
    story = Story(tmp_path)
    story.say("A", "B", "C")
    return story


def test_a_store_that_nobody_damaged_has_no_breach(story):
    for how, id in (("regenerate", "C"), ("replace", "C"), ("rewind", "B")):
        story.change(how, id)
        story.say(f"after {how}")
    story.say("later", delay=0.2)
    story.copy("import", "pruned")
    story.prune()
    story.copy("import", "imported")
    story.copy("fork")
    assert {promise: details for promise, details in story.breaches().items() if details} == {}


@pytest.mark.parametrize(
    "sql",
    [
        pytest.param("DELETE FROM entry WHERE place = 2", id="what was read is gone"),
        pytest.param(
            "UPDATE entry SET place = -place WHERE place IN (2, 4); UPDATE entry SET place = 6 + place WHERE place < 0",
            id="in another order",
        ),
    ],
)
def test_a_transcript_that_differs_from_what_was_read(story, sql):
    execute(story.store, sql)
    assert "read another history than the transcript" in story.breaches()["wrong histories"][-1]


def test_a_history_with_a_gap(story):
    story.change("rewind", "C")
    story.say("D")
    execute(story.store, "UPDATE session SET superseded = '[]'")
    (breach,) = story.breaches()["wrong histories"]
    assert "read another history than the transcript" in breach


@pytest.mark.parametrize(("how", "call"), [("rewind", "rewind"), ("regenerate", "regenerate"), ("replace", "submit")])
def test_a_change_to_the_past_that_is_undone(story, how, call):
    with story.undone():
        story.change(how, "C")
    story.say("D")
    assert f"read what {call} had superseded" in story.breaches()["wrong histories"][-1]


@pytest.mark.parametrize("how", ["fork", "import"])
class TestACopy:
    def test_that_is_gone(self, story, how):
        with story.undone():
            story.copy(how)
        assert story.breaches()["wrong copies"] == ["copy is gone"]

    def test_that_lacks_an_entry(self, story, how):
        story.copy(how)
        execute(story.store, "DELETE FROM entry WHERE session_id = 'copy' AND place = 2")
        assert story.breaches()["wrong copies"] == ["copy is not whole"]

    def test_that_outlives_a_prune(self, story, how):
        story.copy(how)
        with story.undone():
            story.prune()
        assert story.breaches()["wrong copies"] == ["copy outlived a prune"]

    def test_that_was_refused(self, story, how):
        assert isinstance(story.copy(how, principal=Principal("eve", "viewer")), TurnkeeperError)
        with story.host() as host:
            host.session("copy").import_transcript(IMPORTED)
        assert story.breaches()["wrong copies"] == ["copy was made by a refused call"]


def test_a_message_that_runs_before_its_time(story):
    with story.client() as (client, _):
        client.call("submit", draft="later", id="later", when_busy="queue", delay=3600)
    execute(story.store, "UPDATE message SET due_at = due_at - 3600; UPDATE session SET wake_at = wake_at - 3600")
    with story.host() as host:
        host.session(CHAT).wait("later", PATIENCE)
    assert story.breaches()["run early"] == ["later ran before its time"]
