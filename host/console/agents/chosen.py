"""What the sidecar of `--sidecar` imports: the agent that its parent chose."""

import json
import os

from turnkeeper.console.agents.choice import VARIABLE, AgentChoice

agent = AgentChoice(*json.loads(os.environ[VARIABLE])).load()
