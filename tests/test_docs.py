"""The docs' code runs, their links lead somewhere, and the reference is up to date."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import turnkeeper
from docs import generate

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# A script, and the output that the page shows right after it, if it does.
SCRIPT = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
SCRIPTS = [
    pytest.param(*found.groups(), id=f"{page.name}-{number}")
    for page in PAGES
    for number, found in enumerate(SCRIPT.finditer(page.read_text()), 1)
]


@pytest.mark.parametrize(("code", "output"), SCRIPTS)
def test_a_script_in_the_docs_runs(code, output, tmp_path):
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
