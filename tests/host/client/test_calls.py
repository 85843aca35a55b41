"""The one description of a session's calls, as it shows in the web app's schema and on a host's socket."""

import inspect
import json
import re
import socket

import pytest

from tests.host.client.through import address_of
from tests.support.web import Site
from turnkeeper import AsyncClient, AsyncHost, AsyncSession, Client, Draft, Forbidden, Host, Principal, TurnkeeperError

ROLES = ["viewer", "controller", "approver", "owner"]
SAMPLES = {"draft": "hi", "direction": "up", "answer": True}
CALLS = [name for name in dir(AsyncSession) if name[0] != "_" and name not in ("events", "import_transcript")]


@pytest.fixture(scope="module")
def operations():
    with Site(":memory:") as site:
        paths = site.client().get("/openapi.json").json()["paths"]
    return {each["operationId"]: each for methods in paths.values() for each in methods.values()}


@pytest.fixture
def own_host(tmp_path, agent):
    with Host(tmp_path / "agent.db", agent) as host:
        yield host


@pytest.fixture
def submit(own_host, tmp_path):
    """Sends the JSON of some arguments as it is, and returns the host's response."""

    def submit(arguments):
        params = b'{"key": 1, "target": {"session": "chat"}, "name": "submit", "arguments": %s}' % arguments
        with socket.socket(socket.AF_UNIX) as raw, raw.makefile("rb") as responses:
            raw.connect(address_of(tmp_path / "agent.db"))
            raw.sendall(b'{"jsonrpc": "2.0", "id": 1, "method": "call", "params": %s}\n' % params)
            return json.loads(responses.readline())

    return submit


def test_every_call_is_explained(operations):
    assert [name for name in CALLS if not operations[name]["summary"]] == []


def test_both_clients_have_a_hosts_calls_but_restart():
    host, plain, awaited = ({name for name in dir(kind) if name[0] != "_"} for kind in (AsyncHost, Client, AsyncClient))
    assert plain == awaited == host - {"restart"}


def test_the_role_that_a_call_is_said_to_need_is_the_one_that_the_rules_ask_for(operations, own_host):
    def is_allowed(name, role):
        _, *parameters = inspect.signature(getattr(AsyncSession, name)).parameters.values()
        arguments = {each.name: SAMPLES.get(each.name, "x") for each in parameters if each.default is each.empty}
        try:
            getattr(own_host.session(name, Principal("ann", role)), name)(**arguments)
        except TurnkeeperError as error:
            return not isinstance(error, Forbidden)
        return True

    said = {name: re.search(r"It needs the role `(\w+)`", operations[name]["description"])[1] for name in CALLS}
    assert {name: next(role for role in ROLES if is_allowed(name, role)) for name in CALLS} == said


def test_json_becomes_a_typed_call_and_its_answer_json(submit, own_host):
    response = submit(b'{"draft": {"text": "hi", "metadata": {"n": 1}}, "id": "A", "at": "2100-01-01T00:00:00Z"}')
    message = own_host.session("chat").message("A")
    assert (message.draft, message.due_at.year) == (Draft("hi", metadata={"n": 1}), 2100)
    assert response["result"]["answer"] == message.to_dict()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (b"{}", "missing required field `draft`"),
        (b'{"draft": 5}', "$.draft"),
        (b'{"draft": "hi", "when_busy": "later"}', "$.when_busy"),
        (b'{"draft": "hi", "colour": 1}', "unknown field `colour`"),
        (b"[1]", "Expected `object`"),
    ],
)
def test_bad_arguments_are_named(submit, given, cause):
    message = submit(given)["error"]["message"]
    assert message.startswith("bad arguments for submit") and cause in message
