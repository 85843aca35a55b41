"""The docs' table of what each adapter supports is what the conformance suite finds."""

import pkgutil
import re
import subprocess
import sys
from functools import partial

import pytest

import turnkeeper.agents
from tests.support import ROOT, adapters
from tests.support.waiting import PATIENCE
from turnkeeper import InvalidArgument
from turnkeeper.testing.conformance import CHECKS, check, survive

pytestmark = pytest.mark.usefixtures("model")  # for its environment
slow = partial(pytest.param, marks=pytest.mark.integration)


def documented():
    """The adapters, by the names of their packages, and each row's sentence and cells by the name of its check."""
    table = re.search(r"^\| Check \|.*?\n\n", (ROOT / "docs/adapters.md").read_text(), re.M | re.S).group()
    head, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.strip().splitlines())
    return [name.lower().replace(" ", "_") for name in head[2:]], {row[0].strip("`"): row[1:] for row in rows}


ADAPTERS, ROWS = documented()
BUILDERS = {name: getattr(adapters, name) for name in ADAPTERS if name != "acp"}
"""The adapters that build their own requests."""
OTHERS = {api: partial(adapters.pydantic_ai, api=api) for api in ("responses", "anthropic", "gemini")}
OTHERS["openai_agents_chat"] = partial(adapters.openai_agents, api="chat")
OTHERS["tool_loop"] = adapters.tool_loop
QUICK_IN_LANGGRAPH = ("streaming", "reasoning", "usage", "steering", "replay", "waiting", "odd_responses")


def test_the_table_has_every_check_and_every_adapter():
    assert {name: row[0] for name, row in ROWS.items()} == CHECKS
    assert {each.name for each in pkgutil.iter_modules(turnkeeper.agents.__path__)} - {"toolkit"} == set(ADAPTERS)


def cell(adapter, name):
    return (slow if adapter == "langgraph" and name not in QUICK_IN_LANGGRAPH else pytest.param)(adapter, name)


@pytest.mark.parametrize(("adapter", "name"), [cell(adapter, name) for adapter in ADAPTERS for name in CHECKS])
def test_the_table_says_what_an_adapter_supports(adapter, name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    finding = check(name, getattr(adapters, adapter), timeout=PATIENCE)
    assert ROWS[name][1 + ADAPTERS.index(adapter)] == ("yes" if finding.supported else "no"), finding.reason


@pytest.mark.integration
@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("other", OTHERS)
def test_the_other_apis_and_the_example_support_everything(other, name):
    assert check(name, OTHERS[other], timeout=PATIENCE).reason == ""


@pytest.mark.parametrize("seed", [1, *map(slow, range(2, 6))])
@pytest.mark.parametrize("adapter", [*BUILDERS, *map(slow, OTHERS)])
def test_whatever_came_before_a_plain_message_is_answered(adapter, seed):
    survive((BUILDERS | OTHERS)[adapter], seed, timeout=PATIENCE)


def careless(model):
    async def agent(turn):
        await turn.take()
        turn.emit("Whatever.")

    return agent


def test_an_adapter_that_falls_short_is_told_why():
    finding = check("usage", careless)
    assert (finding.supported, "'Whatever.'" in finding.reason) == (False, True)
    with pytest.raises(AssertionError, match="with seed 7"):
        survive(careless, 7)
    with pytest.raises(InvalidArgument, match="no check 'speed'"):
        check("speed", careless)


def test_the_helpers_for_programs_import_neither_the_suite_nor_a_server():
    code = "import sys, turnkeeper.testing; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not [
        name for name in modules if name.startswith(("turnkeeper.testing.", "turnkeeper.agents", "http.server"))
    ]
