"""What the sidecar of `turnkeeper chat --sidecar` imports: the agent that its parent chose."""

import json
import os

from turnkeeper.console.chat.agent_choice import VARIABLE, AgentChoice

agent = AgentChoice(*json.loads(os.environ[VARIABLE])).load()
