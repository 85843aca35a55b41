"""The one description of a session's calls, as a transport uses it."""

import asyncio
import json

import msgspec
import pytest

from turnkeeper import AsyncClient, AsyncHost, AsyncSession, Client, Draft, Forbidden, InvalidArgument, Principal
from turnkeeper._calls import SESSION_CALLS

ROLES = ["viewer", "controller", "approver", "owner"]
SAMPLES = {"draft": "hi", "direction": "up", "answer": True, "entries": []}


def test_every_call_but_events_is_described():
    assert {*SESSION_CALLS, "events"} == {name for name in dir(AsyncSession) if name[0] != "_"}


def test_both_clients_have_a_hosts_calls_but_restart():
    host, plain, awaited = ({name for name in dir(kind) if name[0] != "_"} for kind in (AsyncHost, Client, AsyncClient))
    assert plain == awaited == host - {"restart"}


@pytest.mark.parametrize("call", SESSION_CALLS.values(), ids=SESSION_CALLS)
def test_a_call_is_explained_and_has_a_schema(call):
    assert call.description and all(each.description for each in call.parameters)
    (arguments, _), components = msgspec.json.schema_components([call.arguments, call.answer])
    schema = components[arguments["$ref"].rpartition("/")[2]]
    assert list(schema["properties"]) == [each.name for each in call.parameters]
    assert schema["required"] == [each.name for each in call.parameters if each.required]


def test_the_role_that_a_call_needs_is_the_one_that_the_rules_ask_for(agent):
    async def least_role(host, call):
        arguments = call.decode({each.name: SAMPLES.get(each.name, "x") for each in call.parameters if each.required})
        for role in ROLES:
            (outcome,) = await asyncio.gather(
                call.invoke(host.session(call.name, Principal("ann", role)), arguments), return_exceptions=True
            )
            if not isinstance(outcome, Forbidden):
                return role
        return None

    async def main():
        async with AsyncHost(":memory:", agent) as host:
            return {name: await least_role(host, call) for name, call in SESSION_CALLS.items()}

    assert asyncio.run(main()) == {name: call.needs for name, call in SESSION_CALLS.items()}


def test_json_becomes_a_typed_call_and_its_answer_json(agent):
    submit = SESSION_CALLS["submit"]
    arguments = submit.decode(b'{"draft": {"text": "hi", "metadata": {"n": 1}}, "at": "2100-01-01T00:00:00Z"}')
    assert (arguments["draft"], arguments["at"].year) == (Draft("hi", metadata={"n": 1}), 2100)

    async def main():
        async with AsyncHost(":memory:", agent) as host:
            return await submit.invoke(host.session("chat"), arguments)

    message = asyncio.run(main())
    assert json.loads(submit.encode_answer(message)) == message.to_dict()
    assert SESSION_CALLS["transcript"].decode({"limit": "5"}, from_text=True)["limit"] == 5


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "missing required field `draft`"),
        ({"draft": 5}, "draft"),
        ({"draft": "hi", "when_busy": "later"}, "when_busy"),
        ({"draft": "hi", "colour": 1}, "unknown field `colour`"),
        (b"[1]", "Expected `object`"),
        (b'{"draft": "\\ud800"}', "submit"),
        (b"\xff", "malformed"),
    ],
)
def test_bad_arguments_are_named(given, cause):
    with pytest.raises(InvalidArgument, match=cause):
        SESSION_CALLS["submit"].decode(given)
