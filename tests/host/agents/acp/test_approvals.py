import pytest
from acp import schema

from tests.host.agents.acp.driver import entries, open_request, run, script
from tests.support.waiting import PATIENCE
from turnkeeper.agents.acp._tools import ToolCall


def call(**fields):
    made = ToolCall("1")
    made.update(schema.ToolCallUpdate.model_validate({"toolCallId": "1", **fields}))
    return made


def chosen(acp):
    return [answer["chosen"] for answer in acp.log("answer")]


def test_a_permission_request_is_an_approval_for_that_call_alone(acp, open_host, sidecar):
    chat = open_host(acp.agent(sidecar=sidecar)).session("chat")
    fields = {"kind": "execute", "rawInput": {"command": "make"}}
    message = chat.submit(
        script(["tool", "make", fields], ["ask", "make", {}], ["finish", "make", "built"], ["ask", "rm", {}])
    )
    request = open_request(chat)
    assert (request.tool, request.effect) == ("execute: make", "execute")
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


@pytest.mark.parametrize(
    ("kind", "paths", "effect"),
    [
        ("read", ["src/a.py"], "read"),
        ("search", [""], "read"),
        ("edit", ["a.py", "b.py"], "edit"),
        ("read", [], "execute"),
        ("read", [".env"], "execute"),
        ("edit", [".git/hooks/pre-commit"], "execute"),
        ("edit", ["a.py", "../b.py"], "execute"),
        ("read", ["way-out/key"], "execute"),
        ("read", ["a\0b"], "execute"),
        *[(kind, ["a.py"], "execute") for kind in ("delete", "move", "fetch", "switch_mode", "think", "other", None)],
    ],
)
def test_only_ordinary_files_of_the_project_get_a_mild_effect(acp, kind, paths, effect):
    (acp.project / "way-out").symlink_to(acp.folder)
    locations = [{"path": f"{acp.project}/{path}"} for path in paths]
    assert call(kind=kind, locations=locations).effect(str(acp.project)) == effect


def test_the_path_of_a_diff_counts_too(acp):
    diff = {"type": "diff", "path": str(acp.folder / "outside"), "newText": "x"}
    edit = call(kind="edit", locations=[{"path": str(acp.project / "a.py")}], content=[diff])
    assert edit.effect(str(acp.project)) == "execute"


def test_a_remembered_command_does_not_cover_a_longer_one():
    start = "echo " + "a" * 300
    assert call(title=start).name != call(title=f"{start}; make clean").name
    assert call(title="echo a b").name != call(title="echo a\nb").name
