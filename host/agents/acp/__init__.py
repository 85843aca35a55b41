"""Puts any Agent Client Protocol agent behind a host: `Host("agent.db", adapt(["opencode", "acp"]))`."""

import asyncio
import dataclasses
import os
import shutil
from collections.abc import Mapping, Sequence

from turnkeeper.agents.toolkit.extras import needs_extra

with needs_extra("acp"):
    import acp

from turnkeeper.agents.acp._keys import keys_in
from turnkeeper.agents.acp._options import Options
from turnkeeper.agents.acp._process import SupervisedAgent
from turnkeeper.agents.acp._run import TurnRun
from turnkeeper.models.checks import check_seconds, check_type
from turnkeeper.models.errors import InvalidArgument, Unsupported
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.records import ChildStatus
from turnkeeper.runtime.launch.secrets import Secrets
from turnkeeper.runtime.sidecar import Sidecar, StrPath, program_of
from turnkeeper.runtime.turn import Turn
from turnkeeper.supervision.process import Diagnose, OnStderr, Program

__all__ = ["AcpAgent", "adapt"]

_INHERITED = ("LANG", "LC_", "TMPDIR", "TZ", "XDG_")


def adapt(
    command: Sequence[StrPath],
    *,
    env: Mapping[str, str | None] | None = None,
    cwd: StrPath | None = None,
    on_stderr: OnStderr | None = None,
    diagnose: Diagnose | None = None,
    memory_limit: int | None = None,
    restart: RestartPolicy = RestartPolicy(),
    start_timeout: float = 60.0,
    cancel_timeout: float = 30.0,
    asking_mode: str | None = None,
    auth_method: str | None = None,
) -> "AcpAgent":
    """An agent that runs `command`, without a shell, and speaks ACP to it. One process serves all sessions.

    Args:
        command: The program and its arguments.
        env: Laid over the basics that the process inherits, such as `HOME` and `PATH`. Give it its keys here.
        cwd: Where the process runs, and the folder of each session that has no project.
        on_stderr: Gets each line that it writes to stderr.
        diagnose: As for a `Sidecar`.
        memory_limit: As for a `Sidecar`.
        restart: The process's own budget of restarts.
        start_timeout: Seconds to answer `initialize`, and each call that sets a session up.
        cancel_timeout: Seconds that a stop waits for running tools, and that the agent may then ignore the cancel.
        asking_mode: The id of the agent's mode that asks before it acts, if that is not found by itself.
        auth_method: The id of the way to log in. By default it is one that uses a key.
    """
    check_type("command", command, Sequence)
    check_type("restart", restart, RestartPolicy)
    check_seconds("cancel_timeout", cancel_timeout, positive=True)
    for name, value in (("asking_mode", asking_mode), ("auth_method", auth_method)):
        if value is not None:
            check_type(name, value, str)
    child = Sidecar(
        command=command,
        env=env,
        cwd=cwd,
        on_stderr=on_stderr,
        diagnose=diagnose,
        memory_limit=memory_limit,
        start_timeout=start_timeout,
    )
    # A model runs commands in this process, so the host's secrets stay out unless they are handed over.
    basics = acp.default_environment().keys() | {name for name in os.environ if name.startswith(_INHERITED)}
    program = program_of(child, frozenset(os.environ.keys() - basics - child.env.keys()), "the ACP agent")
    folder = child.cwd or os.getcwd()
    _check_found(program, folder)
    keys = list(keys_in(child.env))
    secrets = Secrets(keys)
    return AcpAgent(
        Options(
            program=dataclasses.replace(program, redact=secrets.redact),
            cwd=folder,
            restart=restart,
            start_timeout=start_timeout,
            cancel_timeout=cancel_timeout,
            secrets=secrets,
            has_key=bool(keys),
            auth_method=auth_method,
            asking_mode=asking_mode,
        )
    )


def _check_found(program: Program, folder: str) -> None:
    """The process starts with the first turn, but a slip of the pen should show at once."""
    name = program.command[0]
    if not os.path.isdir(folder):
        raise InvalidArgument(f"cwd must be a folder, and {folder!r} is not")
    if not shutil.which(os.path.join(folder, name) if os.sep in name else name, path=program.env.get("PATH")):
        raise InvalidArgument(f"the ACP agent's program {name!r} was not found; install it, or give its full path")


class AcpAgent:
    """What `adapt` returns. It serves one host at a time, and can serve another once that one is closed."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._supervised: SupervisedAgent | None = None

    async def __call__(self, turn: Turn) -> None:
        self._supervised = supervised = self._supervised or SupervisedAgent(self._options)
        if supervised.loop is not asyncio.get_running_loop():
            raise Unsupported("this ACP agent serves another host; call adapt() once for each")
        await TurnRun(turn, supervised, self._options).run()

    def status(self) -> ChildStatus | None:
        """The health of the process, or `None` if no turn has needed it. Safe from any thread."""
        supervised = self._supervised
        return supervised.status() if supervised else None

    async def aclose(self) -> None:
        """End the process and all that it started. A host calls this when it closes."""
        supervised = self._supervised
        if supervised and supervised.loop is asyncio.get_running_loop():
            self._supervised = None
            await supervised.close()
