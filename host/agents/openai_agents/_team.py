"""The agents that handoffs can reach, and what none of them may have."""

from typing import Any

from agents import Agent, ApplyPatchTool, ComputerTool, CustomTool, HostedMCPTool, LocalShellTool, RunConfig, ShellTool

from turnkeeper.models.errors import Unsupported

_NO_FUNCTIONS = (ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool, ShellTool)
_FILTER = "the model is sent the session's transcript, so {} would have no effect; remove it"


def team_of(first: Agent[Any], config: RunConfig) -> dict[str, Agent[Any]]:
    """By name, which is how the transcript says whose turn it is."""
    for setting in ("call_model_input_filter", "handoff_input_filter", "nest_handoff_history"):
        if getattr(config, setting):
            raise Unsupported(_FILTER.format(f"RunConfig.{setting}"))
    team, waiting = dict[str, Agent[Any]](), [first]
    while waiting:
        if team.setdefault((agent := waiting.pop()).name, agent) is not agent:
            raise Unsupported(f"two agents are named {agent.name!r}; give each its own name")
        for tool in agent.tools:
            asks = isinstance(tool, HostedMCPTool) and tool.tool_config.get("require_approval") != "never"
            if asks or isinstance(tool, _NO_FUNCTIONS):
                raise Unsupported(f"the calls of a {type(tool).__name__} cannot be recorded; use a function tool")
        for handoff in agent.handoffs:
            if not isinstance(handoff, Agent) and (handoff.input_filter or handoff.nest_handoff_history):
                raise Unsupported(_FILTER.format(f"the filter of {handoff.tool_name!r}"))
            target = handoff if isinstance(handoff, Agent) else handoff._agent_ref and handoff._agent_ref()
            if isinstance(target, Agent) and not any(target is each for each in team.values()):
                waiting.append(target)
    return team
