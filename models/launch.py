"""What a turn is launched with."""

from typing import Any

import msgspec

from turnkeeper.models.json_values import EMPTY
from turnkeeper.models.records import Effect, Record


class ToolSpec(Record, frozen=True):
    """A host tool as an agent sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    effect: Effect
    parameters: dict[str, Any]


class Skill(Record, frozen=True):
    """A folder with a `SKILL.md`, at `path`. `metadata` is the rest of its front matter."""

    name: str
    description: str
    instructions: str
    path: str | None = None
    metadata: dict[str, Any] = msgspec.field(default_factory=lambda: EMPTY)


class Subagent(Record, frozen=True):
    """The definition of a delegate that the agent may run. What is `None` is as for the turn itself."""

    name: str
    description: str
    instructions: str
    provider: str | None = None
    model: str | None = None
    tools: tuple[str, ...] | None = None
    base_url: str | None = None


class Launch(Record, frozen=True):
    """The provider, model and context that the host resolved for one turn. It holds no secret."""

    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    shell: str | None = None
    project: str | None = None
    instructions: str | None = None
    memory: str | None = None
    skills: tuple[Skill, ...] = ()
    subagents: tuple[Subagent, ...] = ()
