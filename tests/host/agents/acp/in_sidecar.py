"""What a sidecar imports to run the adapter: `adapt`'s arguments come from the test, through the environment."""

import json
import os

from turnkeeper.agents.acp import adapt

agent = adapt(**json.loads(os.environ["ADAPT"]))
