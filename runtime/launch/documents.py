"""Reads the text files that people keep for their agents: instructions, skills and subagent definitions."""

import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from turnkeeper.models.checks import json_size, text_size
from turnkeeper.models.errors import Forbidden, InvalidArgument, NotFound, TooLarge, TurnkeeperError, Unsupported
from turnkeeper.models.json_values import frozen
from turnkeeper.models.launch import Skill, Subagent
from turnkeeper.models.log import log_warning

MAX_BYTES = 1024 * 1024

_FRONT_MATTER = re.compile(r"\s*^---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
# A key with a value on its line, and any indented lines after it. What limits a subagent is never guessed at.
_PROSE = re.compile(r"^(?!tools:|provider:|model:)([\w-]+):[ \t]+(\S.*(?:\n[ \t].*)*)", re.MULTILINE)


class _SkillHeader(msgspec.Struct):
    description: str
    name: str = ""


class _SubagentHeader(_SkillHeader, forbid_unknown_fields=True):
    """Strict, because a misspelt `tools` would give the delegate all of them."""

    provider: str = ""
    model: str = ""
    tools: str | list[str] | None = None
    color: str = ""


def read_text(path: Path, within: Path | None = None) -> str:
    """A small UTF-8 file. A project's files must lie `within` it: a cloned link could point at any private file."""
    try:
        status = path.stat()
        if within and not path.resolve().is_relative_to(within.resolve()):
            raise Forbidden(f"{path} links to a file outside the project; copy that file into the project")
        if not stat.S_ISREG(status.st_mode):
            raise InvalidArgument(f"{path} is not a regular file")
        if status.st_size > MAX_BYTES:
            raise TooLarge(f"{path} is larger than {MAX_BYTES} bytes; shorten it")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise NotFound(f"{path} does not exist") from None
    except UnicodeDecodeError:
        raise InvalidArgument(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InvalidArgument(f"{path} cannot be read: {error.strerror}") from None


def read_skills(folder: Path, within: Path | None = None) -> Iterator[Skill]:
    """The skill that `folder` is, or else those in its subfolders. A bad one is skipped."""
    children = _children(folder)
    own = _skill_file(children)
    for path in [own] if own else filter(None, map(_skill_file, map(_children, children))):
        with _skipped_if_bad("skill"):
            fields, body = _read_document(path, within)
            header = _convert(path, fields, _SkillHeader)
            metadata = frozen({key: value for key, value in fields.items() if key not in header.__struct_fields__})
            yield Skill(header.name or path.parent.name, header.description.strip(), body, str(path.parent), metadata)


def read_subagents(folder: Path, may_name: Callable[[str], bool], within: Path | None = None) -> Iterator[Subagent]:
    """One definition for each Markdown file in `folder`. A bad one is skipped, as is one with another provider."""
    for path in _children(folder):
        name = path.name.lower()
        if not name.endswith(".md") or name.startswith(".") or name == "readme.md":
            continue
        with _skipped_if_bad("subagent"):
            fields, body = _read_document(path, within)
            if "plugin" in fields:
                raise Unsupported(f"{path} defines a plugin agent, which this host cannot run; remove the file")
            header = _convert(path, fields, _SubagentHeader)
            if header.provider and not may_name(header.provider):
                raise Forbidden(f"{path} names a provider that it may not use; see the host's configuration")
            tools = header.tools.split(",") if isinstance(header.tools, str) else header.tools
            yield Subagent(
                name=header.name or path.stem,
                description=header.description.strip(),
                instructions=body,
                provider=header.provider or None,
                model=None if header.model in ("", "inherit") else header.model,
                tools=None if tools is None else tuple(filter(None, map(str.strip, tools))),
            )


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        _warn_once(f"skipped a folder: {folder} cannot be read: {error.strerror}")
        return []


def _skill_file(paths: list[Path]) -> Path | None:
    """Windows and macOS ignore the letter case of a name, so people's files have any. `SKILL.md` sorts first."""
    return next((path for path in paths if path.name.lower() == "skill.md"), None)


@contextmanager
def _skipped_if_bad(what: str) -> Iterator[None]:
    try:
        yield
    except TurnkeeperError as error:
        _warn_once(f"skipped a {what}: {error}")


@lru_cache(maxsize=1024)
def _warn_once(text: str) -> None:
    """The files are read for every turn. An agent may have named them, so they get no say in the log's layout."""
    log_warning("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:1000]))


def _read_document(path: Path, within: Path | None) -> tuple[dict[str, Any], str]:
    """The front matter, with every scalar as text, and the body."""
    import yaml  # slow to import, and most hosts read no front matter

    text_size(f"the name of {path}", str(path))  # one that is not UTF-8 could not be sent to the agent
    text = read_text(path, within)
    if not (parts := _FRONT_MATTER.match(text)):
        raise InvalidArgument(f"{path} must begin with front matter: a 'description:' between two lines of '---'")
    try:
        try:
            fields = yaml.load(parts[1], yaml.BaseLoader) or {}
        except yaml.MarkedYAMLError:
            fields = yaml.load(_PROSE.sub(_quoted, parts[1]), yaml.BaseLoader)
        if json_size("it", fields, MAX_BYTES) > MAX_BYTES:
            raise TooLarge("its aliases expand too far")
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        line = text.count("\n", 0, parts.start(1)) + (mark.line if mark else 0) + 1
        advice = "put quotes around a value that holds ': ', and use plain spaces, not tabs or no-break ones"
        raise InvalidArgument(f"{path}, line {line}: not valid YAML ({error.problem}); {advice}") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError, TurnkeeperError) as error:
        raise InvalidArgument(f"{path}: its front matter cannot be read: {str(error).splitlines()[0]}") from None
    if not isinstance(fields, dict):
        raise InvalidArgument(f"{path}: its front matter must be lines of 'key: value'")
    return fields, parts[2].strip()


def _quoted(entry: re.Match[str]) -> str:
    """An entry that is not YAML as it stands, with its value taken as the text that it looks like."""
    import yaml

    try:
        yaml.load(entry[0], yaml.BaseLoader)
    except yaml.MarkedYAMLError:
        value = " ".join(entry[2].split()).replace("'", "''")
        return f"{entry[1]}: '{value}'" + "\n" * entry[0].count("\n")
    return entry[0]


def _convert(path: Path, fields: dict[str, Any], header: type[Any]) -> Any:
    try:
        return msgspec.convert(fields, header)
    except msgspec.ValidationError as error:
        raise InvalidArgument(f"{path}: {error}") from None
