"""The Node example, which was written from the protocol's page."""

import re
import shutil

import pytest

from tests.runtime.common import AWKWARD, child, run
from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Limits, Sidecar
from turnkeeper.models.limits import MIB
from turnkeeper.models.messages.protocol import ORDERS, TURN_CALLS

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
ENDLESS = "word " * 20_000


@pytest.fixture
def host(open_host):
    lines = []
    command = ["node", ROOT / "examples" / "node_sidecar.mjs"]
    host = open_host(Sidecar(command=command, on_stderr=lines.append), limits=Limits(abort_grace=PATIENCE))
    yield host
    assert (child(host).restarts, lines) == (0, [])


@needs_node
def test_it_answers_any_text(chat):
    for text in ("hello", AWKWARD, "x" * (10 * MIB)):
        assert run(chat, text).reply == f"You said: {text}"


@needs_node
def test_it_joins_a_message_that_comes_in_parts(chat):
    assert len(run(chat, "x" + "\0" * (6 * MIB)).reply) == len("You said: x") + 6 * MIB


@needs_node
def test_it_takes_steering(chat):
    chat.pause()
    first, second = chat.submit("one", when_busy="steer"), chat.submit("two", when_busy="steer")
    chat.resume()
    assert chat.wait(first.id, PATIENCE) == chat.wait(second.id, PATIENCE)
    assert chat.wait(first.id).reply == "You said: one + two"


@needs_node
def test_it_accepts_an_offer_obeys_an_abort_and_answers_a_retry(chat):
    a = chat.submit(ENDLESS)
    eventually(lambda: chat.snapshot().reply)
    steer = chat.submit("S", when_busy="steer")
    eventually(lambda: chat.message(steer.id).state == "handed_off")
    chat.abort(queue="clear")
    turn = chat.wait(a.id, PATIENCE / 2).turn
    assert turn.status == "aborted"
    chat.retry(turn.id)
    assert eventually(lambda: chat.snapshot().reply).startswith("You")
    chat.abort()


@pytest.mark.parametrize("message", [*ORDERS, *TURN_CALLS], ids=lambda message: message.method)
def test_the_page_lists_every_method_with_its_fields(message):
    page = (ROOT / "docs" / "protocol.md").read_text()
    (params,) = re.findall(rf"^\| `{message.method}` \|([^|]*)\|", page, re.MULTILINE)
    assert set(re.findall(r"`(\w+)", params)) == set(message.__struct_fields__) - {"run"}
