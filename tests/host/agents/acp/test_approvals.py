from tests.host.agents.acp.driver import entries, open_request, run, script
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits


def requests_for(chat, *calls, answer=False, **options):
    """The requests that these calls open, each of which gets `answer`."""
    message = chat.submit(script(*(["ask", f"call-{number}", call] for number, call in enumerate(calls))))
    found = []
    while (now := eventually(lambda: settled(chat))).requests:
        found.append(now.requests[0])
        chat.answer(found[-1].id, answer, **options)
    assert chat.wait(message.id, PATIENCE).turn.status == "completed"
    return found


def settled(chat):
    now = chat.snapshot()
    return now if now.requests or not (now.turn or now.queue) else None


def text(content):
    return [{"type": "content", "content": {"type": "text", "text": content}}]


def bash(command, **more):
    return {"name": "Bash", "kind": "execute", "title": "Terminal", "rawInput": {"command": command, **more}}


def chosen(acp):
    return [answer["chosen"] for answer in acp.log("answer")]


def test_a_permission_request_is_an_approval_for_that_call_alone(acp, open_host, sidecar):
    chat = open_host(acp.agent(sidecar=sidecar)).session("chat")
    fields = {"kind": "execute", "rawInput": {"command": "make"}}
    message = chat.submit(
        script(["tool", "make", fields], ["ask", "make", {}], ["finish", "make", "built"], ["ask", "rm", {}])
    )
    request = open_request(chat)
    assert (request.tool, request.effect, request.call_id) == ("execute: make", "execute", "make")
    assert request.args == {"title": "make", "input": {"command": "make"}}
    chat.answer(request.id, True)
    chat.answer(open_request(chat).id, False)

    assert chat.wait(message.id, PATIENCE).turn.status == "completed"
    assert chosen(acp) == ["allow_once", "reject_once"]
    assert entries(chat) == [
        ("tool_call", "execute: make"),
        ("tool_result", "built"),
        ("tool_call", "other: rm"),
        ("tool_result", "The call was not approved."),
    ]


def test_the_permission_approves_what_it_covers_and_never_for_always(acp, chat):
    chat.configure(permission="accept_edits")
    edit = {"kind": "edit", "locations": [{"path": str(acp.project / "a.py")}]}
    run(chat, script(["ask", "1", edit], ["ask", "2", edit, ["allow_always", "reject_always"]]))
    assert chosen(acp) == ["allow_once", None]


def test_only_ordinary_files_of_the_project_get_a_mild_effect(acp, chat):
    def call(kind, *paths):
        return {"kind": kind, "locations": [{"path": f"{acp.project}/{path}"} for path in paths]}

    (acp.project / "way-out").symlink_to(acp.folder)
    assert requests_for(chat, call("read", "src/a.py"), call("search", "")) == []
    assert [request.effect for request in requests_for(chat, call("edit", "a.py", "b.py"))] == ["edit"]
    diff = {"type": "diff", "path": str(acp.folder / "outside"), "newText": "x"}
    others = [
        *(call("read"), call("read", ".env"), call("read", "way-out/key"), call("read", "a\0b")),
        *(call("edit", ".git/hooks/pre-commit"), call("edit", "a.py", "../b.py")),
        call("edit", "a.py") | {"content": [diff]},
        *(call(kind, "a.py") for kind in ("delete", "move", "fetch", "switch_mode", "think", "other", None)),
    ]
    assert [request.effect for request in requests_for(chat, *others)] == ["execute"] * len(others)


def test_a_remembered_approval_covers_only_a_call_that_does_the_same(acp, chat):
    def edit(path):
        return {"name": "Edit", "kind": "edit", "title": "Edit", "locations": [{"path": str(acp.project / path)}]}

    long = "echo " + "a" * 300
    different = [
        *(bash("ls"), bash("rm -r ."), bash("ls", cwd="/"), bash(["ls", "a b"]), bash(["ls", "a", "b"])),
        *(bash(long), bash(f"{long}; make clean"), bash("echo a b"), bash("echo a\nb")),
        *({"title": "Run migration", "content": text(sql)} for sql in ("SELECT 1", "DROP TABLE users")),
        *({"name": "sql", "title": "Query", "rawInput": {"sql": sql}} for sql in ("SELECT 1", "DROP TABLE users")),
        *(edit("a.py"), edit("../outside.py"), edit(".env")),
    ]
    requests = requests_for(chat, *different, answer=True, remember=True)
    assert (len(requests), requests[0].tool) == (len(different), "Bash: ls")
    assert requests_for(chat, *different, bash("ls", description="Lists", cwd=str(acp.project)), edit("b.py")) == []


def test_the_approver_sees_what_the_request_says(chat):
    (request,) = requests_for(chat, {"title": "Run migration", "content": text("DROP TABLE users")})
    assert request.args == {"title": "Run migration", "content": "DROP TABLE users"}


def test_a_request_that_no_store_could_hold_is_mended(acp, open_host):
    chat = open_host(acp.agent(), limits=Limits(entry_bytes=50_000)).session("chat")
    (request,) = requests_for(chat, bash("cat \ud83d", count=1e999))
    assert request.args["input"]["command"].startswith("cat ")


def test_a_request_from_a_call_that_has_begun_names_no_call(chat):
    assert requests_for(chat, {"status": "in_progress"})[0].call_id is None


def test_an_agent_that_takes_a_denial_for_a_cancel_does_not_fail_the_turn(acp, chat):
    for _ in range(2):
        message = chat.submit(script(["ask", "rm", {}], ["end", "cancelled"]))
        chat.answer(open_request(chat).id, False)
        assert chat.wait(message.id, PATIENCE).turn.status == "completed"
    assert (chat.snapshot().hold, len(acp.prompts())) == (None, 2)
    assert "cancelled the prompt by itself" in run(chat, script(["end", "cancelled"])).turn.error


def test_the_reason_for_a_denial_reaches_the_agent_before_it_goes_on(acp, chat):
    message = chat.submit(script(["ask", "rm", {}], ["say", "I will find another way"]))
    chat.answer(open_request(chat).id, False, reason="Keep the logs")
    result = chat.wait(message.id, PATIENCE)
    (note,) = acp.prompts()[1]
    assert "Keep the logs" in note
    assert (result.turn.status, result.texts, chosen(acp)) == ("completed", (f"echo: {note}",), ["reject_once"])
    assert "Keep the logs" in chat.transcript()[2].text


def test_a_reason_does_not_cut_a_tool_that_is_running(acp, chat):
    running = ["tool", "make", {"status": "in_progress"}]
    message = chat.submit(script(running, ["ask", "rm", {}], ["finish", "make", "built"]))
    chat.answer(open_request(chat).id, False, reason="Keep the logs")
    assert "Keep the logs" in chat.wait(message.id, PATIENCE).reply
    assert ("tool_result", "built") in entries(chat)
