import base64

from tests.host.agents.acp.driver import entries, run, script
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Attachment, Draft, Limits, Principal


def inline(name, media_type, content):
    return Attachment(f"data:{media_type};base64,{base64.b64encode(content).decode()}", name)


def test_text_streams_and_tool_calls_keep_their_place(acp, open_host, sidecar):
    chat = open_host(acp.agent(sidecar=sidecar)).session("chat")
    acp.hold("mid")
    started = {"sessionUpdate": "tool_call_update", "toolCallId": "ls", "status": "in_progress", "rawInput": {"a": 1}}
    message = chat.submit(
        script(
            *(["say", "Let "], ["say", "hmm", "agent_thought_chunk"], ["say", "me see"], ["wait", "mid"]),
            *(["tool", "ls", {"name": "list"}], ["update", started], ["finish", "ls", "a.txt"], ["say", "One file"]),
        )
    )
    eventually(lambda: chat.snapshot().reply == "Let me see")
    acp.open("mid")

    assert chat.wait(message.id, PATIENCE).reply == "One file"
    assert entries(chat) == [
        ("assistant", "Let me see"),
        ("tool_call", "list"),
        ("tool_result", "a.txt"),
        ("assistant", "One file"),
    ]
    call, result = chat.transcript()[2:4]
    assert (call.call_id, call.data, result.call_id, result.data) == ("ls", {"a": 1}, "ls", {"status": "completed"})
    assert run(chat, "again").reply == "echo: again"
    assert acp.prompts()[1] == ["again"]
    assert len(acp.log("new")) == 1


def test_a_message_is_not_executed_until_the_process_and_session_are_ready(acp, chat):
    acp.hold("initialize", "new")
    message = chat.submit("hello")
    for gate in ("initialize", "new"):
        acp.reached(gate)
        assert chat.message(message.id).state == "handed_off"
        acp.open(gate)
    assert chat.wait(message.id, PATIENCE).reply == "echo: hello"


def test_a_call_that_is_never_reported_as_started_is_recorded_while_it_runs(acp, chat):
    acp.hold("tool")
    chat.submit(script(["tool", "slow", {"kind": "execute"}], ["wait", "tool"]))
    eventually(lambda: entries(chat) == [("tool_call", "execute: slow")])


def test_sessions_run_at_once_in_one_process(acp, open_host):
    host = open_host(acp.agent())
    acp.hold("all")
    chats = [host.session(f"chat-{number}") for number in range(4)]
    messages = [chat.submit(script(["say", chat.id], ["wait", "all"], ["say", "!"])) for chat in chats]
    acp.awaited("prompt", 4)
    acp.open("all")
    assert [chat.wait(m.id, PATIENCE).reply for chat, m in zip(chats, messages, strict=True)] == [
        f"{chat.id}!" for chat in chats
    ]
    assert (len(acp.log("start")), len(acp.log("new"))) == (1, 4)


def test_attachments_go_in_the_form_that_the_agent_accepts(acp, open_host):
    chat = open_host(acp.agent("media")).session("chat")
    attachments = [
        Attachment("file:///notes.md", "notes", "text/markdown"),
        inline("dot.png", "image/png", b"\x89PNG"),
        inline("a b.pdf", "application/pdf", b"%PDF"),
        Attachment("data:text/plain,caf%C3%A9", "menu"),
    ]
    run(chat, Draft("look", attachments))
    assert acp.log("prompt")[0]["blocks"] == [
        {"type": "text", "text": "look"},
        {"type": "resource_link", "uri": "file:///notes.md", "name": "notes", "mimeType": "text/markdown"},
        {"type": "image", "data": "iVBORw==", "mimeType": "image/png"},
        {
            "type": "resource",
            "resource": {"uri": "attachment:///a%20b.pdf", "blob": "JVBERg==", "mimeType": "application/pdf"},
        },
        {"type": "text", "text": "\n\nAttached file menu:\ncafé"},
    ]


def test_an_attachment_that_cannot_be_sent_fails_only_its_own_turn(acp, chat):
    assert "no inline image/png" in run(chat, Draft("", [inline("dot.png", "image/png", b"\x89PNG")])).turn.error
    assert run(chat, "fine").reply == "echo: fine"
    assert "not a valid data: URI" in run(chat, Draft("", [Attachment("data:no comma")])).turn.error
    assert len(acp.prompts()) == 1


def test_odd_output_neither_fails_the_turn_nor_reaches_a_log(acp, open_host, caplog):
    chat = open_host(acp.agent(), limits=Limits(entry_bytes=50_000)).session("chat")
    result = run(
        chat,
        script(
            *(["print", "a banner"], ["print", "42"], ["update", {"sessionUpdate": "novelty", "text": "private"}]),
            ["tool", "\n" * 300, {"status": "in_progress", "rawInput": {"half": "\ud83d"}}],
            *(["finish", "\n" * 300, "x" * 200_000], ["say", "a\0b \u2028\ud83d"]),
        ),
    )
    assert result.reply == "a\0b \u2028\\ud83d"
    call, output = chat.transcript()[1:3]
    assert call.call_id == output.call_id
    assert "left out" in output.text
    assert "private" not in caplog.text


def test_the_agent_is_told_who_wrote_once_there_are_two_authors(acp, open_host):
    host = open_host(acp.agent())
    for name in ("ann", "bob", "ann"):
        run(host.session("chat", principal=Principal(name, "controller")), "hello")
    first, second, third = map("".join, acp.prompts())
    assert (first, "ann" in second, "bob" in second, "ann" in third, "bob" in third) == ("hello", *[True] * 3, False)
