"""An agent's own session cannot forget, so it is left when the transcript has gone back."""

import pytest

from tests.host.agents.acp.driver import run, script
from tests.support.waiting import PATIENCE, eventually


def known(acp):
    """All that the session of the last prompt was ever sent."""
    session = acp.log("prompt")[-1]["session"]
    return "\n".join(text for prompt in acp.log("prompt") if prompt["session"] == session for text in prompt["texts"])


@pytest.fixture(params=[False, True], ids=["same_host", "next_host"])
def later(request, acp, open_host):
    """Gives the session, each time from a new host if the test is for that."""
    hosts = []

    def session(id="chat"):
        if hosts and request.param:
            hosts.pop().close()
        if not hosts:
            hosts.append(open_host(acp.agent("steering")))
        return hosts[0].session(id)

    return session


def test_a_rewind_is_forgotten(acp, later):
    chat = later()
    run(chat, "kept")
    chat.rewind(run(chat, "dropped").messages[0].id)
    chat = later()
    run(chat, "instead")
    run(chat, "more")
    assert ("echo: kept" in known(acp), "dropped" in known(acp)) == (True, False)
    assert (acp.prompts()[-1], len(acp.log("new"))) == (["more"], 2)


def test_a_rewind_to_a_steering_message_is_forgotten(acp, later):
    chat = later()
    acp.hold("mid")
    chat.submit(script(["say", "Working"], ["wait", "mid"]))
    eventually(lambda: chat.snapshot().reply)
    steer = chat.submit("dropped", when_busy="steer")
    acp.awaited("session/steering")
    acp.open("mid")
    chat.wait(steer.id, PATIENCE)
    chat.rewind(steer.id)
    run(later(), "instead")
    assert acp.log("prompt")[0]["session"] != acp.log("prompt")[-1]["session"]


def test_a_regeneration_is_asked_as_if_for_the_first_time(acp, later):
    chat = later()
    run(chat, "kept")
    second = run(chat, "once")
    chat = later()
    chat.regenerate(second.turn.id)
    assert chat.wait(second.messages[0].id, PATIENCE).reply == "echo: once"
    record, text = acp.prompts()[-1]
    assert ("echo: kept" in record, known(acp).count("once"), text) == (True, 1, "once")
    run(chat, "more")
    assert acp.prompts()[-1] == ["more"]


def test_a_retry_knows_its_finished_tools_and_not_the_reply_that_it_replaces(acp, chat):
    steps = [["tool", "make", {}], ["finish", "make", "built"], ["say", "Ha"], ["say", "lf"], ["fail", "no luck"]]
    failed = run(chat, script(*steps))
    assert "no luck" in failed.turn.error
    chat.retry(failed.turn.id)
    acp.awaited("prompt", 2)
    record, note, text = acp.prompts()[1]
    assert ('{"tool_result": "built"}' in record, "Half" in known(acp)) == (True, False)
    assert ("cut short" in note, text) == (True, failed.messages[0].text)


def test_a_fork_and_an_import_get_sessions_of_their_own(acp, later):
    chat = later()
    run(chat, "shared")
    chat.fork("fork")
    exported = chat.export()
    later("import").import_transcript(exported)
    for id in ("fork", "import", "chat"):
        run(later(id), f"in {id}")
    source, fork, imported, again = acp.log("prompt")
    assert len({source["session"], fork["session"], imported["session"]}) == 3
    assert (again["session"], again["texts"]) == (source["session"], ["in chat"])
    assert all("echo: shared" in prompt["texts"][0] for prompt in (fork, imported))
