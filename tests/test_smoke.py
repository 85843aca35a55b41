from turnkeeper.testing import kill_actor


def test_steering_joins_the_running_turn(chat, puppet):
    a, turn = puppet.held(chat)
    b, c = chat.submit("B"), chat.submit("C")
    steered = turn.begin("steered")
    chat.send_now(c.id)
    steered.result(10)
    assert turn.texts() == ["C"]
    puppet.autoplay()
    turn.finish("done")
    assert chat.wait(c.id, 10).reply == "done"
    assert chat.wait(b.id, 10).reply == "echo: B"
    assert chat.wait(a.id, 10).reply == "done"


def test_the_queue_outlives_its_actors(host, chat, puppet):
    a, turn = puppet.held(chat)
    b = chat.submit("B")
    kill_actor(host, "core")
    turn.record("tool_call", "ls", call_id="1")
    puppet.autoplay()
    kill_actor(host, "session", "chat")
    assert chat.wait(a.id, 10).turn.status == "interrupted"
    assert chat.wait(b.id, 10).reply == "echo: B"
    assert [entry.role for entry in chat.transcript()] == ["user", "tool_call", "tool_result", "user", "assistant"]
