"""The docs' code runs, as does that of released docs, their links lead somewhere, and the reference is up to date."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import turnkeeper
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


def test_what_is_generated_is_up_to_date():
    generated = generate.generated(generate.load())
    stale = [path.name for path, content in generated.items() if path.read_text() != content]
    assert not stale, "run `make docs`, and commit what it writes"


def test_both_faces_have_the_same_calls():
    for plain, awaited in ((turnkeeper.Host, turnkeeper.AsyncHost), (turnkeeper.Session, turnkeeper.AsyncSession)):
        assert [name for name in dir(plain) if name[0] != "_"] == [name for name in dir(awaited) if name[0] != "_"]
