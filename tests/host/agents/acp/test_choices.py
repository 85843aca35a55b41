import pytest

from tests.host.agents.acp.driver import open_request, run, script
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Unavailable
from turnkeeper.agents.acp import bounds


def modes(*ids, **described):
    offered = [{"id": id, "name": id, "description": described.get(id)} for id in (*ids, *described)]
    return {"modes": {"currentModeId": offered[0]["id"], "availableModes": offered}}


def option(id, category, *values, name=None):
    offered = [{"value": value, "name": value} for value in values]
    select = {"id": id, "name": name or id, "category": category, "type": "select"}
    return select | {"currentValue": values[0], "options": offered}


CLAUDE = modes("auto", "default", "acceptEdits", "plan")
CODEX = {
    "configOptions": [
        option("mode", "mode", "agent", "read-only", "workspace-write", "agent-full-access"),
        option("collaboration_mode", "collaboration_mode", "default", "plan"),
    ]
}


def test_a_turn_runs_in_the_mode_that_asks_unless_its_permission_covers_all(acp, open_host):
    host = open_host(acp.agent())
    careful = modes(work="Only ask if it is unsafe", ask="Q&A, no tools", careful="Asks before each change")
    for offer, asking, usual in [
        (CLAUDE, "default", "auto"),
        (CODEX, "read-only", "agent"),
        (modes("code", "ask", "architect"), "ask", "code"),
        (careful, "careful", "work"),
        (modes("work", "plan"), "work", "work"),
    ]:
        acp.give("offer", offer)
        chat = host.session(asking)
        for permission in ("ask", "auto", "accept_edits"):
            chat.configure(permission=permission)
            run(chat, "hello")
        assert [prompt["mode"] for prompt in acp.log("prompt")[-3:]] == [asking, usual, asking]


def test_a_mode_that_the_agent_left_without_a_word_is_set_again(acp, chat):
    acp.give("offer", CLAUDE)
    run(chat, "one")
    acp.give(f"session-{acp.log('new')[0]['session']}", {"said": [], "mode": "auto"})
    run(chat, "two")
    assert acp.log("prompt")[1]["mode"] == "default"


def test_the_mode_that_asks_can_be_named(acp, open_host):
    run(open_host(acp.agent("choices", asking_mode="reckless")).session("chat"), "hello")
    assert acp.log("prompt")[0]["mode"] == "reckless"


def test_the_option_that_is_the_model_is_found(acp, open_host):
    host, sizes = open_host(acp.agent()), ("small", "large")
    listed = {"currentModelId": "small", "availableModels": [{"modelId": size, "name": size} for size in sizes]}
    for number, (offer, id) in enumerate(
        [
            ({"configOptions": [option("helper", "model", *sizes), option("model", "model", *sizes)]}, "model"),
            ({"configOptions": [option("main", "model", *sizes), option("helper", "model", *sizes)]}, "main"),
            ({"configOptions": [option("model", None, *sizes)]}, "model"),
            ({"configOptions": [option("llm", None, *sizes, name="Model")]}, "llm"),
            ({"models": listed}, "model"),
        ]
    ):
        acp.give("offer", offer)
        chat = host.session(f"chat-{number}")
        chat.configure(model="large")
        run(chat, "hello")
        assert [name for name, value in acp.log("prompt")[-1].items() if value == "large"] == [id]


def test_plan_mode_may_be_an_option_beside_the_mode(acp, chat):
    acp.give("offer", CODEX)
    chat.configure(mode="plan")
    run(chat, "plan it")
    chat.answer(open_request(chat).id, True)
    acp.awaited("prompt", 2)
    chosen = [(prompt["collaboration_mode"], prompt["mode"]) for prompt in acp.log("prompt")]
    assert chosen == [("plan", "read-only"), ("default", "read-only")]


def test_a_plan_that_comes_in_a_request_to_leave_plan_mode_is_proposed(acp, open_host, monkeypatch):
    monkeypatch.setattr(bounds, "INPUT_WAIT", PATIENCE)
    host, leave = open_host(acp.agent("choices")), {"kind": "switch_mode"}
    content = [{"type": "content", "content": {"type": "text", "text": "1. Build"}}]
    for number, steps in enumerate(
        [
            [["ask", "exit", leave | {"rawInput": {"plan": "1. Build"}}]],
            [["ask", "exit", leave | {"content": content}]],
            [["tool", "exit", leave | {"rawInput": {"plan": "1. Build"}}], ["ask", "exit", {"rawInput": {}}]],
            [["ask_ahead", "exit", leave | {"rawInput": {}}, {"rawInput": {"plan": "1. Build"}}]],
        ]
    ):
        chat = host.session(f"chat-{number}")
        chat.configure(mode="plan", permission="auto")
        assert run(chat, script(["say", "Here it is."], *steps, ["say", "What shall I change?"])).turn.error is None
        assert open_request(chat).plan == "1. Build"
    assert {answer["chosen"] for answer in acp.log("answer")} == {"reject_once"}


def test_an_agent_that_stops_short_of_a_plan_is_asked_for_it(acp, open_host):
    host = open_host(acp.agent("choices"))
    for number, steps in enumerate(
        [[["ask", "exit", {"kind": "switch_mode"}]], [["ask", "rm", {}], ["end", "cancelled"]]]
    ):
        chat = host.session(f"chat-{number}")
        chat.configure(mode="plan")
        run(chat, script(["say", "One moment."], *steps))
        assert "whole plan" in open_request(chat).plan


def test_a_plan_that_is_cut_short_is_not_proposed(acp, open_host):
    chat = open_host(acp.agent("choices")).session("chat")
    chat.configure(mode="plan")
    assert run(chat, script(["say", "1. Delete"], ["end", "max_tokens"])).partial
    assert chat.snapshot().requests == ()


def test_plan_mode_is_the_agents_own_and_an_approved_plan_leaves_it(acp, open_host):
    with open_host(acp.agent("choices")) as host:
        chat = host.session("chat")
        chat.configure(mode="plan")
        run(chat, script(["ask", "rm", {}], ["say", "1. Build it"]))
    chat = open_host(acp.agent("choices")).session("chat")
    request = open_request(chat)
    assert request.plan == "1. Build it"
    chat.answer(request.id, True)
    eventually(lambda: chat.snapshot().last_turn.kind == "plan")

    planning, doing = acp.log("prompt")
    assert (planning["mode"], doing["mode"], doing["texts"][-1]) == ("plan", "work", "1. Build it")
    assert acp.log("answer")[0]["chosen"] == "reject_once"
    assert chat.snapshot().requests == ()


def test_the_model_of_the_session_is_chosen_in_the_agent(acp, open_host):
    chat = open_host(acp.agent("choices")).session("chat")
    for model in ("large", None):
        chat.configure(model=model)
        run(chat, "hello")
    assert [prompt["model"] for prompt in acp.log("prompt")] == ["large", "small"]


def test_a_mode_or_model_that_the_agent_lacks_holds_the_message_back(acp, chat):
    for lacking, settings in [("mode 'plan'", {"mode": "plan"}), ("model 'large'", {"model": "large"})]:
        chat.configure(**settings)
        message = chat.submit("hello")
        with pytest.raises(Unavailable, match=f"has no {lacking}"):
            chat.wait(message.id, PATIENCE)
        chat.configure(mode="default", model=None)
        (unsent,) = chat.stop()
        assert run(chat, unsent.draft).reply == "echo: hello"
    assert acp.prompts() == [["hello"], ["hello"]]
