import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from turnkeeper import AsyncHost, Attachment, Draft, OutcomeUnknown, Principal
from turnkeeper.console.chat.references import compose
from turnkeeper.console.queue_model import COMPOSER_IN_USE, DELIVERED, QueueModel
from turnkeeper.testing import ScriptedAgent

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def client(store, *texts):
    """A model of a paused session, which hears of nothing after its first snapshot."""
    async with AsyncHost(store, ScriptedAgent()) as host:
        chat = host.session("chat")
        await chat.pause()
        for text in texts:
            await chat.submit(text, id=text)
        editor, told = SimpleNamespace(draft=Draft()), []
        model = QueueModel(host.session("chat"), editor, told.append)
        async with chat.events() as events:
            model.apply(await anext(events))
            yield SimpleNamespace(host=host, chat=chat, model=model, editor=editor, told=told, events=events)


def test_the_model_imports_no_user_interface():
    code = "import sys, turnkeeper.console.queue_model; print({'textual', 'rich', 'click'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


async def test_a_move_at_an_edge_never_reaches_the_host(store):
    async with client(store, "A", "B") as it:
        await it.host.close()  # from here on, each call that reaches it is refused
        await it.model.act("up", "A")
        await it.model.act("down", "B")
        assert it.told == []
        await it.model.act("down", "A")
        assert it.told == ["the host is closed"]


async def test_a_row_stays_until_the_host_confirms(store):
    async with client(store, "A") as it:
        await it.model.act("remove", "A")
        assert [row.message.id for row in it.model.rows] == ["A"]
        it.model.apply(await anext(it.events))
        assert it.model.rows == []


@pytest.mark.parametrize("action", ["down", "edit", "send_now", "remove"])
async def test_acting_on_a_delivered_row_tells_the_user(store, action):
    async with client(store, "A", "B") as it:
        await it.chat.resume()
        await it.chat.wait("A")
        await it.model.act(action, "A")
        assert (it.told, it.editor.draft) == ([DELIVERED], Draft())


@pytest.mark.parametrize("held", [Draft(" "), Draft("", (Attachment("data:,"),))])
async def test_anything_in_the_composer_refuses_an_edit(store, held):
    async with client(store, "A") as it:
        it.editor.draft = held
        await it.model.act("edit", "A")
        assert (it.told, it.editor.draft, (await it.chat.message("A")).state) == ([COMPOSER_IN_USE], held, "accepted")


async def test_of_two_quick_edits_the_second_is_refused(store):
    async with client(store, "A", "B") as it:
        await asyncio.gather(it.model.act("edit", "A"), it.model.act("edit", "B"))
        assert (it.told, it.editor.draft) == ([COMPOSER_IN_USE], Draft("A"))


async def test_what_is_typed_during_an_edit_is_kept(store):
    async with client(store, "A") as it:
        edit = asyncio.create_task(it.model.act("edit", "A"))
        await asyncio.sleep(0)
        it.editor.draft = Draft("typed")
        await edit
        assert it.editor.draft == Draft("A\ntyped")


async def test_another_authors_row_cannot_be_edited(store):
    async with client(store) as it:
        await it.host.session("chat", Principal("guest")).submit("theirs")
        while not it.model.rows:
            it.model.apply(await anext(it.events))
        assert it.model.rows[0].actions == {"send_now", "remove"}


async def test_a_submit_whose_outcome_was_unknown_is_stored_once(store):
    async with client(store) as it:

        async def answer_is_lost(draft, **options):
            del it.model.session.submit
            raise OutcomeUnknown("no answer", (await it.chat.submit(draft, **options)).id)

        it.model.session.submit = answer_is_lost
        it.editor.draft = Draft("once")
        await it.model.submit()
        assert it.editor.draft == Draft("once")
        await it.model.submit()
        assert (len((await it.chat.snapshot()).queue), it.editor.draft) == (1, Draft())
        it.editor.draft = Draft("once")
        await it.model.submit()
        assert len((await it.chat.snapshot()).queue) == 2


async def test_stopping_before_the_take_gives_the_input_back(store):
    async with AsyncHost(store, _never_takes) as host:
        editor, chat = SimpleNamespace(draft=Draft()), host.session("chat")
        model = QueueModel(chat, editor, pytest.fail)
        await chat.submit("unseen")
        model.snapshot = await chat.snapshot()
        await model.stop()
        assert editor.draft == Draft("unseen")


async def _never_takes(turn):
    await turn.stopped()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("see @a.md, then (@a.md)", ["a.md"]),
        ('@"b c.md" and @a.md.', ["b c.md", "a.md"]),
        ("me@a.md @missing.md @. @" + "x" * 5000, []),
    ],
    ids=["punctuation", "quotes", "no file"],
)
def test_references_to_files_become_attachments(text, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.md", "b c.md"):
        (tmp_path / name).touch()
    draft = compose(text, Draft())
    assert (draft.text, [each.name for each in draft.attachments]) == (text, names)


def test_deleting_a_reference_drops_that_attachment_alone():
    referred, pasted = Attachment("file:///gone/a.md", "a.md"), Attachment("data:,", "pasted")
    assert compose("see", Draft("see @a.md", (referred, pasted), {"k": 1})) == Draft("see", (pasted,), {"k": 1})
