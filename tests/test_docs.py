"""The docs' code runs, as does that of released docs, their links lead somewhere, and the reference is up to date."""

import pickle
import re
import subprocess
import sys
import traceback
from pathlib import Path

import jedi
import pytest

import turnkeeper
import turnkeeper.testing
from docs import generate
from tests.released import SAVED, SCRIPT

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def scripts():
    """Those of today's pages and of every release's. One that has not changed since is run once."""
    found = {}
    for page in (*PAGES, *sorted(SAVED.iterdir())):
        for number, script in enumerate(SCRIPT.finditer(page.read_text()), 1):
            found.setdefault(script.groups(), f"{page.name}-{number}")
    return [pytest.param(*script, id=name) for script, name in found.items()]


@pytest.mark.parametrize(("code", "output"), scripts())
def test_a_script_in_the_present_or_released_docs_runs(code, output, tmp_path):
    (tmp_path / "script.py").write_text(code)
    ran = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert ran.returncode == 0, ran.stderr
    if output is not None:
        assert ran.stdout == output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture(scope="module")
def package():
    return generate.load()


def test_what_is_generated_is_up_to_date(package):
    generated = generate.generated(package)
    stale = [path.name for path, content in generated.items() if path.read_text() != content]
    assert not stale, "run `make docs`, and commit what it writes"


def test_both_faces_have_the_same_calls():
    for plain, awaited in ((turnkeeper.Host, turnkeeper.AsyncHost), (turnkeeper.Session, turnkeeper.AsyncSession)):
        assert [name for name in dir(plain) if name[0] != "_"] == [name for name in dir(awaited) if name[0] != "_"]


@pytest.fixture(scope="module")
def public(package):
    """Each class, function and field that `turnkeeper` and `turnkeeper.testing` export."""
    found = [each for module in (package, package["testing"]) for each in generate.exports(module).values()]
    classes = [each for each in found if each.is_class]
    return found + [member for each in classes for member in generate.members(each)]


def signatures(public):
    """Each function, and whatever has its docstring: itself, or for a constructor its class."""
    for item in public:
        twinned = item.parent.is_class and f"Async{item.parent.name}" in turnkeeper.__all__
        if function := item if item.is_function and not twinned else item.is_class and generate.constructor(item):
            yield function, item


def test_each_public_call_describes_its_arguments(public):
    for function, documented in signatures(public):
        assert documented.docstring, documented.path
        sections = [each.value for each in documented.docstring.parsed if each.kind.value == "parameters"]
        arguments = [each.name for each in function.parameters if each.name not in ("self", "cls")]
        assert [each.name for section in sections for each in section] == arguments, documented.path


def test_the_types_in_public_signatures_are_exported(public):
    annotations = [item.annotation for item in public if item.is_attribute]
    for function, _ in signatures(public):
        annotations += [function.returns, *(each.annotation for each in function.parameters)]
    ours = {name.name for name in generate.names(*annotations) if name.canonical_path.startswith("turnkeeper.")}
    assert ours - {*turnkeeper.__all__, *turnkeeper.testing.__all__} == set()


def test_a_traceback_names_an_error_by_its_public_module():
    assert traceback.format_exception_only(turnkeeper.Conflict("stale")) == ["turnkeeper.Conflict: stale\n"]
    assert pickle.loads(pickle.dumps(turnkeeper.Conflict("stale"))).reason == "stale"


@pytest.mark.parametrize(
    ("call", "argument", "says"),
    [
        ("Host", "store", "on_result:"),
        ("Client().sessions", "user", "order:"),
        ("Host().close", "grace", "grace:"),
        ("Host().session().submit", "draft", "QueueFull:"),
    ],
)
def test_an_editor_shows_the_signature_and_docstring_of_a_blocking_call(call, argument, says, tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", tmp_path)  # its own has no lock, and workers would share it
    script = jedi.Script(f"from turnkeeper import Client, Host\n{call}(", path=tmp_path / "app.py")
    (hover,), (signature,) = script.help(2, len(call) - 1), script.get_signatures()
    assert says in hover.docstring(raw=True)
    assert signature.params[0].name == argument


def test_help_shows_the_docstring_of_each_blocking_call():
    for kind in (turnkeeper.Host, turnkeeper.Session, turnkeeper.Client):
        assert [name for name in dir(kind) if name[0] != "_" and not getattr(kind, name).__doc__] == []
