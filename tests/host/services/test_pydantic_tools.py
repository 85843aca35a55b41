import datetime
import enum
import json
import re
from typing import Annotated

import pytest
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator

from turnkeeper import InvalidArgument, Tool, ToolContext
from turnkeeper.runtime.tools.tool import arguments_for

CONTEXT = ToolContext("chat", "turn", "call", None)


class Size(enum.Enum):
    SMALL = "small"


class Line(BaseModel):
    size: Size = Size.SMALL
    count: int = Field(1, ge=1, alias="Count")
    extras: list["Line"] = []


class Order(BaseModel):
    model_config = ConfigDict(strict=True)
    due: datetime.date
    lines: list[Line] = []
    shop: str = "main"

    @field_validator("shop")
    @classmethod
    def known(cls, shop):
        return {"main": "main"}[shop]


def place(
    order: Order,
    gift: Line | None = None,
    box: Line = Line(),  # noqa: B008
    size: Size = Size.SMALL,
    tip: Annotated[int, Field(description="In cents", le=500)] = 0,
    copies: PositiveInt = 1,
):
    return {"orders": [order]}


def test_each_reference_in_the_schema_leads_to_a_definition():
    schema = Tool(place).spec.parameters
    assert schema["required"] == ["order"]
    assert schema["properties"]["order"]["required"] == ["due"]
    assert schema["properties"]["tip"] == {"type": "integer", "description": "In cents", "maximum": 500, "default": 0}
    assert set(re.findall(r'"#/\$defs/([^"]+)"', json.dumps(schema))) == set(schema["$defs"])


def test_a_model_goes_in_validated_and_comes_out_as_json(puppet, open_host):
    _, turn = puppet.held(open_host(tools=[Tool(place, effect="read")]).session("chat"))
    assert turn.call("place", {"order": {"due": "2030-01-02", "lines": [{"Count": 2}]}}) == {
        "orders": [{"due": "2030-01-02", "lines": [{"size": "small", "Count": 2, "extras": []}], "shop": "main"}]
    }


def test_a_default_model_is_not_shared_between_calls():
    tool, args = Tool(place), {"order": {"due": "2030-01-02"}}
    arguments_for(tool, args, CONTEXT)["box"].extras.append(Line())
    assert arguments_for(tool, args, CONTEXT)["box"] == Line()


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ({"order": {}}, "due"),
        ({"order": {"due": "2030-01-02", "shop": "moon"}}, "KeyError.*moon"),
        ({"gift": {"Count": 0}}, "Count"),
        ({"tip": 501}, "tip"),
        ({"copies": 0}, "copies"),
    ],
)
def test_what_a_model_or_a_field_forbids_is_a_bad_argument(args, named):
    with pytest.raises(InvalidArgument, match=f"(?s)tool 'place'.*{named}"):
        arguments_for(Tool(place), {"order": {"due": "2030-01-02"}} | args, CONTEXT)


def test_a_field_in_place_of_a_default_is_refused_with_the_way_out():
    def count(limit: int = Field(3, ge=1)): ...

    with pytest.raises(InvalidArgument, match="'limit' as Annotated"):
        Tool(count)
