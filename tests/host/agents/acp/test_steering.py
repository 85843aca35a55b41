import pytest

from tests.host.agents.acp.driver import run, script
from tests.support.waiting import PATIENCE, eventually

WAITING = script(["say", "Working"], ["wait", "mid"])


def held(acp, chat):
    acp.hold("mid")
    message = chat.submit(WAITING)
    eventually(lambda: chat.snapshot().reply)
    return message


def steered_too_late(acp, chat):
    acp.hold("steering")
    held(acp, chat)
    steer = chat.submit("turn left", when_busy="steer")
    acp.reached("steering")
    acp.open("mid")
    acp.awaited("ended")
    acp.open("steering")
    return chat.wait(steer.id, PATIENCE)


def test_steering_joins_the_prompt_of_an_agent_that_advertises_it(acp, open_host, sidecar):
    chat = open_host(acp.agent("steering", sidecar=sidecar)).session("chat")
    first = held(acp, chat)
    for text in ("left", "right"):
        steer = chat.submit(text, when_busy="steer")
        eventually(lambda text=text: chat.snapshot().reply == f"steered: {text}")
    acp.open("mid")

    assert chat.wait(steer.id, PATIENCE).turn == chat.wait(first.id, PATIENCE).turn
    assert [e.text for e in chat.transcript()[1:]] == ["Working", "left", "steered: left", "right", "steered: right"]
    assert [call["text"] for call in acp.log("session/steering")] == ["left", "right"]
    assert acp.log("session/steering")[0]["meta"] == {"steering": {"idleBehavior": "promptRequired"}}
    assert acp.prompts() == [[WAITING]]


def test_send_now_goes_next_for_any_other_agent(acp, chat):
    held(acp, chat)
    queued, urgent = chat.submit("queued"), chat.submit("urgent", when_busy="steer")
    assert [message.id for message in chat.snapshot().queue] == [urgent.id, queued.id]
    acp.open("mid")
    chat.wait(queued.id, PATIENCE)
    assert acp.prompts() == [[WAITING], ["urgent"], ["queued"]]
    assert acp.log("session/steering") == []


@pytest.mark.parametrize("features", [(), ("strict",)])
def test_steering_that_misses_the_prompt_is_another_prompt_of_the_same_turn(acp, open_host, features):
    chat = open_host(acp.agent("steering", *features)).session("chat")
    result = steered_too_late(acp, chat)
    assert (result.reply, len(result.messages)) == ("echo: turn left", 2)
    assert acp.prompts() == [[WAITING], ["turn left"]]


def test_a_session_in_which_the_agent_began_its_own_turn_is_left(acp, open_host):
    chat = open_host(acp.agent("steering", "detaching")).session("chat")
    assert "startedNewTurn" in steered_too_late(acp, chat).turn.error
    assert run(chat, "next").reply == "echo: next"
    first, second = acp.log("prompt")
    assert acp.log("cancel")[0]["session"] == first["session"] != second["session"]


def test_steering_that_is_never_answered_does_not_hold_the_turn(acp, open_host):
    chat = open_host(acp.agent("steering", cancel_timeout=0.05)).session("chat")
    acp.hold("steering")
    held(acp, chat)
    steer = chat.submit("turn left", when_busy="steer")
    acp.reached("steering")
    acp.open("mid")
    assert "did not answer steering" in chat.wait(steer.id, PATIENCE).turn.error
