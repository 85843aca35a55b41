"""A typed function that a host offers to its agents."""

import asyncio
import copy
import inspect
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from subprocess import CompletedProcess
from typing import Any

import msgspec

from turnkeeper.models.checks import check_choice, check_seconds, text_size
from turnkeeper.models.errors import InvalidArgument, describe
from turnkeeper.models.json_values import encode, frozen
from turnkeeper.models.launch import ToolSpec
from turnkeeper.models.records import OWNER, Effect, Principal
from turnkeeper.runtime.sidecar import Sidecar, StrPath, program_of
from turnkeeper.runtime.tools import annotations
from turnkeeper.runtime.tools.commands import run_command
from turnkeeper.supervision.process import Program, start_thread

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what model providers accept


@dataclass(frozen=True)
class ToolContext:
    """Given to a tool's parameter of this type. It comes from the host's records, so no agent can forge it."""

    session_id: str
    turn_id: str
    call_id: str
    project: str | None
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set once nobody waits for the result. A thread cannot be ended, so a slow plain function should watch this."""
    principal: Principal = OWNER
    """Who opened the turn."""
    hidden_variables: frozenset[str] = field(default=frozenset(), repr=False)
    """The environment variables with the host's secrets, which no command inherits."""

    def run(
        self,
        command: Sequence[StrPath],
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str | None] | None = None,
        input: str = "",
    ) -> "CompletedProcess[str]":
        """Run a program, and return its exit code and output. Nothing that it starts outlives it or this tool call.

        Of each of `stdout` and `stderr`, the first and the last 512 KiB are kept. In an `async` tool, use `arun`.

        Args:
            command: The program and its arguments. No shell reads them.
            cwd: Its folder, which is the session's project by default.
            env: Laid over the host's environment. `None` removes a variable.
            input: What it reads on stdin.

        Raises:
            Unavailable: The program cannot be started.
            TurnStopped: The call timed out or was cancelled, so the program was killed.
        """
        return run_command(self._program(command, cwd, env), input, self.cancelled.is_set)

    async def arun(
        self,
        command: Sequence[StrPath],
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str | None] | None = None,
        input: str = "",
    ) -> "CompletedProcess[str]":
        """As `run`, for an `async` tool. Cancelling it kills the program too.

        Args:
            command: The program and its arguments. No shell reads them.
            cwd: Its folder, which is the session's project by default.
            env: Added to the host's environment. `None` removes a variable.
            input: What it reads on stdin.

        Raises:
            Unavailable: The program cannot be started.
        """
        program, done = self._program(command, cwd, env), Future[CompletedProcess[str]]()

        def work() -> None:
            with suppress(InvalidStateError):  # it was cancelled
                try:
                    done.set_result(run_command(program, input, lambda: done.cancelled() or self.cancelled.is_set()))
                except Exception as error:
                    done.set_exception(error)

        start_thread("command", work)  # a pool would let one session's commands starve the others'
        return await asyncio.wrap_future(done)

    def _program(
        self, command: Sequence[StrPath], cwd: StrPath | None, env: Mapping[str, str | None] | None
    ) -> Program:
        child = Sidecar(command=command, env=env, cwd=cwd or self.project, heartbeat_timeout=None)
        return program_of(child, self.hidden_variables, "the command")


class Tool:
    """A function that runs in the host's process when an agent asks for it with `turn.call`.

    Args:
        function: A plain or an async function. Its signature gives the schema of the arguments.
        effect: `read`, `edit` or `execute`, which decides the permission that lets it run without asking.
        name: What agents call it. By default, the function's name.
        description: What the model is told. By default, the function's docstring.
        timeout: How many seconds it may run once it is approved. `None` is no limit.

    Raises:
        InvalidArgument: The name is not valid, or the signature has no JSON Schema.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *,
        effect: Effect = "execute",
        name: str | None = None,
        description: str | None = None,
        timeout: float | None = 120.0,
    ) -> None:
        if not callable(function):
            raise InvalidArgument(f"a Tool wraps a function, not a {type(function).__name__}")
        inner = getattr(function, "func", function)  # a `functools.partial` has no name or docstring of its own
        name = getattr(inner, "__name__", None) if name is None else name
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InvalidArgument("a tool needs a name of 1 to 64 letters, digits, '_' or '-'; pass name=")
        description = (inspect.getdoc(inner) or "") if description is None else description
        text_size("description", description)
        check_choice("effect", effect, Effect)
        if timeout is not None:
            check_seconds("timeout", timeout, positive=True)
        self.function = function
        self.timeout = timeout
        try:
            self._arguments, self._contexts = _signature(function)
            self.spec = ToolSpec(name, description, effect, frozen(_schema(self._arguments)))
        except (TypeError, ValueError, NameError, RuntimeError) as error:
            raise InvalidArgument(f"the signature of tool {name!r} has no JSON Schema: {describe(error)}") from None

    def __repr__(self) -> str:
        return f"<Tool {self.spec.name} ({self.spec.effect})>"


def arguments_for(tool: Tool, args: Any, context: ToolContext) -> dict[str, Any]:
    """The keyword arguments that the JSON `args` stand for."""
    try:
        # Through JSON, so that the function gets ordinary values of its own.
        given = encode({} if args is None else args)
        arguments = msgspec.json.decode(given, type=tool._arguments, dec_hook=annotations.decode_other)
    except Exception as error:  # the validators of a parameter's type may raise anything
        cause = error if isinstance(error, msgspec.ValidationError) else describe(error)
        raise InvalidArgument(f"bad arguments for tool {tool.spec.name!r}: {cause}") from None
    return msgspec.structs.asdict(arguments) | dict.fromkeys(tool._contexts, context)


def as_json(result: object) -> Any:
    """What a tool returned, as the agent gets it in process and through a sidecar alike."""
    return msgspec.json.decode(msgspec.json.encode(result, enc_hook=annotations.encode_other))


def _signature(function: Callable[..., object]) -> tuple[type[msgspec.Struct], list[str]]:
    """The parameters that an agent fills, as a struct, and the names of those that take the context."""
    fields: list[Any] = []
    contexts = []
    fixed = getattr(function, "keywords", {})  # what a `functools.partial` has bound is not the agent's to change
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        kind = Any if parameter.annotation is parameter.empty else annotations.translated(parameter.annotation)
        default = parameter.default
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{name!r} is {parameter.kind.description}; use named parameters")
        if name in fixed:
            continue
        if kind in (ToolContext, ToolContext | None):
            contexts.append(name)
        elif default is parameter.empty:
            fields.append((name, kind))
        elif annotations.is_field(default):
            raise TypeError(f"write {name!r} as Annotated[type, Field(...)], with a plain default if it has one")
        elif isinstance(default, list | dict | set | PurePath) or hasattr(default, "model_dump_json"):
            fields.append((name, kind, msgspec.field(default_factory=partial(copy.deepcopy, default))))
        else:
            fields.append((name, kind, default))
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True), contexts


def _schema(arguments: type[msgspec.Struct]) -> dict[str, Any]:
    """Providers want an object at the top, where msgspec puts a reference."""
    of_models: dict[str, Any] = {}
    hook = partial(annotations.schema_of, of_models)
    (reference,), definitions = msgspec.json.schema_components([arguments], schema_hook=hook)
    schema: dict[str, Any] = definitions.pop(reference["$ref"].rpartition("/")[2])
    del schema["title"]
    definitions |= of_models
    return schema | {"$defs": definitions} if definitions else schema
