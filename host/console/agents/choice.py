"""From the command line's options to an agent, in this process or in a sidecar."""

import json
import os
import pkgutil
import shlex
import sys
from importlib.util import find_spec
from typing import NamedTuple

from turnkeeper import Agent, InvalidArgument, Sidecar, TurnkeeperError, Unsupported

VARIABLE = "TURNKEEPER_CHOSEN_AGENT"


class AgentChoice(NamedTuple):
    option: str
    """`agent`, `model`, `acp`, or `tour` when none of those was given."""
    value: str | None = None
    sidecar: bool = False

    def for_host(self) -> Agent | Sidecar:
        return self._isolated() if self.sidecar else self.load()

    def load(self) -> Agent:
        try:
            return _LOADERS[self.option](self.value or "")
        except TurnkeeperError:
            raise
        except Exception as error:
            raise InvalidArgument(f"cannot use --{self.option} {self.value}: {type(error).__name__}: {error}") from None

    def _isolated(self) -> Sidecar:
        if self.option == "agent":
            return Sidecar(self.value, on_stderr=_log)
        self.load()  # so that a mistake is explained here, and not by a child's traceback
        return Sidecar("turnkeeper.console.agents.chosen:agent", env={VARIABLE: json.dumps(self)}, on_stderr=_log)


def require(module: str, extra: str, what: str) -> None:
    if find_spec(module) is None:
        raise Unsupported(f"{what} needs the `{extra}` extra; in a clone of Turnkeeper, run: pip install '.[{extra}]'")


def _tour(_: str) -> Agent:
    from turnkeeper.console.agents.tour import Tour

    return Tour()


def _function(name: str) -> Agent:
    if ":" not in name:
        raise InvalidArgument("--agent takes MODULE:FUNCTION, such as my_bot:agent")
    sys.path.insert(0, os.getcwd())  # as `python -m` would have it
    agent: Agent = pkgutil.resolve_name(name)
    return agent


def _model(name: str) -> Agent:
    require("pydantic_ai", "pydantic-ai", "--model")
    from turnkeeper.console.agents.model import model_agent

    return model_agent(name)


def _acp(command: str) -> Agent:
    require("acp", "acp", "--acp")
    from turnkeeper.agents.acp import adapt

    # This is the user's own shell, whose keys they expect the agent to have.
    return adapt(shlex.split(command), env=os.environ, on_stderr=_log)


def _log(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


_LOADERS = {"tour": _tour, "agent": _function, "model": _model, "acp": _acp}
