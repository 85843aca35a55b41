from tests.host.agents.acp.driver import entries, is_gone, open_request, run, script
from tests.support.waiting import PATIENCE, eventually


def test_a_stop_cancels_a_reply_and_keeps_its_text(acp, open_host):
    chat = open_host(acp.agent("steering")).session("chat")
    acp.hold("mid")
    message = chat.submit(script(["say", "Half"], ["wait", "mid"], ["say", " more"]))
    eventually(lambda: chat.snapshot().reply)
    chat.stop()
    assert chat.wait(message.id, PATIENCE).turn.status == "stopped"
    assert [(entry.text, entry.partial) for entry in chat.transcript()[1:]] == [("Half", True)]
    assert run(chat, "next").reply == "echo: next"


def test_a_stop_lets_a_running_tool_finish(acp, open_host):
    host = open_host(acp.agent())
    chat = host.session("chat")
    acp.hold("tool", "after")
    running = {"status": "in_progress"}
    message = chat.submit(
        script(["tool", "make", running], ["wait", "tool"], ["finish", "make", "built"], ["wait", "after"])
    )
    eventually(lambda: entries(chat))
    chat.stop()
    run(host.session("other"), "a round trip, which a hasty cancel would precede")
    assert acp.log("cancel") == []
    acp.open("tool")
    assert chat.wait(message.id, PATIENCE).turn.status == "stopped"
    assert entries(chat) == [("tool_call", "other: make"), ("tool_result", "built")]


def test_a_stop_does_not_wait_for_ever_for_a_call_that_is_never_closed(acp, open_host):
    chat = open_host(acp.agent(cancel_timeout=1)).session("chat")
    acp.hold("after")
    message = chat.submit(script(["tool", "left open", {"status": "in_progress"}], ["wait", "after"]))
    eventually(lambda: entries(chat))
    chat.stop()
    assert chat.wait(message.id, PATIENCE).turn.status == "stopped"


def test_a_stopping_turn_approves_nothing_and_cuts_a_reply_past_an_open_call(acp, open_host):
    host = open_host(acp.agent(cancel_timeout=10 * PATIENCE))
    chat = host.session("chat")
    chat.configure(permission="auto")
    acp.hold("tool", "after")
    left_open = ["tool", "left open", {"status": "in_progress"}]
    message = chat.submit(script(left_open, ["wait", "tool"], ["ask", "rm", {}], ["say", "On"], ["wait", "after"]))
    eventually(lambda: entries(chat))
    chat.stop()
    run(host.session("other"), "a round trip, by which the stop has arrived")
    acp.open("tool")
    assert chat.wait(message.id, PATIENCE).turn.status == "stopped"
    assert acp.log("answer")[0]["chosen"] == "reject_once"


def test_a_stop_or_an_abort_answers_an_open_permission_request(acp, chat):
    acp.hold("after")
    for count, (halt, status) in enumerate([(chat.stop, "stopped"), (chat.abort, "aborted")], 1):
        message = chat.submit(script(["ask", "rm", {}], ["wait", "after"]))
        open_request(chat)
        halt()
        assert chat.wait(message.id, PATIENCE).turn.status == status
        assert acp.awaited("answer", count)["chosen"] in (None, "reject_once")
        assert [role for role, _ in entries(chat)] == ["tool_call", "tool_result"] * count
    assert run(chat, "next").reply == "echo: next"


def test_a_stop_need_not_wait_for_the_agent_to_start(acp, chat):
    acp.hold("initialize")
    message = chat.submit("never sent")
    acp.reached("initialize")
    chat.stop()
    eventually(lambda: chat.snapshot().turn is None)
    acp.open("initialize")
    assert run(chat, "next").reply == "echo: next"
    assert (chat.message(message.id).state, acp.prompts()) == ("cancelled", [["next"]])


def test_the_next_prompt_waits_for_an_agent_that_is_slow_to_cancel(acp, open_host, sidecar):
    host = open_host(acp.agent(sidecar=sidecar))
    chat = host.session("chat")
    acp.hold("slow")
    first = chat.submit(script(["ignore_cancel", "slow"], ["say", "late"], ["ask", "late", {}]))
    acp.reached("slow")
    second = chat.submit("next", when_busy="interrupt")
    assert chat.wait(first.id, PATIENCE).turn.status == "aborted"

    assert run(host.session("other"), "unhindered").reply == "echo: unhindered"
    acp.awaited("cancel", 2)
    assert chat.message(second.id).state == "handed_off"
    acp.open("slow")
    assert chat.wait(second.id, PATIENCE).reply == "echo: next"
    assert entries(chat) == [("assistant", "echo: next")]
    assert acp.log("answer")[0]["chosen"] is None


def test_an_agent_that_never_cancels_is_replaced(acp, open_host):
    chat = open_host(acp.agent(cancel_timeout=0.05)).session("chat")
    acp.hold("for ever")
    chat.submit(script(["ignore_cancel", "for ever"]))
    acp.reached("for ever")
    chat.abort()
    assert run(chat, "next").reply == "echo: next"
    first, second = acp.log("prompt")
    assert is_gone(first["pid"])
    assert first["session"] == second["session"]
