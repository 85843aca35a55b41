import dataclasses
import datetime
import functools
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pytest

from turnkeeper import Host, InvalidArgument, Tool, ToolContext
from turnkeeper.runtime.tools.tool import arguments_for, as_json
from turnkeeper.testing import ScriptedAgent

CONTEXT = ToolContext("chat", "turn", "call", None)


@dataclasses.dataclass
class Span:
    first: int
    last: int


def search(
    pattern: Annotated[str, msgspec.Meta(description="A regular expression")],
    context: ToolContext,
    folder: Path = Path("."),
    *,
    order: Literal["name", "age"] = "name",
    span: "Span | None" = None,
    since: datetime.date | None = None,
    endings: list[str] = [".py"],  # noqa: B006
):
    """Find lines."""


def test_the_signature_and_docstring_give_the_spec():
    spec = Tool(search, effect="read").spec
    assert (spec.name, spec.description, spec.effect) == ("search", "Find lines.", "read")
    schema = spec.parameters
    assert (schema["type"], schema["required"], schema["additionalProperties"]) == ("object", ["pattern"], False)
    assert list(schema["properties"]) == ["pattern", "folder", "order", "span", "since", "endings"]
    assert schema["properties"]["pattern"] == {"type": "string", "description": "A regular expression"}
    assert sorted(schema["properties"]["order"]["enum"]) == ["age", "name"]
    assert schema["$defs"]["Span"]["required"] == ["first", "last"]


def test_arguments_arrive_as_their_types():
    args = {"pattern": "x", "folder": "src", "span": {"first": 1, "last": 2}, "since": "2020-01-02"}
    assert arguments_for(Tool(search), args, CONTEXT) == {
        "pattern": "x",
        "context": CONTEXT,
        "folder": Path("src"),
        "order": "name",
        "span": Span(1, 2),
        "since": datetime.date(2020, 1, 2),
        "endings": [".py"],
    }


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (None, "pattern"),
        ({"pattern": 1}, "pattern"),
        ({"pattern": "x", "colour": 1}, "colour"),
        ({"pattern": "x", "order": "size"}, "order"),
        ({"pattern": "x", "folder": 1}, "folder"),
        ({"pattern": "x", "span": {"first": 1}}, "last"),
        ({"pattern": "x", "context": {"session_id": "other"}}, "context"),
        (["x"], "object"),
    ],
)
def test_bad_arguments_say_what_is_wrong(args, named):
    with pytest.raises(InvalidArgument, match=f"tool 'search'.*{named}"):
        arguments_for(Tool(search), args, CONTEXT)


def test_what_a_partial_has_bound_is_not_offered_to_the_agent():
    tool = Tool(functools.partial(search, order="age"))
    assert (tool.spec.name, tool.spec.description) == ("search", "Find lines.")
    with pytest.raises(InvalidArgument, match="order"):
        arguments_for(tool, {"pattern": "x", "order": "name"}, CONTEXT)


def test_an_optional_context_is_filled_by_the_host_too():
    def where(context: ToolContext | None = None): ...

    assert (Tool(where).spec.parameters["properties"], arguments_for(Tool(where), None, CONTEXT)) == (
        {},
        {"context": CONTEXT},
    )


def test_a_result_may_hold_subclasses_of_str():
    class Markup(str): ...

    assert as_json({"page": Markup("<p>"), "at": Path("a")}) == {"page": "<p>", "at": "a"}


def test_a_tool_needs_approval_unless_it_says_otherwise():
    assert Tool(search).spec.effect == "execute"


def variadic(*paths: str): ...
def opaque(host: Host): ...
def unresolved(value: "Nowhere"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("function", "options", "named"),
    [
        ("search", {}, "function"),
        (lambda: None, {}, "name="),
        (search, {"name": "two words"}, "name"),
        (search, {"effect": "write"}, "effect"),
        (search, {"timeout": 0}, "timeout"),
        (variadic, {}, "paths"),
        (opaque, {}, "Host"),
        (unresolved, {}, "Nowhere"),
    ],
)
def test_a_tool_that_could_not_work_is_refused_when_it_is_made(function, options, named):
    with pytest.raises(InvalidArgument, match=named):
        Tool(function, **options)


@pytest.mark.parametrize(
    ("tools", "named"),
    [([search], "Tool\\(function\\)"), (Tool(search), "list"), ([Tool(search), Tool(search)], "two tools")],
)
def test_a_host_refuses_a_bad_list_of_tools(tools, named):
    with pytest.raises(InvalidArgument, match=named):
        Host(":memory:", ScriptedAgent(), tools=tools)
