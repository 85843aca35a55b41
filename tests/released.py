"""The scripts in the docs. `python -m tests.released TAG` saves those of a release, to be run from then on."""

import re
import subprocess
import sys
from pathlib import Path

SAVED = Path(__file__).parent / "released_docs"
# A script, and the output that the page shows right after it, if it does.
SCRIPT = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True)


def save(tag):
    version = re.search(r"^version = (.*)", git("show", f"{tag}:setup.cfg"), re.M)[1]
    pages = [path for path in git("ls-tree", "-r", "--name-only", tag).splitlines() if path.endswith(".md")]
    scripts = [f"# {page}\n\n{found[0]}" for page in pages for found in SCRIPT.finditer(git("show", f"{tag}:{page}"))]
    SAVED.mkdir(exist_ok=True)
    (SAVED / f"{version}.txt").write_text("\n".join(scripts))


if __name__ == "__main__":
    save(sys.argv[1])
