"""A tool call's arguments as an approver reads them: all of them, and a change to a file as a diff."""

import difflib
import re
from collections.abc import Iterator
from typing import Any, Literal

from turnkeeper.console.wording import as_json, inert

LONGEST_COMPARED = 5000
"""In lines. Comparing can take the square of this, so a longer text is shown as removed and added whole."""

Kind = Literal["plain", "file", "hunk", "added", "removed"]
Line = tuple[str, Kind]

_PAIRS = (("old_text", "new_text"), ("old_string", "new_string"))
_MARKS: dict[str, Kind] = {"+": "added", "-": "removed", "@": "hunk"}
_HUNK = re.compile(r"^@@", re.MULTILINE)


def argument_lines(args: object) -> Iterator[Line]:
    """Inert lines, with the diffs first."""
    if not isinstance(args, dict):
        yield inert(as_json(args)), "plain"
        return
    rest = dict(args)
    if isinstance(diffs := rest.get("diffs"), list) and diffs and all(map(_pair_in, diffs)):
        for change in rest.pop("diffs"):
            yield from argument_lines(change)
    if pair := _pair_in(rest):
        for name in ("path", "file_path"):
            if name in rest:
                yield _named(name, rest.pop(name)), "file"
        yield from map(_marked, _diff(rest.pop(pair[0]) or "", rest.pop(pair[1])))
    for name in ("diff", "patch"):
        if isinstance(patch := rest.get(name), str) and _HUNK.search(patch):
            yield from map(_marked, rest.pop(name).removesuffix("\n").split("\n"))
    yield from ((_named(name, value), "plain") for name, value in rest.items())


def _pair_in(args: Any) -> tuple[str, str] | None:
    """The names of a text before and after a change. Before, a new file has `None`."""
    for old, new in _PAIRS if isinstance(args, dict) else ():
        if isinstance(args.get(old, False), str | None) and isinstance(args.get(new), str) and args[old] != args[new]:
            return old, new
    return None


def _diff(old: str, new: str) -> Iterator[str]:
    before, after = (re.findall(r".*\n|.+", text) for text in (old, new))
    if max(len(before), len(after)) > LONGEST_COMPARED:
        lines = [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    else:
        lines = list(difflib.unified_diff(before, after))[2:]
    ends_differ = old and new and old.endswith("\n") != new.endswith("\n")
    for line in lines or ["@@ an empty file @@"]:
        yield line.removesuffix("\n")
        if ends_differ and not line.endswith("\n"):
            yield "\\ No newline at the end"


def _marked(line: str) -> Line:
    return inert(line).expandtabs(4), _MARKS.get(line[:1], "plain")


def _named(name: str, value: object) -> str:
    return inert(f"{name}: {as_json(value)}").replace("\n", "\\n")
