"""Works out what a turn is launched with, from the host's registries and the project's files."""

import os
import shutil
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from turnkeeper.models.errors import NotFound
from turnkeeper.models.launch import Launch, Skill, Subagent
from turnkeeper.models.records import TurnKind
from turnkeeper.runtime.launch.config import Config, Provider, StrPath, can_use, usable_provider
from turnkeeper.runtime.launch.documents import read_skills, read_subagents, read_text

D = TypeVar("D", Skill, Subagent)

PROJECT_SKILLS = ".agents/skills"
PROJECT_SUBAGENTS = ".agents/subagents"


@dataclass(frozen=True)
class LaunchRequest:
    """What a resolver is given for one run. `provider` and `model` are the turn's, and `project` is the session's."""

    session_id: str
    turn_id: str
    kind: TurnKind
    provider: str | None
    model: str | None
    project: str | None
    config: Config


@dataclass(frozen=True)
class Resolution:
    """What a resolver returns. The agent gets `launch`, and can ask for the `credentials`, by provider."""

    launch: Launch
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)


Resolver = Callable[[LaunchRequest], Resolution | Awaitable[Resolution]]
"""A plain or an async function that works out what a run is launched with."""


def resolve_launch(request: LaunchRequest) -> Resolution:
    """The default resolver. It reads the project's files, so it blocks.

    Args:
        request: The run to resolve.

    Raises:
        NotFound: A provider, a secret, the shell or a folder is missing.
        Unsupported: The provider uses OAuth.
    """
    config = request.config
    project = _folder("the project", chosen) if (chosen := request.project or config.project) else None
    skills = _registered(config.skills, "skills", read_skills)
    usable = partial(can_use, config)
    subagents = _registered(config.subagents, "subagents", lambda folder: read_subagents(folder, usable))
    bound = {request.provider, *(each.provider for each in subagents.values())}
    if project:
        skills |= {each.name: each for each in read_skills(project / PROJECT_SKILLS, project)}
        # An agent can write to its project, and must not get another provider's key that way.
        own = read_subagents(project / PROJECT_SUBAGENTS, lambda provider: provider in bound, project)
        subagents |= {each.name: each for each in own}

    names = (request.provider, *(each.provider for each in subagents.values()))
    # A host with no providers leaves them to its agent, and only passes the session's choice on.
    providers = {name: usable_provider(config, name) for name in names if name and config.providers}
    if request.provider is None and config.providers:
        raise NotFound("the turn has no provider; set a default `provider`, or abort it and configure its session")
    provider = providers.get(request.provider or "", Provider())
    launch = Launch(
        provider=request.provider,
        model=request.model or provider.model,
        base_url=provider.base_url,
        shell=_shell(config.shell) if config.shell else None,
        project=str(project) if project else None,
        instructions=_project_file(project, config.instructions),
        memory=_project_file(project, config.memory),
        skills=tuple(skills.values()),
        subagents=tuple(_completed(each, providers) for each in subagents.values()),
    )
    return Resolution(launch, {name: _secret(name, p.secret_env) for name, p in providers.items() if p.secret_env})


def read_secret(variable: str) -> str:
    """Empty if it is not set. A key that was pasted or read from a file often ends in a newline."""
    return os.environ.get(variable, "").strip()


def _secret(provider: str, variable: str) -> str:
    if secret := read_secret(variable):
        return secret
    # Keys such as `gsk_4fT...` pass for names, and this error is stored.
    named = variable if variable.isupper() else "that its `secret_env` names (a name, not the key itself)"
    raise NotFound(f"provider {provider!r} has no secret; set the environment variable {named} for the host")


def _shell(command: str) -> str:
    if path := shutil.which(os.path.expanduser(command)):
        return os.path.abspath(path)
    raise NotFound(f"the shell {command!r} is not installed or not executable; change `shell` in the configuration")


def _folder(what: str, path: StrPath) -> Path:
    folder = os.path.abspath(os.path.expanduser(path))
    if not os.path.isdir(folder):
        raise NotFound(f"{what} {folder} is not a folder; create it, or correct the path")
    return Path(folder)


def _project_file(project: Path | None, name: StrPath) -> str | None:
    path = Path(os.path.expanduser(name))
    outside = path.is_absolute() or ".." in path.parts  # the host's own choice, so it may lie anywhere
    if project:
        path = project / path
    elif not path.is_absolute():
        return None
    try:
        return read_text(path, None if outside else project).strip() or None
    except NotFound:
        return None


def _registered(sources: Sequence[D | StrPath], key: str, read: Callable[[Path], Iterable[D]]) -> dict[str, D]:
    """By name. A later one replaces an earlier one."""
    found: list[D] = []
    for source in sources:
        found += read(_folder(f"in `{key}`,", source)) if isinstance(source, str | os.PathLike) else [source]
    return {each.name: each for each in found}


def _completed(subagent: Subagent, providers: dict[str, Provider]) -> Subagent:
    provider = providers.get(subagent.provider or "")
    if provider is None:
        return subagent
    return replace(subagent, model=subagent.model or provider.model, base_url=provider.base_url)
