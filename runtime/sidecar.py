"""Says how to run an agent in a child process."""

import inspect
import os
from collections.abc import Mapping, Sequence

from turnkeeper.models.checks import check_count, check_seconds, check_type
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.runtime.rpc.child import python_command
from turnkeeper.supervision.process import Diagnose, OnStderr, Program

StrPath = str | os.PathLike[str]


class Sidecar:
    """Runs an agent in a supervised child process, which serves all of a host's sessions.

    Pass it to a host in place of the agent. Give either `target` or `command`.

    Args:
        target: The `"module:function"` of a Python agent.
        command: A program that speaks the sidecar protocol, and its arguments.
        env: Added to the host's environment. A value of `None` removes the variable.
        cwd: The child's working folder. By default, the host's.
        on_stderr: Called with each line of the child's stderr, and each stray line of its stdout. It must not block.
        diagnose: Called with the exit code and the end of stderr when the child dies. If it returns a text, that is the
            cause, and the child is not restarted.
        memory_limit: Restart the child if it and its descendants hold more bytes than this.
        heartbeat_timeout: Restart the child if it is frozen for this many seconds. `None` turns the check off.
        hang_timeout: Restart the child if an agent still blocks its event loop this long after an abort. `None` turns
            the check off.
        start_timeout: How many seconds the child has for its imports and the handshake.
    """

    def __init__(
        self,
        target: str | None = None,
        *,
        command: Sequence[StrPath] | None = None,
        env: Mapping[str, str | None] | None = None,
        cwd: StrPath | None = None,
        on_stderr: OnStderr | None = None,
        diagnose: Diagnose | None = None,
        memory_limit: int | None = None,
        heartbeat_timeout: float | None = 5.0,
        hang_timeout: float | None = 30.0,
        start_timeout: float = 30.0,
    ) -> None:
        if (target is None) == (command is None):
            raise InvalidArgument("a Sidecar takes either 'module:function' or command=[...], and not both")
        if memory_limit is not None:
            check_count("memory_limit", memory_limit, least=1)
        for name, seconds in (("heartbeat_timeout", heartbeat_timeout), ("hang_timeout", hang_timeout)):
            if seconds is not None:
                check_seconds(name, seconds, positive=True)
        check_seconds("start_timeout", start_timeout, positive=True)
        _check_callback("on_stderr", on_stderr, "line")
        _check_callback("diagnose", diagnose, "exit_code", "stderr_tail")
        self.target = None if target is None else _check_target(target)
        self.command = None if command is None else _check_command(command)
        self.env = {} if env is None else _check_env(env)
        self.cwd = None if cwd is None else os.path.abspath(_check_text("cwd", cwd))
        self.on_stderr = on_stderr
        self.diagnose = diagnose
        self.memory_limit = memory_limit
        self.heartbeat_timeout = heartbeat_timeout
        self.hang_timeout = hang_timeout
        self.start_timeout = start_timeout

    def __repr__(self) -> str:
        # Arguments and the environment may hold secrets.
        return f"<Sidecar {self.command[0] if self.command else self.target!r}>"


def program_of(sidecar: Sidecar, hidden: frozenset[str] = frozenset(), name: str = "the sidecar") -> Program:
    """What to run, without the environment variables that are `hidden`."""
    if exposed := sorted(each for each in hidden if sidecar.env.get(each) is not None):
        raise InvalidArgument(
            f"env must not set {', '.join(exposed)}, which the host keeps from its children; "
            "have the agent call turn.credential(), or use another name"
        )
    given = (sidecar.env.get("PYTHONPATH") or "").split(os.pathsep)
    return Program(
        name,
        sidecar.command or python_command("turnkeeper.runtime.sidecar_main", [each for each in given if each]),
        {key: value for key, value in (os.environ | sidecar.env).items() if value is not None and key not in hidden},
        sidecar.cwd or os.getcwd(),
        sidecar.on_stderr,
        sidecar.diagnose,
        sidecar.heartbeat_timeout,
        sidecar.memory_limit,
    )


def _check_target(target: str) -> str:
    if not isinstance(target, str):
        raise InvalidArgument(
            f"a Sidecar names its agent as 'module:function' or takes command=[...], not a {type(target).__name__}"
        )
    module, _, function = target.partition(":")
    if not (all(module.split(".")) and "/" not in module and all(map(str.isidentifier, function.split(".")))):
        raise InvalidArgument(f"{target!r} is not 'module:function', such as 'myapp.agents:chat'")
    if module == "__main__":
        raise InvalidArgument("a sidecar cannot import __main__; name the agent's module as it would be imported")
    return target


def _check_command(command: Sequence[StrPath]) -> tuple[str, ...]:
    if not isinstance(command, list | tuple) or not command or not command[0]:
        raise InvalidArgument("command must be a list of a program and its arguments, such as ['node', 'agent.js']")
    return tuple(_check_text("each part of command", each) for each in command)


def _check_env(env: Mapping[str, str | None]) -> dict[str, str | None]:
    check_type("env", env, Mapping)
    for name in env:
        if not isinstance(name, str) or not name or "=" in name:
            raise InvalidArgument("each name in env must be a str that is not empty and has no '='")
    return {
        _check_text("a name in env", name): None if value is None else _check_text(f"env[{name!r}]", value)
        for name, value in env.items()
    }


def _check_text(name: str, value: StrPath) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    check_type(name, text, str)
    try:
        if b"\0" not in os.fsencode(text):
            return text
    except UnicodeEncodeError:
        pass
    raise InvalidArgument(f"{name} must not contain NUL or lone surrogates")


def _check_callback(name: str, callback: object, *arguments: str) -> None:
    if callback is None:
        return
    wrong = InvalidArgument(f"{name} must be a plain function that takes ({', '.join(arguments)})")
    if not callable(callback) or inspect.iscoroutinefunction(callback):
        raise wrong
    try:
        inspect.signature(callback).bind(*arguments)
    except TypeError:
        raise wrong from None
    except ValueError:
        pass  # some built-in functions have no signature
