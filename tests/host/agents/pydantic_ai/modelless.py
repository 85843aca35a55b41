"""A sidecar's agent that leaves its model to the host."""

import pydantic_ai

from turnkeeper.agents.pydantic_ai import adapt

agent = adapt(pydantic_ai.Agent())
