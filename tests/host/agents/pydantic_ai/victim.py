"""What the crash tests kill: `agent` in a sidecar, or a whole host that obeys the calls written to its stdin."""

import json
import os
import sys

from tests.support.pydantic_agents import assistant, until_exists
from turnkeeper import Host
from turnkeeper.agents.pydantic_ai import adapt


async def hold_before_take(turn):
    if turn.session_id == "before take":
        await until_exists(os.environ["TAKE_GATE"])


agent = adapt(assistant(), deps_for=hold_before_take)

if __name__ == "__main__":
    with Host(sys.argv[1], agent) as host:
        for line in sys.stdin:
            session_id, method, args, options = json.loads(line)
            print(json.dumps(getattr(host.session(session_id), method)(*args, **options).to_dict()), flush=True)
