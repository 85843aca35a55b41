"""One row that cannot be read costs that row."""

import pytest

from tests.models.store.specimen import load_dump
from tests.models.store.sql import execute, is_postgres, query
from tests.support.helpers import PATIENCE, Results, conflict, lines, reply, texts
from tests.support.waiting import eventually
from turnkeeper import Host, Inspector, Settings, StoreError
from turnkeeper.models.rows import UNREADABLE
from turnkeeper.models.store.migrations import latest_version
from turnkeeper.models.store.tables import TABLE_OF
from turnkeeper.testing import ScriptedAgent

BROKEN = "'{secret'"
NOT_UTF8 = "CAST(x'7b22ff' AS TEXT)"


@pytest.fixture
def damage(store):
    """Runs SQL on a store that has every kind of row, as a crash left it."""
    load_dump(store, latest_version())

    def damage(sql):
        if is_postgres(store) and "x'" in sql:
            pytest.skip("PostgreSQL refuses such a value")
        execute(store, sql)

    return damage


def faults(store):
    with Inspector(store) as inspector:
        return "\n".join(inspector.check())


@pytest.mark.parametrize(
    "sql",
    [
        *(f"UPDATE draft SET draft = {value}" for value in (BROKEN, NOT_UTF8, "x'00'", "'{}'", "'42'", "''")),
        *(f"UPDATE message SET {to}" for to in (f"principal = {BROKEN}", "permission = 'root'", "position = x'01'")),
        "UPDATE message SET state = 'gone'",
        "DELETE FROM draft",
    ],
)
@pytest.mark.parametrize(("id", "state"), [("queued", "cancelled"), ("steering", "cancelled"), ("running", "executed")])
def test_a_damaged_message_is_set_aside_and_named(store, damage, agent, logged, sql, id, state):
    damage(f"{sql} WHERE id = '{id}'")
    named = [line for line in faults(store).split("\n") if f"'cut', '{id}'" in line]
    with Host(store, agent, auto_resume=True) as host:
        chat = host.session("cut")
        (message,) = chat.wait(id, PATIENCE).messages
        assert (message.state, message.reason, chat.message(id)) == (state, "damaged", message)
        assert reply(chat, chat.submit("later").id) == "echo: later"
        assert {"steering", "queued", "later"} - set(agent.seen) <= {id}
        assert id not in agent.seen and UNREADABLE not in agent.seen
        with conflict("damaged"):
            chat.edit(id, "mended")
        assert named and named[-1] in faults(store)
        chat.delete()
    assert faults(store) == ""
    assert [line for line in logged if f"'cut', '{id}'" in line] and "secret" not in "".join(logged)


@pytest.mark.parametrize("core", ["thread", "process"])
def test_what_a_damaged_column_holds_survives_the_rewriting_of_its_row(store, damage, agent, core):
    places = {
        ("message", "principal"): "id = 'queued'",
        ("session", "settings"): "id = 'cut'",
        ("turn", "open_calls"): "session_id = 'cut' AND ended_at IS NULL",
        ("request", "request"): "session_id = 'cut' AND live",
        ("chunk", "text"): "session_id = 'cut'",
    }
    for (table, column), where in places.items():
        damage(f"UPDATE {table} SET {column} = {BROKEN} WHERE {where}")
    with Host(store, agent, auto_resume=True, core=core) as host:
        chat = host.session("cut")
        assert reply(chat, chat.submit("later").id) == "echo: later"
        assert ("assistant", UNREADABLE) in lines(chat)
    for table, column in (*list(places)[:-1], ("entry", "text")):
        assert query(store, f"SELECT 1 FROM {table} WHERE {column} = {BROKEN}"), table
    assert all("cannot be read" in line for line in faults(store).split("\n"))


def test_damaged_settings_are_the_strictest_until_they_are_set_again(store, damage, agent):
    damage(f"UPDATE session SET settings = {BROKEN} WHERE id = 'done'")
    with Host(store, agent) as host:
        chat = host.session("done")
        assert chat.snapshot().settings == Settings(permission="ask", mode="plan", allowed_tools=())
        assert chat.submit("later").permission == "ask"
        assert "'done' (settings)" in faults(store)
        chat.configure(mode="default")
        assert faults(store) == ""


def test_a_damaged_entry_keeps_its_place(store, damage):
    async def agent(turn):
        await turn.take()
        turn.emit(str([each.role for each in await turn.history() if each.text == UNREADABLE and each.partial]))

    damage(f"UPDATE entry SET text = {BROKEN} WHERE session_id = 'done' AND role = 'summary'")
    with Host(store, agent) as host:
        chat = host.session("done")
        assert reply(chat, chat.submit("later").id) == "['summary']"


def test_a_damaged_input_is_not_answered_again(store, damage, agent):
    damage(f"UPDATE draft SET draft = {BROKEN} WHERE session_id = 'backoff'")
    ((id,),) = query(store, "SELECT id FROM message WHERE session_id = 'backoff'")
    with Host(store, agent) as host:
        chat = host.session("backoff")
        chat.resume()
        result = chat.wait(id, PATIENCE)
        assert (result.turn.status, result.messages[0].reason, result.reply) == ("failed", "damaged", None)
        assert "cannot be read" in result.turn.error
        assert texts(chat.transcript()) == [UNREADABLE]


def test_a_damaged_plan_cannot_be_approved_and_holds_nothing(store, damage, agent):
    ((id,),) = query(store, "SELECT id FROM request WHERE session_id = 'plan' AND live")
    damage(f"UPDATE request SET request = {BROKEN} WHERE id = '{id}'")
    with Host(store, agent) as host:
        chat = host.session("plan")
        with conflict("damaged"):
            chat.answer(id, True)
        assert reply(chat, chat.submit("later").id) == "echo: later"


def spoilings():
    for table in TABLE_OF.values():
        name = table._meta.table_name
        yield from ((name, column) for column in table._meta.columns if column != "session_id")
        if name != "session":
            yield name, None


@pytest.mark.parametrize(("table", "column"), list(spoilings()))
def test_no_damage_to_any_column_keeps_a_session_from_running_or_from_being_deleted(store, damage, table, column):
    """The column is spoiled in every row at once. Without one, the rows are deleted."""
    if column:
        damage(f"UPDATE {table} SET {column} = CAST(x'ff' || rowid AS TEXT)")
    else:
        damage(f"DELETE FROM {table}")
    assert faults(store) or table in ("chunk", "request")
    agent, results = ScriptedAgent(), Results()
    with Host(store, agent, auto_resume=True, on_result=results) as host:
        for info in host.sessions():
            chat = host.session(info.id)
            chat.transcript()
            if info.hold and "cannot be read" in (info.hold.cause or ""):
                with pytest.raises(StoreError, match=column):
                    chat.submit("later")
            else:
                for request in chat.snapshot().requests:
                    if request.kind == "plan":
                        chat.answer(request.id, False)
                chat.resume()
                later = chat.submit("later")
                assert reply(chat, later.id) == "echo: later"
                eventually(lambda later=later: later.id in [m.id for each in results for m in each.messages])
                for (id,) in query(store, f"SELECT id FROM draft WHERE session_id = '{info.id}' AND id < 'z'"):
                    if (table, column) not in (("message", "id"), ("message", None)):
                        assert id in [message.id for message in chat.wait(id, PATIENCE).messages]
            chat.delete()
        assert host.sessions() == []
        assert {child.restarts for child in host.status().children.values()} == {0}
    assert UNREADABLE not in agent.seen
