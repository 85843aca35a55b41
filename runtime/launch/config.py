"""A host's registries, as Python values or as a `turnkeeper.toml`."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

from turnkeeper.models.checks import check_choice, check_id, check_type, text_size
from turnkeeper.models.errors import InvalidArgument, NotFound, Unsupported
from turnkeeper.models.launch import Skill, Subagent
from turnkeeper.runtime.launch.documents import read_text

Auth = Literal["api_key", "oauth"]
StrPath = str | os.PathLike[str]

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True, kw_only=True)
class Provider:
    """A model provider. `secret_env` names the environment variable that holds its key, if it needs one."""

    secret_env: str | None = None
    base_url: str | None = None
    model: str | None = None
    """For a session that chooses this provider and no model."""
    auth: Auth = "api_key"

    def __post_init__(self) -> None:
        variable = self.secret_env
        if variable is not None and not (isinstance(variable, str) and _VARIABLE.fullmatch(variable)):
            # Not quoted, since it may be the key itself.
            raise InvalidArgument("secret_env must be the name of an environment variable, such as OPENAI_API_KEY")
        if self.base_url is not None and not text_size("base_url", self.base_url):
            raise InvalidArgument("base_url is empty; leave it out")
        if self.model is not None:
            check_id("model", self.model)
        check_choice("auth", self.auth, Auth)


@dataclass(frozen=True, kw_only=True)
class Config:
    """What a host launches its turns with."""

    providers: Mapping[str, Provider] = field(default_factory=dict)
    """The providers, by name."""
    provider: str | None = None
    """For sessions that choose none. With only one provider, it is that one."""
    model: str | None = None
    """For sessions that choose none. It goes with the default provider."""
    shell: str | None = None
    """A name on the `PATH`, or a path."""
    project: StrPath | None = None
    """The folder of sessions that choose none."""
    instructions: StrPath = "AGENTS.md"
    """A file, relative to the project."""
    memory: StrPath = "MEMORY.md"
    """A file, relative to the project. Turnkeeper only reads it."""
    skills: Sequence[Skill | StrPath] = ()
    """Each a `Skill`, a skill's folder, or a folder of such folders."""
    subagents: Sequence[Subagent | StrPath] = ()
    """Each a `Subagent`, or a folder of Markdown files."""

    def __post_init__(self) -> None:
        check_type("providers", self.providers, Mapping)
        for name, provider in self.providers.items():
            check_type(f"providers.{check_id('the name of a provider', name)}", provider, Provider)
        for name in ("provider", "model", "shell"):
            if (value := getattr(self, name)) is not None:
                check_id(name, value)
        if self.provider is not None and self.provider not in self.providers:
            raise InvalidArgument(f"the default provider {self.provider!r} is not among the providers; add it")
        for name in ("instructions", "memory", *(() if self.project is None else ("project",))):
            _check_path(name, getattr(self, name))
        for name, record in (("skills", Skill), ("subagents", Subagent)):
            if not isinstance(sources := getattr(self, name), list | tuple):
                raise InvalidArgument(f"{name} must be a list, not {type(sources).__name__}")
            for source in sources:
                if not isinstance(source, record):
                    _check_path(f"each of {name}", source)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a `turnkeeper.toml`.

        Args:
            path: The file. Paths in it are relative to its folder.

        Raises:
            InvalidArgument: It is not valid TOML, or has an unknown key or a bad value.
            Unsupported: It has a `plugins` key.
        """
        import tomllib  # slow to import, and most hosts have no such file

        _check_path("config", path)
        file = Path(path).absolute()
        text = read_text(file)
        try:
            table = tomllib.loads(text)
            if "plugins" in table:
                raise Unsupported(f"{file}: this host cannot run plugin agents; remove the key 'plugins'")
            _check_keys(table, cls)
            check_type("providers", providers := table.get("providers", {}), dict)
            table["providers"] = {name: _provider(name, each) for name, each in providers.items()}
            return cls(**_anchored(table, file.parent))
        except (tomllib.TOMLDecodeError, InvalidArgument) as error:
            raise InvalidArgument(f"{file}: {error}") from None

    @property
    def default_provider(self) -> str | None:
        """`provider`, or else the only one that there is."""
        return self.provider or (next(iter(self.providers)) if len(self.providers) == 1 else None)


def can_use(config: Config, name: str) -> bool:
    """Whether a turn could be run with this provider. A host that has none leaves them to its agent."""
    return not config.providers or usability(config).get(name, False)


def usable_provider(config: Config, name: str) -> Provider:
    """The provider with this name, unless no turn could be run with it."""
    check_provider(name, usability(config))
    return config.providers[name]


def usability(config: Config) -> dict[str, bool]:
    return {name: provider.auth != "oauth" for name, provider in config.providers.items()}


def check_provider(name: str, usable: Mapping[str, bool]) -> None:
    if name not in usable:
        known = ", ".join(map(repr, usable)) or "none"
        raise NotFound(f"the host has no provider {name!r} (it has {known}); add it to the configuration")
    if not usable[name]:
        raise Unsupported(f"provider {name!r} is an OAuth account, which this host cannot use; give it an API key")


def _check_path(name: str, value: object) -> None:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise InvalidArgument(f"{name} must be a path")


def _check_keys(table: dict[str, Any], record: type[Any]) -> None:
    known = [each.name for each in fields(record)]
    for key in table:
        if key not in known:
            raise InvalidArgument(f"unknown key {key!r}; the keys here are {', '.join(known)}")


def _provider(name: str, table: Any) -> Provider:
    try:
        check_type("it", table, dict)
        _check_keys(table, Provider)
        return Provider(**table)
    except InvalidArgument as error:
        raise InvalidArgument(f"in [providers.{name}], {error}") from None


def _anchored(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`table` with its paths made absolute. What is no path is left for `Config` to refuse."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(each) for each in value]
        return os.path.join(folder, os.path.expanduser(value)) if value and isinstance(value, str) else value

    paths = ["project", "skills", "subagents"]
    if os.path.dirname(str(table.get("shell", ""))):  # a bare name is looked up on the PATH
        paths.append("shell")
    return table | {key: anchor(table[key]) for key in paths if key in table}
