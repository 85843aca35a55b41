"""What `adapt` was given, checked."""

from dataclasses import dataclass

from turnkeeper.models.limits import RestartPolicy
from turnkeeper.runtime.launch.secrets import Secrets
from turnkeeper.supervision.process import Program


@dataclass(frozen=True)
class Options:
    program: Program
    cwd: str
    restart: RestartPolicy
    start_timeout: float
    cancel_timeout: float
    secrets: Secrets
    has_key: bool
    auth_method: str | None
    asking_mode: str | None
