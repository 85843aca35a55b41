"""Prompts that end badly, agents that want a login, and calls that get no answer."""

import pytest

from tests.host.agents.acp.driver import run, script
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Attachment, Draft, RestartPolicy, Unavailable

CODEX_FAILS = [
    "update",
    {"sessionUpdate": "session_info_update", "_meta": {"codex": {"threadStatus": {"type": "systemError"}}}},
]
BROWSER = {"id": "oauth", "name": "Log in with a browser"}


def test_a_reply_that_a_limit_or_a_filter_ended_is_partial(chat):
    for reason, steps, reply in [("max_tokens", [["say", "Half"]], "Half"), ("refusal", [], "")]:
        result = run(chat, script(*steps, ["end", reason]))
        assert (result.turn.status, result.reply, result.partial) == ("completed", reply, True)
    assert "limit of model requests" in run(chat, script(["end", "max_turn_requests"])).turn.error


def test_an_error_that_comes_as_a_reply_fails_the_turn(chat):
    result = run(chat, script(["say", "Half"], CODEX_FAILS, ["say", "no luck"]))
    assert (result.turn.status, result.texts, result.partial) == ("failed", ("Half",), True)
    assert "no luck" in result.turn.error


def test_a_provider_that_is_overloaded_or_unreachable_is_waited_out(acp, open_host):
    host = open_host(acp.agent())
    for number, steps in enumerate(
        [
            [["fail", "Internal error: API Error: Connection lost", -32603, {"errorKind": "server_error"}]],
            [["fail", "Internal error: API Error: Request rejected (429)"]],
            [["fail", "Overloaded", 503]],
            [CODEX_FAILS, ["say", "unexpected status 503 Service Unavailable"]],
            [CODEX_FAILS, ["say", "stream disconnected before completion"]],
        ]
    ):
        chat = host.session(f"chat-{number}")
        chat.submit(script(*steps))
        assert eventually(lambda chat=chat: chat.snapshot().hold).reason == "backoff"
        chat.abort()

    message = chat.submit(script(["say", "Hi"], ["once", "fail", "Overloaded", 529]))
    assert chat.wait(message.id, PATIENCE).texts == ("Hi",)
    assert acp.log("prompt")[-1]["session"] == acp.log("prompt")[-2]["session"]


def test_a_spent_quota_fails_the_turn_and_keeps_the_session(acp, chat):
    for _ in range(2):
        assert "quota" in run(chat, script(["fail", "insufficient_quota", 429])).turn.error
    assert (run(chat, "next").reply, len(acp.log("new"))) == ("echo: next", 1)


def test_a_session_that_the_model_no_longer_accepts_is_replaced(acp, open_host):
    host = open_host(acp.agent())
    for number, error in enumerate([["Could not process image", 400], ["Prompt is too long"], ["something odd"]]):
        chat = host.session(f"chat-{number}")
        run(chat, "kept")
        assert run(chat, script(["poison", *error])).turn.status == "failed"
        assert run(chat, "next").reply == "echo: next"
        assert "echo: kept" in acp.prompts()[-1][0]
        run(chat, "more")
        assert acp.prompts()[-1] == ["more"]


def test_what_the_model_refuses_is_left_out_and_the_transcript_says_so(acp, open_host):
    host = open_host(acp.agent("media"))
    chat = host.session("chat")
    acp.give("refused", {"flagged": "The content was flagged", "iVBORw": "Could not process image"})
    run(chat, "kept")
    assert run(chat, "flagged").turn.status == "failed"
    notice, reply = run(chat, "next").texts
    assert ("unanswered messages" in notice, reply, "echo: kept" in acp.prompts()[-1][0]) == (True, "echo: next", True)

    chat = host.session("pictures")
    notice, reply = run(chat, Draft("Look", [Attachment("data:image/png;base64,iVBORw==", "dot.png")])).texts
    assert ("all attachments" in notice, "dot.png" in reply) == (True, True)


def test_a_history_that_is_too_long_shrinks_until_it_fits(acp, chat):
    entries = ["the goal", "the middle", *(["x" * 1000] * 20)]
    chat.import_transcript([{"role": "user", "text": text} for text in entries])
    acp.give("refused", {"the middle": "Prompt is too long"})
    notice, reply = run(chat, "next").texts
    assert ("older entries" in notice, reply, "the goal" in acp.prompts()[-1][0]) == (True, "echo: next", True)


def test_a_summary_that_is_of_no_use_replaces_nothing(acp, chat):
    run(chat, "kept")
    for steps in ([["say", " \n"]], [["say", "The user wa"], ["end", "max_tokens"]]):
        acp.give("reply", steps)
        turn = chat.compact()
        eventually(lambda turn=turn: chat.snapshot().last_turn.id == turn.id)
        assert chat.snapshot().last_turn.status == "failed"
        chat.resume()
    assert "summary" not in [entry.role for entry in chat.transcript()]


@pytest.mark.parametrize(
    ("options", "tried"),
    [({"env": {"API_KEY": "dummy"}}, ["wrong-key", "api-key"]), ({"auth_method": "oauth"}, ["oauth"])],
)
def test_an_agent_that_wants_a_login_is_given_one_that_needs_no_person(acp, open_host, options, tried):
    terminal = {"id": "key-prompt", "name": "Type a key", "type": "terminal"}
    acp.give("logins", [BROWSER, terminal, {"id": "wrong-key", "name": "One"}, {"id": "api-key", "name": "Another"}])
    acp.give("logged-out", True)
    assert run(open_host(acp.agent(**options)).session("chat"), "hello").reply == "echo: hello"
    assert [login["method"] for login in acp.log("authenticate")] == tried


def test_a_login_that_is_first_missed_at_the_prompt_costs_no_message(acp, chat):
    acp.give("logins", [{"id": "api-key", "name": "A key"}])
    assert run(chat, script(["once", "fail", "Authentication required", -32000], ["say", "Hi"])).reply == "Hi"
    assert "log in" in run(chat, script(["fail", "Authentication required", -32000])).turn.error


def test_without_a_key_the_agents_own_login_is_left_alone(acp, chat):
    acp.give("logins", [BROWSER, {"id": "api-key", "name": "A key"}])
    acp.give("logged-out", True)
    with pytest.raises(Unavailable, match="log in"):
        run(chat, "hello")
    assert acp.log("authenticate") == []


def outcome(chat, message, hung="nothing"):
    """The reply, or the hold for the call that is `hung`. On a busy machine, any other call may be late as well."""
    while True:
        try:
            return chat.wait(message.id, PATIENCE).reply
        except Unavailable as error:
            if f"`{hung}`" in str(error) or "did not answer" not in str(error):
                return str(error)
            chat.resume()


@pytest.mark.parametrize("call", ["new", "set_mode"])
def test_a_call_that_gets_no_answer_holds_the_message_back(acp, open_host, call):
    agent = acp.agent("choices", start_timeout=1, asking_mode="work", restart=RestartPolicy(base_delay=0.01))
    chat = open_host(agent).session("chat")
    acp.hold(call)
    message = chat.submit("hello")
    assert f"did not answer `session/{call}`" in outcome(chat, message, f"session/{call}")
    acp.open(call)
    chat.resume()
    assert outcome(chat, message) == "echo: hello"


def test_a_session_that_never_loads_is_replaced(acp, open_host):
    with open_host(acp.agent()) as host:
        run(host.session("chat"), "one")
    acp.hold("load")
    chat = open_host(acp.agent(start_timeout=1)).session("chat")
    assert outcome(chat, chat.submit("two")) == "echo: two"
    assert "echo: one" in acp.prompts()[1][0]
