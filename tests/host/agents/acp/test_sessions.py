import pytest

from tests.host.agents.acp.driver import entries, run, script
from tests.support.waiting import PATIENCE
from turnkeeper.agents.acp import bounds
from turnkeeper.testing import ScriptedAgent


@pytest.mark.parametrize("features", [(), ("resume",)])
def test_a_reopened_host_goes_on_in_the_same_session_and_records_no_replay(acp, open_host, features):
    agent = acp.agent(*features)
    with open_host(agent) as host:
        run(host.session("chat"), "one")
    chat = open_host(agent).session("chat")
    run(chat, "two")
    assert entries(chat) == [("assistant", "echo: one"), ("assistant", "echo: two")]
    assert acp.prompts() == [["one"], ["two"]]
    assert [load["session"] for load in acp.log("load")] == [new["session"] for new in acp.log("new")]


def test_a_session_that_went_on_in_another_process_is_loaded_again(acp, open_host):
    async def elsewhere(turn):
        await next(agents)(turn)

    async def aclose():
        await here.aclose()
        await there.aclose()

    here, there, elsewhere.aclose = acp.agent(), acp.agent(), aclose
    agents = iter([here, there, here])
    chat = open_host(elsewhere).session("chat")
    for text in ("one", "two", "three"):
        run(chat, text)
    first, second, _ = (prompt["pid"] for prompt in acp.log("prompt"))
    assert [load["pid"] for load in acp.log("load")] == [second, first]


def test_a_replay_that_outlasts_an_abort_is_not_recorded_either(acp, open_host):
    with open_host(acp.agent()) as host:
        run(host.session("chat"), "one")
    acp.hold("replay")
    chat = open_host(acp.agent()).session("chat")
    chat.submit("never sent")
    acp.reached("replay")
    chat.abort()
    message = chat.submit("two")
    acp.awaited("cancel")
    acp.open("replay")
    chat.wait(message.id, PATIENCE)
    assert entries(chat) == [("assistant", "echo: one"), ("assistant", "echo: two")]


def test_a_session_that_the_agent_lost_is_replaced_and_told_the_transcript_once(acp, open_host):
    with open_host(acp.agent()) as host:
        run(host.session("chat"), "one")
    (acp.folder / f"session-{acp.log('new')[0]['session']}").unlink()
    chat = open_host(acp.agent()).session("chat")
    run(chat, "two")
    run(chat, "three")
    _, (record, two), three = acp.prompts()
    assert '{"user": "one"}\n{"assistant": "echo: one"}' in record
    assert (two, three) == ("two", ["three"])


def test_a_session_that_never_got_its_first_prompt_is_told_the_transcript(acp, open_host):
    with open_host(acp.agent()) as host:
        run(host.session("chat"), script(["fail", "lost"]))
    (acp.folder / f"session-{acp.log('new')[0]['session']}").write_text('{"said": [], "mode": "", "model": ""}')
    run(open_host(acp.agent()).session("chat"), "two")
    assert "lost" in acp.prompts()[1][0]
    assert len(acp.log("new")) == 1


def test_an_id_that_a_new_process_reuses_does_not_mix_two_sessions(acp, open_host):
    with open_host(acp.agent("forgetful")) as host:
        run(host.session("ann"), "from ann")
    host = open_host(acp.agent("forgetful"))
    run(host.session("bob"), "from bob")
    run(host.session("ann"), "again")
    run(host.session("bob"), "again")
    assert [prompt["session"] for prompt in acp.log("prompt")] == ["0", "0", "1", "0"]
    assert "from ann" in acp.prompts()[2][0]


def test_a_transcript_that_another_agent_began_is_passed_on(acp, open_host):
    with open_host(ScriptedAgent()) as host:
        run(host.session("chat"), "before")
    run(open_host(acp.agent()).session("chat"), "after")
    assert "echo: before" in acp.prompts()[0][0]


def test_a_deleted_session_starts_afresh(acp, chat):
    run(chat, "private")
    chat.delete()
    run(chat, "hello")
    first, second = acp.log("prompt")
    assert (second["texts"], second["session"] != first["session"]) == (["hello"], True)


def test_the_project_is_the_folder_of_the_session(acp, chat, tmp_path):
    run(chat, "one")
    chat.configure(project=tmp_path)
    run(chat, "two")
    assert [new["cwd"] for new in acp.log("new")] == [str(acp.project), str(tmp_path)]
    assert "echo: one" in acp.prompts()[1][0]


def test_idle_sessions_are_closed_and_loaded_again(acp, open_host, monkeypatch):
    monkeypatch.setattr(bounds, "OPEN_SESSIONS", 2)
    host = open_host(acp.agent())
    for id in "abc":
        run(host.session(id), id)
    closed = acp.awaited("close")["session"]
    run(host.session("a"), "back")
    first, *_, last = acp.log("prompt")
    assert (first["session"], last["session"], last["texts"]) == (closed, closed, ["back"])


def test_compaction_moves_on_to_a_session_that_knows_only_the_summary(acp, chat):
    run(chat, "a long story")
    chat.compact()
    run(chat, "next")
    first, compact, after = acp.log("prompt")
    assert first["session"] == compact["session"] != after["session"]
    assert [role for role, _ in entries(chat)] == ["assistant", "summary", "assistant"]
    assert '{"summary": "echo: Summarize' in after["texts"][0]
    assert "a long story" not in after["texts"][0]


def test_a_long_transcript_is_cut_to_its_start_and_its_end(acp, chat):
    replies = [{"role": "assistant", "text": f"{number:01000}"} for number in range(200)]
    chat.import_transcript([{"role": "user", "text": "the goal"}, *replies])
    run(chat, "next")
    record = acp.prompts()[0][0]
    assert len(record) < 110_000
    assert record.index("the goal") < record.index("left out") < record.index(replies[-1]["text"])
